/* Convolutions, plain and transposed. */
#include <string.h>

#include "ops/common/activate.h"
#include "ops/common/arguments.h"
#include "ops/common/window.h"
#include "proto/util/size.h"

static struct window read_kernel(const struct call *call, const struct value *x,
                                 const struct value *weights)
{
    int rank = spatial_rank(call, x);
    REQUIRE(call, weights->shape.rank == x->shape.rank,
            "the input %s and the weights %s differ in rank", shape_text(&x->shape).text,
            shape_text(&weights->shape).text);
    struct ints kernel = spatial_sizes(weights), declared = attr_ints(call, "kernel_shape");
    REQUIRE(call,
            declared.count == 0 || (declared.count == rank && memcmp(declared.items, kernel.items,
                                                                     rank * sizeof(int64_t)) == 0),
            "kernel_shape does not match the weights %s", shape_text(&weights->shape).text);
    return window_read(call, rank, kernel);
}

static int64_t read_groups(const struct call *call, const struct value *x,
                           const struct value *weights, bool transposed)
{
    int64_t groups = attr_int(call, "group", 1), channels = x->shape.dims[1];
    const int64_t *dims = weights->shape.dims;
    REQUIRE(call, groups >= 1 && groups <= MAX_ELEMENTS && dims[0] % groups == 0,
            "group %" PRId64 " does not divide %" PRId64 " channels", groups, dims[0]);
    int64_t expected = transposed ? dims[0] : dims[1] * groups;
    REQUIRE(call, channels == expected,
            "the input has %" PRId64 " channels, but the weights take %" PRId64, channels,
            expected);
    return groups;
}

struct window conv_window(const struct call *call, const struct value *x,
                          const struct value *weights)
{
    struct window window = read_kernel(call, x, weights);
    window.groups = read_groups(call, x, weights, false);
    window_place(call, &window, spatial_sizes(x).items);
    return window;
}

struct value *convolve(const struct call *call, struct value *x, struct value *weights,
                       struct value *bias)
{
    struct window window = conv_window(call, x, weights);
    struct convolution how = {window.groups};
    for (int i = 0; i < window.rank; i++) {
        how.strides[i] = window.axes[i].stride;
        how.dilations[i] = window.axes[i].dilation;
        how.before[i] = window.axes[i].before;
        how.after[i] = window.axes[i].after;
    }
    struct value *y = v_convolve(x, weights, &how);
    return bias ? v_add(y, per_channel(call, bias, y, "the bias")) : y;
}

static struct value *lower_conv(struct call *call)
{
    return convolve(call, call->inputs[0], call->inputs[1], call_input(call, 2));
}

static struct value *lower_fused_conv(struct call *call)
{
    struct value *y = lower_conv(call), *addend = call_input(call, 3);
    return fused_activation(call, addend ? v_add(y, v_expand(addend, y->shape)) : y);
}

/* ---- Transposed, as defined: each input's products are added where its window lies ---- */

/* Which tap and which input make a term of an output. Any of them may be out of range. */
struct source_of_term {
    struct value *tap, *input;
};

/* For int32 `places` [1, 1, 1, outputs, 1], the candidates along axis 1: as few as can be. */
static struct source_of_term candidates(struct value *places, const struct window_axis *axis)
{
    int64_t inputs = divide_up(axis->span, axis->stride);
    double stride = (double)axis->stride, dilation = (double)axis->dilation;
    struct value *nth = v_coordinate(places->lowering, 5, 1, MIN(axis->kernel, inputs));
    if (axis->kernel <= inputs) {
        struct value *start = v_sub(places, v_with(OP_MUL, nth, dilation));
        return (struct source_of_term){nth, v_with(OP_DIV, start, stride)};
    }
    struct value *input = v_sub(v_with(OP_DIV, places, stride), nth);
    struct value *offset = v_sub(places, v_with(OP_MUL, input, stride));
    return (struct source_of_term){v_with(OP_DIV, offset, dilation), input};
}

static struct value *is_below(struct value *index, int64_t end)
{
    return v_with(OP_LESS, v_bitcast(index, DTYPE_UINT32), (double)end);
}

