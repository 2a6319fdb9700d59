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
        int first = int(uint(i) * uint(BITS) / 8u), at = (i & 1) * 4 * BITS & 31; \
        uint low = word(first), high = BITS == 16 ? word(first + 1) : low; \
        return uvec4(unpack(low, at, BITS), unpack(low, at + BITS, BITS), \
                     unpack(high, (at + 2 * BITS) & 31, BITS), \
                     unpack(high, (at + 3 * BITS) & 31, BITS)); \
    }
