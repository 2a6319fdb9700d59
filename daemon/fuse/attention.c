#include "fuse/attention.h"

#include <math.h>

#include "fuse/compose.h"
#include "fuse/trial.h"

static bool is_op(const struct prim *prim, int expr, enum scalar_op op)
{
    return expr != NO_EXPR && prim->exprs[expr].op == op;
}

/* An argument of an expression if that applies `op`; else NO_EXPR. */
static int argument(const struct prim *prim, int expr, enum scalar_op op, int which)
{
    return is_op(prim, expr, op) ? prim->exprs[expr].args[which] : NO_EXPR;
}

static bool is_number(const struct prim *prim, int number, double value)
{
    const struct expr *expr = number == NO_EXPR ? NULL : &prim->exprs[number];
    if (!expr || !dtype_is_float(expr->dtype) || !expr_is_uniform(prim, expr))
        return false;
    const struct storage *storage = expr->view.storage;
    return element_read(storage->dtype, storage->data, expr->view.offset).f == value;
}

/* The condition of where(condition, 0, x), or NO_EXPR. */
static int zeroed_by(const struct prim *prim, int expr)
{
    return is_number(prim, argument(prim, expr, OP_WHERE, 1), 0) ? argument(prim, expr, OP_WHERE, 0)
                                                                 : NO_EXPR;
}

static bool is_share_of_sum(const struct prim *row, int expr)
{
    int term = row->roots[ROOT_TERM], inverse = argument(row, expr, OP_MUL, 1);
    if (argument(row, expr, OP_DIV, 0) == term)
        return is_op(row, argument(row, expr, OP_DIV, 1), OP_FOLDED);
    return argument(row, expr, OP_MUL, 0) == term &&
           is_number(row, argument(row, inverse, OP_DIV, 0), 1) &&
           is_op(row, argument(row, inverse, OP_DIV, 1), OP_FOLDED);
}

/* Whether a row is the softmax of its PRIOR terms. It may give zeros if `*masks`. */
static bool is_softmax(const struct prim *row, bool *masks)
{
    int scores = row->roots[ROOT_PRIOR], result = row->roots[ROOT_RESULT];
    int shifted = argument(row, row->roots[ROOT_TERM], OP_EXP, 0), masked = zeroed_by(row, result);
    *masks = is_op(row, argument(row, masked, OP_EQUAL, 0), OP_PRIOR) &&
             is_number(row, argument(row, masked, OP_EQUAL, 1), -INFINITY);
    return scores != NO_EXPR && row->prior_fold == OP_MAX && row->fold == OP_ADD &&
           argument(row, shifted, OP_SUB, 0) == scores &&
           is_op(row, argument(row, shifted, OP_SUB, 1), OP_PRIOR) &&
           is_share_of_sum(row, *masks ? argument(row, result, OP_WHERE, 2) : result);
}

/* Takes in maps until a load's writer is of kind `origin`, and gives that load or NO_EXPR. */
static int absorb_maps(const struct dataflow *flow, struct prim *trial, struct absorbed *absorbed,
                       enum prim_kind origin)
{
    for (int load; (load = next_to_absorb(flow, trial, absorbed, origin)) != NO_EXPR;) {
        const struct prim *writer = sole_writer(flow, trial, load);
        absorb(absorbed, writer);
        if (writer->kind == origin)
            return load;
        if (!compose_producer(trial, load, writer))
            break;
    }
    return NO_EXPR;
}

static bool sums_along_rows(const struct prim *trial, const struct view *view,
                            const struct prim *row)
{
    int64_t keys = prim_extent(row, ROLE_SERIAL);
    int last = trial->rank - 1;
    for (int dim = 0; dim < last; dim++)
        if (trial->dims[dim].role == ROLE_SERIAL || view->strides[dim] % keys != 0)
            return false;
    return trial->dims[last].role == ROLE_SERIAL && trial->dims[last].extent == keys &&
           view->strides[last] == 1 && view->offset % keys == 0;
}

