/* Padding: as a load that can fuse into its reader, or as a frame round what is stored anyway. */
#include <inttypes.h>

#include "lower/build.h"

/* Reflects about both ends of [0, last]. With `gap` 1 the mirror lies just outside an end. */
static struct value *mirror(struct value *at, int64_t last, int gap)
{
    struct value *from_start = v_binary(OP_MAX, at, v_sub(v_like(at, -gap), at));
    return v_binary(OP_MIN, from_start, v_sub(v_like(at, (double)(2 * last + gap)), from_start));
}

static struct value *source_position(struct value *at, int64_t extent, int64_t widest,
                                     enum border border)
{
    if (border == BORDER_CONSTANT || border == BORDER_EDGE || extent == 1)
        return at; /* A lookup clamps. */
    if (border == BORDER_WRAP)
        return v_with(OP_MOD, at, (double)extent);
    int gap = border == BORDER_SYMMETRIC;
    int64_t half_period = extent - 1 + gap;
    if (widest > half_period)
        at = v_with(OP_MOD, at, (double)(2 * half_period));
    return mirror(at, extent - 1, gap);
}

static struct value *crop(struct value *x, int axis, int64_t before, int64_t after)
{
    int64_t extent = x->shape.dims[axis];
    if (MAX(before, after) > MAX_ELEMENTS)
        lower_fail(x->lowering, STATUS_TOO_LARGE,
                   "padding by %" PRId64 " is past the limit of %" PRId64 " elements",
                   MAX(before, after), MAX_ELEMENTS);
    if (MIN(before, after) < -extent || MIN(before, 0) + MIN(after, 0) < -extent)
        lower_fail(x->lowering, STATUS_INVALID_ARGUMENT,
                   "padding by %" PRId64 " and %" PRId64 " crops more than axis %d of shape %s has",
                   before, after, axis, shape_text(&x->shape).text);
    return v_slice(x, axis, MAX(-before, 0), extent + MIN(before, 0) + MIN(after, 0), 1);
}

/* Checks the widths, applies the negative ones to `*x`, and returns the padded shape. */
static struct shape crop_all(struct value **x, const int64_t *before, const int64_t *after)
{
    struct shape shape = (*x)->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        *x = crop(*x, axis, before[axis], after[axis]);
        shape.dims[axis] += before[axis] + after[axis];
    }
    return shape;
}

/* That a storage holds `whole`, which is `inner` with zeros round it. */
struct border_note {
    const struct value *whole, *inner;
    int64_t before[MAX_RANK];
};

static bool suits_padded_load(const struct value *x, struct shape shape, const struct value *fill)
{
    int padded_axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        padded_axes += shape.dims[axis] > x->shape.dims[axis];
    return padded_axes > 0 && padded_axes <= MAX_SPATIAL && v_known(fill) &&
           fill->dtype == x->dtype && !value_is_widened(x) && !value_is_tiny(x, shape);
}

static struct value *load_padded(struct value *x, const int64_t *before, struct shape shape,
                                 union scalar fill)
{
    struct value *result = value_new(x->lowering, x->dtype, shape, layout_like(x), false);
    struct border_note *note = LOWER_NEW(x->lowering, struct border_note, 1);
    *note = (struct border_note){result, x};
    struct sliding along[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        note->before[axis] = MAX(before[axis], 0);
        along[axis] = (struct sliding){shape.dims[axis], 1, 1, 1, note->before[axis]};
    }
    struct prim *prim = prim_begin(PRIM_MAP, result);
    prim->roots[ROOT_RESULT] = prim_load_windows(prim, x, along, fill);
    prim_finish(x->lowering, prim);
    if (fill.i == 0)
        result->view.storage->border = note;
    return result;
}

struct value *v_pad(struct value *x, const int64_t *before, const int64_t *after,
                    enum border border, struct value *fill)
{
    struct shape shape = crop_all(&x, before, after);
    struct value *outside = v_expand(fill ? fill : v_like(x, 0), shape);
    if (v_count(x) == 0 && v_count(outside) > 0 && border != BORDER_CONSTANT)
        lower_fail(x->lowering, STATUS_INVALID_ARGUMENT, "shape %s has no elements to pad with",
                   shape_text(&x->shape).text);
    if (v_count(x) == 0)
        return outside;
    if (border == BORDER_CONSTANT && suits_padded_load(x, shape, outside))
        return load_padded(x, before, shape, v_element(outside, 0));

