/* Ops that quantise and dequantise, and MatMulNBits. */
#include "ops/quantized/quantize.h"

#include <math.h>

#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/common/window.h"
#include "ops/math/cast.h"
#include "ops/math/linear.h"
#include "proto/util/size.h"

static struct value *spread(struct value *parameter, const struct value *x, enum dtype dtype)
{
    return v_expand(v_cast(parameter, dtype), x->shape);
}

static bool is_quantized_float(enum dtype dtype)
{
    return dtype_is_float(dtype) && dtype_bits(dtype) <= 8 && dtype != DTYPE_FLOAT8E8M0;
}

struct value *without_zero(struct value *x, struct value *zero)
{
    v_expect(x, INTEGERS, "a quantised tensor");
    x = v_cast(x, DTYPE_INT32);
    return zero ? v_sub(x, spread(zero, x, DTYPE_INT32)) : x;
}

struct value *dequantize(struct value *x, struct value *scale, struct value *zero)
{
    v_expect(scale, FLOATS, "the scale");
    if (!is_quantized_float(x->dtype))
        x = without_zero(x, zero);
    else if (zero)
        x = v_sub(v_real(x), spread(zero, x, DTYPE_FLOAT32));
    return scale_and_shift(v_cast(x, DTYPE_FLOAT32), scale, NULL);
}

static struct value *round_steps(struct value *steps, struct value *zero, enum dtype dtype)
{
    return v_saturate(scale_and_shift(v_unary(OP_ROUND, steps), NULL, zero), dtype);
}

struct value *quantize(struct value *x, struct value *scale, struct value *zero, enum dtype dtype)
{
    struct value *steps = v_div(v_cast(x, DTYPE_FLOAT32), spread(scale, x, DTYPE_FLOAT32));
    return round_steps(steps, zero, dtype);
}

struct quantized quantize_to_fit(struct value *x)
{
    v_expect(x, FLOATS, "the input");
    x = v_cast(x, DTYPE_FLOAT32);
    struct value *peaks = v_peaks(x), *below = v_select(peaks, 0, 0);
    struct value *range = v_add(v_select(peaks, 0, 1), below);
    struct value *scale =
        v_where(v_with(OP_EQUAL, range, 0), v_like(x, 1), v_with(OP_DIV, range, UINT8_MAX));
    struct value *zero = quantize(below, scale, NULL, DTYPE_UINT8);
    return (struct quantized){quantize(x, scale, zero, DTYPE_UINT8), scale, zero};
}

/* ---- QuantizeLinear and DequantizeLinear ---- */

struct value *repeat_blocks(struct value *blocks, int axis, int64_t size, int64_t length)
{
    if (length % size == 0 && blocks->shape.rank < MAX_RANK) {
        struct value *each = v_unsqueeze(blocks, axis + 1);
        struct shape split = each->shape, whole = blocks->shape;
        split.dims[axis + 1] = size;
        whole.dims[axis] = length;
        return v_reshape(v_expand(each, split), whole);
    }
    return v_gather(blocks, axis, v_with(OP_DIV, v_iota(blocks->lowering, length), (double)size),
                    0);
}

/* The scale or zero point, for the whole tensor, an axis or blocks, so that it broadcasts. */
static struct value *read_parameter(const struct call *call, int index, const char *what)
{
    struct value *x = call->inputs[0], *parameter = call_input(call, index);
    if (!parameter)
        return NULL;
    if (v_count(parameter) == 1)
        return v_reshape(parameter, SCALAR_SHAPE);

    int axis = call_axis(call, attr_int(call, "axis", 1), x->shape.rank);
    int64_t length = x->shape.dims[axis], block = attr_int(call, "block_size", 0);
    check_sizes(call, "block_size", (struct ints){1, &block}, 1, 0);
    struct shape expected = block ? x->shape : SHAPE(length);
    if (block)
        expected.dims[axis] = divide_up(length, block);
    REQUIRE(call, shape_equal(&parameter->shape, &expected), "%s has shape %s, not %s", what,
            shape_text(&parameter->shape).text, shape_text(&expected).text);
    if (block)
        return repeat_blocks(parameter, axis, block, length);
    while (parameter->shape.rank < x->shape.rank - axis)
        parameter = v_unsqueeze(parameter, 1);
    return parameter;
}

