/* Ops that read an image at computed, fractional positions. */
#include "ops/common/normalize.h"
#include "ops/common/window.h"

enum {
    MAX_TAPS = 4
};

/* In the order of GridSample's choices. */
enum filter {
    FILTER_LINEAR,
    FILTER_NEAREST,
    FILTER_CUBIC,
};

enum outside {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_REFLECTION,
};

struct sampler {
    enum filter filter;
    enum outside outside;
    bool align_corners;
    enum scalar_op fold; /* Of the weighted pixels. */
};

/* The pixels that a position reads along one axis. */
struct sample_taps {
    int count;
    struct value *positions[MAX_TAPS]; /* Whole floats. */
    struct value *weights[MAX_TAPS];
};

static struct value *scale_add(struct value *x, double scale, double offset)
{
    return v_with(OP_ADD, v_with(OP_MUL, x, scale), offset);
}

static struct value *is_within(struct value *x, double low, double high)
{
    return v_binary(OP_AND, v_with(OP_GREATER_EQUAL, x, low), v_with(OP_LESS_EQUAL, x, high));
}

/* 0, 1, 2 ... along one axis, in the floats that `like` is computed in. */
static struct value *ramp(const struct value *like, int rank, int axis, int64_t count)
{
    return v_cast(v_coordinate(like->lowering, rank, axis, count), real_dtype(like->dtype));
}

/* Keys' cubic with a = -0.75, for a distance up to 1 or from 1 to 2. */
static struct value *cubic_weight(struct value *x, bool near)
{
    if (near)
        return v_with(OP_ADD, v_mul(scale_add(x, 1.25, -2.25), v_mul(x, x)), 1);
    return v_with(OP_ADD, v_mul(v_with(OP_SUB, v_mul(scale_add(x, -0.75, 3.75), x), 6), x), 3);
}

static struct sample_taps taps_at(enum filter filter, struct value *position)
{
    if (filter == FILTER_NEAREST)
        return (struct sample_taps){1, {v_unary(OP_ROUND, position)}, {v_like(position, 1)}};
    struct value *low = v_unary(OP_FLOOR, position), *high = v_with(OP_ADD, low, 1);
    struct value *past = v_sub(position, low), *left = v_sub(high, position);
    if (filter == FILTER_LINEAR)
        return (struct sample_taps){2, {low, high}, {left, past}};
    return (struct sample_taps){4,
                                {v_with(OP_SUB, low, 1), low, high, v_with(OP_ADD, low, 2)},
                                {cubic_weight(v_with(OP_ADD, past, 1), false),
                                 cubic_weight(past, true), cubic_weight(left, true),
                                 cubic_weight(v_with(OP_ADD, left, 1), false)}};
}

/* Mirrors a position about the centres of the outer pixels, or about their outer edges. */
static struct value *reflect(const struct sampler *sampler, struct value *x, int64_t size)
{
    double low = sampler->align_corners ? 0 : -0.5;
    double width = (double)(sampler->align_corners ? size - 1 : size);
    if (width == 0)
        return v_with(OP_MUL, x, 0);
    struct value *phase = v_with(OP_MOD, v_with(OP_SUB, x, low), 2 * width);
    return scale_add(v_unary(OP_ABS, v_with(OP_SUB, phase, width)), -1, low + width);
}

/* Folds the taps of `axis` and of those after it, with the earlier axes' `indices` chosen. */
static struct value *blend(const struct sampler *sampler, struct value *x,
                           const struct sample_taps *taps, struct value **indices, int axis)
{
    if (axis == x->shape.rank)
        return v_lookup(x, indices);
    if (taps[axis].count == 0)
        return blend(sampler, x, taps, indices, axis + 1);
    struct value *result = NULL;
    int64_t size = x->shape.dims[axis];
    for (int tap = 0; tap < taps[axis].count; tap++) {
        struct value *position = taps[axis].positions[tap];
        if (sampler->outside == OUTSIDE_REFLECTION)
            position = v_unary(OP_ROUND, reflect(sampler, position, size));
        indices[axis] = v_cast(v_clamp(position, 0, (double)size - 1), DTYPE_INT32);
        struct value *term =
            v_mul(blend(sampler, x, taps, indices, axis + 1), taps[axis].weights[tap]);
        if (sampler->outside == OUTSIDE_ZEROS)
            term = v_where(is_within(position, 0, (double)size - 1), term, v_like(term, 0));
        result = result ? v_binary(sampler->fold, result, term) : term;
    }
    return result;
}

