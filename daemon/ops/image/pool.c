/* Pools: a fold over sliding windows, or over the whole image. */
#include <math.h>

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

/* x as [batch, channels, windows..., kernel...], with `fill` wherever a window leaves it. */
static struct value *windows_of(struct value *x, const struct window *window, struct value *fill)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        int64_t reach = (axis->count - 1) * axis->stride + axis->span;
        before[2 + i] = axis->before;
        after[2 + i] = MAX(reach - axis->before - x->shape.dims[2 + i], 0);
    }
    x = v_frame(x, before, after, fill);
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        x = v_windows(x, 2 + i, axis->kernel, axis->stride, axis->dilation);
        x = v_slice(x, 2 + i, 0, axis->count, 1);
    }
    return x;
}

static unsigned kernel_axes(const struct value *windows)
{
    return axes_from(windows, windows->shape.rank / 2 + 1);
}

static struct value *fold_windows(enum scalar_op op, struct value *windows)
{
    return v_squeeze(v_reduce(op, windows, kernel_axes(windows)), kernel_axes(windows));
}

/* ---- MaxPool and MaxUnpool ---- */

static struct value *lowest(const struct value *x)
{
    if (dtype_is_float(x->dtype))
        return v_like(x, -INFINITY);
    return v_integer(x->lowering, x->dtype, scalar_identity(OP_MAX, x->dtype).i);
}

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

/* Where in x each window has its first maximum. */
static struct value *peak_indices(const struct call *call, struct value *x,
                                  const struct window *window, struct value *windows)
{
    struct value *none = v_integer(call->lowering, DTYPE_INT32, INT32_MAX);
    struct value *numbers = v_reshape(v_iota(call->lowering, v_count(x)), x->shape);
    struct value *found = is_extreme(windows, v_reduce(OP_MAX, windows, kernel_axes(windows)));
    struct value *indices =
        fold_windows(OP_MIN, v_where(found, windows_of(numbers, window, none), none));
    if (attr_flag(call, "storage_order", false))
        indices = v_gather(column_major_numbers(call->lowering, x->shape), 0, indices, 0);
    return v_cast(indices, DTYPE_INT64);
}

static struct value *lower_max_pool(struct call *call)
{
    struct value *x = call->inputs[0];
    struct window window = pool_window(call, x);
    struct value *windows = windows_of(x, &window, lowest(x));
    if (call->output_count > 1)
        call_output(call, 1, peak_indices(call, x, &window, windows));
    return fold_windows(OP_MAX, windows);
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
    return whole ? NULL
                 : fold_windows(OP_ADD, windows_of(v_expand(v_like(x, 1), counted), &window, NULL));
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
    struct value *windows = windows_of(x, &window, NULL);
    struct value *populations = counts_overhang(call) ? NULL : window_populations(call, x, window);
    if (populations)
        return v_div(fold_windows(OP_ADD, windows), v_with(OP_MAX, populations, 1));
    return v_squeeze(mean_over(windows, kernel_axes(windows)), kernel_axes(windows));
}

static struct value *lower_average_pool(struct call *call)
{
    return average_pool(call, call->inputs[0]);
}

static struct value *read_p_norm(const struct call *call, struct value *x, unsigned axes)
{
    int64_t p = attr_int(call, "p", 2);
    REQUIRE_BY_SPEC(call, p >= 1, "p must be at least 1, not %" PRId64, p);
    return p_norm(x, axes, (double)p);
}

static struct value *lower_lp_pool(struct call *call)
{
    struct window window = pool_window(call, call->inputs[0]);
    struct value *windows = windows_of(call->inputs[0], &window, NULL);
    return v_squeeze(read_p_norm(call, windows, kernel_axes(windows)), kernel_axes(windows));
}

static struct value *lower_global_pool(struct call *call)
{
    struct value *x = call->inputs[0];
    require_channels(call, x);
    unsigned axes = axes_from(x, 2);
    if (call->variant == OP_POW)
        return read_p_norm(call, x, axes);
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
