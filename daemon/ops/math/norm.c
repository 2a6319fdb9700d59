/* The normalisation ops. */
#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/common/window.h"

static double read_epsilon(const struct call *call)
{
    return attr_float(call, "epsilon", 1e-5);
}

static struct value *variance_over(struct value *x, struct value *mean, unsigned axes)
{
    struct value *centred = v_sub(x, mean);
    return mean_over(v_mul(centred, centred), axes);
}

/* ---- BatchNormalization ---- */

/* Before opset 9, `spatial` = 0 gives every position statistics of its own. */
static struct value *batch_parameter(const struct call *call, const struct value *x, int index,
                                     const char *what)
{
    struct value *numbers = v_cast(call->inputs[index], x->dtype);
    if (attr_flag(call, "spatial", true))
        return per_channel(call, numbers, x, what);
    struct shape shape = x->shape;
    shape.dims[0] = 1;
    return v_reshape(numbers, shape);
}

/* Gives the outputs of training for statistic `index`: 0 is the mean and 1 the variance. */
static void track_statistic(struct call *call, int index, struct value *current)
{
    struct value *running = call->inputs[3 + index];
    double momentum = attr_float(call, "momentum", 0.9);
    current = v_cast(v_reshape(current, running->shape), running->dtype);
    call_output(call, 1 + index,
                v_add(v_with(OP_MUL, running, momentum), v_with(OP_MUL, current, 1 - momentum)));
    call_output(call, 3 + index, current);
}

static struct value *lower_batch_norm(struct call *call)
{
    struct value *input = call->inputs[0];
    struct value *x = input->shape.rank == 1 ? v_unsqueeze(input, 1) : input;
    require_channels(call, x);
    struct value *scale = batch_parameter(call, x, 1, "the scale");
    struct value *bias = batch_parameter(call, x, 2, "the bias");
    struct value *mean = batch_parameter(call, x, 3, "the mean");
    struct value *variance = batch_parameter(call, x, 4, "the variance");

    bool has_statistics = call->output_count > 1 && call->node->outputs[1] != NO_SLOT;
    if (attr_flag(call, "training_mode", call->opset < 14 && has_statistics)) {
        unsigned axes = AXIS(0) | (attr_flag(call, "spatial", true) ? axes_from(x, 2) : 0);
        mean = mean_over(x, axes);
        variance = variance_over(x, mean, axes);
        track_statistic(call, 0, mean);
        track_statistic(call, 1, variance);
    } else {
        REQUIRE(call, !has_statistics, "only training_mode gives more than one output");
    }
    scale = v_div(scale, v_unary(OP_SQRT, v_with(OP_ADD, variance, read_epsilon(call))));
    return v_reshape(scale_and_shift(x, scale, v_sub(bias, v_mul(mean, scale))), input->shape);
}

/* ---- Within each sample ---- */

static struct value *lower_instance_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    require_channels(call, x);
    struct value *scale = per_channel(call, call->inputs[1], x, "the scale");
    struct value *bias = per_channel(call, call->inputs[2], x, "the bias");
    return layer_norm(x, axes_from(x, 2), read_epsilon(call), scale, bias).y;
}

/* Opset 18 has one number for each group, and opset 21 one for each channel. */
static struct value *group_parameter(const struct call *call, int index, int64_t groups,
                                     int64_t members)
{
    struct value *numbers = call->inputs[index];
    int64_t each = call->opset < 21 && v_count(numbers) == groups ? 1 : members;
    REQUIRE(call, v_count(numbers) == groups * each, "input %d has shape %s, not [%" PRId64 "]",
            index, shape_text(&numbers->shape).text, call->opset < 21 ? groups : groups * each);
    return v_reshape(numbers, SHAPE(groups, each, 1));
}

static struct value *lower_group_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    require_channels(call, x);
    attr_required(call, "num_groups");
    int64_t groups = attr_int(call, "num_groups", 0), channels = x->shape.dims[1];
    REQUIRE(call, groups >= 1 && channels % groups == 0,
            "num_groups %" PRId64 " does not divide %" PRId64 " channels", groups, channels);
    int64_t members = channels / groups;
    struct value *grouped =
        v_reshape(x, SHAPE(x->shape.dims[0], groups, members, v_extent(x, 2, x->shape.rank)));
    struct value *scale = group_parameter(call, 1, groups, members);
    struct value *bias = group_parameter(call, 2, groups, members);
    struct value *y = layer_norm(grouped, AXIS(2) | AXIS(3), read_epsilon(call), scale, bias).y;
    return v_reshape(y, x->shape);
}