/* From [a, taps, b, inputs, c] to [a, 1, b, size, c]. */
static struct value *overlap_along(struct value *terms, const struct window_axis *axis,
                                   int64_t size)
{
    int64_t skipped = axis->before / axis->stride; /* Apart, since `before` may not fit int32. */
    struct value *places = v_with(OP_ADD, v_coordinate(terms->lowering, 5, 3, size),
                                  (double)(axis->before % axis->stride));
    struct source_of_term from = candidates(places, axis);
    struct value *reached = v_add(v_with(OP_MUL, from.tap, (double)axis->dilation),
                                  v_with(OP_MUL, from.input, (double)axis->stride));
    from.input = v_with(OP_ADD, from.input, (double)skipped);
    struct value *exists = v_binary(OP_AND, is_below(from.tap, axis->kernel),
                                    is_below(from.input, terms->shape.dims[3]));
    exists = v_binary(OP_AND, exists, v_binary(OP_EQUAL, reached, places));
    terms = v_lookup(terms, (struct value *[]){NULL, from.tap, NULL, from.input, NULL});
    return v_reduce(OP_ADD, v_where(exists, terms, v_like(terms, 0)), AXIS(1));
}

/* `terms` are [n, channels, kernel..., inputs...] in any shape. `shape` is the result's. */
static struct value *overlap_add(struct value *terms, const struct window *window,
                                 const int64_t *inputs, struct shape shape)
{
    if (v_count(terms) == 0)
        return v_expand(v_like(terms, 0), shape);
    int64_t later = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        struct shape split =
            SHAPE(shape.dims[0] * shape.dims[1], window->axes[i].kernel, 1, inputs[i], later);
        for (int j = 0; j < i; j++) {
            split.dims[0] *= window->axes[j].kernel;
            split.dims[2] *= inputs[j];
        }
        terms = overlap_along(v_reshape(terms, split), &window->axes[i], shape.dims[2 + i]);
        later *= shape.dims[2 + i];
    }
    return v_reshape(terms, shape);
}

static struct value *transposed_plainly(struct value *x, struct value *weights,
                                        const struct window *window, const int64_t *sizes)
{
    int rank = x->shape.rank;
    int64_t groups = window->groups, channels = x->shape.dims[1] / groups;
    struct shape shape = {rank, {x->shape.dims[0], groups * weights->shape.dims[1]}};
    memcpy(shape.dims + 2, sizes, window->rank * sizeof *sizes);
    weights = v_reshape(weights, SHAPE(groups, channels, v_extent(weights, 1, rank)));
    struct value *terms =
        v_matmul(v_move_axis(weights, 1, 2),
                 v_reshape(x, SHAPE(shape.dims[0], groups, channels, v_extent(x, 2, rank))));
    return overlap_add(terms, window, spatial_sizes(x).items, shape);
}

/*
 * ---- Transposed, by phases ----
 *
 * With a stride of s, output q * s + p gets only the taps p, p + s, p + 2s ... of the kernel. So
 * each phase p is a plain convolution with a short kernel. One convolution computes all phases as
 * channels, and they are then interleaved: nothing is multiplied by zeros put between the inputs.
 * But zeros fill up the short kernels and surround the input, which makes this a shortcut.
 */

/* Makes a kernel axis two: the phase, and that phase's taps from last to first. */
static struct value *split_phases(struct value *weights, int axis, const struct window_axis *how)
{
    if (how->stride == 1)
        return v_unsqueeze(v_flip(weights, axis), axis);
    int64_t taps = divide_up(how->span, how->stride);
    struct value *place =
        v_reshape(v_iota(weights->lowering, taps * how->stride), SHAPE(taps, how->stride));
    place = v_move_axis(v_flip(place, 0), 0, 1);
    struct value *picked = v_gather(weights, axis, v_with(OP_DIV, place, (double)how->dilation), 0);

    struct value *on_tap = v_with(OP_EQUAL, v_with(OP_MOD, place, (double)how->dilation), 0);
    on_tap = v_binary(OP_AND, on_tap, v_with(OP_LESS, place, (double)how->span));
    while (on_tap->shape.rank < picked->shape.rank - axis)
        on_tap = v_unsqueeze(on_tap, 2);
    return v_where(on_tap, picked, v_like(picked, 0));
}

