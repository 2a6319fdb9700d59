// The functions of floats, to a few ulp and with C's results for zeros, infinities and NaN.
// GLSL's own promise neither. Follows scalar.glsl.
//
// Nothing here loops, since llvmpipe rations an invocation's iterations. Polynomials are minimax
// fits over the stated range. Subnormal numbers may count as 0.

const float LN2 = 0.69314718;
const float HALF_PI = 1.57079633;

// The leading 12 bits, so that the product of two is exact.
float leading_bits(float x)
{
    return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u);
}

float unless_nan(float x, float result)
{
    return is_nan(x) ? NAN : result;
}

bool is_finite(float x)
{
    return (floatBitsToUint(x) & 0x7f800000u) != 0x7f800000u;
}

bool has_sign_bit(float x)
{
    return floatBitsToInt(x) < 0;
}

// ---- Rounding, roots and powers of two ----

// Some drivers take x - fract(x), which is NaN for an infinity.
float op_floor(float x)
{
    return is_inf(x) ? x : floor(x);
}

float op_ceil(float x)
{
    return copy_sign(ceil(x), x);
}

float op_round(float x)
{
    return copy_sign(roundEven(x), x);
}

#if EXACT_DIVISION
float op_sqrt(float x) { return x < 0.0 ? NAN : sqrt(x); }
#else
// Correctly rounded, in the way of op_div(), so that the root of a square is whole.
float op_sqrt(float x)
{
    int e, m = mantissa_of(x, e), shift = 23 + (e & 1);
    float square = float(m) * float(1 << shift), inverse = inversesqrt(square);
    int root = int(square * inverse);
    root += int(floor(float((m << shift) - root * root) * 0.5 * inverse));
    root += int((m << shift) - root * root > root);
    float size = float_of(uint((((e >> 1) + 126) << 23) + root));
    return bits_of(x) > SIGN_BIT ? NAN : bits_of(x) << 1 == 0u || !is_finite(x) ? x : size;
}
#endif

// The m in [low, 2 low) with |x| = m 2^e, for a finite x that is not 0.
float split_float(float x, float low, out int e)
{
    int bits = floatBitsToInt(x) & 0x7fffffff;
    if (bits < 0x00800000)
        bits = floatBitsToInt(float(bits)) - (149 << 23);
    e = (bits - floatBitsToInt(low)) >> 23;
    return intBitsToFloat(bits - (e << 23));
}

// x 2^e, where both that and x are normal.
float shift_exponent(float x, int e)
{
    return intBitsToFloat(floatBitsToInt(x) + (e << 23));
}

float op_exponent(float x)
{
    int e;
    split_float(x, 0.75, e);
    return x != 0.0 && is_finite(x) ? float(e) : 0.0;
}

float op_scale(float x, float power)
{
    int e;
    float m = split_float(x, 1.0, e);
    e += int(clamp(power, -512.0, 512.0));
    float subnormal = uintBitsToFloat(uint(shift_exponent(m, clamp(e + 149, -2, 22)) + 0.5));
    float size = e > 127 ? INFINITY : e < -126 ? subnormal : shift_exponent(m, e);
    return x != 0.0 && is_finite(x) ? copy_sign(size, x) : x;
}

// ---- Exponentials ----

// e^r - 1 for |r| <= ln(2) / 2.
float expm1_near_zero(float r)
{
    float p = 0.5 + r * (0.16666545 + r * (0.041666403 + r * (0.008366403 + r * 0.0013940654)));
    return r + r * r * p;
}

// The q with e^x = (1 + q) 2^k, for |x| < 1000.
float split_exp(float x, out int k)
{
    float whole = roundEven(x * 1.44269504);
    k = int(whole);
    return expm1_near_zero(opaque(x - whole * 0.693115234375) - whole * 3.19461849e-5);
}

// e^x - 1 for |x| <= 87.
float expm1_bounded(float x)
{
    int k;
    float q = split_exp(x, k);
    float power = shift_exponent(1.0, k);
    return power * q + opaque(power - 1.0);
}

