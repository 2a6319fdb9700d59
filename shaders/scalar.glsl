// The plain operations of expressions, with the meanings of daemon/ir/scalar.h.
// A bool is a uint, 0 or 1. GLSL promises nothing about NaN, so it is tested by its bits.

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
#define SIGN_BIT 0x80000000u

bool is_nan(float x) { return (bits_of(x) & ~SIGN_BIT) > 0x7f800000u; }
bool is_inf(float x) { return (bits_of(x) & ~SIGN_BIT) == 0x7f800000u; }
uint op_is_nan(float x) { return uint(is_nan(x)); }
uint op_is_inf(float x) { return uint(is_inf(x)); }

float copy_sign(float magnitude, float from)
{
    return float_of((bits_of(magnitude) & ~SIGN_BIT) | (bits_of(from) & SIGN_BIT));
}

// ---- The same for every type ----

bool ordered(float a, float b) { return !is_nan(a) && !is_nan(b); }
bool ordered(int a, int b) { return true; }
bool ordered(uint a, uint b) { return true; }

#define FOR_EACH_TYPE(F) F(float) F(int) F(uint)
#define COMMON_OPS(T) \
    T op_neg(T a) { return -a; } \
    T op_add(T a, T b) { return a + b; } \
    T op_mul(T a, T b) { return a * b; } \
    T op_where(uint condition, T a, T b) { return condition != 0u ? a : b; } \
    uint op_equal(T a, T b) { return uint(ordered(a, b)) & uint(a == b); } \
    uint op_not_equal(T a, T b) { return op_equal(a, b) ^ 1u; } \
    uint op_less(T a, T b) { return uint(ordered(a, b)) & uint(a < b); } \
    uint op_less_equal(T a, T b) { return uint(ordered(a, b)) & uint(a <= b); } \
    uint op_greater(T a, T b) { return op_less(b, a); } \
    uint op_greater_equal(T a, T b) { return op_less_equal(b, a); } \
    uint op_to_bool(T a) { return op_not_equal(a, T(0)); } \
    float op_to_float(T a) { return float(a); } \
    float op_as_float(T a) { return float_of(bits_of(a)); } \
    int op_as_int(T a) { return int_of(bits_of(a)); } \
    uint op_as_uint(T a) { return bits_of(a); }
FOR_EACH_TYPE(COMMON_OPS)

// ---- Floats ----

float op_abs(float a) { return abs(a); }
float op_sign(float a) { return is_nan(a) ? a : sign(a); }
float op_sub(float a, float b) { return a - opaque(b); } // Else x - x is 0 even for a NaN.
float op_min(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }
float op_max(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }

#if EXACT_DIVISION
float op_div(float a, float b) { return a / opaque(b); }
#else
// The 24 bits m with |x| = m 2^(e - 23), for a finite x that is not 0.
int mantissa_of(float x, out int e)
{
    int bits = int(bits_of(x) & ~SIGN_BIT);
    if (bits < 0x00800000)
        bits = floatBitsToInt(float(bits)) - (149 << 23);
    e = (bits >> 23) - 127;
    return (bits & 0x007fffff) | 0x00800000;
}

// The bits of m 2^(e - 23), for an m from 2^23 to 2^24.
uint join_bits(int m, int e)
{
    int lost = clamp(-126 - e, 0, 26);
    int kept = (m + (1 << lost >> 1)) >> lost;
    return min((uint(clamp(e + 126, 0, 254)) << 23) + uint(kept), 0x7f800000u);
}

// n 2^shift / d to the nearest integer, which has 24 bits. The estimate is off by a few at most,
// so the remainder is small, and exact although its terms overflow. There are no ties.
int divide_mantissas(int n, int d, int shift)
{
    float inverse = 1.0 / float(d);
    int quotient = int(float(n) * inverse * float(1 << shift));
    int rest = (n << shift) - quotient * d;
    int step = int(floor(float(rest) * inverse));
    return quotient + step + int(2 * (rest - step * d) > d);
}

