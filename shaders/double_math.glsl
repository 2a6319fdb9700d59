// The functions of float64, with C's results for zeros, infinities and NaN. Each is computed in the
// working numbers of double.glsl and rounded once. They loop, so nothing is fused with them.

const Real LOG_OF_TWO = Real(uvec2(0xd1cf79acu, 0xb17217f7u), -1, false);
const Real PI = Real(uvec2(0x2168c235u, 0xc90fdaa2u), 1, false);
const Real TWO_OVER_ROOT_PI = Real(uvec2(0x14db688du, 0x906eba82u), 0, false);

// In units of 2^-63: 1 / k! for k below 20, and from ODD_INVERSES on, 1 / (2 k + 1).
const int ODD_INVERSES = 20;
const uvec2 COEFFICIENTS[44] = uvec2[](
    uvec2(0x00000000u, 0x80000000u), uvec2(0x00000000u, 0x80000000u),
    uvec2(0x00000000u, 0x40000000u), uvec2(0x55555555u, 0x15555555u),
    uvec2(0x55555555u, 0x05555555u), uvec2(0x11111111u, 0x01111111u),
    uvec2(0x2d82d82eu, 0x002d82d8u), uvec2(0x06806807u, 0x00068068u),
    uvec2(0x00d00d01u, 0x0000d00du), uvec2(0xe3a556c7u, 0x0000171du),
    uvec2(0xc9f6ef14u, 0x0000024fu), uvec2(0xcc8acfebu, 0x00000035u),
    uvec2(0x7bb63bfeu, 0x00000004u), uvec2(0x5849184fu, 0x00000000u),
    uvec2(0x064e5d2au, 0x00000000u), uvec2(0x006b9fd0u, 0x00000000u),
    uvec2(0x0006b9fdu, 0x00000000u), uvec2(0x0000654bu, 0x00000000u),
    uvec2(0x000005a1u, 0x00000000u), uvec2(0x0000004cu, 0x00000000u),
    uvec2(0x00000000u, 0x80000000u), uvec2(0xaaaaaaabu, 0x2aaaaaaau),
    uvec2(0x9999999au, 0x19999999u), uvec2(0x49249249u, 0x12492492u),
    uvec2(0x38e38e39u, 0x0e38e38eu), uvec2(0x2e8ba2e9u, 0x0ba2e8bau),
    uvec2(0xd89d89d9u, 0x09d89d89u), uvec2(0x88888889u, 0x08888888u),
    uvec2(0x87878788u, 0x07878787u), uvec2(0x286bca1bu, 0x06bca1afu),
    uvec2(0x18618618u, 0x06186186u), uvec2(0x42c8590bu, 0x0590b216u),
    uvec2(0xeb851eb8u, 0x051eb851u), uvec2(0x684bda13u, 0x04bda12fu),
    uvec2(0x469ee584u, 0x0469ee58u), uvec2(0x10842108u, 0x04210842u),
    uvec2(0x0f83e0f8u, 0x03e0f83eu), uvec2(0xa83a83a8u, 0x03a83a83u),
    uvec2(0x983759f2u, 0x03759f22u), uvec2(0x48348348u, 0x03483483u),
    uvec2(0xf3831f38u, 0x031f3831u), uvec2(0x2fa0be83u, 0x02fa0be8u),
    uvec2(0xd82d82d8u, 0x02d82d82u), uvec2(0x72620ae5u, 0x02b93105u));

// The bits of 1 / (2 pi), from 64 places before the point.
const uint INVERSE_TURN[40] = uint[](
    0x00000000u, 0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
    0x4f10e410u, 0x7f9458eau, 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u,
    0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu,
    0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u, 0xfbcbc462u, 0xd6829b47u,
    0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu, 0xcf41ce7du,
    0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u, 0xbf1edaeau);

// The sum of z^k COEFFICIENTS[first + k step] for k below `count`, where |z| < 1.
Real series(Real z, int first, int step, int count)
{
    uvec2 fraction = right64(z.mantissa, -1 - z.exponent), sum = NONE;
    for (int k = count - 1; k >= 0; k--)
        sum = add64(COEFFICIENTS[first + k * step], negate_if(z.negative, mul_high64(sum, fraction)));
    return real(sum, 0, false);
}

Real size_of(Double a) { return signed_as(false, real(a)); }
Real square(Real a) { return times(a, a); }

// The value at `a` of an odd function, from its value at |a|.
Double odd_extension(Real result, Double a)
{
    return nan_if(is_nan(a), rounded(signed_as(result.negative != is_negative(a), result)));
}

// ---- Exponentials ----

// The q with e^x = (1 + q) 2^k. Past 4,096 all results are 0 or infinite alike.
Real split_exp(Real x, out int k)
{
    x.exponent = min(x.exponent, 12);
    k = int(roundEven(nearest_float(x) * 1.44269504));
    Real rest = minus(x, times(real(k), LOG_OF_TWO));
    return times(rest, series(rest, 1, 1, 15));
}

Real exponential(Real x)
{
    int k;
    Real q = split_exp(x, k);
    return shifted(plus(q, ONE), k);
}

