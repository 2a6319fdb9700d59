#include "ir/element.h"

#include <string.h>

/* Tensors' bytes need not be aligned, so elements pass through this. */
union bytes {
    uint16_t half;
    float f32;
    double f64;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    uint64_t bits;
};

union scalar element_read(enum dtype dtype, const void *data, int64_t index)
{
    union bytes bytes = {.bits = 0};
    size_t size = dtype_size(dtype);
    memcpy(&bytes, (const char *)data + (size_t)index * size, size);
    switch (dtype) {
    case DTYPE_FLOAT16:
        return (union scalar){.f = half_to_float(bytes.half)};
    case DTYPE_FLOAT32:
        return (union scalar){.f = bytes.f32};
    case DTYPE_FLOAT64:
        return (union scalar){.f = bytes.f64};
    case DTYPE_INT8:
        return (union scalar){.i = bytes.i8};
    case DTYPE_INT16:
        return (union scalar){.i = bytes.i16};
    case DTYPE_INT32:
        return (union scalar){.i = bytes.i32};
    case DTYPE_BOOL:
        return (union scalar){.i = bytes.bits != 0};
    default:
        return (union scalar){.i = (int64_t)bytes.bits};
    }
}

void element_write(enum dtype dtype, void *data, int64_t index, union scalar value)
{
    union bytes bytes;
    if (dtype == DTYPE_FLOAT16)
        bytes.half = half_from_float((float)value.f);
    else if (dtype == DTYPE_FLOAT32)
        bytes.f32 = (float)value.f;
    else if (dtype == DTYPE_FLOAT64)
        bytes.f64 = value.f;
    else
        bytes.bits = (uint64_t)value.i;
    size_t size = dtype_size(dtype);
    memcpy((char *)data + (size_t)index * size, &bytes, size);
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
    if (dtype == DTYPE_BOOL)
        return "unpack_bool";
    if (dtype_is_float(dtype))
        return "unpack_half";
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

static void convert(enum dtype from, const void *source, enum dtype to, void *target, int64_t count)
{
    if (from == to && count > 0) {
        memcpy(target, source, (size_t)count * dtype_size(to));
    } else if (from == DTYPE_UINT8) { /* Pictures. */
        for (int64_t i = 0; i < count; i++)
            ((uint32_t *)target)[i] = ((const uint8_t *)source)[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            element_write(to, target, i, element_read(from, source, i));
    }
}

void elements_to_device(enum dtype dtype, const void *data, int64_t count, void *stored)
{
    convert(dtype, data, format_of(dtype)->dtype, stored, count);
}

void elements_from_device(enum dtype dtype, const void *stored, int64_t count, void *data)
{
    convert(format_of(dtype)->dtype, stored, dtype, data, count);
}
