/* Reads and writes at positions that are data. */
#include "lower/build.h"

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

/* How many of a view's `span` positions one binding is sure to hold. */
static int64_t window_span(const struct value *x, int64_t step)
{
    return MAX(longest_reach(x->lowering, &x->view) / MAX(step, 1), 1);
}

/* The positions from `start` on, as far as a binding reaches. */
static struct view window_from(const struct value *table, int64_t start)
{
    struct view window = table->view;
    window.offset += start * window.step;
    window.span = MIN(window.span - start, window_span(table, window.step));
    return window;
}

/* `table` and `index` have the result's shape, and the table's view a span and a step. */
static struct value *look_in_window(const struct value *table, struct value *index, int64_t start,
                                    struct layout layout)
{
    struct lowering *lowering = table->lowering;
    bool tiny = value_is_tiny(table, table->shape) && v_known(index);
    struct value *result = value_new(lowering, table->dtype, table->shape, layout, tiny);
    struct prim *prim = prim_begin(PRIM_MAP, result);
    int position = prim_load(prim, v_expand(index, table->shape));
    prim->roots[ROOT_RESULT] = prim_read(prim, table, window_from(table, start), &position);
    prim_finish(lowering, prim);
    return result;
}

static struct value *look_up(const struct value *table, struct value *index, struct layout layout)
{
    int64_t window = window_span(table, table->view.step);
    struct value *result = look_in_window(table, index, 0, layout);
    for (int64_t start = window; start < table->view.span; start += window) {
        struct value *within = v_with(OP_SUB, v_with(OP_MAX, index, 0), (double)start);
        result = v_where(v_with(OP_LESS, within, 0), result,
                         look_in_window(table, within, start, layout));
    }
    return result;
}

/* One index for all the indexed axes, in units of `step` elements. */
static struct value *joint_index(const struct value *x, struct value *const *indices, int64_t step)
{
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        count += indices[axis] != NULL;
    struct value *joint = NULL;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        struct value *index = indices[axis];
        if (!index)
            continue;
        if (count > 1) { /* The kernel clamps only the sum. */
            int64_t weight = x->view.strides[axis] / MAX(step, 1);
            index = v_clamp(index, 0, (double)(x->shape.dims[axis] - 1));
            index = v_with(OP_MUL, index, (double)weight);
        }
        joint = joint ? v_add(joint, index) : index;
    }
    return joint;
}

struct value *v_lookup(struct value *x, struct value *const *indices)
{
    struct lowering *lowering = x->lowering;
    struct value table = *x;
    int64_t reach = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!indices[axis])
            continue;
        if (x->view.strides[axis] < 0)
            return v_lookup(v_contiguous(x), indices);
        table.view.step = common_divisor(table.view.step, x->view.strides[axis]);
        reach += MAX(x->shape.dims[axis] - 1, 0) * x->view.strides[axis];
        table.shape.dims[axis] = 1;
        table.view.strides[axis] = 0;
    }
    table.view.span = reach / MAX(table.view.step, 1) + 1;
    struct value *index = joint_index(x, indices, table.view.step);
    if (!index)
        return x;
    if (index->dtype != DTYPE_INT32 || index->shape.rank > x->shape.rank)
        lower_fail(lowering, STATUS_INTERNAL, "a lookup needs int32 indices of the table's rank");
    struct shape shape = v_broadcast_shape(lowering, table.shape, index->shape);
    /* There is nothing to read, but a check on the indices must still run. */
    if (v_count(x) == 0)
        return v_expand(v_cast(index, x->dtype), shape);
    return look_up(v_expand(&table, shape), index, layout_like(x));
}

struct value *v_gather(struct value *x, int axis, struct value *indices, int batch_dims)
{
    int rank = x->shape.rank + indices->shape.rank - batch_dims - 1;
    if (rank > MAX_RANK)
        lower_fail(x->lowering, STATUS_UNSUPPORTED, "the result's rank %d is past the limit of %d",
                   rank, MAX_RANK);
    struct shape spread = {x->shape.rank}, shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        spread.dims[i] = i < batch_dims ? indices->shape.dims[i] : 1;
        if (i != axis)
            shape.dims[shape.rank++] = x->shape.dims[i];
        for (int j = batch_dims; i == axis && j < indices->shape.rank; j++)
            shape.dims[shape.rank++] = indices->shape.dims[j];
    }
    spread.dims[axis] = v_extent(indices, batch_dims, indices->shape.rank);
    struct value *along[MAX_RANK] = {NULL};
    along[axis] = v_reshape(indices, spread);
    return v_reshape(v_lookup(x, along), shape);
}

void v_scatter_into(struct value *target, int axis, struct value *index, struct value *updates)
{
    struct lowering *lowering = target->lowering;
    struct value out = *target;
    out.shape.dims[axis] = updates->shape.dims[axis];
    if (!shape_equal(&out.shape, &updates->shape) || target->dtype != updates->dtype)
        lower_fail(lowering, STATUS_INVALID_ARGUMENT, "%s %s cannot be written into %s %s",
                   dtype_name(updates->dtype), shape_text(&updates->shape).text,
                   dtype_name(target->dtype), shape_text(&target->shape).text);
    out.view.span = target->shape.dims[axis];
    out.view.step = target->view.strides[axis];
    out.view.strides[axis] = 0;
    for (int64_t start = 0; start < out.view.span; start += window_span(target, out.view.step)) {
        struct value *within = start ? v_with(OP_SUB, index, (double)start) : index;
        struct prim *prim = prim_begin(PRIM_MAP, &out);
        prim->out = window_from(&out, start);
        prim->roots[ROOT_PLACE] = prim_load(prim, v_expand(within, out.shape));
        prim->roots[ROOT_RESULT] = prim_load(prim, updates);
        prim_finish(lowering, prim);
    }
}