Real exponential_less_one(Real x)
{
    int k;
    Real q = split_exp(x, k);
    return plus(shifted(q, k), minus(shifted(ONE, k), ONE));
}

Double op_exp(Double a) { return nan_if(is_nan(a), rounded(exponential(real(a)))); }

Double op_expm1(Double a)
{
    return odd_extension(signed_as(false, exponential_less_one(real(a))), a);
}

Double op_sigmoid(Double a)
{
    return nan_if(is_nan(a), rounded(over(ONE, plus(ONE, exponential(real(op_neg(a)))))));
}

Double op_tanh(Double a)
{
    Real t = exponential_less_one(shifted(size_of(a), 1));
    return odd_extension(over(t, plus(t, TWO)), a);
}

Double op_sinh(Double a)
{
    Real t = exponential_less_one(size_of(a));
    return odd_extension(shifted(plus(t, over(t, plus(t, ONE))), -1), a);
}

Double op_cosh(Double a)
{
    Real t = exponential(size_of(a));
    return nan_if(is_nan(a), rounded(shifted(plus(t, over(ONE, t)), -1)));
}

// e^(-x^2) times a series of positive terms, which do not cancel. From 6 on it rounds to 1.
Double op_erf(Double a)
{
    Real x = size_of(a);
    x = either(is_smaller(x, real(6)), x, real(6));
    Real z = square(x), term = x, sum = x;
    for (int odd = 3; odd < 256 && term.exponent > sum.exponent - 62; odd += 2) {
        term = over(times(term, shifted(z, 1)), real(odd));
        sum = plus(sum, term);
    }
    return odd_extension(times(times(TWO_OVER_ROOT_PI, sum), exponential(signed_as(true, z))), a);
}

// ---- Logarithms, by ln(1 + f) = 2 atanh(f / (2 + f)) ----

// ln(x) for x > 0. `excess` is x - 1, which near 1 may be known better than x is.
Real logarithm(Real x, Real excess)
{
    int k = x.exponent + int(x.mantissa.y > 0xb504f333u); // From sqrt(2) on.
    Real f = either(k == 0, excess, minus(shifted(x, -k), ONE));
    Real s = over(f, plus(TWO, f));
    Real near_one = times(shifted(s, 1), series(square(s), ODD_INVERSES, 1, 12));
    return plus(times(real(k), LOG_OF_TWO), near_one);
}

Real logarithm(Real x) { return logarithm(x, minus(x, ONE)); }
Real logarithm_past_one(Real excess) { return logarithm(plus(ONE, excess), excess); }

// The logarithm of x, where `a` is infinite or NaN if x is.
Double logarithm_or_special(Real usual, Real x, Double a)
{
    Double result = either(is_finite(a), rounded(usual), a);
    return either(x.mantissa == NONE, with_sign(true, INFINITE_BITS), nan_if(x.negative, result));
}

Double op_log(Double a) { return logarithm_or_special(logarithm(real(a)), real(a), a); }

Double op_log1p(Double a)
{
    Real usual = signed_as(is_negative(a), logarithm_past_one(real(a)));
    return logarithm_or_special(usual, plus(ONE, real(a)), a);
}

Double op_asinh(Double a)
{
    Real x = size_of(a), z = square(x);
    Real size = logarithm_past_one(plus(x, over(z, plus(ONE, root(plus(ONE, z))))));
    return either(is_inf(a), a, odd_extension(size, a));
}

Double op_acosh(Double a)
{
    Real x = real(a), t = minus(x, ONE);
    Double result = rounded(logarithm_past_one(plus(t, root(times(t, plus(x, ONE))))));
    return nan_if(t.negative, either(is_finite(a), result, a));
}

Double op_atanh(Double a)
{
    Real x = size_of(a), gap = minus(ONE, x);
    Real size = shifted(logarithm_past_one(over(shifted(x, 1), gap)), -1);
    return nan_if(gap.negative, odd_extension(either(gap.mantissa == NONE, shifted(ONE, 1024), size), a));
}

// ---- Powers and remainders ----

// Products are exact wherever the result can be.
Real whole_power(Real x, int n)
{
    Real result = ONE;
    for (int left = abs(n); left > 0; left >>= 1, x = square(x))
        result = either((left & 1) != 0, times(result, x), result);
    return either(n < 0, over(ONE, result), result);
}

Double op_pow(Double a, Double b)
{
    Real x = size_of(a), y = real(b);
    bool whole = op_floor(b).bits == b.bits;
    bool odd = whole && y.exponent < 53 && (op_to_Long(b).bits.x & 1u) != 0u;
    bool unit = op_abs(a).bits == DOUBLE_ONE.bits;
    uvec2 size;
    if (unit || is_zero(b))
        size = DOUBLE_ONE.bits;
    else if (is_zero(a) || is_inf(a) || is_inf(b))
        size = (x.exponent >= 0) != y.negative ? INFINITE_BITS : NONE;
    else if (whole && y.exponent < 7)
        size = rounded(whole_power(x, op_to_int(b))).bits;
    else
        size = rounded(exponential(times(y, logarithm(x)))).bits;
    bool undefined = !ordered(a, b) || (is_negative(a) && is_finite(a) && !is_zero(a) && !whole);
    return nan_if(undefined && !is_zero(b) && a.bits != DOUBLE_ONE.bits,
                  with_sign(odd && is_negative(a), size));
}

