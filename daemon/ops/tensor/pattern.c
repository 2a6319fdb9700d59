/* Ops whose elements follow from their positions: constants, ranges, diagonals and one-hot rows. */
#include <math.h>

#include "ops/common/arguments.h"

static struct value *constant(struct call *call)
{
    struct lowering *lowering = call->lowering;
    REQUIRE(call, call->node->attribute_count == 1, "one attribute must give the value, not %d",
            call->node->attribute_count);
    if (attr_given(call, "value_int"))
        return v_integer(lowering, DTYPE_INT64, attr_int(call, "value_int", 0));
    if (attr_given(call, "value_float"))
        return v_number(lowering, DTYPE_FLOAT32, attr_float(call, "value_float", 0));
    if (attr_given(call, "value_ints")) {
        struct ints list = attr_ints(call, "value_ints");
        return v_integers(lowering, DTYPE_INT64, list.items, list.count);
    }
    if (attr_given(call, "value_floats")) {
        struct floats list = attr_floats(call, "value_floats");
        return v_numbers(lowering, DTYPE_FLOAT32, list.items, list.count);
    }
    return attr_tensor(call, "value");
}

static struct value *constant_of_shape(struct call *call)
{
    struct shape shape = call_shape(call, call_read_ints(call, call->inputs[0]));
    struct value *fill = attr_tensor(call, "value");
    if (!fill)
        fill = v_number(call->lowering, DTYPE_FLOAT32, 0);
    REQUIRE(call, v_count(fill) == 1, "value must have one element, not the shape %s",
            shape_text(&fill->shape).text);
    return v_expand(v_reshape(fill, SCALAR_SHAPE), shape);
}

static struct value *progression(const struct call *call, struct value *start, struct value *delta,
                                 double count)
{
    REQUIRE(call, !isnan(count), "start, limit and delta must be finite");
    if (count > (double)MAX_ELEMENTS)
        lower_fail(call->lowering, STATUS_TOO_LARGE, "%g elements are past the limit of %" PRId64,
                   count, MAX_ELEMENTS);
    struct value *steps = v_iota(call->lowering, (int64_t)fmax(count, 0));
    return v_add(v_mul(v_cast(steps, start->dtype), delta), start);
}

static struct value *float_range(struct call *call)
{
    double start = call_read_float(call, call->inputs[0]);
    double limit = call_read_float(call, call->inputs[1]);
    double delta = call_read_float(call, call->inputs[2]);
    REQUIRE(call, delta != 0, "delta is 0");
    enum dtype dtype = real_dtype(call->inputs[0]->dtype);
    struct value *first = v_number(call->lowering, dtype, start);
    /* Rounding the distance as ONNX Runtime does gives the same count. */
    double count = ceil((dtype == DTYPE_FLOAT64 ? limit - start : (float)(limit - start)) / delta);
    return v_cast(progression(call, first, v_like(first, delta), count), call->inputs[0]->dtype);
}

static struct value *integer_range(struct call *call)
{
    int64_t start = call_read_int(call, call->inputs[0]);
    int64_t limit = call_read_int(call, call->inputs[1]);
    int64_t delta = call_read_int(call, call->inputs[2]);
    REQUIRE(call, delta != 0, "delta is 0");
    /* Unsigned, since the distance between two int64 need not fit one. */
    uint64_t sign = delta > 0 ? 1 : UINT64_MAX;
    uint64_t distance = sign * ((uint64_t)limit - (uint64_t)start);
    bool empty = delta > 0 ? limit <= start : limit >= start;
    uint64_t count = empty ? 0 : (distance - 1) / (sign * (uint64_t)delta) + 1;
    enum dtype dtype = call->inputs[0]->dtype;
    return progression(call, v_integer(call->lowering, dtype, start),
                       v_integer(call->lowering, dtype, delta), (double)count);
}

static struct value *range(struct call *call)
{
    enum dtype dtype = call->inputs[0]->dtype;
    v_expect(call->inputs[0], NUMBERS, "start");
    REQUIRE(call, call->inputs[1]->dtype == dtype && call->inputs[2]->dtype == dtype,
            "start, limit and delta must have one dtype, not %s, %s and %s", dtype_name(dtype),
            dtype_name(call->inputs[1]->dtype), dtype_name(call->inputs[2]->dtype));
    return dtype_is_float(dtype) ? float_range(call) : integer_range(call);
}

/* For each place in x's last two axes, how far it lies above the main diagonal. */
static struct value *diagonal_numbers(const struct value *x)
{
    const int64_t *dims = x->shape.dims + x->shape.rank - 2;
    return v_sub(v_coordinate(x->lowering, 2, 1, dims[1]),
                 v_coordinate(x->lowering, 2, 0, dims[0]));
}

static struct value *eye_like(struct call *call)
{
    struct value *x = call->inputs[0];
    call_expect_rank(call, x, 2, 2, "the input");
    struct value *k = v_index(v_integer(call->lowering, DTYPE_INT64, attr_int(call, "k", 0)));
    return v_cast(v_binary(OP_EQUAL, diagonal_numbers(x), k), attr_dtype(call, "dtype", x->dtype));
}

static struct value *trilu(struct call *call)
{
    struct value *x = call->inputs[0], *k = call_scalar(call, 1, "k");
    call_expect_rank(call, x, 2, MAX_RANK, "the input");
    k = k ? v_index(k) : v_integer(call->lowering, DTYPE_INT32, 0);
    enum scalar_op keeps = attr_flag(call, "upper", true) ? OP_GREATER_EQUAL : OP_LESS_EQUAL;
    return v_where(v_binary(keeps, diagonal_numbers(x), k), x, v_like(x, 0));
}

/* OneHot takes floats where it means integers. */
static struct value *truncated(struct value *x)
{
    return dtype_is_float(x->dtype) ? v_cast(x, DTYPE_INT32) : x;
}

static struct value *one_hot(struct call *call)
{
    struct value *indices = call->inputs[0], *values = call->inputs[2];
    int64_t depth = call_read_int(call, truncated(call_read(call, call->inputs[1])));
    REQUIRE(call, depth >= 1 && depth <= MAX_ELEMENTS,
            "depth %" PRId64 " is outside [1, %" PRId64 "]", depth, MAX_ELEMENTS);
    REQUIRE(call, shape_equal(&values->shape, &SHAPE(2)), "values must have the shape [2], not %s",
            shape_text(&values->shape).text);
    int rank = indices->shape.rank + 1;
    if (rank > MAX_RANK)
        UNSUPPORTED(call, "rank %d is past the limit of %d", rank, MAX_RANK);
    int axis = call_axis(call, attr_int(call, "axis", -1), rank);

    struct value *index = v_unsqueeze(v_index(truncated(indices)), axis);
    index = v_where(v_with(OP_LESS, index, 0), v_with(OP_ADD, index, (double)depth), index);
    struct value *hot = v_binary(OP_EQUAL, index, v_coordinate(call->lowering, rank, axis, depth));
    return v_where(hot, v_select(values, 0, 1), v_select(values, 0, 0));
}

const struct op pattern_ops[] = {
    {"Constant", 1, 0, 0, 1, "value value_int>=12 value_ints>=12 value_float>=12 value_floats>=12",
     constant},
    {"ConstantOfShape", 9, 1, 1, 1, "value", constant_of_shape},
    {"Range", 11, 3, 3, 1, "stash_type>=27", range},
    {"EyeLike", 9, 1, 1, 1, "dtype k", eye_like},
    {"Trilu", 14, 1, 2, 1, "upper", trilu},
    {"OneHot", 9, 3, 3, 1, "axis", one_hot},
    {0},
};
