// float64 in integer arithmetic, since few GPUs have doubles and OpenGL ES has none. Sums, products,
// quotients and roots are IEEE 754's to the bit, subnormal numbers included. Follows long.glsl.

struct Double { uvec2 bits; };
struct Double4 { Double x, y, z, w; };

const uvec2 INFINITE_BITS = uvec2(0u, 0x7ff00000u);
const Double NOT_A_NUMBER = Double(uvec2(0u, 0x7ff80000u));
const Double DOUBLE_ONE = Double(uvec2(0u, 0x3ff00000u));

bool is_negative(Double a) { return a.bits.y >= SIGN_BIT; }
bool is_zero(Double a) { return (a.bits & ~TOP) == NONE; }
bool is_inf(Double a) { return (a.bits & ~TOP) == INFINITE_BITS; }
bool is_nan(Double a) { return less64(INFINITE_BITS, a.bits & ~TOP); }
bool is_finite(Double a) { return less64(a.bits & ~TOP, INFINITE_BITS); }
bool ordered(Double a, Double b) { return !is_nan(a) && !is_nan(b); }

Double with_sign(bool negative, uvec2 size) { return Double(size & ~TOP | (negative ? TOP : NONE)); }
Double either(bool first, Double a, Double b) { return Double(first ? a.bits : b.bits); }
Double nan_if(bool undefined, Double a) { return either(undefined, NOT_A_NUMBER, a); }

// ---- Working numbers, with 11 bits more and no end to their range ----

// mantissa 2^(exponent - 63). The top bit is set, unless it is 0.
struct Real {
    uvec2 mantissa;
    int exponent;
    bool negative;
};

const int EXPONENT_OF_ZERO = -0x1000000;
const Real ONE = Real(TOP, 0, false), TWO = Real(TOP, 1, false);

Real real(uvec2 mantissa, int exponent, bool negative)
{
    int shift = 63 - top_bit(mantissa);
    return Real(left64(mantissa, shift), shift == 64 ? EXPONENT_OF_ZERO : exponent - shift, negative);
}

Real real(int a) { return real(uvec2(magnitude_of(a), 0u), 63, a < 0); }

// These two take an infinity for the power of two after the last finite number.
Real real(float a)
{
    uint bits = bits_of(a), biased = bits >> 23 & 0xffu;
    uint mantissa = bits & 0x7fffffu | uint(biased > 0u) << 23;
    return real(uvec2(mantissa, 0u), int(max(biased, 1u)) - 87, bits >= SIGN_BIT);
}

Real real(Double a)
{
    uint biased = a.bits.y >> 20 & 0x7ffu;
    uvec2 mantissa = uvec2(a.bits.x, a.bits.y & 0xfffffu | uint(biased > 0u) << 20);
    return real(mantissa, int(max(biased, 1u)) - 1012, is_negative(a));
}

// Shifts out at least 2 bits, to the nearest and ties to even.
uvec2 round_off(uvec2 a, int lost)
{
    a = right_sticky(a, lost - 2);
    return right64(add64(a, uvec2(1u + (a.x >> 2 & 1u), 0u)), 2);
}

// The mantissa's leading 1 adds to the exponent's field, as does a carry out of it.
Double rounded(Real a)
{
    uvec2 size = round_off(a.mantissa, 11 + max(-1022 - a.exponent, 0));
    size.y += uint(max(a.exponent + 1022, 0)) << 20;
    return with_sign(a.negative, a.exponent > 1023 ? INFINITE_BITS : size);
}

float nearest_float(Real a)
{
    uint size = round_off(a.mantissa, 40 + max(-126 - a.exponent, 0)).x;
    size = min(size + (uint(clamp(a.exponent + 126, 0, 255)) << 23), 0x7f800000u);
    return float_of(size | uint(a.negative) << 31);
}

Real signed_as(bool negative, Real a) { return Real(a.mantissa, a.exponent, negative); }
Real shifted(Real a, int places) { return Real(a.mantissa, a.exponent + places, a.negative); }

Real either(bool first, Real a, Real b)
{
    return Real(first ? a.mantissa : b.mantissa, first ? a.exponent : b.exponent,
                first ? a.negative : b.negative);
}

