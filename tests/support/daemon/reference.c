#include "support/daemon/reference.h"

#include <inttypes.h>

#include "support/suite.h"
#include "support/tensors.h"

/* A running sum or product. Only the member of the tensor's kind is used. */
struct total {
    double real;
    uint64_t integer;
};

static void accumulate(struct total *total, const struct tensor *x, int64_t at, bool product)
{
    if (dtype_is_float(x->dtype)) {
        double value = tensor_get(x, at);
        total->real = product ? total->real * value : total->real + value;
    } else {
        uint64_t value = (uint64_t)tensor_get_int(x, at);
        total->integer = product ? total->integer * value : total->integer + value;
    }
}

static void store_total(struct tensor *y, int64_t at, struct total total)
{
    if (dtype_is_float(y->dtype))
        tensor_set(y, at, total.real);
    else
        tensor_set_int(y, at, (int64_t)total.integer);
}

static enum dtype counting_dtype(enum dtype dtype)
{
    return dtype == DTYPE_BOOL ? DTYPE_INT32 : dtype;
}

static void copy_elements(struct tensor *y, int64_t to, const struct tensor *x, int64_t from,
                          int64_t count)
{
    int64_t size = (int64_t)dtype_size(x->dtype);
    memcpy((char *)y->data + to * size, (const char *)x->data + from * size, count * size);
}

/* The product of the dimensions from `first` up to, but not including, `end`. */
static int64_t dims_product(const struct shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= shape->dims[axis];
    return product;
}

struct tensor reference_scan(struct tensor x, struct scan scan)
{
    struct tensor y = tensor_filled(counting_dtype(x.dtype), x.shape, 0);
    int64_t length = x.shape.dims[scan.axis];
    int64_t inner = dims_product(&x.shape, scan.axis + 1, x.shape.rank);
    int64_t lines = dims_product(&x.shape, 0, scan.axis) * inner;
    for (int64_t line = 0; line < lines; line++) {
        int64_t start = line / inner * length * inner + line % inner;
        struct total total = {scan.product, scan.product};
        for (int64_t step = 0; step < length; step++) {
            int64_t at = start + (scan.reverse ? length - 1 - step : step) * inner;
            struct total before = total;
            accumulate(&total, &x, at, scan.product);
            store_total(&y, at, scan.exclusive ? before : total);
        }
    }
    return y;
}

/* Where a padded position reads from, or -1 for the constant. */
static int64_t padded_source(int64_t at, int64_t length, enum border border)
{
    if (at >= 0 && at < length)
        return at;
    if (border == BORDER_CONSTANT)
        return -1;
    int64_t repeat = border == BORDER_SYMMETRIC;
    return at < 0 ? -at - repeat : 2 * (length - 1) - at + repeat;
}

static void pad_axis(struct tensor *y, int64_t to, const struct tensor *x, int64_t from,
                     const struct padding *padding, int axis)
{
    if (axis == x->shape.rank) {
        copy_elements(y, to, x, from, 1);
        return;
    }
    for (int64_t i = 0; i < y->shape.dims[axis]; i++) {
        int64_t source =
            padded_source(i - padding->widths[axis][0], x->shape.dims[axis], padding->border);
        if (source >= 0)
            pad_axis(y, to * y->shape.dims[axis] + i, x, from * x->shape.dims[axis] + source,
                     padding, axis + 1);
    }
}

struct tensor reference_pad(struct tensor x, const struct padding *padding)
{
    struct shape shape = x.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += padding->widths[axis][0] + padding->widths[axis][1];
    struct tensor y = tensor_filled(x.dtype, shape, padding->value);
    pad_axis(&y, 0, &x, 0, padding, 0);
    return y;
}

struct tensor reference_add_n(const struct tensor *inputs, size_t count)
{
    struct tensor y = tensor_filled(inputs->dtype, inputs->shape, 0);
    for (int64_t at = shape_count(&y.shape); at-- > 0;) {
        struct total total = {0};
        for (size_t i = 0; i < count; i++)
            accumulate(&total, &inputs[i], at, false);
        store_total(&y, at, total);
    }
    return y;
}

