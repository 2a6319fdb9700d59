/*
 * Winograd's F(2 × 2, 3 × 3): a 3 × 3 convolution in 16 products for every four results, not 36.
 *
 * Along one axis, four inputs d and three weights g give two results y:
 *
 *   m0 = (d0 - d2) g0                      y0 = m0 + m1 + m2
 *   m1 = (d1 + d2) (g0 + g1 + g2) / 2      y1 = m1 - m2 + m3
 *   m2 = (d2 - d1) (g0 - g1 + g2) / 2
 *   m3 = (d3 - d1) g2
 *
 * The differences would turn an infinity into NaN, and the sums can overflow, so this is a shortcut
 * in the sense of shortcut.c. Larger tiles would save more, but round worse.
 */
#include "lower/build.h"
#include "proto/util/size.h"

/* Below these, transforming costs more than it saves. Past them, it takes too much memory. */
enum {
    FEWEST_CHANNELS = 128,
    MOST_CHANNELS = 1024,
    FEWEST_PIXELS = 128,
    MOST_ELEMENTS = 1 << 23,
};

bool suits_winograd(const struct value *weights, const struct convolution *how, struct shape shape)
{
    const int64_t *dims = weights->shape.dims;
    if (!weights->lowering->options.winograd || !dtype_is_float(weights->dtype) ||
        !v_may_take_shortcut(weights) || shape.rank != 4 || how->groups != 1)
        return false;
    if (is_packed_weight(weights)) /* Transformed, it would be floats. */
        return false;
    for (int i = 0; i < 2; i++)
        if (dims[2 + i] != 3 || how->strides[i] != 1 || how->dilations[i] != 1 ||
            dims[i] < FEWEST_CHANNELS || dims[i] > MOST_CHANNELS || shape.dims[2 + i] < 4)
            return false;
    int64_t pixels = shape.dims[0] * shape.dims[2] * shape.dims[3];
    return pixels >= FEWEST_PIXELS && pixels <= MOST_ELEMENTS / MAX(dims[0], dims[1]);
}

/* -1 where `flip` is 1, and 1 where it is 0. Computed, since that costs less than a load. */
static struct value *sign_from(struct value *flip, enum dtype dtype)
{
    return v_where(flip, v_number(flip->lowering, dtype, -1), v_number(flip->lowering, dtype, 1));
}

static struct value *is_second(struct value *x, int axis, int64_t count)
{
    return v_with(OP_EQUAL, v_coordinate(x->lowering, x->shape.rank, axis, count), 1);
}

/* The four d along an axis as [2, 2]: themselves, or their partners d2, d2, d1, d1. */
static struct value *pick(struct value *x, int axis, bool partners)
{
    struct shape shape = v_unsqueeze(x, axis)->shape;
    shape.dims[axis] = shape.dims[axis + 1] = 2;
    if (!partners)
        return v_reshape(x, shape);
    return v_expand(v_unsqueeze(v_slice(x, axis, 2, 2, -1), axis + 1), shape);
}

/* Of the partners along `axis` and the next. */
static struct value *partner_signs(struct value *x, int axis)
{
    struct shape shape = {MAX_RANK, {1, 1, 1, 1, 1, 1, 1, 1}};
    shape.dims[axis] = shape.dims[axis + 1] = 2;
    struct value *subtracts = v_with(OP_NOT_EQUAL, v_iota(x->lowering, 4), 1);
    return v_reshape(sign_from(subtracts, x->dtype), shape);
}

/* The sums of d along the second axis of `tiles`, for one half of those along the first. */
static struct value *combine_across(struct value *tiles, bool partners_down)
{
    struct value *rows = pick(tiles, 0, partners_down);
    return v_add(pick(rows, 2, false), v_mul(pick(rows, 2, true), partner_signs(tiles, 2)));
}

/* [n, height, width, c] as [16, tiles, c]. */
static struct value *transform_input(struct value *x)
{
    struct value *tiles = v_windows(v_windows(x, 1, 4, 2, 1), 2, 4, 2, 1);
    tiles = v_permute(tiles, (int[]){4, 5, 0, 1, 2, 3});
    struct value *sums = v_add(combine_across(tiles, false),
                               v_mul(combine_across(tiles, true), partner_signs(tiles, 0)));
    return v_reshape(v_copy(sums), SHAPE(16, v_extent(tiles, 2, 5), x->shape.dims[3]));
}

/* [m, c, 3, 3] as [16, c, m]. */
static struct value *transform_weights(struct value *weights)
{
    static const double factors[] = {1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1};
    struct value *table = v_numbers(weights->lowering, weights->dtype, factors, COUNT_OF(factors));
    int64_t outputs = weights->shape.dims[0], channels = weights->shape.dims[1];
    struct value *taps = v_copy(v_permute(weights, (int[]){2, 3, 1, 0}));
    struct value *both =
        v_mul(v_reshape(table, SHAPE(4, 1, 3, 1, 1)), v_reshape(table, SHAPE(1, 4, 1, 3, 1)));
    struct value *terms = v_mul(v_reshape(taps, SHAPE(1, 1, 3, 3, channels * outputs)), both);
    return v_reshape(v_reduce(OP_ADD, terms, AXIS(2) | AXIS(3)), SHAPE(16, channels, outputs));
}

/* [4, 4, n, tiles down, tiles across, m] as [n, height, width, m]. */
static struct value *transform_output(struct value *products)
{
    struct value *terms = v_windows(v_windows(products, 0, 3, 1, 1), 1, 3, 1, 1);
    terms = v_permute(terms, (int[]){2, 3, 0, 4, 1, 6, 7, 5});
    struct value *down = v_binary(OP_AND, is_second(terms, 2, 2), is_second(terms, 5, 3));
    struct value *across = v_binary(OP_AND, is_second(terms, 4, 2), is_second(terms, 6, 3));
    terms = v_copy(v_mul(terms, sign_from(v_binary(OP_XOR, down, across), terms->dtype)));
    const int64_t *dims = terms->shape.dims;
    return v_reshape(v_reduce(OP_ADD, terms, AXIS(5) | AXIS(6)),
                     SHAPE(dims[0], 2 * dims[1], 2 * dims[3], dims[7]));
}

struct value *convolve_winograd(struct value *x, struct value *weights,
                                const struct convolution *how, struct shape shape)
{
    int64_t height = shape.dims[2], width = shape.dims[3];
    int64_t before[] = {0, how->before[0], how->before[1], 0};
    int64_t after[] = {0, how->after[0] + height % 2, how->after[1] + width % 2, 0};
    x = v_contiguous(value_framed(v_move_axis(x, 1, 3), before, after, layout_row_major()));
    struct value *zero = v_assume_finite(x, weights);
    struct value *products = multiply(transform_input(x), transform_weights(weights), true);
    struct value *y =
        transform_output(v_reshape(products, SHAPE(4, 4, shape.dims[0], divide_up(height, 2),
                                                   divide_up(width, 2), shape.dims[1])));
    y = v_add(y, zero);
    return v_move_axis(v_slice(v_slice(y, 1, 0, height, 1), 2, 0, width, 1), 3, 1);
}