bool is_smaller(Real a, Real b)
{
    return a.exponent == b.exponent ? less64(a.mantissa, b.mantissa) : a.exponent < b.exponent;
}

Real plus(Real a, Real b)
{
    bool swap = is_smaller(a, b);
    Real large = either(swap, b, a), small = either(swap, a, b);
    uvec2 part = right_sticky(small.mantissa, large.exponent - small.exponent + 1);
    uvec2 sum = add64(right64(large.mantissa, 1), negate_if(a.negative != b.negative, part));
    return real(sum, large.exponent + 1, sum == NONE ? a.negative && b.negative : large.negative);
}

Real minus(Real a, Real b) { return plus(a, signed_as(!b.negative, b)); }

Real times(Real a, Real b)
{
    uvec2 sticky = uvec2(mul64(a.mantissa, b.mantissa) != NONE, false);
    return real(mul_high64(a.mantissa, b.mantissa) | sticky, a.exponent + b.exponent + 1,
                a.negative != b.negative);
}

// From 1 to 2.
float leading_float(Real a) { return float_of(0x3f000000u + (a.mantissa.y >> 8)); }

// These two take the device's 21 bits to 60 by Newton's method.
Real over(Real a, Real b)
{
    Real inverse = signed_as(b.negative, shifted(real(1.0 / leading_float(b)), -b.exponent));
    inverse = times(inverse, minus(TWO, times(b, inverse)));
    return times(a, times(inverse, minus(TWO, times(b, inverse))));
}

Real root(Real a)
{
    const Real three = Real(uvec2(0u, 0xc0000000u), 1, false);
    float seed = inversesqrt(leading_float(a) * float(1 + (a.exponent & 1)));
    Real inverse = shifted(real(seed), -(a.exponent >> 1));
    inverse = shifted(times(inverse, minus(three, times(a, times(inverse, inverse)))), -1);
    inverse = shifted(times(inverse, minus(three, times(a, times(inverse, inverse)))), -1);
    return times(a, inverse);
}

// ---- Comparisons and signs ----

// In the same order, with both zeros as one.
Long rank_of(Double a) { return Long(negate_if(is_negative(a), a.bits & ~TOP)); }
bool is_less(Double a, Double b) { return ordered(a, b) && is_less(rank_of(a), rank_of(b)); }
uint op_equal(Double a, Double b) { return uint(ordered(a, b)) & op_equal(rank_of(a), rank_of(b)); }
PAIR_OPS(Double)

uint op_is_nan(Double a) { return uint(is_nan(a)); }
uint op_is_inf(Double a) { return uint(is_inf(a)); }
Double op_neg(Double a) { return Double(a.bits ^ TOP); }
Double op_abs(Double a) { return Double(a.bits & ~TOP); }
Double op_min(Double a, Double b) { return either(is_nan(a) || is_less(a, b), a, b); }
Double op_max(Double a, Double b) { return either(is_nan(a) || is_less(b, a), a, b); }

Double op_sign(Double a)
{
    Double unit = with_sign(is_negative(a), DOUBLE_ONE.bits);
    return either(is_nan(a), a, either(is_zero(a), Double(NONE), unit));
}

// ---- Arithmetic ----

Double op_add(Double a, Double b)
{
    Double sum = either(is_inf(a), a, either(is_inf(b), b, rounded(plus(real(a), real(b)))));
    return nan_if(!ordered(a, b) || (is_inf(a) && a.bits == (b.bits ^ TOP)), sum);
}

Double op_sub(Double a, Double b) { return op_add(a, op_neg(b)); }

// A product or a quotient, one of whose operands may make it 0 or infinite.
Double special_or(Real usual, Double a, Double b, bool vanishes, bool explodes)
{
    uvec2 size = vanishes ? NONE : explodes ? INFINITE_BITS : rounded(usual).bits;
    return nan_if(!ordered(a, b) || (vanishes && explodes),
                  with_sign(is_negative(a) != is_negative(b), size));
}

Double op_mul(Double a, Double b)
{
    return special_or(times(real(a), real(b)), a, b, is_zero(a) || is_zero(b), is_inf(a) || is_inf(b));
}