/* From [groups * c, m, kernel...] to [groups * phases * m, c, taps...]. */
static struct value *phase_weights(struct value *weights, const struct window *window)
{
    int rank = window->rank;
    int64_t groups = window->groups, channels = weights->shape.dims[0] / groups;
    for (int i = 0; i < rank; i++) {
        weights = split_phases(weights, 2 + 2 * i, &window->axes[i]);
        weights = v_move_axis(weights, 2 + 2 * i, 1 + i);
    }
    int64_t filters = v_extent(weights, 1, 2 + rank);
    struct shape shape = {2 + rank, {groups * filters, channels}};
    memcpy(shape.dims + 2, weights->shape.dims + 2 + rank, rank * sizeof(int64_t));
    int64_t taps = v_extent(weights, 2 + rank, weights->shape.rank);
    weights = v_reshape(weights, SHAPE(groups, channels, filters, taps));
    return v_reshape(v_move_axis(weights, 1, 2), shape);
}

/* From [n, groups * phases * m, q...] to [n, groups * m, q * phases...], channels-last. */
static struct value *interleave(struct value *y, const struct window *window, int64_t filters)
{
    int rank = window->rank;
    struct shape split = {2 * rank + 2}, joined = {rank + 2, {y->shape.dims[0]}};
    int order[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        split.dims[i] = y->shape.dims[2 + i];
        split.dims[rank + 1 + i] = window->axes[i].stride;
        joined.dims[1 + i] = y->shape.dims[2 + i] * window->axes[i].stride;
        order[2 * i] = i;
        order[2 * i + 1] = rank + 1 + i;
    }
    split.dims[0] *= y->shape.dims[0]; /* The batch has no room for an axis of its own. */
    split.dims[rank] = window->groups;
    split.dims[2 * rank + 1] = filters;
    joined.dims[rank + 1] = window->groups * filters;
    order[2 * rank] = rank;
    order[2 * rank + 1] = 2 * rank + 1;
    y = v_permute(v_reshape(v_move_axis(y, 1, rank + 1), split), order);
    return v_move_axis(v_reshape(y, joined), rank + 1, 1);
}

/* Folds the check for a NaN or an infinity that would meet those zeros into the bias. */
static struct value *checked_bias(struct value *x, struct value *weights, struct value *bias,
                                  const struct window *window, const struct convolution *how)
{
    bool zero_taps = false, border = false;
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        zero_taps |= axis->stride > 1 && round_up(axis->span, axis->stride) > axis->kernel;
        border |= how->before[i] > 0 || how->after[i] > 0;
    }
    if (!dtype_is_float(weights->dtype) || !(zero_taps || border))
        return bias;
    struct value *zero = v_assume_finite(zero_taps ? x : NULL, weights);
    return bias ? v_add(bias, zero) : zero;
}

/* Gives `sizes` positions of the full result, from each axis's `before` on. */
static struct value *transposed_by_phases(const struct call *call, struct value *x,
                                          struct value *weights, struct value *bias,
                                          const struct window *window, const int64_t *sizes)
{
    int64_t groups = window->groups, filters = weights->shape.dims[1], phases = 1;
    struct convolution how = {groups};
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        how.strides[i] = 1;
        how.dilations[i] = axis->stride == 1 ? axis->dilation : 1;
        how.before[i] = divide_up(axis->span, axis->stride) - 1 - axis->before / axis->stride;
        how.after[i] = divide_up(axis->before + sizes[i], axis->stride) - x->shape.dims[2 + i];
        phases *= axis->stride;
    }
    struct value *y = v_convolve(x, phase_weights(weights, window), &how);
    if (bias) {
        bias = v_expand(v_reshape(bias, SHAPE(groups, 1, filters)), SHAPE(groups, phases, filters));
        bias = per_channel(call, bias, y, "the bias");
    }
    bias = checked_bias(x, weights, bias, window, &how);
    if (bias) /* Before interleaving, so that it fuses into the convolution. */
        y = v_add(y, bias);
    y = interleave(y, window, filters);
    for (int i = 0; i < window->rank; i++)
        y = v_slice(y, 2 + i, window->axes[i].before % window->axes[i].stride, sizes[i], 1);
    return y;
}