    struct value *indices[MAX_RANK] = {NULL}, *inside = NULL;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t extent = x->shape.dims[axis];
        if (shape.dims[axis] == extent)
            continue;
        struct value *at = v_coordinate(x->lowering, shape.rank, axis, shape.dims[axis]);
        if (!value_is_tiny(x, shape)) /* So that short axes need no other program than long ones. */
            at = v_copy(at);
        at = v_with(OP_SUB, at, (double)MAX(before[axis], 0));
        indices[axis] = source_position(at, extent, MAX(before[axis], after[axis]), border);
        if (border != BORDER_CONSTANT)
            continue;
        struct value *within = v_with(OP_LESS, v_bitcast(at, DTYPE_UINT32), (double)extent);
        inside = inside ? v_binary(OP_AND, inside, within) : within;
    }
    struct value *padded = v_lookup(x, indices);
    return inside ? v_where(inside, padded, outside) : padded;
}

static void clear(struct value *view)
{
    value_assign(view, v_expand(v_like(view, 0), view->shape));
}

/* Clears all of an axis but `extent` positions from `start`, and returns those. */
static struct value *clear_sides(struct value *room, int axis, int64_t start, int64_t extent)
{
    int64_t end = start + extent, rest = room->shape.dims[axis] - end;
    if (start == rest && start > 0 && room->shape.rank < MAX_RANK) {
        clear(v_windows(room, axis, start, end, 1)); /* Both in one dispatch. */
    } else {
        clear(v_slice(room, axis, 0, start, 1));
        clear(v_slice(room, axis, end, rest, 1));
    }
    return v_slice(room, axis, start, extent, 1);
}

struct value *value_framed(struct value *x, const int64_t *before, const int64_t *after,
                           struct layout layout)
{
    struct shape shape = crop_all(&x, before, after);
    if (shape_equal(&shape, &x->shape))
        return x;
    struct value *result = value_new(x->lowering, x->dtype, shape, layout, false), *room = result;
    for (int i = 0; i < shape.rank; i++) {
        int axis = layout.axes[i];
        room = clear_sides(room, axis, MAX(before[axis], 0), x->shape.dims[axis]);
    }
    value_assign(room, x);
    return result;
}

/* The axis of `whole` that one of x walks, or -1. */
static int same_axis(const struct value *x, int axis, const struct value *whole)
{
    for (int i = 0; i < whole->shape.rank; i++)
        if (whole->shape.dims[i] == x->shape.dims[axis] &&
            whole->view.strides[i] == x->view.strides[axis])
            return i;
    return -1;
}

struct value *value_unpadded(struct value *x, int64_t *before, int64_t *after)
{
    const struct border_note *note = x->view.storage->border;
    if (!note || x->view.offset != 0 || x->dtype != note->whole->dtype)
        return x;
    struct value *inner = LOWER_NEW(x->lowering, struct value, 1);
    *inner = (struct value){
        x->lowering, x->dtype, x->shape, {note->inner->view.storage, note->inner->view.offset}};
    int from[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (x->shape.dims[axis] == 1)
            continue;
        if ((from[axis] = same_axis(x, axis, note->whole)) < 0)
            return x;
        inner->shape.dims[axis] = note->inner->shape.dims[from[axis]];
        inner->view.strides[axis] = note->inner->view.strides[from[axis]];
    }
    for (int i = 0; i < note->whole->shape.rank; i++) {
        int64_t extent = note->whole->shape.dims[i];
        if (extent > note->inner->shape.dims[i] && same_axis(note->whole, i, x) < 0)
            return x; /* x is one slice across a border. */
    }
    if (inner->shape.dims[0] < x->shape.dims[0] || inner->shape.dims[1] < x->shape.dims[1])
        return x;
    for (int axis = 2; axis < x->shape.rank; axis++) {
        int64_t first = x->shape.dims[axis] > 1 ? note->before[from[axis]] : 0;
        before[axis - 2] += first;
        after[axis - 2] += x->shape.dims[axis] - inner->shape.dims[axis] - first;
    }
    return inner;
}
