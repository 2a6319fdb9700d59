/* Windows that slide over a tensor and past its ends, whose padding is never stored. */
#include <stdlib.h>

#include "lower/build.h"
#include "proto/util/size.h"

static int64_t last_position(const struct sliding *along)
{
    return (along->count - 1) * along->stride + (along->size - 1) * along->dilation - along->before;
}

/* Makes a view that walks `dim` take windows there instead, with their taps along `taps`. */
static void slide(struct view *view, const struct sliding *along, int dim, int taps)
{
    int64_t stride = view->strides[dim];
    view->offset -= along->before * stride;
    view->strides[dim] = along->count > 1 ? stride * along->stride : 0;
    if (along->size > 1)
        view->strides[taps] = stride * along->dilation;
}

static int load_position(struct lowering *lowering, struct prim *prim, int64_t extent,
                         const struct sliding *along, int dim)
{
    int position = prim_apply(lowering, prim, OP_LOAD, DTYPE_INT32, NULL);
    struct view *view = &prim->exprs[position].view;
    view->storage = lower_storage(lowering, SOURCE_INDEX, DTYPE_INT32, extent);
    view->strides[dim] = 1;
    slide(view, along, dim, prim->rank);
    return position;
}

int prim_load_windows(struct prim *prim, struct value *x, const struct sliding *along,
                      union scalar fill)
{
    struct view view = x->view;
    int positions[3] = {NO_EXPR, NO_EXPR, NO_EXPR}, count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++, along++) {
        if (along->size == 0)
            continue;
        /* A position also keeps a pool's row from being joined with its channels in one loop. */
        bool in_row = prim->kind == PRIM_REDUCE && along->size > 1 && along->stride == 1;
        if (in_row || along->before > 0 || last_position(along) >= x->shape.dims[axis])
            positions[count++] = load_position(x->lowering, prim, x->shape.dims[axis], along, axis);
        slide(&view, along, axis, prim->rank);
        if (along->size > 1)
            prim->dims[prim->rank++] = (struct dim){along->size, ROLE_SERIAL};
    }
    if (count == 0)
        return prim_read(prim, x, view, NULL);
    int load = prim_apply(x->lowering, prim, OP_PADDED, x->dtype, positions);
    prim->exprs[load].view = view;
    prim->exprs[load].fill = fill;
    return load;
}

struct value *v_padded_windows(struct value *x, const struct sliding *along, struct value *fill)
{
    int spatial = x->shape.rank - 2;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < spatial; i++) {
        before[2 + i] = MAX(along[i].before, 0);
        after[2 + i] = MAX(last_position(&along[i]) + 1 - x->shape.dims[2 + i], 0);
    }
    x = v_pad(x, before, after, BORDER_CONSTANT, fill);
    for (int i = 0; i < spatial; i++) {
        int64_t skipped = MAX(-along[i].before, 0);
        x = v_slice(x, 2 + i, skipped, x->shape.dims[2 + i] - skipped, 1);
        x = v_windows(x, 2 + i, along[i].size, along[i].stride, along[i].dilation);
        x = v_slice(x, 2 + i, 0, along[i].count, 1);
    }
    return x;
}

static struct shape folded_shape(const struct value *x, const struct sliding *along)
{
    struct shape shape = x->shape;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = along[axis - 2].count;
    return shape;
}

/* The weights over the dimensions that prim_load_windows() makes. */
static struct view along_taps(const struct value *weights)
{
    struct view view = {weights->view.storage, weights->view.offset, {0, weights->view.strides[1]}};
    for (int axis = 2, dim = weights->shape.rank; axis < weights->shape.rank; axis++)
        if (weights->shape.dims[axis] > 1)
            view.strides[dim++] = weights->view.strides[axis];
    return view;
}

static struct value *fold_at_once(enum scalar_op op, struct value *x, struct value *weights,
                                  const struct sliding *along)
{
    struct lowering *lowering = x->lowering;
    int64_t before[MAX_SPATIAL] = {0}, after[MAX_SPATIAL] = {0};
    if (op == OP_ADD)
        x = value_unpadded(x, before, after);
    struct sliding by_axis[MAX_RANK] = {{0}};
    for (int axis = 2; axis < x->shape.rank; axis++) {
        by_axis[axis] = along[axis - 2];
        by_axis[axis].before += before[axis - 2];
    }
    struct value *result =
        value_new(lowering, x->dtype, folded_shape(x, along), layout_like(x), false);
    struct prim *prim = prim_begin(PRIM_REDUCE, result);
    int term = prim_load_windows(prim, value_as_stored(x), by_axis, scalar_identity(op, x->dtype));
    if (weights) {
        int factors[] = {term, prim_read(prim, weights, along_taps(weights), NULL)};
        term = prim_apply(lowering, prim, OP_MUL, x->dtype, factors);
    }
    prim->roots[ROOT_TERM] = term;
    prim_set_fold(lowering, prim, op, x->dtype);
    prim_finish(lowering, prim);
    return result;
}

/* As views of a padded copy, for v_reduce() to share out. */
static struct value *fold_in_stages(enum scalar_op op, struct value *x, struct value *weights,
                                    const struct sliding *along)
{
    int rank = x->shape.rank;
    unsigned taps = 0;
    x = v_padded_windows(x, along, value_identity(op, x));
    for (int axis = rank; axis < x->shape.rank; axis++) {
        taps |= AXIS(axis);
        weights = weights ? v_unsqueeze(weights, 2) : NULL;
    }
    return v_squeeze(v_reduce(op, weights ? v_mul(x, weights) : x, taps), taps);
}

static struct value *fold_taps(enum scalar_op op, struct value *x, struct value *weights,
                               const struct sliding *along, int axis, int64_t first, int64_t count)
{
    struct sliding part[MAX_SPATIAL] = {{0}};
    for (int i = 0; i < x->shape.rank - 2; i++)
        part[i] = along[i];
    part[axis].size = count;
    part[axis].before -= first * part[axis].dilation;
    return v_fold_windows(op, x, weights ? v_slice(weights, 2 + axis, first, count, 1) : NULL,
                          part);
}

static struct value *fold_halves(enum scalar_op op, struct value *x, struct value *weights,
                                 const struct sliding *along)
{
    int axis = 0;
    while (along[axis].size == 1)
        axis++;
    int64_t half = along[axis].size / 2;
    struct value *first = fold_taps(op, x, weights, along, axis, 0, half);
    return v_binary(op, first,
                    fold_taps(op, x, weights, along, axis, half, along[axis].size - half));
}

struct value *v_fold_windows(enum scalar_op op, struct value *x, struct value *weights,
                             const struct sliding *along)
{
    struct shape shape = folded_shape(x, along);
    if (!shape_check(&shape, x->lowering->error))
        lower_escape(x->lowering);
    if (v_count(x) == 0 || shape_count(&shape) == 0)
        return v_expand(value_identity(op, x), shape);
    double taps = 1, reach = 0;
    for (int i = 0; i < shape.rank - 2; i++) {
        taps *= (double)along[i].size;
        reach += (double)((along[i].size - 1) * along[i].dilation) *
                 (double)llabs(x->view.strides[2 + i]);
    }
    if (taps == 1) /* Then nothing is folded, and the rest can fuse. */
        return fold_in_stages(op, x, weights, along);
    if (taps <= LONGEST_FOLD && reach < (double)longest_reach(x->lowering, &x->view))
        return fold_at_once(op, x, weights, along);
    if (taps <= MAX_DEPTH && taps * (double)shape_count(&shape) > MAX_ELEMENTS)
        return fold_halves(op, x, weights, along);
    return fold_in_stages(op, x, weights, along);
}
