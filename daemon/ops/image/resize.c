/*
 * Resize and Upsample. Which inputs each output reads, and with what weights, is shape arithmetic
 * and is tabulated here for each axis. It is in float32, in ONNX Runtime's order of operations,
 * since the pixel that `nearest` picks hangs on the last bit and a GPU's division is not exact.
 */
#include <math.h>

#include "ops/common/arguments.h"
#include "ops/common/window.h"

enum {
    MAX_TABLE_ENTRIES = 1 << 22,
    MAX_UNROLLED_TAPS = 4,
};

enum mode {
    NEAREST,
    LINEAR,
    CUBIC,
};

enum transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE,
};

enum rounding {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL,
    LEGACY, /* Before opset 11: down when enlarging, and up when shrinking. */
};

enum aspect {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER,
};

struct resized_axis {
    int64_t from, to;
    float scale;
    float start, end; /* Of the region to crop, as fractions. */
};

struct resize {
    struct call *call;
    enum mode mode;
    enum transform transform;
    enum rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a;
    struct axes listed; /* Those that scales, sizes and roi are about. */
    struct resized_axis axes[MAX_RANK];
};

/* ---- Reading the node ---- */

/* Upsample, which the rows mark, and the Resize of opset 10 take only scales and a mode. */
static bool is_legacy(const struct call *call)
{
    return call->variant || call->opset < 11;
}

static void read_method(struct resize *resize)
{
    const struct call *call = resize->call;
    if (is_legacy(call)) {
        bool nearest = attr_choice(call, "mode", "nearest linear bilinear") == 0;
        resize->mode = nearest ? NEAREST : LINEAR;
        resize->transform = ASYMMETRIC;
        resize->rounding = LEGACY;
        return;
    }
    resize->mode = attr_choice(call, "mode", "nearest linear cubic");
    resize->transform = attr_choice(call, "coordinate_transformation_mode",
                                    "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                    "align_corners asymmetric tf_half_pixel_for_nn "
                                    "tf_crop_and_resize");
    resize->rounding =
        attr_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    resize->antialias = attr_flag(call, "antialias", false);
    resize->exclude_outside = attr_flag(call, "exclude_outside", false);
    resize->cubic_a = attr_float(call, "cubic_coeff_a", -0.75);
}