/* Like v_lookup(), at positions in pixels, and as v_real(x). `batch` indexes axis 0. */
static struct value *sample(const struct sampler *sampler, struct value *x, struct value *batch,
                            struct value *const *positions)
{
    v_expect(x, FLOATS, "the input");
    struct sample_taps taps[MAX_RANK] = {0};
    struct value *indices[MAX_RANK] = {batch};
    for (int axis = 2; axis < x->shape.rank; axis++)
        if (positions[axis])
            taps[axis] = taps_at(sampler->filter, v_cast(positions[axis], real_dtype(x->dtype)));
    return blend(sampler, v_real(x), taps, indices, 2);
}

/* ---- GridSample and AffineGrid ---- */

static struct value *lower_grid_sample(struct call *call)
{
    struct value *x = call->inputs[0], *grid = call->inputs[1];
    int spatial = spatial_rank(call, x), rank = x->shape.rank;
    v_expect(grid, FLOATS, "the grid");
    REQUIRE(call,
            grid->shape.rank == rank && grid->shape.dims[0] == x->shape.dims[0] &&
                grid->shape.dims[rank - 1] == spatial,
            "the grid has shape %s, which does not suit an input of shape %s",
            shape_text(&grid->shape).text, shape_text(&x->shape).text);
    /* Opset 20 renamed the modes, and files are not always consistent with theirs. */
    static const enum filter filters[] = {FILTER_LINEAR, FILTER_NEAREST, FILTER_CUBIC,
                                          FILTER_LINEAR, FILTER_CUBIC};
    struct sampler sampler = {
        filters[attr_choice(call, "mode", "linear nearest cubic bilinear bicubic")],
        attr_choice(call, "padding_mode", "zeros border reflection"),
        attr_flag(call, "align_corners", false), OP_ADD};

    struct value *positions[MAX_RANK] = {0};
    grid = v_with(OP_ADD, v_cast(v_move_axis(grid, rank - 1, 1), real_dtype(x->dtype)), 1);
    for (int axis = 2; axis < rank; axis++) {
        struct value *place = v_slice(grid, 1, rank - 1 - axis, 1, 1);
        double size = (double)x->shape.dims[axis];
        positions[axis] = sampler.align_corners ? v_with(OP_MUL, place, (size - 1) / 2)
                                                : scale_add(place, size / 2, -0.5);
    }
    return v_cast(sample(&sampler, x, NULL, positions), x->dtype);
}

static struct value *lower_affine_grid(struct call *call)
{
    struct value *theta = call->inputs[0];
    struct ints size = call_read_ints(call, call->inputs[1]);
    REQUIRE(call, size.count == 4 || size.count == 5, "size has %d items, not 4 or 5", size.count);
    check_sizes(call, "size", size, size.count, 0);
    int spatial = size.count - 2;
    struct shape expected = SHAPE(size.items[0], spatial, spatial + 1);
    v_expect(theta, FLOATS, "theta");
    REQUIRE(call, shape_equal(&theta->shape, &expected), "theta has shape %s, not %s",
            shape_text(&theta->shape).text, shape_text(&expected).text);

    struct value *matrix = v_real(theta);
    for (int i = 0; i < spatial; i++)
        matrix = v_unsqueeze(matrix, 1);
    bool align_corners = attr_flag(call, "align_corners", false);
    struct value *y = v_select(matrix, spatial + 2, spatial);
    for (int i = 0; i < spatial; i++) {
        double count = (double)size.items[2 + i];
        double step = 2 / MAX(align_corners ? count - 1 : count, 1);
        struct value *place = scale_add(ramp(theta, spatial + 2, 1 + i, size.items[2 + i]), step,
                                        align_corners ? -1 : step / 2 - 1);
        y = v_add(y, v_mul(v_select(matrix, spatial + 2, spatial - 1 - i), place));
    }
    return v_cast(y, theta->dtype);
}

/* ---- RoiAlign: values are [regions, channels, row, column, sample's row, sample's column] ---- */

struct bins {
    struct value *positions;
    struct value *samples; /* In each bin of a region. */
    struct value *wanted;  /* All regions take as many samples as the largest. */
};