/* Fills in the result's spatial sizes, and the padding where that follows from them. */
static void place_transposed(const struct call *call, const struct value *x, struct window *window,
                             int64_t *sizes)
{
    const int64_t *extra = attr_sizes(call, "output_padding", window->rank, 0);
    struct ints wanted = attr_ints(call, "output_shape");
    if (wanted.count == window->rank + 2)
        wanted = (struct ints){window->rank, wanted.items + 2};
    if (wanted.count)
        check_sizes(call, "output_shape", wanted, window->rank, 1);
    bool same = window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER;
    for (int i = 0; i < window->rank; i++) {
        struct window_axis *axis = &window->axes[i];
        int64_t size = x->shape.dims[2 + i];
        int64_t full = (size - 1) * axis->stride + axis->span + extra[i];
        sizes[i] = full - axis->before - axis->after;
        if (wanted.count || same) {
            sizes[i] = wanted.count ? wanted.items[i] : size * axis->stride;
            window_share_padding(axis, window->auto_pad, full - sizes[i]);
        }
    }
    check_sizes(call, "the output's shape", (struct ints){window->rank, sizes}, window->rank, 1);
}

static struct value *lower_conv_transpose(struct call *call)
{
    struct value *x = call->inputs[0], *weights = call->inputs[1];
    struct window window = read_kernel(call, x, weights);
    window.groups = read_groups(call, x, weights, true);
    int64_t sizes[MAX_SPATIAL] = {0};
    place_transposed(call, x, &window, sizes);
    struct value *bias = call_input(call, 2);
    int64_t filters = window.groups * weights->shape.dims[1];
    REQUIRE(call, !bias || v_count(bias) == filters, "the bias has shape %s, not [%" PRId64 "]",
            shape_text(&bias->shape).text, filters);
    if (v_may_take_shortcut(x))
        return transposed_by_phases(call, x, weights, bias, &window, sizes);
    struct value *y = transposed_plainly(x, weights, &window, sizes);
    return bias ? v_add(y, per_channel(call, bias, y, "the bias")) : y;
}

static struct value *lower_col2im(struct call *call)
{
    struct value *x = call->inputs[0];
    struct ints image = call_read_ints(call, call->inputs[1]);
    struct ints block = call_read_ints(call, call->inputs[2]);
    int rank = image.count;
    if (rank < 1 || rank > MAX_SPATIAL)
        UNSUPPORTED(call, "image_shape has %d items, not 1 to %d", rank, MAX_SPATIAL);
    check_sizes(call, "image_shape", image, rank, 1);
    struct window window = window_read(call, rank, block);
    window_place(call, &window, image.items);

    struct shape kernel = {2 + rank, {1, 1}}, grid = kernel, result = kernel;
    for (int i = 0; i < rank; i++) {
        kernel.dims[2 + i] = block.items[i];
        grid.dims[2 + i] = window.axes[i].count;
        result.dims[2 + i] = image.items[i];
    }
    kernel = call_checked_shape(call, kernel);
    grid = call_checked_shape(call, grid);
    int64_t taps = shape_count(&kernel), blocks = shape_count(&grid);
    REQUIRE(call, x->shape.rank == 3 && x->shape.dims[1] % taps == 0 && x->shape.dims[2] == blocks,
            "the input has shape %s, not [batch, channels * %" PRId64 ", %" PRId64 "]",
            shape_text(&x->shape).text, taps, blocks);
    result.dims[0] = x->shape.dims[0];
    result.dims[1] = x->shape.dims[1] / taps;
    return overlap_add(x, &window, grid.dims + 2, call_checked_shape(call, result));
}

const struct op conv_ops[] = {
    {"Col2Im", 18, 3, 3, 1, "dilations pads strides", lower_col2im},
    {"Conv", 1, 2, 3, 1, CONV_ATTRIBUTES, lower_conv},
    {"ConvTranspose", 1, 2, 3, 1, CONV_ATTRIBUTES " output_padding output_shape",
     lower_conv_transpose},
    {"com.microsoft.FusedConv", 1, 2, 4, 1, CONV_ATTRIBUTES " activation activation_params",
     lower_fused_conv},
    {0},
};
