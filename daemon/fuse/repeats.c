#include "fuse/repeats.h"

#include <string.h>

enum {
    LARGEST_KEPT = 1 << 16, /* Elements. The first result lives until its last repeat's readers. */
    REMEMBERED = 64,        /* Maps: a few layers' worth. */
};

static bool is_scattered(const struct prim *prim)
{
    return prim->roots[ROOT_PLACE] != NO_EXPR;
}

/* The result of one map, all of whose operands stay as they are. */
static bool may_merge(const struct dataflow *flow, const struct prim *prim, const bool *scattered)
{
    const struct usage *usage = usage_of(flow, &prim->out);
    if (prim->kind != PRIM_MAP || is_scattered(prim) || usage->writers != 1 || usage->exported ||
        usage->constant)
        return false;
    for (int i = 0; i < prim->expr_count; i++)
        if (expr_reads(&prim->exprs[i]) && scattered[prim->exprs[i].view.storage->id])
            return false;
    return true;
}

/* Each use of a number or of a range has a storage of its own. */
static bool hold_the_same(const struct storage *a, const struct storage *b)
{
    if (a == b)
        return true;
    if (a->source != b->source || a->dtype != b->dtype || a->count != b->count)
        return false;
    return a->source == SOURCE_INDEX || (a->source == SOURCE_HOST && a->count == 1 &&
                                         memcmp(a->data, b->data, dtype_size(a->dtype)) == 0);
}

static bool walk_alike(const struct view *a, const struct view *b, int rank)
{
    return a->offset == b->offset && a->span == b->span && a->step == b->step &&
           memcmp(a->strides, b->strides, (size_t)rank * sizeof *a->strides) == 0;
}

/* Their faults may differ: the earlier one is met first, and only the first is reported. */
static bool same_expr(const struct expr *a, const struct expr *b, int rank)
{
    return a->op == b->op && a->dtype == b->dtype && a->fill.i == b->fill.i &&
           !a->fault == !b->fault && memcmp(a->args, b->args, sizeof a->args) == 0 &&
           (!expr_reads(a) || (hold_the_same(a->view.storage, b->view.storage) &&
                               walk_alike(&a->view, &b->view, rank)));
}

static bool same_map(const struct prim *a, const struct prim *b)
{
    bool same = a->rank == b->rank && a->expr_count == b->expr_count &&
                memcmp(a->roots, b->roots, sizeof a->roots) == 0 &&
                a->out.storage->dtype == b->out.storage->dtype &&
                a->out.storage->count == b->out.storage->count &&
                walk_alike(&a->out, &b->out, a->rank);
    for (int dim = 0; same && dim < a->rank; dim++)
        same = a->dims[dim].extent == b->dims[dim].extent;
    for (int i = 0; same && i < a->expr_count; i++)
        same = same_expr(&a->exprs[i], &b->exprs[i], a->rank);
    return same;
}

/* The maps that were last met or repeated, the latest first. */
struct recent_maps {
    const struct prim *maps[REMEMBERED];
    int count;
};

/* Gives the earliest that is the same, which may be the map itself. */
static const struct prim *recall(struct recent_maps *recent, const struct prim *map)
{
    int at = 0;
    while (at < recent->count && !same_map(recent->maps[at], map))
        at++;
    if (at < recent->count)
        map = recent->maps[at];
    else if (recent->count < REMEMBERED)
        recent->count++;
    for (at = MIN(at, REMEMBERED - 1); at > 0; at--)
        recent->maps[at] = recent->maps[at - 1];
    return recent->maps[0] = map;
}

static void redirect_reads(struct dataflow *flow, struct prim *prim, struct storage **firsts)
{
    count_reads(flow, prim, -1);
    for (struct expr *expr = prim->exprs; expr < prim->exprs + prim->expr_count; expr++)
        if (expr_reads(expr) && firsts[expr->view.storage->id])
            expr->view.storage = firsts[expr->view.storage->id];
    count_reads(flow, prim, 1);
}

static bool is_small(const struct dataflow *flow, const struct prim *map)
{
    (void)flow;
    return map->out.storage->count <= LARGEST_KEPT;
}

static bool is_pinned(const struct dataflow *flow, const struct prim *map)
{
    const struct usage *usage = usage_of(flow, &map->out);
    return usage->pins == usage->readers;
}

static void merge_those(struct dataflow *flow,
                        bool (*wanted)(const struct dataflow *, const struct prim *))
{
    struct lowering *lowering = flow->lowering;
    struct storage **firsts = LOWER_NEW(lowering, struct storage *, lowering->storage_count);
    bool *scattered = LOWER_NEW(lowering, bool, lowering->storage_count);
    for (int place = 0; place < flow->prim_count; place++)
        if (flow->prims[place] && is_scattered(flow->prims[place]))
            scattered[flow->prims[place]->out.storage->id] = true;
    struct recent_maps recent = {.count = 0};
    for (int place = 0; place < flow->prim_count; place++) {
        struct prim *prim = flow->prims[place];
        if (!prim)
            continue;
        redirect_reads(flow, prim, firsts);
        const struct prim *first =
            wanted(flow, prim) && may_merge(flow, prim, scattered) ? recall(&recent, prim) : prim;
        if (first == prim)
            continue;
        firsts[prim->out.storage->id] = first->out.storage;
        count_reads(flow, prim, -1);
        flow->prims[place] = NULL;
    }
}

void merge_repeats(struct dataflow *flow)
{
    merge_those(flow, is_small);
}

void merge_repeated_factors(struct dataflow *flow)
{
    merge_those(flow, is_pinned);
}
