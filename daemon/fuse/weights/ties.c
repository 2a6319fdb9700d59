/* A table's rows are the columns of a matmul's panels, so a lookup can find them there. */
#include "fuse/weights/ties.h"

#include "lower/build.h"

/* Gives a lookup's view as if its table lay row by row. False if no strides can say that. */
static bool untranspose(const struct prim *prim, const struct tied_table *table, struct view *view)
{
    bool whole = view->step == 1 && storage_bits(view->storage) == table->bits &&
                 view->offset % table->rows + view->span <= table->rows;
    view->offset = view->offset % table->rows * table->length + view->offset / table->rows;
    view->step = table->length;
    for (int dim = 0; dim < prim->rank; dim++) {
        whole &= view->strides[dim] % table->rows == 0;
        view->strides[dim] /= table->rows;
    }
    return whole;
}

/* Whether the panels can be seen as elements such as a lookup finds in `storage`. */
static bool can_alias(const struct tied_table *table, const struct storage *storage)
{
    int bits = storage_bits(storage);
    return bits == dtype_bits(storage->dtype) &&
           table->panels->view.storage->count * 32 / bits <= MAX_ELEMENTS;
}

/* A whole row is fetched for each index, which does not suit GatherElements. */
static bool uses_most_of_rows(const struct prim *prim, const struct expr *position, int64_t length)
{
    int64_t each_index = 1;
    for (int dim = 0; dim < prim->rank; dim++)
        if (position->view.strides[dim] == 0)
            each_index *= prim->dims[dim].extent;
    return each_index >= length / 4;
}

/* Whether the index picks a row of a table, and the loops stay within that. Sets `view` as above.
 */
static bool picks_rows(const struct prim *prim, const struct expr *lookup, struct view *view)
{
    *view = lookup->view;
    if (lookup->op != OP_LOOKUP || prim->exprs[lookup->args[0]].op != OP_LOAD ||
        prim->rank > MAX_RANK)
        return false;
    const struct tied_table *table = storage_base(view->storage)->table;
    if (!table || !can_alias(table, view->storage) ||
        (table->transposed && !untranspose(prim, table, view)) ||
        view->step * storage_bits(view->storage) != table->length * table->bits ||
        !uses_most_of_rows(prim, &prim->exprs[lookup->args[0]], view->step))
        return false;
    struct view within = *view;
    within.offset %= view->step;
    within.span = 0;
    struct range range = view_range(prim, &within);
    return range.first >= 0 && range.last < view->step;
}

/* The rows at `index` [n], counted from the view's first, as [n, a row and its padding]. */
static struct value *rows_from_panels(const struct view *view, struct value *index)
{
    struct value *panels = storage_base(view->storage)->table->panels;
    int64_t width = panels->shape.dims[2], first = view->offset / view->step;
    int64_t skipped = first / width, last = (first + view->span - 1) / width;
    panels = v_unsqueeze(v_slice(panels, 0, skipped, last + 1 - skipped, 1), 3);
    index = v_clamp(index, 0, (double)(view->span - 1));
    index =
        v_reshape(v_with(OP_ADD, index, (double)(first % width)), SHAPE(v_count(index), 1, 1, 1));
    struct value *panel = v_with(OP_DIV, index, (double)width);
    struct value *column = v_sub(index, v_with(OP_MUL, panel, (double)width));
    struct value *rows = v_lookup(v_reinterpret(panels, view->storage->dtype),
                                  (struct value *[]){panel, NULL, column, NULL});
    return v_contiguous(v_reshape(rows, SHAPE(v_count(index), v_extent(rows, 1, 4))));
}

static void load_from_panels(struct lowering *lowering, struct prim *prim, struct expr *lookup,
                             struct view view)
{
    const struct expr *position = &prim->exprs[lookup->args[0]];
    int order[MAX_DIMS], count = 0;
    for (int dim = 0; dim < prim->rank; dim++)
        if (position->view.strides[dim] != 0)
            order[count++] = dim;
    struct value *index = v_flatten(value_of_load(lowering, prim, position, order, count));
    const struct value *rows = rows_from_panels(&view, index);

    view.storage = rows->view.storage;
    view.offset = rows->view.offset + view.offset % view.step;
    view.span = view.step = 0;
    for (int64_t stride = rows->shape.dims[1]; count > 0; count--) {
        view.strides[order[count - 1]] += stride;
        stride *= prim->dims[order[count - 1]].extent;
    }
    lookup->view = view;
    lookup->op = OP_LOAD;
    lookup->args[0] = NO_EXPR;
}

static bool has_ties(const struct dataflow *flow, const struct prim *prim)
{
    struct view view;
    for (int i = 0; prim && !usage_of(flow, &prim->out)->constant && i < prim->expr_count; i++)
        if (picks_rows(prim, &prim->exprs[i], &view))
            return true;
    return false;
}

bool tie_tables(struct dataflow *flow)
{
    int first = 0;
    while (first < flow->prim_count && !has_ties(flow, flow->prims[first]))
        first++;
    if (first == flow->prim_count)
        return false;
    restart_with_constants(flow);
    for (int place = 0; place < flow->prim_count; place++) {
        struct prim *prim = flow->prims[place];
        if (!prim)
            continue;
        flow->lowering->node = prim->node;
        struct view view;
        bool tied = has_ties(flow, prim);
        for (int i = 0; tied && i < prim->expr_count; i++)
            if (picks_rows(prim, &prim->exprs[i], &view))
                load_from_panels(flow->lowering, prim, &prim->exprs[i], view);
        if (tied)
            prim_prune(prim);
        lower_append(flow->lowering, prim);
    }
    return true;
}
