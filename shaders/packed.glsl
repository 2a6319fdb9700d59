// Reads elements that are packed into words, as daemon/ir/element.h describes. An unpack function
// takes one from bit `at` of a word, and gives the word that the element has when it lies alone.

uint unpack_unsigned(uint word, int at, int bits) { return bitfieldExtract(word, at, bits); }
uint unpack_signed(uint word, int at, int bits) { return uint(bitfieldExtract(int(word), at, bits)); }
uint unpack_bool(uint word, int at, int bits) { return min(unpack_unsigned(word, at, bits), 1u); }

// In integers, since unpackHalf2x16() may flush denormals, and promises nothing about NaN.
uint unpack_half(uint word, int at, int bits)
{
    uint size = unpack_unsigned(word, at, bits - 1), sign = word >> (at + bits - 1) << 31;
    uint normal = (size << 13) + (size >= 0x7c00u ? 0x70000000u : 0x38000000u);
    return sign | (size < 0x400u ? bits_of(float(size) * float_of(0x33800000u)) : normal); // 2^-24
}

uint unpack_bfloat16(uint word, int at, int bits) { return word >> at << 16; }
uint unpack_float8e5m2(uint word, int at, int bits) { return unpack_half(word >> at << 8, 0, 16); }

// Of a float with a sign and no infinity, in which the bits `nan` are NaN wherever `mask` is set.
uint unpack_minifloat(uint code, int bits, int mantissa_bits, int bias, uint mask, uint nan)
{
    uint size = unpack_unsigned(code, 0, bits - 1), sign = code >> (bits - 1) << 31;
    uint normal = (size << (23 - mantissa_bits)) + (uint(127 - bias) << 23);
    uint subnormal = bits_of(float(size) * float_of(uint(128 - bias - mantissa_bits) << 23));
    uint number = size >> mantissa_bits == 0u ? subnormal : normal;
    return sign | ((code & mask) == nan ? 0x7fc00000u : number);
}

#define MINIFLOAT(unpack, mantissa_bits, bias, mask, nan) \
    uint unpack(uint word, int at, int bits) \
    { \
        return unpack_minifloat(word >> at, bits, mantissa_bits, bias, mask, nan); \
    }
MINIFLOAT(unpack_float8e4m3fn, 3, 7, 0x7fu, 0x7fu)
MINIFLOAT(unpack_float8e4m3fnuz, 3, 8, 0xffu, 0x80u)
MINIFLOAT(unpack_float8e5m2fnuz, 2, 16, 0xffu, 0x80u)
MINIFLOAT(unpack_float4e2m1, 1, 1, 0u, 1u)

uint unpack_float8e8m0(uint word, int at, int bits)
{
    uint exponent = unpack_unsigned(word, at, bits);
    return exponent << 23 | (exponent == 0u || exponent == 0xffu ? 0x00400000u : 0u);
}

// These define load(i), for element i or for the i-th aligned four. word(i) reads the buffer.
#define PACKED_LOAD(load, word, unpack, BITS) \
    uint load(int i) \
    { \
        uint per_word = uint(32 / BITS); \
        return unpack(word(int(uint(i) / per_word)), int(uint(i) % per_word) * BITS, BITS); \
    }

#define PACKED_LOAD4(load, word, unpack, BITS) \
    uvec4 load(int i) \
    { \
        int first = int(uint(i) * uint(BITS) / 8u), at = (i & 3) * 4 * BITS & 31; \
        uint low = word(first), high = BITS == 16 ? word(first + 1) : low; \
        return uvec4(unpack(low, at, BITS), unpack(low, at + BITS, BITS), \
                     unpack(high, (at + 2 * BITS) & 31, BITS), \
                     unpack(high, (at + 3 * BITS) & 31, BITS)); \
    }