uvec2 nearest_whole(Real a) { return round_off(a.mantissa, 63 - a.exponent); }

// A result is within 1 of `estimate`, which has 54 bits or more. Rounding changes only at whole
// numbers, so it needs just the side, which is the sign of an exact remainder.
Real corrected(uvec2 estimate, uvec2 remainder, int exponent)
{
    return real(add64(left64(estimate, 4), op_sign(Long(remainder)).bits), exponent + 59, false);
}

Double op_div(Double a, Double b)
{
    Real x = real(a), y = real(b);
    uvec2 estimate = nearest_whole(over(Real(x.mantissa, 54, false), Real(y.mantissa, 0, false)));
    uvec2 remainder =
        sub64(left64(right64(x.mantissa, 11), 54), mul64(estimate, right64(y.mantissa, 11)));
    return special_or(corrected(estimate, remainder, x.exponent - y.exponent - 54), a, b,
                      is_zero(a) || is_inf(b), is_zero(b) || is_inf(a));
}

Double op_sqrt(Double a)
{
    Real x = real(a);
    int odd = x.exponent & 1;
    uvec2 estimate = nearest_whole(root(Real(x.mantissa, 106 + odd, false)));
    uvec2 remainder = sub64(left64(right64(x.mantissa, 11), 54 + odd), mul64(estimate, estimate));
    Double size = rounded(corrected(estimate, remainder, (x.exponent >> 1) - 53));
    return nan_if(x.negative && !is_zero(a), either(is_zero(a) || !is_finite(a), a, size));
}

// ---- Whole numbers and powers of two ----

// From 2^52 on, every number is whole already.
Double as_whole(Double a, uvec2 size)
{
    return either(real(a).exponent >= 52, a, rounded(real(size, 63, is_negative(a))));
}

Double op_floor(Double a)
{
    Real x = real(a);
    int lost = max(63 - x.exponent, 0);
    uvec2 whole = right64(x.mantissa, lost);
    return as_whole(a, add64(whole, uvec2(x.negative && left64(whole, lost) != x.mantissa, false)));
}

Double op_ceil(Double a) { return op_neg(op_floor(op_neg(a))); }
Double op_round(Double a) { return as_whole(a, nearest_whole(real(a))); }

Double op_exponent(Double a)
{
    Real x = real(a);
    int exponent = x.exponent + int(x.mantissa.y >> 30 & 1u);
    return rounded(real(is_finite(a) && !is_zero(a) ? exponent : 0));
}

// ---- Conversions ----

uvec2 truncate64(Double a, bool to_signed)
{
    Real x = real(a);
    return is_nan(a) ? NONE : truncate64(x.mantissa, x.exponent, x.negative, to_signed);
}

Long op_to_Long(Double a) { return Long(truncate64(a, true)); }
Ulong op_to_Ulong(Double a) { return Ulong(truncate64(a, false)); }
int op_to_int(Double a) { return op_index(op_to_Long(a)); }
float op_to_float(Double a) { return is_nan(a) ? NAN : nearest_float(real(a)); }

uint op_to_uint(Double a)
{
    Long whole = op_to_Long(a);
    return is_negative(whole) ? uint(op_index(whole)) : whole.bits.y != 0u ? ~0u : whole.bits.x;
}

Double op_to_Double(int a) { return rounded(real(a)); }
Double op_to_Double(uint a) { return rounded(real(uvec2(a, 0u), 63, false)); }
Double op_to_Double(Long a) { return rounded(real(op_abs(a).bits, 63, is_negative(a))); }
Double op_to_Double(Ulong a) { return rounded(real(a.bits, 63, false)); }
Double op_as_Double(Long a) { return Double(a.bits); }
Double op_as_Double(Ulong a) { return Double(a.bits); }

Double op_to_Double(float a)
{
    Real x = real(a);
    return nan_if(is_nan(a), rounded(shifted(x, is_inf(a) ? 1024 : 0)));
}

Double op_scale(Double a, Double power)
{
    int places = clamp(op_to_int(power), -4096, 4096);
    return either(is_finite(a), rounded(shifted(real(a), places)), a);
}
