// The narrow dtypes that few models have. As in scalar.glsl, each wrap function takes what was
// computed in 32 bits to a value of its dtype, and it must agree with proto/encoding.c.

int wrap_int4(int a) { return a << 28 >> 28; }
int wrap_int2(int a) { return a << 30 >> 30; }
uint wrap_uint4(uint a) { return a & 0xfu; }
uint wrap_uint2(uint a) { return a & 0x3u; }

uint round_mantissa(uint bits, int kept)
{
    int lost = 23 - kept;
    return (bits + (1u << (lost - 1)) - 1u + (bits >> lost & 1u)) >> lost << lost;
}

float wrap_bfloat16(float a) { return is_nan(a) ? a : float_of(round_mantissa(bits_of(a), 7)); }

// Rounds |a|, ties to even. Subnormal numbers are 1 / `steps` apart.
float round_minifloat(float a, int mantissa_bits, float steps, float largest, float beyond)
{
    uint bits = bits_of(a) & ~SIGN_BIT;
    uint rounded = bits < bits_of(float(1 << mantissa_bits) / steps)
                       ? bits_of(roundEven(abs(a) * steps) * (1.0 / steps))
                       : round_mantissa(bits, mantissa_bits);
    return copy_sign(is_nan(a) ? a : rounded > bits_of(largest) ? beyond : float_of(rounded), a);
}

float without_minus_zero(float a) { return float_of(bits_of(a) == SIGN_BIT ? 0u : bits_of(a)); }

float wrap_float8e4m3fn(float a) { return round_minifloat(a, 3, 512.0, 448.0, NAN); }
float wrap_float8e5m2(float a) { return round_minifloat(a, 2, 65536.0, 57344.0, INFINITY); }

float wrap_float8e4m3fnuz(float a)
{
    return without_minus_zero(round_minifloat(a, 3, 1024.0, 240.0, NAN));
}

float wrap_float8e5m2fnuz(float a)
{
    return without_minus_zero(round_minifloat(a, 2, 131072.0, 57344.0, NAN));
}

float wrap_float4e2m1(float a)
{
    return is_nan(a) ? float_of(~bits_of(a) & SIGN_BIT) : round_minifloat(a, 1, 2.0, 6.0, 6.0);
}

// Its least number, 2^-127, is subnormal as a float.
float wrap_float8e8m0(float a)
{
    uint bits = bits_of(a), rounded = (bits + 0x00400000u) & 0x7f800000u;
    return bits == 0u || bits >= 0x7f400000u ? NAN : float_of(bits < 0x00600000u ? 0x00400000u : rounded);
}