static struct value *samples_to_cover(struct value *length, double bins)
{
    struct value *count = v_unary(OP_CEIL, v_with(OP_DIV, length, bins));
    /* A GPU's quotient may come out just above a whole number. */
    struct value *fewer = v_with(OP_SUB, count, 1);
    return v_where(v_binary(OP_GREATER_EQUAL, v_with(OP_MUL, fewer, bins), length), fewer, count);
}

static struct bins place_bins(struct call *call, struct value *regions, int axis, const char *name)
{
    bool half_pixel = call->opset >= 16 && attr_choice(call, "coordinate_transformation_mode",
                                                       "half_pixel output_half_pixel") == 0;
    int64_t bins = attr_int(call, name, 1), most = attr_int(call, "sampling_ratio", 0);
    check_sizes(call, name, (struct ints){1, &bins}, 1, 1);
    regions = scale_add(regions, attr_float(call, "spatial_scale", 1), half_pixel ? -0.5 : 0);
    struct value *start = v_slice(regions, 1, 3 - axis, 1, 1);
    struct value *length = v_sub(v_slice(regions, 1, 5 - axis, 1, 1), start);
    if (!half_pixel)
        length = v_with(OP_MAX, length, 1);

    struct value *samples = v_like(length, (double)most);
    if (most == 0) {
        samples = samples_to_cover(length, (double)bins);
        struct value *largest = v_clamp(v_reduce(OP_MAX, samples, AXIS(0)), 1, MAX_ELEMENTS);
        most = call_read_int(call, v_cast(largest, DTYPE_INT32));
    }
    check_sizes(call, "sampling_ratio", (struct ints){1, &most}, 1, 1);
    struct value *number = ramp(call->inputs[0], 6, axis + 2, most);
    struct value *wanted = v_binary(OP_LESS, number, samples);
    samples = v_with(OP_MAX, samples, 1);

    /* Spare samples repeat the last, so that they cannot change a maximum. */
    number = v_binary(OP_MIN, v_with(OP_ADD, number, 0.5), v_with(OP_SUB, samples, 0.5));
    struct value *size = v_with(OP_DIV, length, (double)bins);
    struct value *corner = v_add(start, v_mul(ramp(call->inputs[0], 6, axis, bins), size));
    return (struct bins){v_add(corner, v_div(v_mul(number, size), samples)), samples, wanted};
}

static struct value *lower_roi_align(struct call *call)
{
    struct value *x = call->inputs[0], *regions = call->inputs[1], *batch = call->inputs[2];
    int64_t count = v_count(batch);
    REQUIRE(call, x->shape.rank == 4,
            "the input has shape %s, not [batch, channels, height, width]",
            shape_text(&x->shape).text);
    REQUIRE(call, shape_equal(&regions->shape, &SHAPE(count, 4)),
            "rois has shape %s, not [%" PRId64 ", 4]", shape_text(&regions->shape).text, count);
    regions = v_reshape(v_cast(regions, real_dtype(x->dtype)), SHAPE(count, 4, 1, 1, 1, 1));
    struct bins rows = place_bins(call, regions, 2, "output_height");
    struct bins columns = place_bins(call, regions, 3, "output_width");
    batch = v_check_range(batch, 0, x->shape.dims[0] - 1, "the batch index");

    bool average = attr_choice(call, "mode", "avg max") == 0;
    struct sampler sampler = {FILTER_LINEAR, OUTSIDE_BORDER, .fold = average ? OP_ADD : OP_MAX};
    double height = (double)x->shape.dims[2], width = (double)x->shape.dims[3];
    struct value *y = sample(
        &sampler, v_unsqueeze(v_unsqueeze(x, 4), 5), v_reshape(batch, SHAPE(count, 1, 1, 1, 1, 1)),
        (struct value *[MAX_RANK]){[2] = v_clamp(rows.positions, 0, height - 1),
                                   v_clamp(columns.positions, 0, width - 1)});
    struct value *counted = v_binary(OP_AND, is_within(rows.positions, -1, height),
                                     is_within(columns.positions, -1, width));
    struct value *wanted = v_binary(OP_AND, rows.wanted, columns.wanted);
    if (!average) /* Only a region without any samples is then left out. */
        wanted = v_reduce(OP_MAX, wanted, axes_from(y, 4));
    y = v_where(v_binary(OP_AND, counted, wanted), y, v_like(y, 0));
    y = v_reduce(sampler.fold, y, axes_from(y, 4));
    if (average)
        y = v_div(y, v_mul(rows.samples, columns.samples));
    return v_cast(v_squeeze(y, axes_from(y, 4)), x->dtype);
}