/* Replaces TERM, the weights, by the scores whose softmax they are. */
static bool absorb_softmax(const struct dataflow *flow, struct prim *trial,
                           struct absorbed *absorbed)
{
    int load = absorb_maps(flow, trial, absorbed, PRIM_ROW), weights = trial->roots[ROOT_TERM];
    if (load == NO_EXPR)
        return false;
    bool masks, drops_nan = argument(trial, zeroed_by(trial, weights), OP_IS_NAN, 0) == load &&
                            argument(trial, weights, OP_WHERE, 2) == load;
    struct prim scores = *sole_writer(flow, trial, load);
    if ((weights != load && !drops_nan) || !is_softmax(&scores, &masks) ||
        !sums_along_rows(trial, &trial->exprs[load].view, &scores))
        return false;
    trial->undefined_rows = drops_nan ? ROWS_ZERO : masks ? ROWS_ZERO_IF_MASKED : ROWS_STAY_NAN;
    trial->roots[ROOT_TERM] = load;
    struct trial_prim pruned;
    scores.roots[ROOT_RESULT] = scores.roots[ROOT_PRIOR];
    scores.roots[ROOT_TERM] = NO_EXPR;
    prim_prune(trial_from(&pruned, &scores));
    if (!compose_producer(trial, load, &pruned.prim))
        return false;
    prim_prune(trial);
    return true;
}

/* A float matmul as a map of OP_PRIOR(LEFT, RIGHT), with its depth moved into the views' spans. */
static bool as_map_of_dots(struct prim *product)
{
    int depth = product->rank - 1;
    struct expr *dot = &product->exprs[product->roots[ROOT_RESULT]];
    if (product->convolves || format_of(product->fold_dtype)->dtype != DTYPE_FLOAT32 ||
        prim_extent(product, ROLE_SERIAL) == 1 ||
        product->dims[depth].extent != prim_extent(product, ROLE_SERIAL))
        return false;
    dot->op = OP_PRIOR;
    for (int i = 0; i < 2; i++) {
        dot->args[i] = product->roots[i == 0 ? ROOT_LEFT : ROOT_RIGHT];
        struct view *view = &product->exprs[dot->args[i]].view;
        view->span = product->dims[depth].extent;
        view->step = view->strides[depth];
    }
    product->dims[depth].extent = 1;
    for (int dim = 0; dim < product->rank; dim++)
        product->dims[dim].role = ROLE_OUTER;
    prim_simplify(product);
    order_dims_by(product, &product->out);
    return true;
}

static bool stays_along(const struct prim *prim, enum root root, enum role role)
{
    for (int dim = 0; dim < prim->rank; dim++)
        if (prim->dims[dim].role == role && prim->exprs[prim->roots[root]].view.strides[dim] != 0)
            return false;
    return true;
}

/* Replaces the load of the first product by OP_PRIOR, and makes factors of its operands. */
static bool absorb_product(const struct dataflow *flow, struct prim *trial,
                           struct absorbed *absorbed)
{
    int load = absorb_maps(flow, trial, absorbed, PRIM_MATMUL), dot = 0;
    struct trial_prim product;
    if (load == NO_EXPR || !as_map_of_dots(trial_from(&product, sole_writer(flow, trial, load))) ||
        !compose_producer(trial, load, &product.prim))
        return false;
    while (!is_op(trial, dot, OP_PRIOR))
        dot++;
    int *args = trial->exprs[dot].args;
    trial->roots[ROOT_LEFT] = args[0];
    trial->roots[ROOT_KEYS] = args[1];
    args[0] = args[1] = NO_EXPR;
    return trial->roots[ROOT_LEFT] != trial->roots[ROOT_KEYS] &&
           stays_along(trial, ROOT_LEFT, ROLE_SERIAL) && stays_along(trial, ROOT_KEYS, ROLE_ROW);
}

/* Takes in the map that writes a load, if there is just one. */
static bool absorb_writer(const struct dataflow *flow, struct prim *trial, int load)
{
    if (!is_op(trial, load, OP_LOAD))
        return false;
    const struct view *view = &trial->exprs[load].view;
    const struct usage *usage = usage_of(flow, view);
    const struct prim *map = usage->writers == 1 ? flow->prims[usage->writer] : NULL;
    return map && view->storage->source == SOURCE_COMPUTED && map->kind == PRIM_MAP &&
           map->roots[ROOT_PLACE] == NO_EXPR && compose_producer(trial, load, map);
}

