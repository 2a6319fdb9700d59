/* Convolution as a matmul whose rows are windows of the channels-last input. */
#include <inttypes.h>
#include <string.h>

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

/* The windows along each spatial axis of x. */
static void place_windows(struct value *x, const struct value *weights,
                          const struct convolution *how, struct sliding *along)
{
    for (int i = 0; i < x->shape.rank - 2; i++) {
        struct value *line = v_expand(v_like(x, 0), SHAPE(0, x->shape.dims[2 + i]));
        line = value_framed(line, (int64_t[]){0, how->before[i]}, (int64_t[]){0, how->after[i]},
                            layout_row_major());
        along[i] = (struct sliding){0, weights->shape.dims[2 + i], how->strides[i],
                                    how->dilations[i], how->before[i]};
        along[i].count =
            v_windows(line, 1, along[i].size, along[i].stride, along[i].dilation)->shape.dims[1];
    }
}

/* The same values with the channels, axis 1, innermost in memory. */
static struct value *channels_last(struct value *x)
{
    int last = x->shape.rank - 1;
    return x->view.strides[1] == 1 ? x
                                   : v_move_axis(v_contiguous(v_move_axis(x, 1, last)), last, 1);
}

/* With one input channel a group there is nothing to reuse, so this is a reduction. */
static struct value *convolve_depthwise(struct value *x, struct value *weights, int64_t groups,
                                        const struct sliding *along)
{
    int64_t outputs = weights->shape.dims[0], copies = outputs / groups;
    if (copies > 1)
        x = v_gather(x, 1, v_with(OP_DIV, v_iota(x->lowering, outputs), (double)copies), 0);
    weights = v_move_axis(weights, 0, 1);
    if (outputs < 4) /* Too few for a vec4. */
        return v_fold_windows(OP_ADD, x, weights, along);
    return v_fold_windows(OP_ADD, channels_last(x), channels_last(weights), along);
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

/*
 * x [batch, spatial..., group, channel] in aligned vec4s. A request's input that has to be copied
 * for that gets its border in the same pass, so that a window's row is one run.
 */
static struct value *aligned_input(struct value *x, const struct convolution *how,
                                   struct sliding *along)
{
    int last = x->shape.rank - 1;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[last] = round_up(x->shape.dims[last], 4) - x->shape.dims[last];
    bool computed = x->view.storage->source == SOURCE_COMPUTED;
    for (int i = 0; i < last - 2 && !computed && after[last] > 0; i++) {
        before[1 + i] = how->before[i];
        after[1 + i] = how->after[i];
        along[1 + i].before = 0;
    }
    return value_in_vec4s(computed ? value_framed(x, before, after, layout_row_major())
                                   : v_pad(x, before, after, BORDER_CONSTANT, NULL));
}

/* The dimensions are: batch, positions..., group, output channel, taps..., input channel. */
static struct value *convolve_dense(struct value *x, struct value *weights,
                                    const struct convolution *how, const struct sliding *along)
{
    int spatial = x->shape.rank - 2, group = spatial + 1, column = group + 1;
    struct sliding by_axis[MAX_RANK] = {{0}};
    memcpy(by_axis + 1, along, (size_t)spatial * sizeof *along);
    x = aligned_input(split_axis(v_move_axis(x, 1, group), group, how->groups), how, by_axis);

    struct shape shape = x->shape;
    shape.dims[column] = weights->shape.dims[0] / how->groups;
    for (int i = 0; i < spatial; i++)
        shape.dims[1 + i] = along[i].count;
    struct value *result = value_new(x->lowering, x->dtype, shape, layout_row_major(), false);
    struct prim *prim = prim_begin(PRIM_MATMUL, result);
    for (int i = 0; i < group; i++)
        prim->dims[i].role = ROLE_ROW;
    prim->dims[column].role = ROLE_COLUMN;
    int left = prim_load_windows(prim, v_slice(x, column, 0, 1, 1), by_axis, (union scalar){0});
    prim->exprs[left].view.strides[prim->rank] = 1;
    prim->dims[prim->rank++] = (struct dim){x->shape.dims[column], ROLE_SERIAL};
    prim->convolves = true;
    contract(prim, left, weights_as_matrices(weights, how->groups));

    shape.dims[group] = weights->shape.dims[0];
    shape.rank--;
    return v_move_axis(v_reshape(result, shape), group, 1);
}

/* The matmul kernel has no 64-bit sums, so the windows are written out for v_matmul(). */
static struct value *convolve_wide(struct value *x, struct value *weights,
                                   const struct convolution *how, const struct sliding *along,
                                   struct shape shape)
{
    int rank = x->shape.rank, spatial = rank - 2;
    x = v_padded_windows(x, along, NULL);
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

/* Takes a border of zeros that an op has put round x into the convolution's own. */
static struct value *without_border(struct value *x, struct convolution *how)
{
    int spatial = x->shape.rank - 2;
    for (int i = 0; i < spatial; i++)
        if (MIN(how->before[i], how->after[i]) < 0)
            return x;
    return value_unpadded(x, how->before, how->after);
}

struct value *v_convolve(struct value *x, struct value *weights, const struct convolution *asked)
{
    check_shapes(x, weights, asked->groups);
    struct convolution whole = *asked, *how = &whole;
    x = without_border(x, how);
    struct sliding along[MAX_SPATIAL] = {{0}};
    place_windows(x, weights, how, along);
    struct shape shape = {x->shape.rank, {x->shape.dims[0], weights->shape.dims[0]}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = along[axis - 2].count;
    struct value *zeros = v_expand(v_like(x, 0), shape);
    if (v_count(zeros) == 0 || v_count(x) == 0)
        return zeros;
    int64_t channels = weights->shape.dims[1], taps = v_extent(weights, 2, weights->shape.rank);
    if (channels == 1 && (how->groups > 1 || 4 * taps > MAX_DEPTH))
        return convolve_depthwise(x, weights, how->groups, along);
    if (dtype_is_wide(x->dtype))
        return convolve_wide(x, weights, how, along, shape);
    if (suits_winograd(weights, how, shape))
        return convolve_winograd(x, weights, how, shape);
    if (round_up(channels, 4) * taps <= MAX_DEPTH)
        return convolve_dense(x, weights, how, along);
    int64_t half = channels / 2;
    struct value *first = convolve_channels(x, weights, how, 0, half);
    return v_add(first, convolve_channels(x, weights, how, half, channels - half));
}
