/* Convolution as a matmul whose rows are windows of the padded, channels-last input. */
#include <inttypes.h>

#include "lower/build.h"
#include "proto/util/size.h"

static void check_shapes(const struct value *x, const struct value *weights, int64_t groups)
{
    v_expect(x, NUMBERS, "the elements");
    int rank = x->shape.rank;
    if (rank < 3 || rank > 2 + MAX_SPATIAL || weights->shape.rank != rank ||
        x->dtype != weights->dtype || groups < 1 || groups > MAX_ELEMENTS ||
        weights->shape.dims[0] % groups != 0 || weights->shape.dims[1] * groups != x->shape.dims[1])
        lower_fail(x->lowering, STATUS_INVALID_ARGUMENT,
                   "%s %s cannot be convolved with weights %s %s in %" PRId64 " groups",
                   dtype_name(x->dtype), shape_text(&x->shape).text, dtype_name(weights->dtype),
                   shape_text(&weights->shape).text, groups);
}

/* Pads x [batch, spatial..., channels...] as asked, and its last axis by `more`. */
static struct value *padded(struct value *x, const struct convolution *how, int spatial,
                            int64_t more)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[x->shape.rank - 1] = more;
    for (int i = 0; i < spatial; i++) {
        before[1 + i] = how->before[i];
        after[1 + i] = how->after[i];
    }
    return value_framed(x, before, after, NULL, layout_row_major());
}

/* The sizes and strides of the windows along one spatial axis: [positions, taps]. */
static struct value *taps_along(struct value *x, int axis, int64_t size, int64_t stride,
                                int64_t dilation)
{
    struct value line = *x;
    line.shape = SHAPE(x->shape.dims[axis]);
    line.view = (struct view){x->view.storage, .strides = {x->view.strides[axis]}};
    return v_windows(&line, 0, size, stride, dilation);
}

/* The same values with the channels, axis 1, innermost in memory. */
static struct value *channels_last(struct value *x)
{
    int last = x->shape.rank - 1;
    return v_move_axis(v_contiguous(v_move_axis(x, 1, last)), last, 1);
}

/* With one input channel a group there is nothing to reuse, so this is a reduction. */
static struct value *convolve_depthwise(struct value *x, struct value *weights,
                                        const struct convolution *how)
{
    int rank = x->shape.rank, spatial = rank - 2;
    int64_t outputs = weights->shape.dims[0], copies = outputs / how->groups;
    if (copies > 1)
        x = v_gather(x, 1, v_with(OP_DIV, v_iota(x->lowering, outputs), (double)copies), 0);
    x = padded(v_move_axis(x, 1, rank - 1), how, spatial, 0);
    x = channels_last(v_move_axis(x, rank - 1, 1));
    weights = channels_last(v_move_axis(weights, 0, 1));
    unsigned taps = 0;
    for (int i = 0; i < spatial; i++) {
        x = v_windows(x, 2 + i, weights->shape.dims[2 + 2 * i], how->strides[i], how->dilations[i]);
        weights = v_unsqueeze(weights, 2);
        taps |= AXIS(rank + i);
    }
    return v_squeeze(v_reduce(OP_ADD, v_mul(x, weights), taps), taps);
}

/* Splits one axis in two, of which the first has `outer` positions. */
static struct value *split_axis(struct value *x, int axis, int64_t outer)
{
    struct shape shape = v_unsqueeze(x, axis)->shape;
    shape.dims[axis] = outer;
    shape.dims[axis + 1] /= outer;
    return v_reshape(x, shape);
}

/* [m, c, kernel...] as [groups, taps and padded channels, m / groups]. */
static struct value *weights_as_matrices(struct value *weights, int64_t groups)
{
    int last = weights->shape.rank - 1;
    weights = value_padded_to_multiple(v_move_axis(weights, 1, last), last, 4);
    int64_t depth = v_extent(weights, 1, last + 1);
    return v_move_axis(v_reshape(weights, SHAPE(groups, weights->shape.dims[0] / groups, depth)), 1,
                       2);
}

