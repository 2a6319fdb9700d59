/* Ops that fold along axes: reductions, softmax, running totals and losses. */
#include "ops/math/reduce.h"

#include <math.h>

#include "ops/common/arguments.h"
#include "ops/common/normalize.h"

static struct value *apply_keepdims(const struct call *call, struct value *y, unsigned axes)
{
    return attr_flag(call, "keepdims", true) ? y : v_squeeze(y, axes);
}

/* ---- Reduce ---- */

enum reduction {
    SUM,
    PRODUCT,
    MINIMUM,
    MAXIMUM,
    MEAN,
    L1, /* From here on, an integer result saturates. */
    SUM_SQUARE,
    L2,
    LOG_SUM,
    LOG_SUM_EXP,
};

static struct value *log_sum_exp(struct value *x, unsigned axes)
{
    struct value *peak = v_reduce(OP_MAX, x, axes);
    struct value *shift = v_where(v_unary(OP_IS_INF, peak), v_like(x, 0), peak);
    struct value *sum = v_reduce(OP_ADD, v_unary(OP_EXP, v_sub(x, shift)), axes);
    return v_add(v_unary(OP_LOG, sum), shift);
}

static struct value *fold(enum reduction reduction, struct value *x, unsigned axes)
{
    switch (reduction) {
    case SUM:
        return v_reduce(OP_ADD, x, axes);
    case PRODUCT:
        return v_reduce(OP_MUL, x, axes);
    case MINIMUM:
        return v_reduce(OP_MIN, x, axes);
    case MAXIMUM:
        return v_reduce(OP_MAX, x, axes);
    case MEAN:
        return mean_over(x, axes);
    case L1:
        return fold(SUM, v_unary(OP_ABS, x), axes);
    case SUM_SQUARE:
        return fold(SUM, v_mul(x, x), axes);
    case L2:
        return p_norm(x, axes, 2);
    case LOG_SUM:
        return v_unary(OP_LOG, fold(SUM, x, axes));
    default:
        return log_sum_exp(x, axes);
    }
}

static struct value *integer_norm(enum reduction reduction, struct value *x, unsigned axes)
{
    struct value *real = fold(reduction, v_cast(x, DTYPE_FLOAT64), axes);
    if (reduction >= L2 || !dtype_is_wide(x->dtype))
        return v_saturate(real, x->dtype);
    /* These sums are exact in 64 bits wherever they fit. */
    bool is_signed = dtype_is_signed(x->dtype);
    return v_where(v_with(OP_GREATER_EQUAL, real, is_signed ? 0x1p63 : 0x1p64), v_like(x, INFINITY),
                   fold(reduction, x, axes));
}

static struct value *lower_reduce(struct call *call)
{
    struct value *x = call->inputs[0];
    enum reduction reduction = call->variant;
    /* As in PyTorch, a scalar may be reduced along axis 0 or -1. */
    unsigned axes =
        call_axis_set(call, call_list(call, "axes", 1), MAX(x->shape.rank, 1)) & axes_from(x, 0);
    if (!axes && !attr_flag(call, "noop_with_empty_axes", false))
        axes = axes_from(x, 0);

    v_expect(x, reduction == MINIMUM || reduction == MAXIMUM ? ANY_DTYPE : NUMBERS, "the input");
    struct value *y = reduction >= L1 && !dtype_is_float(x->dtype)
                          ? integer_norm(reduction, x, axes)
                          : fold(reduction, x, axes);
    return apply_keepdims(call, y, axes);
}

/* ---- ArgMax and ArgMin ---- */

struct value *is_extreme(struct value *x, struct value *extreme)
{
    struct value *equal = v_binary(OP_EQUAL, x, extreme);
    return dtype_is_float(x->dtype) ? v_binary(OP_OR, equal, v_unary(OP_IS_NAN, x)) : equal;
}

struct value *arg_extreme(enum scalar_op op, struct value *x, int axis, bool last)
{
    int64_t count = x->shape.dims[axis];
    struct value *position = v_coordinate(x->lowering, x->shape.rank, axis, count);
    struct value *found = is_extreme(x, v_reduce(op, x, AXIS(axis)));
    struct value *worst = v_integer(x->lowering, DTYPE_INT32, last ? 0 : count - 1);
    return v_reduce(last ? OP_MAX : OP_MIN, v_where(found, position, worst), AXIS(axis));
}

static struct value *lower_arg_extreme(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank);
    bool unasked = v_extent(x, 0, axis) * v_extent(x, axis + 1, x->shape.rank) == 0;
    REQUIRE(call, x->shape.dims[axis] > 0 || unasked,
            "axis %d of %s has no elements to choose from", axis, shape_text(&x->shape).text);
    struct value *y =
        arg_extreme(call->variant, x, axis, attr_flag(call, "select_last_index", false));
    return apply_keepdims(call, v_cast(y, DTYPE_INT64), AXIS(axis));
}

/* ---- Softmax, LogSoftmax and Hardmax ---- */

/* Before opset 13 they take all the axes from this one on as one. */
static int softmax_axis(const struct call *call)
{
    int64_t axis = attr_int(call, "axis", call->opset < 13 ? 1 : -1);
    return call_axis(call, axis, call->inputs[0]->shape.rank);
}

static struct value *lower_softmax(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = softmax_axis(call);
    unsigned axes = call->opset < 13 ? axes_from(x, axis) : AXIS(axis);
    return call->variant == OP_LOG ? log_softmax(x, axes) : softmax(x, axes);
}

