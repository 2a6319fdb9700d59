#include "ir/host.h"

#include <inttypes.h>

struct point {
    struct lowering *lowering;
    const struct prim *prim;
    int64_t position; /* In the loop nest, counted in row-major order. */
    union scalar folded;
};

static int64_t address(const struct point *point, const struct view *view)
{
    int64_t result = view->offset, rest = point->position;
    for (int i = point->prim->rank - 1; i >= 0; i--) {
        result += rest % point->prim->dims[i].extent * view->strides[i];
        rest /= point->prim->dims[i].extent;
    }
    return result;
}

static union scalar load(const struct point *point, const struct view *view, int64_t index)
{
    int64_t at = address(point, view) + MAX(MIN(index, view->span - 1), 0) * view->step;
    if (view->storage->source == SOURCE_INDEX)
        return (union scalar){.i = at};
    return element_read(view->storage->dtype, view->storage->data, at);
}

static union scalar check(const struct point *point, const struct expr *expr,
                          const union scalar *args)
{
    if (args[0].i >= args[1].i && args[0].i <= args[2].i)
        return args[0];
    const struct fault *fault = &point->lowering->faults[expr->fault - 1];
    point->lowering->context = NULL; /* The fault names the node. */
    lower_fail(point->lowering, STATUS_INVALID_ARGUMENT, "%s%" PRId64 "%s", fault->before,
               args[0].i, fault->after);
}

static union scalar saturate_index(union scalar x, enum dtype dtype)
{
    bool huge = dtype == DTYPE_UINT64 && x.i < 0;
    return (union scalar){.i = huge ? INT32_MAX : MIN(MAX(x.i, INT32_MIN), INT32_MAX)};
}

static union scalar evaluate(const struct point *point, int number)
{
    const struct expr *expr = &point->prim->exprs[number];
    union scalar args[3] = {{.i = 0}, {.i = 0}, {.i = 0}};
    enum dtype from = expr->dtype;
    for (int i = 0; i < 3 && expr->args[i] != NO_EXPR; i++) {
        args[i] = evaluate(point, expr->args[i]);
        from = point->prim->exprs[expr->args[i]].dtype;
    }
    switch (expr->op) {
    case OP_LOAD:
    case OP_LOOKUP:
        return load(point, &expr->view, args[0].i);
    case OP_FOLDED:
        return point->folded;
    case OP_CAST:
        return scalar_cast(args[0], from, expr->dtype);
    case OP_BITCAST:
        return element_from_bits(expr->dtype, element_to_bits(from, args[0]));
    case OP_INDEX:
        return saturate_index(args[0], from);
    case OP_CHECK:
        return check(point, expr, args);
    default:
        return scalar_apply(expr->op, from, args);
    }
}

static union scalar fold(struct point point, int64_t length)
{
    const struct prim *prim = point.prim;
    union scalar pair[2] = {scalar_identity(prim->fold, prim->fold_dtype)};
    for (int64_t i = 0; i < length; i++, point.position++) {
        pair[1] = evaluate(&point, prim->roots[ROOT_TERM]);
        pair[0] = scalar_apply(prim->fold, prim->fold_dtype, pair);
    }
    return pair[0];
}

void prim_run_on_host(struct lowering *lowering, const struct prim *prim)
{
    const struct storage *out = prim->out.storage;
    int64_t size = prim_size(prim), length = prim_extent(prim, ROLE_SERIAL);
    for (struct point point = {lowering, prim}; point.position < size; point.position += length) {
        if (prim->kind == PRIM_REDUCE)
            point.folded = fold(point, length);
        element_write(out->dtype, (void *)out->data, address(&point, &prim->out),
                      evaluate(&point, prim->roots[ROOT_RESULT]));
    }
}