float op_exp(float x)
{
    int k;
    float m = 1.0 + split_exp(x, k);
    return unless_nan(x, x > 88.72283 ? INFINITY : x < -87.33654 ? 0.0 : shift_exponent(m, k));
}

float op_expm1(float x)
{
    return unless_nan(x, x > 20.0 ? op_exp(x) : copy_sign(expm1_bounded(max(x, -20.0)), x));
}

float op_sigmoid(float x)
{
    return 1.0 / (1.0 + op_exp(-x));
}

float op_tanh(float x)
{
    float t = expm1_bounded(2.0 * min(abs(x), 10.0));
    return unless_nan(x, copy_sign(abs(x) > 9.0 ? 1.0 : t / (t + 2.0), x));
}

// e^|x| / 2, which is finite a little longer than e^|x|.
float half_exp(float x)
{
    int k;
    float m = 1.0 + split_exp(abs(x), k);
    return abs(x) > 89.415985 ? INFINITY : shift_exponent(m, k - 1);
}

float op_sinh(float x)
{
    float t = expm1_bounded(abs(x));
    return unless_nan(x, copy_sign(abs(x) > 10.0 ? half_exp(x) : 0.5 * (t + t / (t + 1.0)), x));
}

float op_cosh(float x)
{
    float h = half_exp(x);
    return unless_nan(x, h + 0.25 / h);
}

// Fits of erf(x) / x below 1, and of log2(1 - erf(x)) from 1 to 4.
float op_erf(float x)
{
    float z = x * x;
    float p = -0.026682759 + z * (0.004881491 - z * 0.0005474725);
    p = 1.1283791 + z * (-0.3761223 + z * (0.11279278 + z * p));
    float t = min(abs(x), 4.0) - 1.0;
    float q = -0.059225813 + t * (0.013057022 - t * 0.0016707156);
    q = -2.6684167 + t * (-3.807215 + t * (-1.216503 + t * q));
    return unless_nan(x, z < 1.0 ? x * p : copy_sign(1.0 - exp2(q), x));
}

// ---- Logarithms, by ln(1 + f) = 2 atanh(f / (2 + f)) ----

const float SQRT_HALF = 0.70710678;

// atanh(s) - s for |s| <= 0.172.
float atanh_tail(float s)
{
    float z = s * s;
    return s * z * (0.3333333 + z * (0.20000486 + z * (0.14249384 + z * 0.12139933)));
}

// ln(1 + f), where 1 + f is within a factor sqrt(2) of 1.
float log1p_near_zero(float f)
{
    float s = f / (2.0 + f);
    return f - opaque(f * s - 2.0 * atanh_tail(s));
}

float op_log(float x)
{
    int e;
    float f = opaque(split_float(x, SQRT_HALF, e) - 1.0);
    float result = float(e) * LN2 + log1p_near_zero(f);
    return x < 0.0 ? NAN : !is_finite(x) ? x : x == 0.0 ? -INFINITY : result;
}

float op_log1p(float x)
{
    return x > -0.29 && x < 0.41 ? copy_sign(log1p_near_zero(x), x) : op_log(1.0 + x);
}

float op_asinh(float x)
{
    float a = abs(x);
    bool large = a > 4096.0;
    float result = op_log1p(large ? a - 1.0 : a + a * a / (1.0 + sqrt(1.0 + a * a)));
    return copy_sign(large ? result + LN2 : result, x);
}

float op_acosh(float x)
{
    float t = x - 1.0;
    bool large = x > 4096.0;
    float result = op_log1p(large ? t : t + sqrt(t * (x + 1.0)));
    return x < 1.0 ? NAN : large ? result + LN2 : result;
}

float op_atanh(float x)
{
    float a = abs(x);
    float result = a == 1.0 ? INFINITY : 0.5 * op_log1p(2.0 * a / (1.0 - a));
    return a > 1.0 ? NAN : copy_sign(result, x);
}

// ---- Powers ----

