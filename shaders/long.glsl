// int64 and uint64 as pairs of words, the low one first, with the operations of scalar.glsl.

struct Long { uvec2 bits; };
struct Ulong { uvec2 bits; };
struct Long4 { Long x, y, z, w; };
struct Ulong4 { Ulong x, y, z, w; };

const uvec2 NONE = uvec2(0u), UNIT = uvec2(1u, 0u), TOP = uvec2(0u, SIGN_BIT);

// ---- Arithmetic on bare pairs ----

uvec2 add64(uvec2 a, uvec2 b)
{
    uint low = a.x + b.x;
    return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 sub64(uvec2 a, uvec2 b) { return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }
uvec2 negate_if(bool negative, uvec2 a) { return negative ? sub64(NONE, a) : a; }
bool less64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }

// -1 for 0.
int top_bit(uvec2 a)
{
    int within = findMSB(a.y != 0u ? a.y : a.x);
    return a.y != 0u ? within + 32 : within;
}

// These three shift by any n >= 0.
uvec2 left64(uvec2 a, int n)
{
    int k = n & 31;
    uvec2 moved = uvec2(a.x << k, (a.y << k) | (a.x >> 1 >> (31 - k)));
    return n < 32 ? moved : n < 64 ? uvec2(0u, moved.x) : NONE;
}

uvec2 right64(uvec2 a, int n)
{
    int k = n & 31;
    uvec2 moved = uvec2((a.x >> k) | (a.y << 1 << (31 - k)), a.y >> k);
    return n < 32 ? moved : n < 64 ? uvec2(moved.y, 0u) : NONE;
}

// The last bit records whether any were lost, which is all that rounding needs of them.
uvec2 right_sticky(uvec2 a, int n)
{
    uvec2 kept = right64(a, n);
    return kept | uvec2(left64(kept, n) != a, false);
}

uvec2 full_product(uint a, uint b)
{
    uint high, low;
    umulExtended(a, b, high, low);
    return uvec2(low, high);
}

// The low and the high half of a product.
uvec2 mul64(uvec2 a, uvec2 b) { return full_product(a.x, b.x) + uvec2(0u, a.x * b.y + a.y * b.x); }

uvec2 mul_high64(uvec2 a, uvec2 b)
{
    uvec2 first = add64(full_product(a.y, b.x), uvec2(full_product(a.x, b.x).y, 0u));
    uvec2 second = add64(full_product(a.x, b.y), uvec2(first.x, 0u));
    return add64(add64(full_product(a.y, b.y), uvec2(first.y, 0u)), uvec2(second.y, 0u));
}

// The quotient, and then the remainder. Both are 0 for a divisor of 0.
uvec4 divide64(uvec2 a, uvec2 b)
{
    if ((a.y | b.y) == 0u || b == NONE)
        return uvec4(op_div(a.x, b.x), 0u, op_fmod(a.x, b.x), 0u);
    uvec2 quotient = NONE;
    for (int place = top_bit(a) - top_bit(b); place >= 0; place--) {
        uvec2 part = left64(b, place);
        bool fits = !less64(a, part);
        a = fits ? sub64(a, part) : a;
        quotient = left64(quotient, 1) | uvec2(fits, false);
    }
    return uvec4(quotient, a);
}

uvec2 power64(uvec2 base, uvec2 count)
{
    uvec2 result = UNIT;
    for (; count != NONE; count = right64(count, 1), base = mul64(base, base))
        result = (count.x & 1u) != 0u ? mul64(result, base) : result;
    return result;
}

// ---- What differs with the sign ----

bool is_negative(Long a) { return a.bits.y >= SIGN_BIT; }
bool is_negative(Ulong a) { return false; }
bool is_less(Long a, Long b) { return less64(a.bits ^ TOP, b.bits ^ TOP); }
bool is_less(Ulong a, Ulong b) { return less64(a.bits, b.bits); }

// ---- The operations. double.glsl shares the first kind ----

#define PAIR_OPS(T) \
    uvec2 bits_of(T a) { return a.bits; } \
    T op_where(uint condition, T a, T b) { return T(condition != 0u ? a.bits : b.bits); } \
    uint op_less(T a, T b) { return uint(is_less(a, b)); } \
    uint op_greater(T a, T b) { return op_less(b, a); } \
    uint op_not_equal(T a, T b) { return op_equal(a, b) ^ 1u; } \
    uint op_less_equal(T a, T b) { return op_less(a, b) | op_equal(a, b); } \
    uint op_greater_equal(T a, T b) { return op_less_equal(b, a); } \
    uint op_to_bool(T a) { return op_not_equal(a, T(NONE)); } \
    Long op_as_Long(T a) { return Long(a.bits); } \
    Ulong op_as_Ulong(T a) { return Ulong(a.bits); }

