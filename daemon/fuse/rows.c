#include "fuse/rows.h"

#include "fuse/compose.h"
#include "fuse/trial.h"

static bool is_broadcast(const struct prim *prim, const struct view *view)
{
    for (int dim = 0; dim < prim->rank; dim++)
        if (view->strides[dim] == 0)
            return true;
    return false;
}

/* The latest of a map's loads that spreads something that follows from a reduction, or NULL. */
static const struct view *spread_fold(const struct dataflow *flow, const struct prim *map)
{
    const struct view *best = NULL;
    int latest = NO_ORIGIN;
    for (int i = 0; i < map->expr_count; i++) {
        const struct view *view = &map->exprs[i].view;
        if (!sole_writer(flow, map, i) || !is_broadcast(map, view))
            continue;
        int origin = usage_of(flow, view)->origin;
        if (origin > latest && flow->prims[origin] && flow->prims[origin]->kind == PRIM_REDUCE) {
            best = view;
            latest = origin;
        }
    }
    return best;
}

/* The dimensions along which `spread` stays the same become the row. */
static void turn_into_row(struct prim *prim, const struct view *spread)
{
    int order[MAX_DIMS], count = 0;
    for (int dim = 0; dim < prim->rank; dim++)
        if (spread->strides[dim] != 0)
            order[count++] = dim;
    for (int dim = 0; dim < prim->rank; dim++) {
        if (spread->strides[dim] == 0) {
            prim->dims[dim].role = ROLE_SERIAL;
            order[count++] = dim;
        }
    }
    prim->kind = PRIM_ROW;
    prim->fold_dtype = DTYPE_FLOAT32;
    prim_permute(prim, order);
    prim_simplify(prim);
}

static bool folds_each_row(const struct prim *row, const struct view *view,
                           const struct prim *reduce)
{
    for (int dim = 0; dim < row->rank; dim++)
        if ((view->strides[dim] == 0) != (row->dims[dim].role == ROLE_SERIAL))
            return false;
    return format_of(reduce->fold_dtype)->dtype == DTYPE_FLOAT32 &&
           reduce->exprs[reduce->roots[ROOT_RESULT]].op == OP_FOLDED &&
           prim_extent(reduce, ROLE_SERIAL) == prim_extent(row, ROLE_SERIAL);
}

/* Widens a view of a fold's results to one of `terms`, where each result's would lie together. */
static struct view terms_view(const struct prim *prim, struct view view, struct storage *terms)
{
    int64_t length = prim_extent(prim, ROLE_SERIAL), inner = 1;
    view.storage = terms;
    view.offset *= length;
    for (int dim = prim->rank - 1; dim >= 0; dim--) {
        view.strides[dim] =
            prim->dims[dim].role == ROLE_SERIAL ? inner : view.strides[dim] * length;
        inner *= prim->dims[dim].extent;
    }
    return view;
}

/* The reduction's terms are composed in as if a map had stored them. Later folds come first. */
static bool absorb_fold(struct prim *row, int load, const struct prim *reduce)
{
    struct expr *expr = &row->exprs[load];
    if (row->expr_count == MAX_EXPRS || !folds_each_row(row, &expr->view, reduce))
        return false;
    struct storage terms = {.count = reduce->out.storage->count * prim_extent(row, ROLE_SERIAL)};
    struct prim map = *reduce;
    map.out = terms_view(reduce, reduce->out, &terms);
    map.roots[ROOT_RESULT] = reduce->roots[ROOT_TERM];

    bool prior = row->roots[ROOT_TERM] != NO_EXPR;
    int term = row->roots[prior ? ROOT_PRIOR : ROOT_TERM] = row->expr_count++;
    *(prior ? &row->prior_fold : &row->fold) = reduce->fold;
    row->exprs[term] = *expr;
    row->exprs[term].view = terms_view(row, expr->view, &terms);
    expr->op = prior ? OP_PRIOR : OP_FOLDED;
    expr->view = (struct view){0};
    if (!compose_producer(row, term, &map))
        return false;
    prim_prune(row);
    return true;
}

/* Takes in all that lies between a map and the one or two folds that it spreads. */
static void grow_row(struct dataflow *flow, struct prim *map, const struct view *spread)
{
    struct trial_prim trial, best = {.prim.kind = PRIM_MAP};
    struct prim *row = trial_from(&trial, map);
    struct absorbed absorbed = {{map}, 1};
    turn_into_row(row, spread);
    for (int load; row->roots[ROOT_PRIOR] == NO_EXPR &&
                   (load = next_to_absorb(flow, row, &absorbed, PRIM_REDUCE)) != NO_EXPR;) {
        const struct prim *writer = sole_writer(flow, row, load);
        bool folds = writer->kind == PRIM_REDUCE;
        if (!(folds ? absorb_fold(row, load, writer) : compose_producer(row, load, writer)))
            break;
        absorb(&absorbed, writer);
        if (folds && fits_one_kernel(flow, row))
            trial_from(&best, row);
    }
    if (best.prim.kind == PRIM_ROW)
        adopt(flow, map, &best.prim);
}

void fuse_rows(struct dataflow *flow)
{
    for (int place = flow->prim_count - 1; place >= 0; place--) {
        if (flow->prims[place])
            drop_if_unread(flow, place);
        struct prim *prim = flow->prims[place];
        if (!prim || prim->kind != PRIM_MAP || prim->roots[ROOT_PLACE] != NO_EXPR ||
            prim_only_finds_peaks(prim))
            continue;
        const struct view *spread = spread_fold(flow, prim);
        if (spread)
            grow_row(flow, prim, spread);
    }
}
