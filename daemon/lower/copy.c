/* Copies that change where elements lie. */
#include <stdlib.h>
#include <string.h>

#include "lower/build.h"

void value_assign(struct value *target, struct value *x)
{
    struct prim *prim = prim_begin(PRIM_MAP, target);
    prim->roots[ROOT_RESULT] = prim_load(prim, x);
    prim_finish(x->lowering, prim);
}

static struct value *copy_as(struct value *x, struct layout layout, bool on_host)
{
    struct value *result = value_new(x->lowering, x->dtype, x->shape, layout, on_host);
    value_assign(result, x);
    return result;
}

static bool is_row_major(const struct value *x)
{
    int64_t stride = 1;
    for (int i = x->shape.rank - 1; i >= 0; i--) {
        if (x->shape.dims[i] > 1 && x->view.strides[i] != stride)
            return false;
        stride *= x->shape.dims[i];
    }
    return true;
}

struct value *v_contiguous(struct value *x)
{
    return is_row_major(x) ? x : copy_as(x, layout_row_major(), value_is_tiny(x, x->shape));
}

struct value *v_copy(struct value *x)
{
    return copy_as(x, layout_row_major(), false);
}

struct value *value_as_stored(struct value *x)
{
    return value_is_widened(x) ? copy_as(x, layout_like(x), false) : x;
}

struct value *value_within_reach(struct value *x, unsigned axes)
{
    struct layout layout;
    int outer = 0, inner = x->shape.rank - __builtin_popcount(axes);
    int64_t reach = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        layout.axes[axes & AXIS(i) ? inner++ : outer++] = i;
        if (axes & AXIS(i))
            reach += (MIN(x->shape.dims[i], LONGEST_FOLD) - 1) * llabs(x->view.strides[i]);
    }
    return reach < longest_reach(x->lowering, &x->view) ? x : copy_as(x, layout, false);
}

static struct shape joined_shape(struct value *const *parts, int count, int axis)
{
    const struct value *first = parts[0];
    struct shape shape = first->shape;
    for (int i = 1; i < count; i++) {
        struct shape others = parts[i]->shape;
        others.dims[axis] = shape.dims[axis];
        if (!shape_equal(&shape, &others) || parts[i]->dtype != first->dtype)
            lower_fail(first->lowering, STATUS_INVALID_ARGUMENT,
                       "%s %s and %s %s cannot be joined along axis %d", dtype_name(first->dtype),
                       shape_text(&first->shape).text, dtype_name(parts[i]->dtype),
                       shape_text(&parts[i]->shape).text, axis);
        shape.dims[axis] += parts[i]->shape.dims[axis];
    }
    return shape;
}

struct concat_note {
    struct value **parts, *result;
    int count, axis;
};

static bool same_value(const struct value *a, const struct value *b)
{
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           memcmp(&a->view, &b->view, sizeof a->view) == 0;
}

static bool begins_with(struct value *const *parts, int count, int axis,
                        const struct concat_note *note)
{
    bool same = note && note->axis == axis && note->count <= count;
    for (int i = 0; same && i < note->count; i++)
        same = same_value(parts[i], note->parts[i]);
    return same;
}

/* Lengthens `run` by `part` if that is what follows it in its storage, as after a split. */
static bool extend_run(struct value *run, const struct value *part, int axis)
{
    struct view next = run->view;
    next.offset += run->shape.dims[axis] * next.strides[axis];
    if (next.strides[axis] == 0 || memcmp(&next, &part->view, sizeof next) != 0)
        return false;
    run->shape.dims[axis] += part->shape.dims[axis];
    return true;
}

/*
 * Only a storage that is copied whole can be computed in place instead. So parts are taken as few
 * as can be: those that an earlier concatenation has joined, and neighbouring slices.
 */
static void assign_parts(struct value *result, struct value *const *parts, int count, int axis)
{
    const struct concat_note *note = parts[0]->view.storage->concat;
    bool extends = begins_with(parts, count, axis, note) && !v_known(result);
    struct value run = extends ? *note->result : *parts[0];
    int64_t start = 0;
    for (int next = extends ? note->count : 1; next <= count; next++) {
        if (next < count && extend_run(&run, parts[next], axis))
            continue;
        value_assign(v_slice(result, axis, start, run.shape.dims[axis], 1), &run);
        start += run.shape.dims[axis];
        run = *parts[MIN(next, count - 1)];
    }
}

static void note_concat(struct value *result, struct value *const *parts, int count, int axis)
{
    struct concat_note *note = LOWER_NEW(result->lowering, struct concat_note, 1);
    *note = (struct concat_note){LOWER_NEW(result->lowering, struct value *, count), result, count,
                                 axis};
    for (int i = 0; i < count; i++)
        note->parts[i] = parts[i];
    parts[0]->view.storage->concat = note;
}

struct value *v_concat(struct value *const *parts, int count, int axis)
{
    struct shape shape = joined_shape(parts, count, axis);
    struct value *largest = parts[0];
    bool tiny = true;
    for (int i = 0; i < count; i++) {
        tiny &= value_is_tiny(parts[i], shape);
        if (v_count(parts[i]) > v_count(largest))
            largest = parts[i];
    }
    if (shape_equal(&largest->shape, &shape))
        return largest;
    struct value *result =
        value_new(largest->lowering, largest->dtype, shape, layout_like(largest), tiny);
    assign_parts(result, parts, count, axis);
    note_concat(result, parts, count, axis);
    return result;
}