// log2|x| as a sum of 12 leading bits and the rest. A power magnifies one float's error 100 times.
vec2 log2_extended(float x)
{
    int e;
    float f = opaque(split_float(x, SQRT_HALF, e) - 1.0);
    float d = 2.0 + f;
    float d_high = leading_bits(d);
    float d_low = f - opaque(d_high - 2.0);
    float s = op_div(f, d);
    float s_high = leading_bits(s);
    float s_low = (opaque(f - s_high * d_high) - s_high * d_low) / d;

    // 2 / ln(2) is 2.884765625 + 6.24456778e-4.
    float head = opaque(s_high * 2.884765625);
    float tail = opaque(s_high * 6.24456778e-4 + (s_low + atanh_tail(s)) * 2.88539008);
    float high = leading_bits(float(e) + head + tail);
    return vec2(high, opaque(opaque(float(e) - high) + head) + tail);
}

// |x|^y for finite numbers, x not 0.
float pow_finite(float x, float y)
{
    vec2 logarithm = log2_extended(x);
    float y_high = leading_bits(y);
    float head = opaque(y_high * logarithm.x);
    float tail = opaque(opaque(y - y_high) * logarithm.x + y * logarithm.y);
    float whole = roundEven(head + tail);
    float m = 1.0 + expm1_near_zero((opaque(head - whole) + tail) * LN2);
    return head > 256.0 ? INFINITY : head < -256.0 ? 0.0 : op_scale(m, whole);
}

// x^n for n below 8. Products are exact wherever the result can be.
float pow_small(float x, int n)
{
    float square = x * x;
    return ((n & 1) != 0 ? x : 1.0) * ((n & 2) != 0 ? square : 1.0) *
           ((n & 4) != 0 ? square * square : 1.0);
}

float op_pow(float x, float y)
{
    bool whole = op_floor(y) == y;
    bool odd = whole && op_floor(0.5 * y) != 0.5 * y;
    float a = abs(x);
    float size = pow_finite(x, y);
    if (a == 0.0 || is_inf(x) || is_inf(y))
        size = (a > 1.0) == (y > 0.0) ? INFINITY : 0.0;
    if (a == 1.0)
        size = 1.0;

    float result = odd ? copy_sign(size, x) : size;
    if (is_nan(x) || (is_nan(y) && x != 1.0) || (x < 0.0 && !is_inf(x) && !whole))
        result = NAN;
    return whole && y >= 0.0 && y < 8.0 ? pow_small(x, int(y)) : result;
}

// ---- Remainders, which are exact ----

// a b mod m, for a and b up to m < 2^24. The estimate of the quotient is off by less than 16.
uint multiply_mod(uint a, uint b, uint m)
{
    uint quotient = uint(float(a) * float(b) / float(m));
    return (a * b - (quotient - 16u) * m) % m;
}

// From 2^(n / 2) mod m to 2^n mod m.
uint double_exponent_mod(uint power, int n, uint m)
{
    return (multiply_mod(power, power, m) << (n & 1)) % m;
}

float op_fmod(float x, float y)
{
    int x_exponent, y_exponent;
    uint dividend = uint(split_float(x, 8388608.0, x_exponent));
    uint m = uint(split_float(y, 8388608.0, y_exponent));
    int n = max(x_exponent - y_exponent, 0);

    uint power = (1u << (n >> 4)) % m;
    power = double_exponent_mod(power, n >> 3, m);
    power = double_exponent_mod(power, n >> 2, m);
    power = double_exponent_mod(power, n >> 1, m);
    power = double_exponent_mod(power, n, m);
    float rest = op_scale(float(multiply_mod(dividend % m, power, m)), float(y_exponent));

    if (!is_finite(x) || is_nan(y) || y == 0.0)
        return NAN;
    return abs(x) < abs(y) ? x : copy_sign(rest, x);
}

float op_mod(float x, float y)
{
    float rest = op_fmod(x, y);
    return copy_sign(rest != 0.0 && has_sign_bit(x) != has_sign_bit(y) ? rest + y : rest, y);
}

// ---- Trigonometry ----

