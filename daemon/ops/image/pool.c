/* Pools: a fold over sliding windows, or over the whole image. */
#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/common/window.h"
#include "ops/math/reduce.h"

static struct window pool_window(const struct call *call, const struct value *x)
{
    attr_required(call, "kernel_shape");
    struct window window =
        window_read(call, spatial_rank(call, x), attr_ints(call, "kernel_shape"));
    window.may_overhang = true;
    window_place(call, &window, spatial_sizes(x).items);
    return window;
}

/* A window is folded in one pass, or in one for each axis. */
struct passes {
    int count;
    struct sliding along[MAX_SPATIAL][MAX_SPATIAL];
};

/* Whether the terms that passes save outweigh storing what lies between them. */
static bool is_worth_separating(const struct window *window)
{
    double product = 1, sum = 0;
    for (int i = 0; i < window->rank; i++) {
        product *= (double)window->axes[i].kernel;
        sum += (double)window->axes[i].kernel;
    }
    return product > 4 * sum;
}

static struct passes passes_over(const struct value *x, const struct window *window)
{
    struct passes passes = {is_worth_separating(window) ? window->rank : 1};
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        int own = passes.count > 1 ? i : 0;
        for (int pass = 0; pass < passes.count; pass++)
            passes.along[pass][i] =
                (struct sliding){pass < own ? x->shape.dims[2 + i] : axis->count, 1, 1, 1, 0};
        passes.along[own][i] =
            (struct sliding){axis->count, axis->kernel, axis->stride, axis->dilation, axis->before};
    }
    return passes;
}

static struct value *pool(enum scalar_op op, struct value *x, const struct window *window)
{
    struct passes passes = passes_over(x, window);
    for (int pass = 0; pass < passes.count; pass++)
        x = v_fold_windows(op, x, NULL, passes.along[pass]);
    return x;
}

static unsigned kernel_axes(const struct value *windows)
{
    return axes_from(windows, windows->shape.rank / 2 + 1);
}

/* ---- MaxPool and MaxUnpool ---- */

/* Each element's number, if the spatial axes of an image of this shape are counted last first. */
static struct value *column_major_numbers(struct lowering *lowering, struct shape shape)
{
    struct shape reversed = shape;
    int order[MAX_RANK] = {0, 1};
    for (int axis = 2; axis < shape.rank; axis++) {
        order[axis] = shape.rank + 1 - axis;
        reversed.dims[axis] = shape.dims[order[axis]];
    }
    return v_flatten(v_permute(v_reshape(v_iota(lowering, shape_count(&shape)), reversed), order));
}

/* For each window of x, the least of the `numbers` at which it has its peak. */
static struct value *first_at_peak(struct value *x, struct value *numbers, struct value *peaks,
                                   const struct sliding *along)
{
    struct value *none = v_integer(x->lowering, DTYPE_INT32, INT32_MAX);
    struct value *windows = v_padded_windows(x, along, NULL);
    while (peaks->shape.rank < windows->shape.rank)
        peaks = v_unsqueeze(peaks, peaks->shape.rank);
    numbers = v_where(is_extreme(windows, peaks), v_padded_windows(numbers, along, none), none);
    return v_squeeze(v_reduce(OP_MIN, numbers, kernel_axes(windows)), kernel_axes(windows));
}

static struct value *lower_max_pool(struct call *call)
{
    struct value *x = call->inputs[0];
    struct shape shape = x->shape;
    struct window window = pool_window(call, x);
    if (call->output_count == 1)
        return pool(OP_MAX, x, &window);
    struct value *numbers = v_reshape(v_iota(call->lowering, v_count(x)), shape);
    struct passes passes = passes_over(x, &window);
    for (int pass = 0; pass < passes.count; pass++) {
        struct value *peaks = v_fold_windows(OP_MAX, x, NULL, passes.along[pass]);
        numbers = first_at_peak(x, numbers, peaks, passes.along[pass]);
        x = peaks;
    }
    if (attr_flag(call, "storage_order", false))
        numbers = v_gather(column_major_numbers(call->lowering, shape), 0, numbers, 0);
    call_output(call, 1, v_cast(numbers, DTYPE_INT64));
    return x;
}

static struct shape unpooled_shape(struct call *call, const struct value *x)
{
    struct shape shape = x->shape;
    struct window window =
        window_read(call, spatial_rank(call, x), attr_ints(call, "kernel_shape"));
    for (int i = 0; i < window.rank; i++) {
        const struct window_axis *axis = &window.axes[i];
        shape.dims[2 + i] =
            (shape.dims[2 + i] - 1) * axis->stride + axis->span - axis->before - axis->after;
    }
    if (call_input(call, 2)) {
        struct ints wanted = call_read_ints(call, call->inputs[2]);
        check_sizes(call, "output_shape", wanted, shape.rank, 0);
        return call_shape(call, wanted);
    }
    return call_checked_shape(call, shape);
}

