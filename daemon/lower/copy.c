/* Copies that change where elements lie. */
#include <stdlib.h>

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
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        int64_t extent = parts[i]->shape.dims[axis];
        value_assign(v_slice(result, axis, start, extent, 1), parts[i]);
        start += extent;
    }
    return result;
}