/* In these attributes, 0 stands for none. */
static enum dtype read_dtype(const struct call *call, const char *name, enum dtype otherwise)
{
    return attr_int(call, name, 0) ? attr_dtype(call, name, otherwise) : otherwise;
}

/* x / scale, as float32. */
static struct value *count_steps(const struct call *call, struct value *scale)
{
    enum dtype precision = read_dtype(call, "precision", DTYPE_FLOAT32);
    REQUIRE(call, dtype_is_float(precision), "the precision cannot be %s", dtype_name(precision));
    struct value *x = v_real(v_cast(call->inputs[0], precision));
    struct value *steps = v_div(x, v_real(spread(scale, x, precision)));
    return v_cast(v_cast(steps, precision), DTYPE_FLOAT32);
}

static struct value *lower_quantize(struct call *call)
{
    struct value *steps = count_steps(call, read_parameter(call, 1, "the scale"));
    struct value *zero = read_parameter(call, 2, "the zero point");
    enum dtype dtype = read_dtype(call, "output_dtype", zero ? zero->dtype : DTYPE_UINT8);
    if (is_quantized_float(dtype)) /* A float8's zero point is 0, and adding it would lose -0. */
        return cast_as_asked(
            call, dtype_bits(dtype) == 8 ? steps : scale_and_shift(steps, NULL, zero), dtype);
    REQUIRE(call, dtype_in(dtype, INTEGERS), "the result cannot be %s", dtype_name(dtype));
    return round_steps(steps, zero, dtype);
}

static struct value *lower_dequantize(struct call *call)
{
    struct value *scale = read_parameter(call, 1, "the scale");
    struct value *y = dequantize(call->inputs[0], scale, read_parameter(call, 2, "the zero point"));
    enum dtype dtype = read_dtype(call, "output_dtype", scale->dtype);
    REQUIRE(call, dtype_is_float(dtype) && dtype_bits(dtype) > 8, "the result cannot be %s",
            dtype_name(dtype));
    return v_cast(y, dtype);
}

static struct value *lower_dynamic_quantize(struct call *call)
{
    struct quantized result = quantize_to_fit(call->inputs[0]);
    call_output(call, 1, result.scale);
    call_output(call, 2, result.zero);
    return result.y;
}

/* ---- MatMulNBits ---- */

static struct value *as_rows(const struct call *call, int index, const char *what, int64_t rows,
                             int64_t length)
{
    struct value *x = call->inputs[index];
    REQUIRE(call, v_count(x) == rows * length,
            "%s has shape %s, not %" PRId64 " rows of %" PRId64 " elements", what,
            shape_text(&x->shape).text, rows, length);
    return v_reshape(x, SHAPE(rows, length));
}

/* [rows, count] numbers, from bytes that hold them lowest bits first. */
static struct value *unpack(const struct call *call, int index, const char *what, int64_t rows,
                            int64_t count, int64_t bits)
{
    int64_t each = 8 / bits, length = divide_up(count, each);
    struct value *bytes = as_rows(call, index, what, rows, length);
    REQUIRE(call, bytes->dtype == DTYPE_UINT8, "%s is %s, not uint8", what,
            dtype_name(bytes->dtype));
    struct value *packed = v_reinterpret(bytes, bits == 8   ? DTYPE_UINT8
                                                : bits == 4 ? DTYPE_UINT4
                                                            : DTYPE_UINT2);
    if (packed)
        return v_slice(packed, 1, 0, count, 1);
    struct value *shifts = v_with(OP_MUL, v_iota(call->lowering, each), (double)bits);
    struct value *numbers =
        v_binary(OP_SHIFT_RIGHT, v_unsqueeze(bytes, 2), v_cast(shifts, DTYPE_UINT8));
    numbers = v_reshape(v_with(OP_AND, numbers, (1 << bits) - 1), SHAPE(rows, length * each));
    return v_slice(numbers, 1, 0, count, 1);
}