static struct value *lower_max_unpool(struct call *call)
{
    struct value *x = call->inputs[0], *indices = call->inputs[1];
    struct shape shape = unpooled_shape(call, x);
    REQUIRE(call, shape_equal(&indices->shape, &x->shape), "the indices have shape %s, not %s",
            shape_text(&indices->shape).text, shape_text(&x->shape).text);
    if (v_count(x) == 0)
        return v_expand(v_like(x, 0), shape);
    int64_t count = shape_count(&shape);
    struct value *sources =
        v_segment_last(v_check_range(v_flatten(indices), 0, count - 1, "the index"), count);
    struct value *y =
        v_where(v_with(OP_LESS, sources, 0), v_like(x, 0), v_gather(v_flatten(x), 0, sources, 0));
    return v_reshape(y, shape);
}

/* ---- AveragePool and LpPool ---- */

/* How many elements each window averages, or NULL if that is the whole kernel everywhere. */
static struct value *window_populations(const struct call *call, const struct value *x,
                                        struct window window)
{
    struct shape counted = {x->shape.rank, {1, 1}};
    bool whole = true;
    for (int i = 0; i < window.rank; i++) {
        struct window_axis *axis = &window.axes[i];
        int64_t size = x->shape.dims[2 + i];
        if (attr_flag(call, "count_include_pad", false)) {
            size += axis->before + axis->after;
            axis->before = 0;
        }
        counted.dims[2 + i] = size;
        whole &= axis->before == 0 && (axis->count - 1) * axis->stride + axis->span <= size;
    }
    return whole ? NULL : pool(OP_ADD, v_expand(v_like(x, 1), counted), &window);
}

/* Whether ONNX Runtime takes for padding even what a window covers beyond the pads. */
static bool counts_overhang(const struct call *call)
{
    bool quantized = call->node->domain[0];
    return attr_flag(call, "count_include_pad", false) &&
           (quantized || (call->opset < 19 && !attr_flag(call, "ceil_mode", false)));
}

struct value *average_pool(const struct call *call, struct value *x)
{
    v_expect(x, FLOATS, "the input");
    struct window window = pool_window(call, x);
    struct value *sums = pool(OP_ADD, x, &window);
    struct value *populations = counts_overhang(call) ? NULL : window_populations(call, x, window);
    if (populations)
        return v_div(sums, v_with(OP_MAX, populations, 1));
    double taps = 1;
    for (int i = 0; i < window.rank; i++)
        taps *= (double)window.axes[i].kernel;
    return v_with(OP_DIV, sums, taps);
}

static struct value *lower_average_pool(struct call *call)
{
    return average_pool(call, call->inputs[0]);
}

static double read_p(const struct call *call)
{
    int64_t p = attr_int(call, "p", 2);
    REQUIRE_BY_SPEC(call, p >= 1, "p must be at least 1, not %" PRId64, p);
    return (double)p;
}

static struct value *lower_lp_pool(struct call *call)
{
    struct window window = pool_window(call, call->inputs[0]);
    double p = read_p(call);
    return p_root(pool(OP_ADD, p_powers(call->inputs[0], p), &window), p);
}

static struct value *lower_global_pool(struct call *call)
{
    struct value *x = call->inputs[0];
    require_channels(call, x);
    unsigned axes = axes_from(x, 2);
    if (call->variant == OP_POW)
        return p_norm(x, axes, read_p(call));
    return call->variant == OP_MAX ? v_reduce(OP_MAX, x, axes) : mean_over(x, axes);
}

#define POOL_ATTRIBUTES "auto_pad kernel_shape pads strides "

const struct op pool_ops[] = {
    {"AveragePool", 1, 1, 1, 1, POOL_ATTRIBUTES "ceil_mode>=10 count_include_pad>=7 dilations>=19",
     lower_average_pool},
    {"GlobalAveragePool", 1, 1, 1, 1, "", lower_global_pool, OP_ADD},
    {"GlobalLpPool", 1, 1, 1, 1, "p", lower_global_pool, OP_POW},
    {"GlobalMaxPool", 1, 1, 1, 1, "", lower_global_pool, OP_MAX},
    {"LpPool", 1, 1, 1, 1, POOL_ATTRIBUTES "ceil_mode>=18 dilations>=18 p", lower_lp_pool},
    {"MaxPool", 1, 1, 1, 2, POOL_ATTRIBUTES "ceil_mode>=10 dilations>=10 storage_order>=8",
     lower_max_pool},
    {"MaxUnpool", 9, 2, 3, 1, "kernel_shape pads strides", lower_max_unpool},
    {0},
};
