#include "proto/encoding.h"

#include <math.h>
#include <string.h>

uint64_t bits_load(enum dtype dtype, const void *data, size_t index)
{
    size_t width = (size_t)dtype_bits(dtype);
    const uint8_t *at = (const uint8_t *)data + index * width / 8;
    if (width < 8)
        return *at >> index * width % 8 & ((1U << width) - 1);
    uint64_t bits = 0;
    memcpy(&bits, at, width / 8);
    return bits;
}

void bits_store(enum dtype dtype, void *data, size_t index, uint64_t bits)
{
    size_t width = (size_t)dtype_bits(dtype), shift = index * width % 8;
    uint8_t *at = (uint8_t *)data + index * width / 8;
    if (width >= 8) {
        memcpy(at, &bits, width / 8);
        return;
    }
    unsigned mask = ((1U << width) - 1) << shift;
    *at = (uint8_t)((*at & ~mask) | (bits << shift & mask));
}

int64_t integer_from_bits(enum dtype dtype, uint64_t bits)
{
    int spare = 64 - dtype_bits(dtype);
    bits <<= spare;
    return dtype_is_signed(dtype) ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

enum specials {
    LIKE_IEEE,     /* Infinity follows the largest number, and the rest is NaN. */
    NAN_LAST,      /* "fn": NaN follows the largest number. */
    NAN_FOR_MINUS, /* "fnuz": NaN takes the place of -0. */
    NO_SPECIALS,
};

/* A sign, an exponent and a mantissa, in under 32 bits. float8e8m0 is an exponent alone. */
static const struct minifloat {
    int mantissa_bits, bias;
    uint32_t largest; /* Its bits. */
    enum specials specials;
} minifloats[DTYPE_COUNT] = {
    [DTYPE_FLOAT16] = {10, 15, 0x7bff, LIKE_IEEE},
    [DTYPE_BFLOAT16] = {7, 127, 0x7f7f, LIKE_IEEE},
    [DTYPE_FLOAT8E4M3FN] = {3, 7, 0x7e, NAN_LAST},
    [DTYPE_FLOAT8E4M3FNUZ] = {3, 8, 0x7f, NAN_FOR_MINUS},
    [DTYPE_FLOAT8E5M2] = {2, 15, 0x7b, LIKE_IEEE},
    [DTYPE_FLOAT8E5M2FNUZ] = {2, 16, 0x7f, NAN_FOR_MINUS},
    [DTYPE_FLOAT8E8M0] = {0, 127, 0xfe, NAN_LAST},
    [DTYPE_FLOAT4E2M1] = {1, 1, 0x7, NO_SPECIALS},
};

union single {
    float value;
    uint32_t bits;
};

union twofold {
    double value;
    uint64_t bits;
};

/* The distance between subnormal numbers. */
static double least_step(const struct minifloat *format)
{
    return (union twofold){.bits = (uint64_t)(1024 - format->bias - format->mantissa_bits) << 52}
        .value;
}

static double widen_magnitude(const struct minifloat *format, uint32_t bits)
{
    if (bits > format->largest)
        return format->specials == LIKE_IEEE && bits == format->largest + 1 ? INFINITY : NAN;
    if (bits >> format->mantissa_bits == 0 && format->mantissa_bits > 0)
        return bits * least_step(format);
    uint64_t rebias = (uint64_t)(1023 - format->bias) << 52;
    return (union twofold){.bits = ((uint64_t)bits << (52 - format->mantissa_bits)) + rebias}.value;
}

double float_from_bits(enum dtype dtype, uint64_t bits)
{
    if (dtype == DTYPE_FLOAT64)
        return (union twofold){.bits = bits}.value;
    if (dtype == DTYPE_FLOAT32)
        return (union single){.bits = (uint32_t)bits}.value;
    const struct minifloat *format = &minifloats[dtype];
    uint32_t sign = dtype == DTYPE_FLOAT8E8M0 ? 0 : 1U << (dtype_bits(dtype) - 1);
    if (format->specials == NAN_FOR_MINUS && bits == sign)
        return NAN;
    double magnitude = widen_magnitude(format, (uint32_t)bits & ~sign);
    return bits & sign ? -magnitude : magnitude;
}

/* As if the exponent had no end. */
static uint32_t narrow_magnitude(const struct minifloat *format, union single magnitude)
{
    int lost = 23 - format->mantissa_bits;
    uint32_t rebias = (uint32_t)(127 - format->bias) << 23, bits = magnitude.bits;
    if (bits >= rebias + (1U << 23))
        return (bits - rebias + (1U << (lost - 1)) - 1 + (bits >> lost & 1)) >> lost;
    /* Doubles from 2^52 on are whole, so the addition does the rounding. */
    return (uint32_t)(union twofold){magnitude.value / least_step(format) + 0x1p52}.bits;
}

static uint32_t narrow(enum dtype dtype, float value)
{
    const struct minifloat *format = &minifloats[dtype];
    uint32_t minus = 1U << (dtype_bits(dtype) - 1), sign = signbit(value) ? minus : 0;
    uint32_t beyond = format->largest + 1,
             bits = narrow_magnitude(format, (union single){fabsf(value)});
    if (format->specials == NAN_FOR_MINUS)
        return bits >= beyond ? minus : bits == 0 ? 0 : sign | bits;
    if (format->specials == NO_SPECIALS) /* ONNX's cases want a zero of the other sign for NaN. */
        return isnan(value) ? sign ^ minus : sign | (bits < beyond ? bits : format->largest);
    if (format->specials == LIKE_IEEE && isnan(value))
        return sign | beyond | 1U << (format->mantissa_bits - 1);
    return sign | (bits < beyond ? bits : beyond);
}

/* Ties go up. There is no 0, and nothing negative. */
static uint32_t nearest_exponent(float value)
{
    uint32_t bits = (union single){value}.bits;
    if (!(value > 0) || isinf(value))
        return 0xff;
    return bits < 0x00600000U ? 0 : (bits + 0x00400000U) >> 23;
}

uint64_t float_to_bits(enum dtype dtype, double value)
{
    if (dtype == DTYPE_FLOAT64)
        return (union twofold){value}.bits;
    if (dtype == DTYPE_FLOAT32)
        return (union single){(float)value}.bits;
    return dtype == DTYPE_FLOAT8E8M0 ? nearest_exponent((float)value) : narrow(dtype, (float)value);
}

bool float_fits(enum dtype dtype, double value)
{
    if (dtype == DTYPE_FLOAT4E2M1) /* It saturates; 7 would round to 8. */
        return fabs(value) < 7;
    double rounded = float_round(dtype, value);
    return isnan(value) || (isinf(value) ? isinf(rounded) : isfinite(rounded));
}

double float_largest(enum dtype dtype)
{
    return float_from_bits(dtype, minifloats[dtype].largest);
}
