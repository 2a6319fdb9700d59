#include "lower/build.h"

#include <stdlib.h>

#include "ir/host.h"

struct layout layout_row_major(void)
{
    struct layout layout;
    for (int i = 0; i < MAX_RANK; i++)
        layout.axes[i] = i;
    return layout;
}

struct layout layout_like(const struct value *x)
{
    /* Broadcast axes say nothing of the order, so they stay where they are. */
    struct layout layout = layout_row_major();
    const int64_t *strides = x->view.strides;
    for (int i = 0; i < x->shape.rank; i++) {
        for (int j = i + 1; strides[i] != 0 && j < x->shape.rank; j++) {
            int outer = layout.axes[i], inner = layout.axes[j];
            if (llabs(strides[inner]) > llabs(strides[outer])) {
                layout.axes[i] = inner;
                layout.axes[j] = outer;
            }
        }
    }
    return layout;
}

static struct value *laid_out(struct lowering *lowering, enum dtype dtype, struct shape shape,
                              struct layout layout)
{
    if (!shape_check(&shape, lowering->error))
        lower_escape(lowering);
    struct value *value = LOWER_NEW(lowering, struct value, 1);
    *value = (struct value){lowering, dtype, shape};
    int64_t stride = 1;
    for (int i = shape.rank - 1; i >= 0; i--) {
        int axis = layout.axes[i];
        value->view.strides[axis] = shape.dims[axis] > 1 ? stride : 0;
        stride *= MAX(shape.dims[axis], 1);
    }
    return value;
}

struct value *value_of(struct lowering *lowering, struct storage *storage, enum dtype dtype,
                       struct shape shape)
{
    struct value *value = laid_out(lowering, dtype, shape, layout_row_major());
    value->view.storage = storage;
    return value;
}

struct value *value_new(struct lowering *lowering, enum dtype dtype, struct shape shape,
                        struct layout layout, bool on_host)
{
    struct value *value = laid_out(lowering, dtype, shape, layout);
    int64_t count = v_count(value);
    on_host |= count == 0;
    /* The host, like the device, computes narrow floats in float32. */
    enum dtype held = dtype_is_float(dtype) ? real_dtype(dtype) : dtype;
    struct storage *storage =
        lower_storage(lowering, on_host ? SOURCE_HOST : SOURCE_COMPUTED, held, count);
    if (on_host)
        storage->data = lower_alloc(lowering, (size_t)count, dtype_size(held));
    value->view.storage = storage;
    return value;
}

bool value_is_tiny(const struct value *x, struct shape shape)
{
    if (!shape_check(&shape, x->lowering->error))
        lower_escape(x->lowering);
    return v_known(x) && shape_count(&shape) <= MAX_HOST_ELEMENTS;
}

bool value_is_widened(const struct value *x)
{
    return device_size(x->dtype) != device_size(x->view.storage->dtype);
}

bool is_packed_weight(const struct value *x)
{
    const struct storage *storage = x->view.storage;
    return storage->decoded || (storage->constant && storage->packed_bits);
}

struct prim *prim_begin(enum prim_kind kind, const struct value *out)
{
    struct prim *prim = LOWER_NEW(out->lowering, struct prim, 1);
    prim->kind = kind;
    prim->node = out->lowering->node;
    prim->out = out->view;
    prim->rank = out->shape.rank;
    for (int i = 0; i < prim->rank; i++)
        prim->dims[i] = (struct dim){out->shape.dims[i], ROLE_OUTER};
    for (int i = 0; i < ROOT_COUNT; i++)
        prim->roots[i] = NO_EXPR;
    return prim;
}

void prim_set_fold(struct lowering *lowering, struct prim *prim, enum scalar_op op,
                   enum dtype dtype)
{
    prim->fold = op;
    prim->fold_dtype = dtype;
    prim->roots[ROOT_RESULT] = prim_apply(lowering, prim, OP_FOLDED, dtype, NULL);
}

int prim_apply(struct lowering *lowering, struct prim *prim, enum scalar_op op, enum dtype dtype,
               const int *args)
{
    prim->exprs = lower_grow(lowering, prim->exprs, prim->expr_count, &prim->expr_capacity,
                             sizeof *prim->exprs);
    struct expr *expr = &prim->exprs[prim->expr_count];
    *expr = (struct expr){.op = op, .dtype = dtype, .node = prim->node};
    for (int i = 0; i < 3; i++)
        expr->args[i] = args && i < scalar_op_info(op)->arity ? args[i] : NO_EXPR;
    return prim->expr_count++;
}

int prim_read(struct prim *prim, const struct value *x, struct view view, const int *position)
{
    bool widened = value_is_widened(x);
    int read = prim_apply(x->lowering, prim, position ? OP_LOOKUP : OP_LOAD,
                          widened ? view.storage->dtype : x->dtype, position);
    prim->exprs[read].view = view;
    return widened ? prim_apply(x->lowering, prim, OP_CAST, x->dtype, &read) : read;
}

int prim_load(struct prim *prim, const struct value *x)
{
    return prim_read(prim, x, x->view, NULL);
}

struct value *value_of_load(struct lowering *lowering, const struct prim *prim,
                            const struct expr *load, const int *order, int count)
{
    struct value *x = LOWER_NEW(lowering, struct value, 1);
    *x = (struct value){lowering, load->dtype, {count}, {load->view.storage, load->view.offset}};
    for (int i = 0; i < count; i++) {
        x->shape.dims[i] = prim->dims[order[i]].extent;
        x->view.strides[i] = x->shape.dims[i] > 1 ? load->view.strides[order[i]] : 0;
    }
    return x;
}

/* How far apart the writes along a dimension are. A scatter's own axis has no stride. */
static int64_t write_distance(const struct prim *prim, int dim)
{
    return prim->out.strides[dim] ? llabs(prim->out.strides[dim]) : prim->out.step;
}

/* It comes first, but for the positions that it may take. */
static const struct expr *term_load(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (prim->exprs[i].op == OP_PADDED)
            return &prim->exprs[i];
    return &prim->exprs[0];
}

static bool goes_before(const struct prim *prim, int a, int b)
{
    if (prim->dims[a].role != prim->dims[b].role)
        return prim->dims[a].role < prim->dims[b].role;
    if (prim->dims[a].role != ROLE_SERIAL)
        return write_distance(prim, a) > write_distance(prim, b);
    if (prim->kind != PRIM_REDUCE)
        return false;
    const int64_t *strides = term_load(prim)->view.strides;
    return llabs(strides[a]) > llabs(strides[b]);
}

/* By role, and within one so that neighbouring invocations touch neighbouring memory. */
static void order_dims(struct prim *prim)
{
    int order[MAX_DIMS];
    for (int dim = 0; dim < prim->rank; dim++) {
        int at = dim;
        for (; at > 0 && goes_before(prim, dim, order[at - 1]); at--)
            order[at] = order[at - 1];
        order[at] = dim;
    }
    prim_permute(prim, order);
}

void prim_finish(struct lowering *lowering, struct prim *prim)
{
    if (prim_size(prim) == 0)
        return;
    order_dims(prim);
    prim_simplify(prim);
    if (prim->out.storage->source == SOURCE_HOST)
        prim_run_on_host(lowering, prim);
    else
        lower_append(lowering, prim);
}