/* The dimensions are: batch, positions..., group, output channel, taps..., input channel. */
static struct value *convolve_dense(struct value *x, struct value *weights,
                                    const struct convolution *how)
{
    int spatial = x->shape.rank - 2, group = spatial + 1, column = group + 1;
    int64_t channels = round_up(weights->shape.dims[1], 4);
    x = split_axis(v_move_axis(x, 1, group), group, how->groups);
    x = value_in_vec4s(padded(x, how, spatial, channels - weights->shape.dims[1]));

    struct value left = *x;
    struct shape shape = x->shape;
    shape.dims[column] = weights->shape.dims[0] / how->groups;
    left.view.strides[column] = 0;
    for (int i = 0; i < spatial; i++) {
        struct value *taps =
            taps_along(x, 1 + i, weights->shape.dims[2 + i], how->strides[i], how->dilations[i]);
        shape.dims[1 + i] = taps->shape.dims[0];
        left.view.strides[1 + i] = taps->view.strides[0];
        left.view.strides[column + 1 + i] = taps->view.strides[1];
    }
    left.view.strides[column + 1 + spatial] = 1;

    struct value *result = value_new(x->lowering, x->dtype, shape, layout_row_major(), false);
    struct prim *prim = prim_begin(PRIM_MATMUL, result);
    for (int i = 0; i < group; i++)
        prim->dims[i].role = ROLE_ROW;
    prim->dims[column].role = ROLE_COLUMN;
    for (int i = 0; i < spatial; i++)
        prim->dims[prim->rank++] = (struct dim){weights->shape.dims[2 + i], ROLE_SERIAL};
    prim->dims[prim->rank++] = (struct dim){channels, ROLE_SERIAL};
    prim->convolves = true;
    contract(prim, &left, weights_as_matrices(weights, how->groups));

    shape.dims[group] = weights->shape.dims[0];
    shape.rank--;
    return v_move_axis(v_reshape(result, shape), group, 1);
}

/* The matmul kernel has no 64-bit sums, so the windows are written out for v_matmul(). */
static struct value *convolve_wide(struct value *x, struct value *weights,
                                   const struct convolution *how, struct shape shape)
{
    int rank = x->shape.rank, spatial = rank - 2;
    x = v_move_axis(padded(v_move_axis(x, 1, rank - 1), how, spatial, 0), rank - 1, 1);
    for (int i = 0; i < spatial; i++)
        x = v_windows(x, 2 + i, weights->shape.dims[2 + i], how->strides[i], how->dilations[i]);
    for (int i = 0; i < spatial; i++)
        x = v_move_axis(x, rank + i, 2 + i);
    int64_t depth = v_extent(weights, 1, rank), filters = shape.dims[1] / how->groups;
    x = v_reshape(x, SHAPE(shape.dims[0], how->groups, depth, v_extent(x, rank, rank + spatial)));
    return v_reshape(v_matmul(v_reshape(weights, SHAPE(how->groups, filters, depth)), x), shape);
}

/* Half of each group's input channels, from `start`. */
static struct value *convolve_channels(struct value *x, struct value *weights,
                                       const struct convolution *how, int64_t start, int64_t count)
{
    struct shape shape = x->shape;
    shape.dims[1] = how->groups * count;
    x = v_reshape(v_slice(split_axis(x, 1, how->groups), 2, start, count, 1), shape);
    return v_convolve(x, v_slice(weights, 1, start, count, 1), how);
}

static struct shape result_shape(struct value *x, struct value *weights,
                                 const struct convolution *how)
{
    int last = x->shape.rank - 1;
    struct value *no_images = v_move_axis(v_slice(x, 0, 0, 0, 1), 1, last);
    struct value *outline = v_move_axis(padded(no_images, how, last - 1, 0), last, 1);
    struct shape shape = x->shape;
    shape.dims[1] = weights->shape.dims[0];
    for (int i = 2; i < shape.rank; i++)
        shape.dims[i] = taps_along(outline, i, weights->shape.dims[i], how->strides[i - 2],
                                   how->dilations[i - 2])
                            ->shape.dims[0];
    return shape;
}

struct value *v_convolve(struct value *x, struct value *weights, const struct convolution *how)
{
    check_shapes(x, weights, how->groups);
    struct value *zeros = v_expand(v_like(x, 0), result_shape(x, weights, how));
    if (v_count(zeros) == 0 || v_count(x) == 0)
        return zeros;
    int64_t channels = weights->shape.dims[1], taps = v_extent(weights, 2, weights->shape.rank);
    if (channels == 1 && (how->groups > 1 || 4 * taps > MAX_DEPTH))
        return convolve_depthwise(x, weights, how);
    if (dtype_is_wide(x->dtype))
        return convolve_wide(x, weights, how, zeros->shape);
    if (suits_winograd(weights, how, zeros->shape))
        return convolve_winograd(x, weights, how, zeros->shape);
    if (round_up(channels, 4) * taps <= MAX_DEPTH)
        return convolve_dense(x, weights, how);
    int64_t half = channels / 2;
    struct value *first = convolve_channels(x, weights, how, 0, half);
    return v_add(first, convolve_channels(x, weights, how, half, channels - half));
}
