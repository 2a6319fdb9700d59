#include "ir/element.h"

#include <string.h>

#include "proto/encoding.h"

union scalar element_read(enum dtype dtype, const void *data, int64_t index)
{
    uint64_t bits = bits_load(dtype, data, (size_t)index);
    if (dtype_is_float(dtype))
        return (union scalar){.f = float_from_bits(dtype, bits)};
    return (union scalar){.i = dtype == DTYPE_BOOL ? bits != 0 : integer_from_bits(dtype, bits)};
}

void element_write(enum dtype dtype, void *data, int64_t index, union scalar value)
{
    bits_store(dtype, data, (size_t)index,
               dtype_is_float(dtype) ? float_to_bits(dtype, value.f) : (uint64_t)value.i);
}

const struct format *format_of(enum dtype dtype)
{
    static const struct format formats[][3] = {
        {{DTYPE_FLOAT32, "float", "vec4", "uint", "float_of"},
         {DTYPE_INT32, "int", "ivec4", "uint", "int_of"},
         {DTYPE_UINT32, "uint", "uvec4", "uint", "uint_of"}},
        {{DTYPE_FLOAT64, "Double", "Double4", "uvec2", "Double"},
         {DTYPE_INT64, "Long", "Long4", "uvec2", "Long"},
         {DTYPE_UINT64, "Ulong", "Ulong4", "uvec2", "Ulong"}},
    };
    return &formats[dtype_is_wide(dtype)][dtype_is_float(dtype) ? 0 : 2 - dtype_is_signed(dtype)];
}

const char *unpacker_of(enum dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "unpack_bool",
        [DTYPE_FLOAT16] = "unpack_half",
        [DTYPE_BFLOAT16] = "unpack_bfloat16",
        [DTYPE_FLOAT8E4M3FN] = "unpack_float8e4m3fn",
        [DTYPE_FLOAT8E4M3FNUZ] = "unpack_float8e4m3fnuz",
        [DTYPE_FLOAT8E5M2] = "unpack_float8e5m2",
        [DTYPE_FLOAT8E5M2FNUZ] = "unpack_float8e5m2fnuz",
        [DTYPE_FLOAT8E8M0] = "unpack_float8e8m0",
        [DTYPE_FLOAT4E2M1] = "unpack_float4e2m1",
    };
    if (names[dtype])
        return names[dtype];
    return dtype_is_signed(dtype) ? "unpack_signed" : "unpack_unsigned";
}

uint64_t element_to_bits(enum dtype dtype, union scalar value)
{
    uint64_t bits = 0;
    element_write(format_of(dtype)->dtype, &bits, 0, value);
    return bits;
}

union scalar element_from_bits(enum dtype dtype, uint64_t bits)
{
    return element_read(format_of(dtype)->dtype, &bits, 0);
}

void elements_copy(enum dtype to, void *target, int64_t to_first, enum dtype from,
                   const void *source, int64_t first, int64_t count)
{
    size_t size = dtype_size(to);
    if (from == to && dtype_bits(to) >= 8 && to != DTYPE_BOOL && count > 0) {
        memmove((char *)target + (size_t)to_first * size,
                (const char *)source + (size_t)first * size, (size_t)count * size);
        return;
    }
    if (from == DTYPE_UINT8 && to == DTYPE_UINT32) { /* Pictures. */
        for (int64_t i = 0; i < count; i++)
            memcpy((char *)target + (to_first + i) * 4,
                   &(uint32_t){((const uint8_t *)source)[first + i]}, 4);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        element_write(to, target, to_first + i, element_read(from, source, first + i));
    for (int64_t i = to_first + count; i * dtype_bits(to) % 8 != 0; i++)
        bits_store(to, target, (size_t)i, 0);
}

void elements_to_device(enum dtype dtype, const void *data, int64_t first, int64_t count,
                        void *stored)
{
    elements_copy(format_of(dtype)->dtype, stored, 0, dtype, data, first, count);
}

void elements_from_device(enum dtype dtype, const void *stored, int64_t first, int64_t count,
                          void *data)
{
    elements_copy(dtype, data, first, format_of(dtype)->dtype, stored, 0, count);
}
