/* The seven ops that keep TensorFlow.js's meaning. */
#include "walk/call.h"

static struct value *counted(struct value *x)
{
    return x->dtype == DTYPE_BOOL ? v_cast(x, DTYPE_INT32) : x;
}

static struct value *lower_scan(struct call *call)
{
    struct value *x = counted(call->inputs[0]);
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank);
    unsigned flags = (attr_flag(call, "exclusive", false) ? SCAN_EXCLUSIVE : 0) |
                     (attr_flag(call, "reverse", false) ? SCAN_REVERSE : 0);
    return v_scan((enum scalar_op)call->variant, x, axis, flags);
}

struct paddings {
    int64_t before[MAX_RANK], after[MAX_RANK];
};

static struct paddings read_paddings(const struct call *call, int rank)
{
    int row_length = attr_required(call, "paddings")->row_length;
    struct ints flat = attr_ints(call, "paddings");
    REQUIRE(call, flat.count == 2 * rank && (rank == 0 || row_length == 2),
            "\"paddings\" must be %d pairs [before, after], one for each dimension", rank);
    struct paddings paddings = {{0}, {0}};
    for (int i = 0; i < flat.count; i++) {
        REQUIRE(call, flat.items[i] >= 0, "\"paddings\" has the negative width %" PRId64,
                flat.items[i]);
        (i % 2 ? paddings.after : paddings.before)[i / 2] = flat.items[i];
    }
    return paddings;
}

/* An integer does not pass through a double, which would round a large one. */
static struct value *pad_value(const struct call *call, const struct value *x)
{
    const struct attribute *given = node_attribute(call->node, "value");
    double number = attr_float(call, "value", 0);
    if (dtype_is_float(x->dtype))
        return v_like(x, number);
    bool whole = given && given->kind == ATTRIBUTE_INT;
    struct value *fill =
        whole ? v_integer(call->lowering, x->dtype, given->ints[0]) : v_like(x, number);
    REQUIRE(call, scalar_cast(v_element(fill, 0), x->dtype, DTYPE_FLOAT64).f == number,
            "\"value\" %g does not fit %s", number, dtype_name(x->dtype));
    return fill;
}

static struct value *lower_pad(struct call *call)
{
    struct value *x = call->inputs[0];
    struct paddings paddings = read_paddings(call, x->shape.rank);
    return v_pad(x, paddings.before, paddings.after, BORDER_CONSTANT, pad_value(call, x));
}

static struct value *lower_mirror_pad(struct call *call)
{
    struct value *x = call->inputs[0];
    struct paddings paddings = read_paddings(call, x->shape.rank);
    attr_required(call, "mode");
    bool symmetric = attr_choice(call, "mode", "reflect symmetric");
    for (int i = 0; i < x->shape.rank; i++) {
        int64_t width = MAX(paddings.before[i], paddings.after[i]);
        int64_t most = MAX(x->shape.dims[i] - !symmetric, 0);
        REQUIRE(call, width <= most,
                "axis %d of shape %s can be mirrored by at most %" PRId64 ", not %" PRId64, i,
                shape_text(&x->shape).text, most, width);
    }
    return v_pad(x, paddings.before, paddings.after, symmetric ? BORDER_SYMMETRIC : BORDER_REFLECT,
                 NULL);
}

static struct value *lower_add_n(struct call *call)
{
    struct value *sum = call->inputs[0];
    for (int i = 1; i < call->input_count; i++) {
        struct value *x = call->inputs[i];
        REQUIRE(call, x, "input %d cannot be omitted", i);
        REQUIRE(call, x->dtype == sum->dtype && shape_equal(&x->shape, &sum->shape),
                "input %d is %s %s, but input 0 is %s %s", i, dtype_name(x->dtype),
                shape_text(&x->shape).text, dtype_name(sum->dtype), shape_text(&sum->shape).text);
        sum = v_binary(x->dtype == DTYPE_BOOL ? OP_OR : OP_ADD, sum, x);
    }
    return sum;
}

static struct value *lower_gather(struct call *call)
{
    struct value *x = call->inputs[0], *indices = call->inputs[1];
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank),
        rank = indices->shape.rank;
    int64_t given = attr_int(call, "batch_dims", 0), batch_dims = given < 0 ? given + rank : given;
    REQUIRE(call, batch_dims >= 0 && batch_dims <= MIN(rank, axis),
            "\"batch_dims\" %" PRId64 " is out of range for axis %d and indices of rank %d", given,
            axis, rank);
    for (int i = 0; i < batch_dims; i++)
        REQUIRE(call, x->shape.dims[i] == indices->shape.dims[i],
                "shapes %s and %s differ in batch dimension %d", shape_text(&x->shape).text,
                shape_text(&indices->shape).text, i);
    indices = v_check_range(indices, 0, x->shape.dims[axis] - 1, "index");
    return v_gather(x, axis, indices, (int)batch_dims);
}

static struct value *lower_segment_sum(struct call *call)
{
    struct value *x = counted(call->inputs[0]), *ids = call->inputs[1];
    attr_required(call, "num_segments");
    struct shape shape = x->shape;
    shape.dims[0] = attr_int(call, "num_segments", 0);
    REQUIRE(call, shape.dims[0] >= 0, "\"num_segments\" is %" PRId64 ", but cannot be negative",
            shape.dims[0]);
    v_expect(ids, INTEGERS, "segment ids");
    REQUIRE(call, shape.rank > 0 && ids->shape.rank == 1 && ids->shape.dims[0] == x->shape.dims[0],
            "segment ids of shape %s do not give one id for each row of shape %s",
            shape_text(&ids->shape).text, shape_text(&x->shape).text);
    struct value *rows = v_reshape(x, SHAPE(x->shape.dims[0], v_extent(x, 1, shape.rank)));
    return v_reshape(v_segment_fold(OP_ADD, rows, ids, shape.dims[0]), shape);
}

const struct op tfjs_ops[] = {
    {"cumsum", 1, 1, 1, 1, "axis exclusive reverse", lower_scan, OP_ADD},
    {"cumprod", 1, 1, 1, 1, "axis exclusive reverse", lower_scan, OP_MUL},
    {"pad", 1, 1, 1, 1, "paddings value", lower_pad},
    {"mirror_pad", 1, 1, 1, 1, "paddings mode", lower_mirror_pad},
    {"add_n", 1, 1, MANY, 1, "", lower_add_n},
    {"gather", 1, 2, 2, 1, "axis batch_dims", lower_gather},
    {"unsorted_segment_sum", 1, 2, 2, 1, "num_segments", lower_segment_sum},
    {0},
};