static struct value *lower_hardmax(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = softmax_axis(call);
    struct value *rows = v_around(x, axis);
    if (call->opset < 13)
        rows = v_reshape(x, SHAPE(rows->shape.dims[0], v_extent(x, axis, x->shape.rank), 1));
    struct value *position = v_coordinate(call->lowering, 3, 1, rows->shape.dims[1]);
    struct value *hot = v_binary(OP_EQUAL, position, arg_extreme(OP_MAX, rows, 1, false));
    return v_reshape(v_cast(hot, x->dtype), x->shape);
}

/* ---- CumSum and CumProd ---- */

static struct value *lower_cumulative(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, call_read_int(call, call->inputs[1]), x->shape.rank);
    unsigned flags = (attr_flag(call, "exclusive", false) ? SCAN_EXCLUSIVE : 0) |
                     (attr_flag(call, "reverse", false) ? SCAN_REVERSE : 0);
    return v_scan(call->variant, x, axis, flags);
}

/* ---- Losses ---- */

/* The labels, with a class axis of size 1. */
static struct value *read_labels(const struct call *call, struct value *scores)
{
    struct value *labels = call->inputs[1];
    REQUIRE(call, scores->shape.rank >= 2, "the input has shape %s, not [batch, classes, ...]",
            shape_text(&scores->shape).text);
    struct shape expected = {1, {scores->shape.dims[0]}};
    for (int axis = 2; axis < scores->shape.rank; axis++)
        expected.dims[expected.rank++] = scores->shape.dims[axis];
    REQUIRE(call, shape_equal(&labels->shape, &expected), "the labels have shape %s, not %s",
            shape_text(&labels->shape).text, shape_text(&expected).text);
    return v_unsqueeze(v_index(labels), 1);
}

static struct value *class_weights(const struct call *call, struct value *scores,
                                   struct value *labels)
{
    struct value *weights = call_input(call, 2);
    if (!weights)
        return v_expand(v_like(scores, 1), labels->shape);
    int64_t classes = scores->shape.dims[1];
    REQUIRE(call, shape_equal(&weights->shape, &SHAPE(classes)),
            "the weights have shape %s, not [%" PRId64 "]", shape_text(&weights->shape).text,
            classes);
    return v_gather(weights, 0, labels, 0);
}

static struct value *lower_loss(struct call *call)
{
    struct value *scores = call->inputs[0], *labels = read_labels(call, scores);
    v_expect(scores, FLOATS, "the input");
    if (call->variant == OP_LOG) {
        scores = log_softmax(scores, AXIS(1));
        call_output(call, 1, scores);
    }

    struct value *counted = v_number(call->lowering, DTYPE_BOOL, 1), *zero = v_like(scores, 0);
    if (attr_given(call, "ignore_index")) {
        int64_t ignored = attr_int(call, "ignore_index", 0);
        counted = v_binary(OP_NOT_EQUAL, labels,
                           v_index(v_integer(call->lowering, DTYPE_INT64, ignored)));
    }
    labels = v_check_range(v_where(counted, labels, v_like(labels, 0)), 0,
                           scores->shape.dims[1] - 1, "the label");
    struct value *weights = v_where(counted, class_weights(call, scores, labels), zero);
    struct value *picked = v_lookup(scores, (struct value *[MAX_RANK]){[1] = labels});
    struct value *losses = v_where(counted, v_unary(OP_NEG, v_mul(picked, weights)), zero);

    unsigned all = axes_from(losses, 0);
    struct value *total = v_reduce(OP_ADD, losses, all);
    switch (attr_choice(call, "reduction", "mean sum none")) {
    case 0:
        return v_squeeze(v_div(total, v_reduce(OP_ADD, weights, all)), all);
    case 1:
        return v_squeeze(total, all);
    default:
        return v_squeeze(losses, AXIS(1));
    }
}

#define REDUCE_ATTRIBUTES "axes<18 keepdims noop_with_empty_axes>=18"
#define ARG_ATTRIBUTES "axis keepdims select_last_index>=12"

const struct op reduce_ops[] = {
    {"ArgMax", 1, 1, 1, 1, ARG_ATTRIBUTES, lower_arg_extreme, OP_MAX},
    {"ArgMin", 1, 1, 1, 1, ARG_ATTRIBUTES, lower_arg_extreme, OP_MIN},
    {"CumProd", 26, 2, 2, 1, "exclusive reverse", lower_cumulative, OP_MUL},
    {"CumSum", 11, 2, 2, 1, "exclusive reverse", lower_cumulative, OP_ADD},
    {"Hardmax", 1, 1, 1, 1, "axis", lower_hardmax},
    {"LogSoftmax", 1, 1, 1, 1, "axis", lower_softmax, OP_LOG},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, 1, "ignore_index reduction", lower_loss},
    {"ReduceL1", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, L1},
    {"ReduceL2", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, L2},
    {"ReduceLogSum", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, LOG_SUM},
    {"ReduceLogSumExp", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, LOG_SUM_EXP},
    {"ReduceMax", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, MAXIMUM},
    {"ReduceMean", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, MEAN},
    {"ReduceMin", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, MINIMUM},
    {"ReduceProd", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, PRODUCT},
    {"ReduceSum", 1, 1, 2, 1, "axes<13 keepdims noop_with_empty_axes>=13", lower_reduce, SUM},
    {"ReduceSumSquare", 1, 1, 2, 1, REDUCE_ATTRIBUTES, lower_reduce, SUM_SQUARE},
    {"Softmax", 1, 1, 1, 1, "axis", lower_softmax},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, 2, "ignore_index reduction", lower_loss, OP_LOG},
    {0},
};