// By long division, which is exact.
Double op_fmod(Double a, Double b)
{
    if (!is_finite(a) || is_nan(b) || is_zero(b))
        return NOT_A_NUMBER;
    Real x = real(a), y = real(b);
    uvec2 rest = right64(x.mantissa, 2), divisor = right64(y.mantissa, 2);
    for (int left = x.exponent - y.exponent; left >= 0; left--)
        rest = left64(less64(rest, divisor) ? rest : sub64(rest, divisor), 1);
    return either(is_smaller(x, y), a, rounded(real(rest, y.exponent + 1, x.negative)));
}

Double op_mod(Double a, Double b)
{
    Double rest = op_fmod(a, b);
    bool apart = !is_zero(rest) && is_negative(a) != is_negative(b);
    return with_sign(is_negative(b), either(apart, op_add(rest, b), rest).bits);
}

// ---- Trigonometry ----

// The 64 bits of INVERSE_TURN from a place on.
uvec2 turn_bits(int place)
{
    int word = place >> 5, shift = place & 31;
    uvec3 words = uvec3(INVERSE_TURN[word + 2], INVERSE_TURN[word + 1], INVERSE_TURN[word]);
    return (words.yz << shift) | (words.xy >> 1 >> (31 - shift));
}

// The r in [-pi/4, pi/4] with x = r + quadrant pi/2, modulo a turn, by Payne and Hanek's reduction.
// No float64 is within 2^-64 of a quarter turn, so a fraction of 128 bits leaves enough.
Real reduce_angle(Real x, out uint quadrant)
{
    int place = max(x.exponent + 1, 0);
    uvec2 middle = turn_bits(place + 64), carried = mul_high64(x.mantissa, turn_bits(place + 128));
    uvec2 low = add64(mul64(x.mantissa, middle), carried);
    uvec2 high = add64(mul64(x.mantissa, turn_bits(place)), mul_high64(x.mantissa, middle));
    high = add64(high, uvec2(less64(low, carried), false));

    bool small = x.exponent < -1;
    quadrant = small ? 0u : (high.y + 0x20000000u) >> 30;
    high.y -= quadrant << 30;
    bool negative = high.y >= SIGN_BIT;
    uvec2 flip = negative ? ~NONE : NONE;
    Real turns = plus(real(high ^ flip, -1, negative), real(low ^ flip, -65, negative));
    return either(small, x, times(turns, shifted(PI, 1)));
}

// sin(r + quadrant pi/2) for |r| <= pi/4.
Real sin_reduced(Real r, uint quadrant)
{
    bool sine = (quadrant & 1u) == 0u;
    Real result = times(either(sine, r, ONE), series(signed_as(true, square(r)), int(sine), 2, 10));
    return signed_as(result.negative != ((quadrant & 2u) != 0u), result);
}

Double op_sin(Double a)
{
    uint quadrant;
    Real r = reduce_angle(size_of(a), quadrant);
    return nan_if(is_inf(a), odd_extension(sin_reduced(r, quadrant), a));
}

Double op_cos(Double a)
{
    uint quadrant;
    Real r = reduce_angle(size_of(a), quadrant);
    return nan_if(!is_finite(a), rounded(sin_reduced(r, quadrant + 1u)));
}

Double op_tan(Double a)
{
    uint quadrant;
    Real r = reduce_angle(size_of(a), quadrant);
    Real ratio = over(sin_reduced(r, quadrant), sin_reduced(r, quadrant + 1u));
    return nan_if(is_inf(a), odd_extension(ratio, a));
}

// Of the point (x, y) in the first quadrant. It is turned to within pi/8 of an axis or a diagonal.
Real angle(Real y, Real x)
{
    const Real tan_eighth = Real(uvec2(0u, 0xd413ccd0u), -2, false);
    bool steep = is_smaller(x, y);
    Real rise = either(steep, x, y), run = either(steep, y, x);
    bool diagonal = is_smaller(times(run, tan_eighth), rise);
    Real t = over(either(diagonal, minus(rise, run), rise), either(diagonal, plus(rise, run), run));
    Real result = times(t, series(signed_as(true, square(t)), ODD_INVERSES, 1, 24));
    result = either(diagonal, plus(shifted(PI, -2), result), result);
    return either(steep, minus(shifted(PI, -1), result), result);
}

Real other_leg(Real x) { return root(times(minus(ONE, x), plus(ONE, x))); }

Double op_atan(Double a) { return odd_extension(angle(size_of(a), ONE), a); }

Double op_asin(Double a)
{
    Real x = size_of(a);
    return nan_if(is_smaller(ONE, x), odd_extension(angle(x, other_leg(x)), a));
}

Double op_acos(Double a)
{
    Real x = size_of(a), acute = angle(other_leg(x), x);
    return nan_if(is_smaller(ONE, x), rounded(either(is_negative(a), minus(PI, acute), acute)));
}