// The 96 bits of 1 / (2 pi) that follow its first `skip` places, for `skip` from -31 to 127.
uvec3 inverse_turn_bits(int skip)
{
    uvec4 words = skip < 0    ? uvec4(0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u)
                  : skip < 32 ? uvec4(0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u)
                  : skip < 64 ? uvec4(0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u)
                  : skip < 96 ? uvec4(0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u)
                              : uvec4(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
    int shift = skip & 31;
    return (words.xyz << shift) | (words.yzw >> 1 >> (31 - shift));
}

// The r in [-pi/4, pi/4] with |x| = r + quadrant pi/2, modulo a turn, at any size of x.
// This is Payne and Hanek's reduction: whole turns overflow out of a 64-bit fraction.
float reduce_angle(float x, out uint quadrant)
{
    uint bits = floatBitsToUint(x) & 0x7fffffffu;
    uint mantissa = (bits & 0x007fffffu) | 0x00800000u;
    uvec3 upper, lower;
    umulExtended(uvec3(mantissa), inverse_turn_bits(int(bits >> 23) - 150), upper, lower);
    uint carry;
    uint low = uaddCarry(lower.y, upper.z, carry);
    uint high = lower.x + upper.y + carry + (low >> 31); // `low` counts as signed.

    bool small = abs(x) < 0.785;
    quadrant = small ? 0u : (high + 0x20000000u) >> 30;
    float rest = float(int(high - (quadrant << 30))) + float(int(low)) * 2.32830644e-10;
    return !is_finite(x) ? NAN : small ? abs(x) : opaque(rest) * 1.46291808e-9; // 2 pi / 2^32
}

// sin(r + quadrant pi/2) for |r| <= pi/4.
float sin_reduced(float r, uint quadrant)
{
    float z = r * r;
    float sine = r + r * z * (-0.16666655 + z * (0.008332191 - z * 0.00019518615));
    float cosine = 1.0 + z * (-0.5 + z * (0.041666646 + z * (-0.0013887301 + z * 2.4430661e-5)));
    float result = (quadrant & 1u) == 0u ? sine : cosine;
    return (quadrant & 2u) == 0u ? result : -result;
}

// The value at x of an odd function, from its value at |x|.
float odd_extension(float result, float x)
{
    return uintBitsToFloat(floatBitsToUint(result) ^ (floatBitsToUint(x) & 0x80000000u));
}

float op_sin(float x)
{
    uint quadrant;
    float r = reduce_angle(x, quadrant);
    return odd_extension(sin_reduced(r, quadrant), x);
}

float op_cos(float x)
{
    uint quadrant;
    float r = reduce_angle(x, quadrant);
    return sin_reduced(r, quadrant + 1u);
}

float op_tan(float x)
{
    return op_sin(x) / op_cos(x);
}

// asin|x| up to 1/2, and half of acos|x| beyond.
float asin_reduced(float x)
{
    float a = abs(x);
    float z = a > 0.5 ? 0.5 - 0.5 * a : a * a;
    float s = a > 0.5 ? op_sqrt(z) : a;
    float p = 0.04547604 + z * (0.024152093 + z * 0.042211797);
    return s + s * z * (0.16666754 + z * (0.07495252 + z * p));
}

float op_asin(float x)
{
    float angle = asin_reduced(x);
    return copy_sign(abs(x) > 0.5 ? HALF_PI - 2.0 * angle : angle, x);
}

float op_acos(float x)
{
    float angle = copy_sign(asin_reduced(x), x);
    return x > 0.5 ? 2.0 * angle : x < -0.5 ? 2.0 * (HALF_PI + angle) : HALF_PI - angle;
}

float op_atan(float x)
{
    float a = abs(x);
    float t = a > 1.0 ? 1.0 / a : a;
    float z = t * t;
    float p = -0.07581154 + z * (0.04356009 + z * (-0.016585084 + z * 0.002975537));
    p = -0.33333167 + z * (0.19994147 + z * (-0.14214285 + z * (0.10679223 + z * p)));
    float angle = t + t * z * p;
    return copy_sign(a > 1.0 ? HALF_PI - angle : angle, x);
}