static void read_axes(struct resize *resize, const struct shape *shape)
{
    resize->listed =
        call_axes_or_first(resize->call, attr_ints(resize->call, "axes"), shape->rank, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        resize->axes[axis] = (struct resized_axis){shape->dims[axis], shape->dims[axis], 1, 0, 1};
}

static void set_scale(const struct call *call, struct resized_axis *axis, float scale, bool round)
{
    float size = scale * (float)axis->from;
    REQUIRE(call, size <= MAX_ELEMENTS, "a scale of %g makes an axis of %" PRId64 " too long",
            scale, axis->from);
    axis->scale = scale;
    axis->to = (int64_t)(round ? roundf(size) : size);
}

static void apply_scales(struct resize *resize, struct floats scales)
{
    const struct call *call = resize->call;
    REQUIRE(call, scales.count == resize->listed.count, "scales has %d items, not %d", scales.count,
            resize->listed.count);
    for (int i = 0; i < scales.count; i++) {
        REQUIRE(call, scales.items[i] > 0, "scales holds %g, which is not above 0",
                scales.items[i]);
        set_scale(call, &resize->axes[resize->listed.items[i]], (float)scales.items[i], false);
    }
}

static void apply_sizes(struct resize *resize, struct ints sizes)
{
    const struct call *call = resize->call;
    check_sizes(call, "sizes", sizes, resize->listed.count, 0);
    enum aspect aspect =
        attr_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    float common = NAN;
    for (int i = 0; i < sizes.count; i++) {
        struct resized_axis *axis = &resize->axes[resize->listed.items[i]];
        axis->to = sizes.items[i];
        REQUIRE(call, axis->from > 0 || axis->to == 0, "cannot resize an empty axis to %" PRId64,
                axis->to);
        axis->scale = axis->from ? (float)axis->to / (float)axis->from : 1;
        common = aspect == NOT_LARGER ? fminf(common, axis->scale) : fmaxf(common, axis->scale);
    }
    for (int i = 0; aspect != STRETCH && i < sizes.count; i++)
        set_scale(call, &resize->axes[resize->listed.items[i]], common, true);
}

static void apply_region(struct resize *resize, struct floats region)
{
    int count = resize->listed.count;
    REQUIRE(resize->call, region.count == 2 * count, "roi has %d items, not %d", region.count,
            2 * count);
    for (int i = 0; i < count; i++) {
        resize->axes[resize->listed.items[i]].start = (float)region.items[i];
        resize->axes[resize->listed.items[i]].end = (float)region.items[count + i];
    }
}

static void read_geometry(struct resize *resize)
{
    struct call *call = resize->call;
    if (resize->transform == TF_CROP_AND_RESIZE && call_input(call, 1))
        apply_region(resize, call_read_floats(call, call_input(call, 1)));

    struct floats scales = attr_floats(call, "scales");
    if (attr_given(call, "height_scale"))
        apply_scales(resize,
                     (struct floats){4, (const double[]){1, 1, attr_float(call, "height_scale", 1),
                                                         attr_float(call, "width_scale", 1)}});
    else if (scales.count)
        apply_scales(resize, scales);
    else if (call_input(call, 3) && v_count(call->inputs[3]) > 0)
        apply_sizes(resize, call_read_ints(call, call->inputs[3]));
    else
        apply_scales(resize, call_read_floats(call, call_input(call, is_legacy(call) ? 1 : 2)));
}

/* ---- Tables ---- */

/* Where in the input the centre of an output pixel lies. */
static float source_of(const struct resize *resize, const struct resized_axis *axis, int64_t index)
{
    float x = (float)index, from = (float)axis->from, to = (float)axis->to;
    float centred = (x + 0.5F) / axis->scale;
    switch (resize->transform) {
    case HALF_PIXEL:
        return centred - 0.5F;
    case HALF_PIXEL_SYMMETRIC: /* The one that ONNX Runtime finishes in float64. */
        return (float)(from / 2 * (1 - to / (axis->scale * from)) + (x + 0.5) / axis->scale - 0.5);
    case PYTORCH_HALF_PIXEL:
        return to > 1 ? centred - 0.5F : 0;
    case ALIGN_CORNERS:
        return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC:
        return x / axis->scale;
    case TF_HALF_PIXEL_FOR_NN:
        return centred;
    default:
        if (to > 1)
            return axis->start * (from - 1) + x * (axis->end - axis->start) * (from - 1) / (to - 1);
        return (axis->start + axis->end) / 2 * (from - 1);
    }
}

/* Also tames the NaNs and infinities that a region can bring. */
static int64_t clamp_index(const struct resized_axis *axis, double index)
{
    return (int64_t)fmin(fmax(index, 0), (double)axis->from - 1);
}

static double round_source(enum rounding rounding, double source, float scale)
{
    const double tie = 1e-6; /* As in ONNX Runtime, so that a rounded scale does not break one. */
    switch (rounding) {
    case PREFER_FLOOR:
        return ceil(source - 0.5 - tie);
    case PREFER_CEIL:
        return floor(source + 0.5 + tie);
    case LEGACY:
        return round_source(scale < 1 ? CEIL : FLOOR, source, scale);
    default:
        return rounding == CEIL ? ceil(source) : floor(source);
    }
}

static double filter_weight(const struct resize *resize, double distance)
{
    double x = fabs(distance), a = resize->cubic_a;
    if (resize->mode == LINEAR)
        return fmax(1 - x, 0);
    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static void *new_table(const struct resize *resize, double entries, size_t size)
{
    if (entries > MAX_TABLE_ENTRIES)
        lower_fail(resize->call->lowering, STATUS_TOO_LARGE,
                   "one axis of the result takes %.0f samples, and the limit is %d", entries,
                   MAX_TABLE_ENTRIES);
    return lower_alloc(resize->call->lowering, (size_t)entries, size);
}

/* A vector laid along one axis of x. */
static struct value *along(struct value *vector, const struct value *x, int axis)
{
    struct shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? v_count(vector) : 1;
    return v_reshape(vector, shape);
}

static struct value *nearest_indices(const struct resize *resize, const struct resized_axis *axis)
{
    int64_t *indices = new_table(resize, (double)axis->to, sizeof *indices);
    for (int64_t i = 0; i < axis->to; i++)
        indices[i] = clamp_index(
            axis, round_source(resize->rounding, source_of(resize, axis, i), axis->scale));
    return v_integers(resize->call->lowering, DTYPE_INT32, indices, axis->to);
}

/* Both [outputs, taps]. */
struct filter {
    struct value *indices, *weights;
};

static struct filter make_filter(const struct resize *resize, const struct resized_axis *axis,
                                 enum dtype dtype)
{
    /* Antialiasing widens the filter by as much as the image shrinks. */
    double narrowing = resize->antialias ? fmin(axis->scale, 1) : 1;
    double radius = (resize->mode == CUBIC ? 2 : 1) / narrowing;
    double entries = ceil(2 * radius) * (double)axis->to;
    int64_t *indices = new_table(resize, entries, sizeof *indices);
    double *weights = new_table(resize, entries, sizeof *weights);
    int64_t taps = (int64_t)ceil(2 * radius), count = taps * axis->to;

    for (int64_t row = 0; row < count; row += taps) {
        double source = source_of(resize, axis, row / taps), total = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            double position = floor(source - radius) + 1 + (double)tap;
            indices[row + tap] = clamp_index(axis, position);
            if (!resize->exclude_outside || (double)indices[row + tap] == position)
                weights[row + tap] = filter_weight(resize, (position - source) * narrowing);
            total += weights[row + tap];
        }
        for (int64_t tap = 0; total != 0 && tap < taps; tap++)
            weights[row + tap] /= total;
    }
    struct lowering *lowering = resize->call->lowering;
    return (struct filter){
        v_reshape(v_integers(lowering, DTYPE_INT32, indices, count), SHAPE(axis->to, taps)),
        v_reshape(v_numbers(lowering, dtype, weights, count), SHAPE(axis->to, taps))};
}

/* ---- Sampling ---- */

static bool changes(const struct resized_axis *axis)
{
    return axis->scale != 1 || axis->start != 0 || axis->end != 1;
}

static struct value *pick_nearest(const struct resize *resize, struct value *x)
{
    struct value *indices[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (changes(&resize->axes[axis]))
            indices[axis] = along(nearest_indices(resize, &resize->axes[axis]), x, axis);
    return v_lookup(x, indices);
}

static struct value *filter_axis(struct value *x, int axis, struct filter filter)
{
    int64_t outputs = filter.indices->shape.dims[0], taps = filter.indices->shape.dims[1];
    if (taps > MAX_UNROLLED_TAPS) {
        struct shape shape = x->shape;
        shape.dims[axis] = outputs;
        struct value *samples = v_gather(v_around(x, axis), 1, filter.indices, 0);
        return v_reshape(v_reduce(OP_ADD, v_mul(samples, v_unsqueeze(filter.weights, 2)), AXIS(2)),
                         shape);
    }
    struct value *sum = NULL, *indices[MAX_RANK] = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        indices[axis] = along(v_select(filter.indices, 1, tap), x, axis);
        struct value *term =
            v_mul(v_lookup(x, indices), along(v_select(filter.weights, 1, tap), x, axis));
        sum = sum ? v_add(sum, term) : term;
    }
    return sum;
}

static struct value *interpolate(const struct resize *resize, struct value *x)
{
    v_expect(x, NUMBERS, "the input");
    bool single = x->dtype == DTYPE_FLOAT32 || dtype_size(x->dtype) < sizeof(float);
    struct value *y = v_cast(x, single ? DTYPE_FLOAT32 : DTYPE_FLOAT64);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (changes(&resize->axes[axis]))
            y = filter_axis(y, axis, make_filter(resize, &resize->axes[axis], y->dtype));
    return dtype_is_float(x->dtype) ? v_cast(y, x->dtype)
                                    : v_saturate(v_unary(OP_ROUND, y), x->dtype);
}

/* Puts extrapolation_value where a crop's region leaves the input. */
static struct value *extrapolate(const struct resize *resize, struct value *y, int index)
{
    const struct resized_axis *axis = &resize->axes[index];
    int64_t *inside = new_table(resize, (double)axis->to, sizeof *inside);
    for (int64_t i = 0; i < axis->to; i++) {
        float source = source_of(resize, axis, i);
        inside[i] = source >= 0 && source <= (float)(axis->from - 1);
    }
    struct value *fill =
        v_number(y->lowering, DTYPE_FLOAT32, attr_float(resize->call, "extrapolation_value", 0));
    return v_where(along(v_integers(y->lowering, DTYPE_BOOL, inside, axis->to), y, index), y,
                   v_cast(fill, y->dtype));
}

static struct value *lower_resize(struct call *call)
{
    struct value *x = call->inputs[0];
    struct resize resize = {call};
    read_method(&resize);
    read_axes(&resize, &x->shape);
    read_geometry(&resize);

    struct shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = resize.axes[axis].to;
    shape = call_checked_shape(call, shape);
    bool crops = resize.transform == TF_CROP_AND_RESIZE;
    if (shape_count(&shape) == 0)
        return v_expand(v_like(x, 0), shape);
    if (!crops && shape_equal(&shape, &x->shape))
        return x;
    /* ONNX Runtime's antialiasing does the same for each axis. */
    for (int axis = 0; resize.antialias && !crops && axis < shape.rank; axis++)
        if (shape.dims[axis] == x->shape.dims[axis])
            resize.axes[axis].scale = 1;

    struct value *y = resize.mode == NEAREST ? pick_nearest(&resize, x) : interpolate(&resize, x);
    for (int axis = 0; crops && axis < shape.rank; axis++)
        if (changes(&resize.axes[axis]))
            y = extrapolate(&resize, y, axis);
    return y;
}

const struct op resize_ops[] = {
    {"Resize", 10, 1, 4, 1,
     "antialias>=18 axes>=18 coordinate_transformation_mode>=11 cubic_coeff_a>=11 "
     "exclude_outside>=11 extrapolation_value>=11 keep_aspect_ratio_policy>=18 mode "
     "nearest_mode>=11",
     lower_resize},
    {"Upsample", 1, 1, 2, 1, "height_scale<7 mode scales<9 width_scale<7", lower_resize, true},
    {0},
};
