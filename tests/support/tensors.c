#include "support/tensors.h"

#include <inttypes.h>
#include <math.h>

#include "proto/encoding.h"
#include "support/random.h"
#include "support/suite.h"
#include "support/value.h"

static struct tensor tensor_zeros(enum dtype dtype, struct shape shape)
{
    return (struct tensor){dtype, shape,
                           test_alloc((size_t)shape_count(&shape), dtype_size(dtype))};
}

static void fill_from_lists(struct tensor *tensor, msgpack_object value, int axis, int64_t *at)
{
    if (axis < tensor->shape.rank) {
        ck_assert_int_eq(value_length(value, ""), tensor->shape.dims[axis]);
        for (uint32_t i = 0; i < value.via.array.size; i++)
            fill_from_lists(tensor, value.via.array.ptr[i], axis + 1, at);
    } else if (value.type == MSGPACK_OBJECT_FLOAT64) {
        tensor_set(tensor, (*at)++, value.via.f64);
    } else {
        tensor_set_int(tensor, (*at)++, value_integer(value, ""));
    }
}

struct tensor tensor_literal(const char *text)
{
    enum dtype dtype = DTYPE_FLOAT32;
    size_t word = strcspn(text, " ");
    msgpack_object lists = value_parse(dtype_parse(text, word, &dtype) ? text + word : text);
    struct shape shape = {0};
    for (const msgpack_object *list = &lists; list && list->type == MSGPACK_OBJECT_ARRAY;
         list = value_find(list, "0"))
        shape.dims[shape.rank++] = list->via.array.size;
    struct tensor tensor = tensor_zeros(dtype, shape);
    fill_from_lists(&tensor, lists, 0, &(int64_t){0});
    return tensor;
}

struct tensor tensor_filled(enum dtype dtype, struct shape shape, double value)
{
    struct tensor tensor = tensor_zeros(dtype, shape);
    size_t bytes = tensor_bytes(&tensor);
    for (int i = 0; bytes > 0 && i * dtype_bits(dtype) < 8; i++)
        tensor_set(&tensor, i, value);
    for (size_t done = dtype_size(dtype); done < bytes; done *= 2)
        memcpy((char *)tensor.data + done, tensor.data, MIN(done, bytes - done));
    return tensor;
}

struct tensor tensor_random(enum dtype dtype, struct shape shape, double low, double high)
{
    struct tensor tensor = tensor_zeros(dtype, shape);
    for (int64_t i = shape_count(&shape); i-- > 0;) {
        if (dtype_is_float(dtype))
            tensor_set(&tensor, i, random_real(low, high));
        else
            tensor_set_int(&tensor, i, random_int((int64_t)low, (int64_t)high));
    }
    return tensor;
}

double tensor_get(const struct tensor *tensor, int64_t at)
{
    if (!dtype_is_float(tensor->dtype))
        return (double)tensor_get_int(tensor, at);
    return float_from_bits(tensor->dtype, bits_load(tensor->dtype, tensor->data, (size_t)at));
}

int64_t tensor_get_int(const struct tensor *tensor, int64_t at)
{
    if (dtype_is_float(tensor->dtype))
        return (int64_t)tensor_get(tensor, at);
    return integer_from_bits(tensor->dtype, bits_load(tensor->dtype, tensor->data, (size_t)at));
}

void tensor_set(struct tensor *tensor, int64_t at, double value)
{
    if (dtype_is_float(tensor->dtype))
        bits_store(tensor->dtype, (void *)tensor->data, (size_t)at,
                   float_to_bits(tensor->dtype, value));
    else
        tensor_set_int(tensor, at, (int64_t)value);
}

void tensor_set_int(struct tensor *tensor, int64_t at, int64_t value)
{
    if (dtype_is_float(tensor->dtype))
        tensor_set(tensor, at, (double)value);
    else
        bits_store(tensor->dtype, (void *)tensor->data, (size_t)at,
                   tensor->dtype == DTYPE_BOOL ? value != 0 : (uint64_t)value);
}

double tensor_magnitude(const struct tensor *tensor)
{
    double largest = 0;
    for (int64_t i = shape_count(&tensor->shape); i-- > 0;) {
        double magnitude = fabs(tensor_get(tensor, i));
        if (isfinite(magnitude) && magnitude > largest)
            largest = magnitude;
    }
    return largest;
}

static bool floats_match(double actual, double expected, double relative, double absolute)
{
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= relative * fabs(expected) + absolute;
}

const char *tensor_difference(struct tensor actual, struct tensor expected, double relative,
                              double absolute)
{
    if (actual.dtype != expected.dtype || !shape_equal(&actual.shape, &expected.shape))
        return test_format("got %s %s, expected %s %s", dtype_name(actual.dtype),
                           shape_text(&actual.shape).text, dtype_name(expected.dtype),
                           shape_text(&expected.shape).text);
    int64_t count = shape_count(&actual.shape), wrong = 0, first = 0;
    if (count == 0 || memcmp(actual.data, expected.data, tensor_bytes(&actual)) == 0)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        bool match =
            dtype_is_float(actual.dtype)
                ? floats_match(tensor_get(&actual, i), tensor_get(&expected, i), relative, absolute)
                : tensor_get_int(&actual, i) == tensor_get_int(&expected, i);
        if (!match && wrong++ == 0)
            first = i;
    }
    if (wrong == 0)
        return NULL;
    return test_format("%" PRId64 " elements of %s %s differ; at %" PRId64
                       " got %.12g, expected %.12g",
                       wrong, dtype_name(actual.dtype), shape_text(&actual.shape).text, first,
                       tensor_get(&actual, first), tensor_get(&expected, first));
}