/* In these two, b is [columns, depth], and its parameters [columns, blocks]. */
static struct value *scale_by_block(struct value *b, struct value *scales, struct value *zero)
{
    const int64_t *dims = scales->shape.dims;
    struct value *blocks = v_reshape(b, SHAPE(dims[0], dims[1], b->shape.dims[1] / dims[1]));
    blocks = scale_and_shift(v_sub(blocks, v_unsqueeze(zero, 2)), v_unsqueeze(scales, 2), NULL);
    return v_reshape(blocks, b->shape);
}

/* GPTQ may reorder the depth, and then g_idx says which block each position is in. */
static struct value *scale_by_index(const struct call *call, struct value *b, struct value *scales,
                                    struct value *zero)
{
    struct value *groups = v_flatten(call->inputs[4]);
    REQUIRE(call, v_count(groups) >= b->shape.dims[1], "g_idx has only %" PRId64 " elements",
            v_count(groups));
    groups = v_check_range(v_slice(groups, 0, 0, b->shape.dims[1], 1), 0, scales->shape.dims[1] - 1,
                           "g_idx");
    return scale_and_shift(v_sub(b, v_gather(zero, 1, groups, 0)), v_gather(scales, 1, groups, 0),
                           NULL);
}

/* Zeros for the rest of B's last block, since only whole blocks stay packed. */
static struct value *fill_last_block(const struct call *call, struct value *a, int64_t depth,
                                     int64_t filled)
{
    int last = a->shape.rank - 1;
    REQUIRE(call, last >= 0 && a->shape.dims[last] == depth, "A has shape %s, but K is %" PRId64,
            shape_text(&a->shape).text, depth);
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[last] = filled - depth;
    return v_pad(a, before, after, BORDER_CONSTANT, NULL);
}

static struct value *lower_matmul_nbits(struct call *call)
{
    int64_t depth = attr_int(call, "K", 0), columns = attr_int(call, "N", 0);
    int64_t block = attr_int(call, "block_size", 0), bits = attr_int(call, "bits", 4);
    check_sizes(call, "[K, N, block_size]", (struct ints){3, (int64_t[]){depth, columns, block}}, 3,
                1);
    if (bits != 2 && bits != 4 && bits != 8)
        UNSUPPORTED(call, "bits is %" PRId64 ", not 2, 4 or 8", bits);
    REQUIRE(call, block % 8 == 0, "block_size %" PRId64 " is not a multiple of 8", block);

    int64_t blocks = divide_up(depth, block);
    struct value *a = call->inputs[0], *zero = call_input(call, 3);
    if (!zero)
        zero = v_expand(v_like(a, 1 << (bits - 1)), SHAPE(columns, blocks));
    else if (dtype_is_float(zero->dtype))
        zero = as_rows(call, 3, "zero_points", columns, blocks);
    else
        zero = unpack(call, 3, "zero_points", columns, blocks, bits);
    struct value *b = v_cast(unpack(call, 1, "B", columns, blocks * block, bits), a->dtype);
    struct value *scales = as_rows(call, 2, "scales", columns, blocks);
    zero = v_cast(zero, a->dtype);
    if (call_input(call, 4)) {
        b = scale_by_index(call, v_slice(b, 1, 0, depth, 1), scales, zero);
    } else {
        b = scale_by_block(b, scales, zero);
        a = fill_last_block(call, a, depth, blocks * block);
    }
    return scale_and_shift(matrix_product(call, a, v_move_axis(b, 0, 1)), NULL,
                           call_input(call, 5));
}

const struct op quantize_ops[] = {
    {"DequantizeLinear", 10, 2, 3, 1, "axis>=13 block_size>=21 output_dtype>=23", lower_dequantize},
    {"DynamicQuantizeLinear", 11, 1, 1, 3, "", lower_dynamic_quantize},
    {"QuantizeLinear", 10, 2, 3, 1,
     "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19", lower_quantize},
    {"com.microsoft.DequantizeLinear", 1, 2, 3, 1, "axis", lower_dequantize},
    /* `accuracy_level` is the least precision that will do. */
    {"com.microsoft.MatMulNBits", 1, 3, 6, 1,
     "K N accuracy_level bits block_size weight_prepacked=0", lower_matmul_nbits},
    {"com.microsoft.QuantizeLinear", 1, 2, 3, 1, "axis", lower_quantize},
    {0},
};
