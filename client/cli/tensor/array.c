#include "client/cli/tensor/array.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/encoding.h"

bool array_measure(struct array *array, struct error *error)
{
    /* Dimensions beside a zero are bounded too, so that strides never overflow. */
    uint64_t bytes = dtype_size(array->dtype);
    bool empty = false;
    for (int i = 0; i < array->rank; i++) {
        empty |= array->shape[i] == 0;
        if (__builtin_mul_overflow(bytes, MAX(array->shape[i], 1), &bytes) ||
            bytes > MAX_DATA_BYTES) {
            char shape[SHAPE_TEXT_SIZE];
            return error_set(error, STATUS_TOO_LARGE, "%s %s is over the limit of %zu GiB",
                             dtype_name(array->dtype), array_shape_text(array, shape),
                             MAX_DATA_BYTES / GIB);
        }
    }
    array->count = empty ? 0 : bytes / dtype_size(array->dtype);
    return true;
}

void *array_allocate(struct array *array, struct arena *arena, struct error *error)
{
    if (!array_measure(array, error))
        return NULL;
    void *data = arena_alloc(arena, array->count, dtype_size(array->dtype));
    if (!data)
        error_no_memory(error);
    array->data = data;
    return data;
}

size_t array_bytes(const struct array *array)
{
    return dtype_bytes(array->dtype, array->count);
}

bool array_same_type(const struct array *a, const struct array *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

long double array_get(const struct array *array, size_t index)
{
    uint64_t bits = bits_load(array->dtype, array->data, index);
    if (dtype_is_float(array->dtype))
        return float_from_bits(array->dtype, bits);
    if (dtype_is_signed(array->dtype))
        return integer_from_bits(array->dtype, bits);
    return bits;
}

static bool integer_fits(long double value, enum dtype dtype)
{
    int bits = dtype == DTYPE_BOOL ? 1 : dtype_bits(dtype);
    long double least = dtype_is_signed(dtype) ? -ldexpl(1, bits - 1) : 0;
    return value == truncl(value) && value >= least && value < least + ldexpl(1, bits);
}

bool element_set(void *data, enum dtype dtype, size_t index, long double value)
{
    uint64_t bits;
    if (dtype_is_float(dtype)) {
        if (isfinite(value) != isfinite((double)value) || !float_fits(dtype, (double)value))
            return false;
        bits = float_to_bits(dtype, dtype == DTYPE_FLOAT64 ? (double)value : (float)value);
    } else {
        if (!integer_fits(value, dtype))
            return false;
        bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    }
    bits_store(dtype, data, index, bits);
    return true;
}

static void write_shortest(double value, enum dtype dtype, char text[ELEMENT_TEXT_SIZE])
{
    /* Starting at the digits before the point keeps 100 from becoming 1e+02. */
    int digits = fabs(value) >= 1 && fabs(value) < 1e9 ? (int)log10(fabs(value)) + 1 : 1;
    for (; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, ELEMENT_TEXT_SIZE, "%.*g", digits, value);
        /* Below 16 bits, the shortest would mislead: 0.3 for 0.3125. */
        if (float_round(dtype_bits(dtype) < 16 ? DTYPE_FLOAT32 : dtype, strtod(text, NULL)) ==
            value)
            break;
    }
    size_t length = strlen(text);
    if (strspn(text, "-0123456789") == length)
        snprintf(text + length, ELEMENT_TEXT_SIZE - length, ".0");
}

const char *array_element_text(const struct array *array, size_t index,
                               char text[ELEMENT_TEXT_SIZE])
{
    long double value = array_get(array, index);
    if (array->dtype == DTYPE_BOOL)
        snprintf(text, ELEMENT_TEXT_SIZE, "%s", value != 0 ? "true" : "false");
    else if (!dtype_is_float(array->dtype))
        snprintf(text, ELEMENT_TEXT_SIZE, "%.0Lf", value);
    else if (isnan(value))
        snprintf(text, ELEMENT_TEXT_SIZE, "nan");
    else
        write_shortest((double)value, array->dtype, text);
    return text;
}

const char *array_shape_text(const struct array *array, char text[SHAPE_TEXT_SIZE])
{
    char *end = stpcpy(text, "[");
    for (int i = 0; i < array->rank; i++)
        end += sprintf(end, "%s%" PRId64, i > 0 ? ", " : "", array->shape[i]);
    stpcpy(end, "]");
    return text;
}