/* ---- DeformConv: values are [batch, offset groups, channels, kernel rows, columns, y, x] ---- */

/* The offsets or the mask, with their `each` numbers for a tap along the channel axis. */
static struct value *per_tap(const struct call *call, struct value *numbers, const char *what,
                             struct shape shape, int64_t each)
{
    const int64_t *d = shape.dims;
    struct shape expected = SHAPE(d[0], d[1] * d[3] * d[4] * each, d[5], d[6]);
    REQUIRE(call, shape_equal(&numbers->shape, &expected), "%s has shape %s, not %s", what,
            shape_text(&numbers->shape).text, shape_text(&expected).text);
    numbers = v_reshape(numbers, SHAPE(d[0], d[1], d[3], d[4], each, d[5], d[6]));
    return v_cast(v_move_axis(numbers, 4, 2), real_dtype(call->inputs[0]->dtype));
}

/* What each tap of each window reads. */
static struct value *deformed_windows(const struct call *call, const struct window *window)
{
    struct value *x = call->inputs[0], *mask = call_input(call, 4);
    const int64_t *dims = x->shape.dims;
    int64_t groups = attr_int(call, "offset_group", 1);
    REQUIRE(call, groups >= 1 && groups <= dims[1] && dims[1] % groups == 0,
            "offset_group %" PRId64 " does not divide %" PRId64 " channels", groups, dims[1]);
    const struct window_axis *axes = window->axes;
    struct shape shape = SHAPE(dims[0], groups, dims[1] / groups, axes[0].kernel, axes[1].kernel,
                               axes[0].count, axes[1].count);
    struct value *offsets = per_tap(call, call->inputs[2], "the offset", shape, 2);

    struct value *positions[MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        struct value *start = scale_add(ramp(x, 7, 5 + i, axes[i].count), (double)axes[i].stride,
                                        (double)-axes[i].before);
        struct value *tap = ramp(x, 7, 3 + i, axes[i].kernel);
        positions[5 + i] = v_add(v_add(start, v_with(OP_MUL, tap, (double)axes[i].dilation)),
                                 v_slice(offsets, 2, i, 1, 1));
    }
    x = v_reshape(x, SHAPE(dims[0], groups, dims[1] / groups, 1, 1, dims[2], dims[3]));
    struct sampler sampler = {FILTER_LINEAR, OUTSIDE_ZEROS, .fold = OP_ADD};
    struct value *y = sample(&sampler, x, NULL, positions);
    return v_cast(mask ? v_mul(y, per_tap(call, mask, "the mask", shape, 1)) : y, x->dtype);
}

static struct value *lower_deform_conv(struct call *call)
{
    struct value *x = call->inputs[0], *weights = call->inputs[1], *bias = call_input(call, 3);
    struct window window = conv_window(call, x, weights);
    if (window.rank != 2)
        UNSUPPORTED(call, "the input has %d spatial axes, not 2", window.rank);
    int64_t batch = x->shape.dims[0], filters = weights->shape.dims[0], groups = window.groups;
    int64_t depth = v_extent(weights, 1, 4), height = window.axes[0].count;
    int64_t width = window.axes[1].count;
    struct value *columns =
        v_reshape(deformed_windows(call, &window), SHAPE(batch, groups, depth, height * width));
    struct value *y = v_matmul(v_reshape(weights, SHAPE(groups, filters / groups, depth)), columns);
    y = v_reshape(y, SHAPE(batch, filters, height, width));
    return bias ? v_add(y, per_channel(call, bias, y, "the bias")) : y;
}

const struct op sample_ops[] = {
    {"AffineGrid", 20, 2, 2, 1, "align_corners", lower_affine_grid},
    {"DeformConv", 19, 3, 5, 1, "dilations group kernel_shape offset_group pads strides",
     lower_deform_conv},
    {"GridSample", 16, 2, 2, 1, "align_corners mode padding_mode", lower_grid_sample},
    {"RoiAlign", 10, 3, 3, 1,
     "coordinate_transformation_mode>=16 mode output_height output_width sampling_ratio "
     "spatial_scale",
     lower_roi_align},
    {0},
};