static bool counts_keys(const struct prim *prim, int expr)
{
    if (!is_op(prim, expr, OP_LOAD))
        return false;
    const struct view *view = &prim->exprs[expr].view;
    for (int dim = 0; dim < prim->rank; dim++)
        if (view->strides[dim] != (dim == prim->rank - 1))
            return false;
    return view->storage->source == SOURCE_INDEX && view->offset == 0;
}

/* Whether scores are -inf, and values 0, unless one condition holds. */
static bool masks_both(const struct prim *prim)
{
    int scores = prim->roots[ROOT_TERM], values = prim->roots[ROOT_RIGHT];
    return is_number(prim, argument(prim, scores, OP_WHERE, 2), -INFINITY) &&
           is_number(prim, argument(prim, values, OP_WHERE, 2), 0) &&
           argument(prim, scores, OP_WHERE, 0) == argument(prim, values, OP_WHERE, 0) &&
           is_op(prim, argument(prim, values, OP_WHERE, 1), OP_LOAD);
}

/* Keys that are masked in both ways from some length on add nothing, and need not be visited. */
static bool stop_at_length(const struct dataflow *flow, struct prim *trial)
{
    int *roots = trial->roots;
    if (!absorb_writer(flow, trial, roots[ROOT_RIGHT]) || !masks_both(trial) ||
        !absorb_writer(flow, trial, argument(trial, roots[ROOT_TERM], OP_WHERE, 0)))
        return false;
    int filled = argument(trial, roots[ROOT_TERM], OP_WHERE, 0);
    roots[ROOT_FILLED] = argument(trial, filled, OP_LESS, 1);
    if (!counts_keys(trial, argument(trial, filled, OP_LESS, 0)) ||
        !is_op(trial, roots[ROOT_FILLED], OP_LOAD))
        return false;
    roots[ROOT_TERM] = argument(trial, roots[ROOT_TERM], OP_WHERE, 1);
    roots[ROOT_RIGHT] = argument(trial, roots[ROOT_RIGHT], OP_WHERE, 1);
    prim_prune(trial);
    return trial->exprs[roots[ROOT_FILLED]].dtype == DTYPE_INT32 &&
           stays_along(trial, ROOT_RIGHT, ROLE_ROW) && stays_along(trial, ROOT_FILLED, ROLE_ROW) &&
           stays_along(trial, ROOT_FILLED, ROLE_COLUMN) &&
           stays_along(trial, ROOT_FILLED, ROLE_SERIAL);
}

static bool adopt_if_it_fits(struct dataflow *flow, struct prim *matmul, const struct prim *trial)
{
    bool fits = fits_one_kernel(flow, trial);
    if (fits)
        adopt(flow, matmul, trial);
    return fits;
}

static void try_attention(struct dataflow *flow, struct prim *matmul)
{
    struct trial_prim room, shorter;
    struct prim *trial = trial_from(&room, matmul);
    struct absorbed absorbed = {{matmul}, 1};
    trial->kind = PRIM_ATTENTION;
    trial->roots[ROOT_TERM] = trial->roots[ROOT_LEFT];
    trial->roots[ROOT_LEFT] = NO_EXPR;
    if (!absorb_softmax(flow, trial, &absorbed) || !absorb_product(flow, trial, &absorbed))
        return;
    if (!stop_at_length(flow, trial_from(&shorter, trial)) ||
        !adopt_if_it_fits(flow, matmul, &shorter.prim))
        adopt_if_it_fits(flow, matmul, trial);
}

void fuse_attention(struct dataflow *flow)
{
    for (int place = 0; place < flow->prim_count; place++) {
        struct prim *prim = flow->prims[place];
        if (prim && prim->kind == PRIM_MATMUL && !prim->convolves)
            try_attention(flow, prim);
    }
}