struct tensor reference_gather(struct tensor x, struct tensor indices, int axis, int batch_dims)
{
    struct shape shape = x.shape;
    shape.rank = axis;
    for (int i = batch_dims; i < indices.shape.rank; i++)
        shape.dims[shape.rank++] = indices.shape.dims[i];
    for (int i = axis + 1; i < x.shape.rank; i++)
        shape.dims[shape.rank++] = x.shape.dims[i];
    struct tensor y = tensor_filled(x.dtype, shape, 0);

    int64_t outer = dims_product(&x.shape, 0, axis);
    int64_t outer_per_batch = dims_product(&x.shape, batch_dims, axis);
    int64_t picks = dims_product(&indices.shape, batch_dims, indices.shape.rank);
    int64_t inner = dims_product(&x.shape, axis + 1, x.shape.rank);
    for (int64_t row = 0; row < outer; row++) {
        for (int64_t pick = 0; pick < picks; pick++) {
            int64_t index = tensor_get_int(&indices, row / outer_per_batch * picks + pick);
            copy_elements(&y, (row * picks + pick) * inner, &x,
                          (row * x.shape.dims[axis] + index) * inner, inner);
        }
    }
    return y;
}

struct tensor reference_segment_sum(struct tensor x, struct tensor ids, int64_t segments)
{
    struct shape shape = x.shape;
    shape.dims[0] = segments;
    struct tensor y = tensor_filled(counting_dtype(x.dtype), shape, 0);
    int64_t width = dims_product(&shape, 1, shape.rank);
    struct total *totals = test_alloc((size_t)(segments * width), sizeof *totals);
    for (int64_t row = 0; row < x.shape.dims[0]; row++) {
        int64_t id = tensor_get_int(&ids, row);
        for (int64_t i = 0; id >= 0 && id < segments && i < width; i++)
            accumulate(&totals[id * width + i], &x, row * width + i, false);
    }
    for (int64_t at = 0; at < segments * width; at++)
        store_total(&y, at, totals[at]);
    return y;
}

struct tensor reference_matmul(struct tensor a, struct tensor b)
{
    int last = a.shape.rank - 1;
    int64_t rows = a.shape.dims[last - 1], depth = a.shape.dims[last], columns = b.shape.dims[last];
    struct shape shape = a.shape;
    shape.dims[last] = columns;
    struct tensor y = tensor_filled(DTYPE_FLOAT32, shape, 0);
    for (int64_t row = dims_product(&shape, 0, last); row-- > 0;) {
        const float *left = (const float *)a.data + row * depth;
        const float *right = (const float *)b.data + row / rows * depth * columns;
        for (int64_t column = 0; column < columns; column++) {
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += (double)left[k] * right[k * columns + column];
            ((float *)y.data)[row * columns + column] = (float)sum;
        }
    }
    return y;
}

const char *scan_op(struct scan scan)
{
    return scan.product ? "cumprod" : "cumsum";
}

const char *scan_attrs(struct scan scan)
{
    return test_format("{axis: %d, exclusive: %s, reverse: %s}", scan.axis,
                       scan.exclusive ? "true" : "false", scan.reverse ? "true" : "false");
}

const char *padding_op(const struct padding *padding)
{
    return padding->border == BORDER_CONSTANT ? "pad" : "mirror_pad";
}

const char *padding_attrs(const struct padding *padding, int rank)
{
    const char *pairs = "";
    for (int axis = 0; axis < rank; axis++)
        pairs = test_format("%s%s[%" PRId64 ", %" PRId64 "]", pairs, axis ? ", " : "",
                            padding->widths[axis][0], padding->widths[axis][1]);
    if (padding->border == BORDER_CONSTANT)
        return test_format("{paddings: [%s], value: %.17g}", pairs, padding->value);
    return test_format("{paddings: [%s], mode: %s}", pairs,
                       padding->border == BORDER_REFLECT ? "reflect" : "symmetric");
}