#define LONG_OPS(T) \
    uint op_equal(T a, T b) { return uint(a.bits == b.bits); } \
    PAIR_OPS(T) \
    T op_neg(T a) { return T(sub64(NONE, a.bits)); } \
    T op_abs(T a) { return T(negate_if(is_negative(a), a.bits)); } \
    T op_sign(T a) { return T(is_negative(a) ? ~NONE : uvec2(a.bits != NONE, false)); } \
    T op_add(T a, T b) { return T(add64(a.bits, b.bits)); } \
    T op_sub(T a, T b) { return T(sub64(a.bits, b.bits)); } \
    T op_mul(T a, T b) { return T(mul64(a.bits, b.bits)); } \
    T op_min(T a, T b) { return op_where(op_less(a, b), a, b); } \
    T op_max(T a, T b) { return op_where(op_less(a, b), b, a); } \
    T op_not(T a) { return T(~a.bits); } \
    T op_and(T a, T b) { return T(a.bits & b.bits); } \
    T op_or(T a, T b) { return T(a.bits | b.bits); } \
    T op_xor(T a, T b) { return T(a.bits ^ b.bits); } \
    int places(T b) { return b.bits.y != 0u ? 64 : int(min(b.bits.x, 64u)); } \
    T op_shift_left(T a, T b) { return T(left64(a.bits, places(b))); } \
    T op_shift_right(T a, T b) \
    { \
        uvec2 fill = is_negative(a) ? ~NONE : NONE; \
        return T(right64(a.bits ^ fill, places(b)) ^ fill); \
    } \
    T op_div(T a, T b) \
    { \
        uvec2 size = divide64(op_abs(a).bits, op_abs(b).bits).xy; \
        return T(negate_if(is_negative(a) != is_negative(b), size)); \
    } \
    T op_fmod(T a, T b) \
    { \
        return T(negate_if(is_negative(a), divide64(op_abs(a).bits, op_abs(b).bits).zw)); \
    } \
    T op_mod(T a, T b) \
    { \
        T rest = op_fmod(a, b); \
        bool apart = rest.bits != NONE && is_negative(rest) != is_negative(b); \
        return T(add64(rest.bits, apart ? b.bits : NONE)); \
    } \
    T op_pow(T a, T b) \
    { \
        return T(is_negative(b) && op_abs(a).bits != UNIT ? NONE : power64(a.bits, b.bits)); \
    } \
    int op_to_int(T a) { return int(a.bits.x); } \
    uint op_to_uint(T a) { return a.bits.x; } \
    Long op_to_Long(T a) { return Long(a.bits); } \
    Ulong op_to_Ulong(T a) { return Ulong(a.bits); } \
    int op_index(T a) \
    { \
        uint fill = is_negative(a) ? ~0u : 0u; \
        bool fits = a.bits.y == fill && (a.bits.x ^ fill) < SIGN_BIT; \
        return int(fits ? a.bits.x : fill ^ ~SIGN_BIT); \
    } \
    float op_to_float(T a) \
    { \
        uvec2 size = op_abs(a).bits; \
        int lost = max(top_bit(size) - 31, 0); \
        float rounded = float(right_sticky(size, lost).x) * float_of(uint(127 + lost) << 23); \
        return is_negative(a) ? -rounded : rounded; \
    }
LONG_OPS(Long)
LONG_OPS(Ulong)

// ---- From other types ----

Long op_to_Long(int a) { return Long(uvec2(a, a >> 31)); }
Long op_to_Long(uint a) { return Long(uvec2(a, 0u)); }
Ulong op_to_Ulong(int a) { return Ulong(uvec2(a, a >> 31)); }
Ulong op_to_Ulong(uint a) { return Ulong(uvec2(a, 0u)); }

// The whole part of mantissa 2^(exponent - 63), whose top bit is set. It saturates; but what is
// negative does so as an int64 even on its way to a uint64.
uvec2 truncate64(uvec2 mantissa, int exponent, bool negative, bool to_signed)
{
    uvec2 limit = negative ? TOP : to_signed ? ~TOP : ~NONE;
    bool fits = exponent < (negative || to_signed ? 63 : 64);
    return fits ? negate_if(negative, right64(mantissa, 63 - exponent)) : limit;
}

uvec2 truncate64(float a, bool to_signed)
{
    uint bits = bits_of(a);
    uvec2 mantissa = uvec2(0u, bits << 8 | SIGN_BIT);
    int exponent = int(bits >> 23 & 0xffu) - 127;
    return is_nan(a) ? NONE : truncate64(mantissa, exponent, bits >= SIGN_BIT, to_signed);
}

Long op_to_Long(float a) { return Long(truncate64(a, true)); }
Ulong op_to_Ulong(float a) { return Ulong(truncate64(a, false)); }