static unsigned trailing_axes(const struct call *call, const struct value *x)
{
    return axes_from(x, call_axis(call, attr_int(call, "axis", -1), x->shape.rank));
}

static struct value *lower_layer_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    struct normalized result = layer_norm(x, trailing_axes(call, x), read_epsilon(call),
                                          call->inputs[1], call_input(call, 2));
    if (call->output_count > 1) {
        int64_t stash_type = attr_int(call, "stash_type", 1);
        if (stash_type != 1)
            UNSUPPORTED(call, "stash_type is %" PRId64 ", not 1 (float32)", stash_type);
        call_output(call, 1, v_cast(result.mean, DTYPE_FLOAT32));
        call_output(call, 2, v_cast(result.inverse_deviation, DTYPE_FLOAT32));
    }
    return result.y;
}

static struct value *lower_rms_norm(struct call *call)
{
    struct value *x = call->inputs[0], *scale = call->inputs[1];
    struct value *y = rms_norm(x, trailing_axes(call, x), read_epsilon(call), scale, NULL).y;
    return v_cast(y, scale->dtype);
}

static struct value *lower_lp_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", -1), x->shape.rank);
    int64_t p = attr_int(call, "p", 2);
    REQUIRE(call, p == 1 || p == 2, "p must be 1 or 2, not %" PRId64, p);
    struct value *norm = p_norm(x, AXIS(axis), (double)p);
    return v_where(v_with(OP_EQUAL, norm, 0), norm, v_div(x, norm));
}

static struct value *lower_mean_variance_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    struct ints list = {3, (const int64_t[]){0, 2, 3}};
    if (attr_given(call, "axes"))
        list = attr_ints(call, "axes");
    for (int i = 0; i < list.count; i++)
        REQUIRE_BY_SPEC(call, list.items[i] < x->shape.rank,
                        "axis %" PRId64 " is out of range for rank %d", list.items[i],
                        x->shape.rank);
    unsigned axes = list.count ? call_axis_set(call, list, x->shape.rank) : axes_from(x, 0);
    struct value *mean = mean_over(x, axes);
    struct value *deviation = v_unary(OP_SQRT, variance_over(x, mean, axes));
    return v_div(v_sub(x, mean), v_with(OP_ADD, deviation, 1e-9));
}

static struct value *lower_lrn(struct call *call)
{
    struct value *x = call->inputs[0];
    int rank = 2 + spatial_rank(call, x);
    v_expect(x, FLOATS, "the input");
    attr_required(call, "size");
    int64_t size = attr_int(call, "size", 0);
    check_sizes(call, "size", (struct ints){1, &size}, 1, 1);

    int64_t before[MAX_RANK] = {0, (size - 1) / 2}, after[MAX_RANK] = {0, size / 2};
    struct value *squares = v_pad(v_mul(x, x), before, after, BORDER_CONSTANT, NULL);
    struct value *mean = mean_over(v_windows(squares, 1, size, 1, 1), AXIS(rank));
    struct value *base =
        v_with(OP_MUL, v_squeeze(mean, AXIS(rank)), attr_float(call, "alpha", 1e-4));
    base = v_with(OP_ADD, base, attr_float(call, "bias", 1));
    return v_mul(x, v_with(OP_POW, base, -attr_float(call, "beta", 0.75)));
}

const struct op norm_ops[] = {
    {"BatchNormalization", 1, 5, 5, 5,
     "consumed_inputs<7 epsilon is_test<7 momentum spatial<9 training_mode>=14", lower_batch_norm},
    {"GroupNormalization", 18, 3, 3, 1, "epsilon num_groups stash_type>=21", lower_group_norm},
    {"InstanceNormalization", 1, 3, 3, 1, "epsilon", lower_instance_norm},
    /* ONNX Runtime's optimiser writes it at every opset. */
    {"LayerNormalization", 1, 2, 3, 3, "axis epsilon stash_type", lower_layer_norm},
    {"LpNormalization", 1, 1, 1, 1, "axis p", lower_lp_norm},
    {"LRN", 1, 1, 1, 1, "alpha beta bias size", lower_lrn},
    {"MeanVarianceNormalization", 9, 1, 1, 1, "axes", lower_mean_variance_norm},
    {"RMSNormalization", 23, 2, 2, 1, "axis epsilon stash_type", lower_rms_norm},
    {0},
};