// Correctly rounded. A GPU's own a / b is a * (1 / b), by which 41 / 41 is less than 1.
float op_div(float a, float b)
{
    int a_exponent, b_exponent;
    int n = mantissa_of(a, a_exponent), d = mantissa_of(b, b_exponent), low = int(n < d);
    uint size = join_bits(divide_mantissas(n, d, 23 + low), a_exponent - b_exponent - low);
    bool vanishes = bits_of(a) << 1 == 0u || is_inf(b);
    bool explodes = bits_of(b) << 1 == 0u || is_inf(a);
    size = vanishes ? 0u : explodes ? 0x7f800000u : size;
    bool undefined = (vanishes && explodes) || !ordered(a, b);
    return undefined ? NAN : float_of(size | ((bits_of(a) ^ bits_of(b)) & SIGN_BIT));
}
#endif

// ---- Integers. GLSL leaves negative remainders, division by 0 and long shifts undefined. ----

uint magnitude_of(int a) { return a < 0 ? -uint(a) : uint(a); }

uint op_abs(uint a) { return a; }
int op_abs(int a) { return int(magnitude_of(a)); }
uint op_sign(uint a) { return min(a, 1u); }
int op_sign(int a) { return sign(a); }
uint op_div(uint a, uint b) { return b == 0u ? 0u : a / max(b, 1u); }
uint op_fmod(uint a, uint b) { return a % max(b, 1u); }
uint op_mod(uint a, uint b) { return op_fmod(a, b); }

int op_div(int a, int b)
{
    int quotient = int(op_div(magnitude_of(a), magnitude_of(b)));
    return (a ^ b) < 0 ? -quotient : quotient;
}

int op_fmod(int a, int b)
{
    int rest = int(op_fmod(magnitude_of(a), magnitude_of(b)));
    return a < 0 ? -rest : rest;
}

int op_mod(int a, int b)
{
    int rest = op_fmod(a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

// Written out, since llvmpipe rations an invocation's turns of loops.
#define TWICE(steps) steps steps
uint op_pow(uint base, uint count)
{
    uint result = 1u;
    TWICE(TWICE(TWICE(TWICE(TWICE(
        result *= (count & 1u) != 0u ? base : 1u; base *= base; count >>= 1;)))))
    return result;
}

int op_pow(int base, int count)
{
    return count < 0 && magnitude_of(base) != 1u ? 0 : int(op_pow(uint(base), uint(count)));
}

#define INTEGER_OPS(T) \
    T op_sub(T a, T b) { return a - b; } \
    T op_min(T a, T b) { return min(a, b); } \
    T op_max(T a, T b) { return max(a, b); } \
    T op_not(T a) { return ~a; } \
    T op_and(T a, T b) { return a & b; } \
    T op_or(T a, T b) { return a | b; } \
    T op_xor(T a, T b) { return a ^ b; } \
    T op_shift_left(T a, T b) { return uint(b) < 32u ? a << b : T(0); } \
    T op_shift_right(T a, T b) { return uint(b) < 32u ? a >> b : a >> 31 >> 1; } \
    int op_to_int(T a) { return int(a); } \
    uint op_to_uint(T a) { return uint(a); }
INTEGER_OPS(int)
INTEGER_OPS(uint)

// ---- Conversions ----

int op_index(int a) { return a; }
int op_index(uint a) { return int(min(a, 0x7fffffffu)); }

int op_to_int(float a)
{
    return is_nan(a) ? 0 : a >= 2147483648.0 ? 0x7fffffff : int(max(a, -2147483648.0));
}

uint op_to_uint(float a)
{
    return is_nan(a) || a < 0.0 ? uint(op_to_int(a)) : a >= 4294967296.0 ? 0xffffffffu : uint(a);
}

int wrap_int8(int a) { return a << 24 >> 24; }
int wrap_int16(int a) { return a << 16 >> 16; }
uint wrap_uint8(uint a) { return a & 0xffu; }
uint wrap_uint16(uint a) { return a & 0xffffu; }
uint wrap_bool(uint a) { return a & 1u; }

// To the nearest float16, ties to even, which packHalf2x16() does not promise.
float wrap_float16(float a)
{
    uint bits = bits_of(a) & ~SIGN_BIT;
    float normal = float_of((bits + 0xfffu + (bits >> 13 & 1u)) & ~0x1fffu);
    float subnormal = roundEven(abs(a) * 16777216.0) * (1.0 / 16777216.0);
    float rounded = bits < 0x38800000u ? subnormal : bits < 0x477ff000u ? normal : INFINITY;
    return is_nan(a) ? a : copy_sign(rounded, a);
}
