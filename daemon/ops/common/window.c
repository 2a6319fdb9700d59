/* The geometry that convolutions and pools share. */
#include "ops/common/window.h"

#include "proto/util/size.h"

void require_channels(const struct call *call, const struct value *x)
{
    REQUIRE(call, x->shape.rank >= 2, "the input has shape %s, not [batch, channels, ...]",
            shape_text(&x->shape).text);
}

int spatial_rank(const struct call *call, const struct value *x)
{
    int rank = x->shape.rank - 2;
    REQUIRE(call, rank >= 1, "the input has shape %s, not [batch, channels, spatial...]",
            shape_text(&x->shape).text);
    if (rank > MAX_SPATIAL)
        UNSUPPORTED(call, "the input has %d spatial axes, and the limit is %d", rank, MAX_SPATIAL);
    return rank;
}

struct ints spatial_sizes(const struct value *x)
{
    return (struct ints){MAX(x->shape.rank - 2, 0), x->shape.dims + 2};
}

void check_sizes(const struct call *call, const char *name, struct ints sizes, int count,
                 int64_t least)
{
    REQUIRE(call, sizes.count == count, "%s has %d items, not %d", name, sizes.count, count);
    for (int i = 0; i < count; i++)
        REQUIRE(call, sizes.items[i] >= least && sizes.items[i] <= MAX_ELEMENTS,
                "%s holds %" PRId64 ", which is outside [%" PRId64 ", %" PRId64 "]", name,
                sizes.items[i], least, MAX_ELEMENTS);
}

const int64_t *attr_sizes(const struct call *call, const char *name, int count, int64_t least)
{
    struct ints given = attr_ints(call, name);
    if (given.count > 0) {
        REQUIRE_BY_SPEC(call, given.count <= count, "%s has %d items, not %d", name, given.count,
                        count);
        /* ONNX Runtime crops by negative pads, and has no upper limit. */
        for (int i = 0; i < given.count; i++)
            REQUIRE_BY_SPEC(call,
                            given.items[i] <= MAX_ELEMENTS && (given.items[i] >= 0 || least > 0),
                            "%s cannot hold %" PRId64, name, given.items[i]);
        check_sizes(call, name, given, count, least);
        return given.items;
    }
    int64_t *sizes = LOWER_NEW(call->lowering, int64_t, count);
    for (int i = 0; i < count; i++)
        sizes[i] = least;
    return sizes;
}

static enum auto_pad read_auto_pad(const struct call *call)
{
    /* Some converters write an empty string for the default. */
    if (!*attr_string(call, "auto_pad", ""))
        return PAD_NOTSET;
    return attr_choice(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

struct window window_read(const struct call *call, int rank, struct ints kernel)
{
    check_sizes(call, "the kernel's shape", kernel, rank, 1);
    const int64_t *strides = attr_sizes(call, "strides", rank, 1);
    const int64_t *dilations = attr_sizes(call, "dilations", rank, 1);
    const int64_t *pads = attr_sizes(call, "pads", 2 * rank, 0);
    struct window window = {rank, read_auto_pad(call), .groups = 1};
    for (int i = 0; i < rank; i++) {
        struct window_axis *axis = &window.axes[i];
        *axis = (struct window_axis){kernel.items[i], strides[i], dilations[i]};
        axis->span = (axis->kernel - 1) * axis->dilation + 1;
        REQUIRE(call, axis->span <= MAX_ELEMENTS,
                "the dilated kernel spans %" PRId64 " positions, and the limit is %" PRId64,
                axis->span, MAX_ELEMENTS);
        if (window.auto_pad == PAD_NOTSET) {
            axis->before = pads[i];
            axis->after = pads[rank + i];
        }
    }
    return window;
}

void window_share_padding(struct window_axis *axis, enum auto_pad auto_pad, int64_t total)
{
    total = MAX(total, 0);
    axis->before = auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->after = total - axis->before;
}

/*
 * A pool's window may be larger than the padded input. ONNX Runtime's division then rounds toward
 * 0, so one that overhangs by less than a stride counts, and within two strides there is none.
 */
static int64_t count_windows(const struct call *call, const struct window *window,
                             const struct window_axis *axis, int64_t size)
{
    int64_t padded = axis->before + size + axis->after, spare = padded - axis->span;
    int64_t count = spare / axis->stride + 1;
    /* With ceil_mode the last window may overhang, but must start before the input ends. */
    if (attr_flag(call, "ceil_mode", false)) {
        count += spare % axis->stride > 0;
        count -= (count - 1) * axis->stride >= axis->before + size;
    }
    if (count < 0 || (spare < 0 && !window->may_overhang))
        lower_fail(call->lowering, count > 0 ? call->off_spec : STATUS_INVALID_ARGUMENT,
                   "the kernel spans %" PRId64 " positions, but the padded input has only %" PRId64,
                   axis->span, padded);
    return count;
}

void window_place(const struct call *call, struct window *window, const int64_t *sizes)
{
    for (int i = 0; i < window->rank; i++) {
        struct window_axis *axis = &window->axes[i];
        if (window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER) {
            int64_t reach = (divide_up(sizes[i], axis->stride) - 1) * axis->stride + axis->span;
            window_share_padding(axis, window->auto_pad, reach - sizes[i]);
        }
        axis->count = count_windows(call, window, axis, sizes[i]);
        REQUIRE(call, axis->count <= MAX_ELEMENTS,
                "the padding makes %" PRId64 " windows, and the limit is %" PRId64, axis->count,
                MAX_ELEMENTS);
    }
}

struct value *per_channel(const struct call *call, struct value *numbers, const struct value *x,
                          const char *what)
{
    struct shape shape = SHAPE(x->shape.dims[1]);
    REQUIRE(call, v_count(numbers) == shape.dims[0],
            "%s has shape %s, not one number for each of %" PRId64 " channels", what,
            shape_text(&numbers->shape).text, shape.dims[0]);
    while (shape.rank < x->shape.rank - 1)
        shape.dims[shape.rank++] = 1;
    return v_reshape(numbers, shape);
}
