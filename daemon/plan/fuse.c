/* Decides which maps are computed where they are read, and which where their operand is made. */
#include <stdlib.h>
#include <string.h>

#include "plan/planner.h"

enum {
    /* Index arithmetic up to this cost is cheaper to repeat than to read. */
    CHEAP_TO_REPEAT = 16,
    /* The arithmetic in one kernel's text. Every client waits while a driver compiles it, and that
     * time grows faster than the text. */
    MAX_CODE_COST = 480,
};

_Static_assert((int)MAX_CODE_COST < (int)LOOPING_COST, "what loops is not fused");

/* A primitive being tried out. */
struct draft {
    struct prim prim;
    struct expr exprs[MAX_EXPRS];
};

static struct prim *draft_from(struct draft *draft, const struct prim *prim)
{
    draft->prim = *prim;
    draft->prim.exprs =
        memcpy(draft->exprs, prim->exprs, (size_t)prim->expr_count * sizeof(struct expr));
    return &draft->prim;
}

/* How much of a dimension stays together however the primitive is cut. */
static int64_t uncut_extent(const struct prim *prim, int dim)
{
    if (prim->dims[dim].role == ROLE_COLUMN)
        return MIN(prim->dims[dim].extent, prim->panel);
    return prim->dims[dim].role == ROLE_SERIAL ? prim->dims[dim].extent : 1;
}

static bool within_reach(const struct planner *planner, const struct prim *prim,
                         const struct view *view)
{
    int64_t reach = MAX(view->span - 1, 0) * view->step;
    for (int i = 0; i < prim->rank; i++)
        reach += (uncut_extent(prim, i) - 1) * llabs(view->strides[i]);
    return reach < longest_reach(planner->limits, view);
}

static int64_t code_cost(const struct prim *prim)
{
    int64_t cost = 0;
    for (int root = 0; root < ROOT_COUNT; root++)
        cost += root_cost(prim, (enum root)root);
    /* A matmul's epilogue is written out for each quad of its tile's row. */
    return prim->kind == PRIM_MATMUL ? cost * prim->tile_columns / 4 : cost;
}

static bool fits_one_kernel(const struct planner *planner, const struct prim *prim)
{
    int uniforms = 32 + 5 * prim->rank; /* For the loops and the result. */
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        uniforms += expr->fault != 0;
        if (!expr_reads(expr))
            continue;
        uniforms += expr_is_uniform(prim, expr) ? 2 : 5 + prim->rank;
        if (!within_reach(planner, prim, &expr->view))
            return false;
    }
    return uniforms <= MAX_UNIFORMS && within_reach(planner, prim, &prim->out) &&
           prim_bindings(prim) <= planner->limits->bindings && code_cost(prim) <= MAX_CODE_COST;
}

static void adopt(struct planner *planner, struct prim *prim, const struct prim *draft)
{
    count_reads(planner, prim, -1);
    struct expr *room = prim->exprs;
    int capacity = prim->expr_capacity;
    if (capacity < draft->expr_count) {
        capacity = MIN(2 * draft->expr_count, MAX_EXPRS);
        room = LOWER_NEW(planner->lowering, struct expr, capacity);
    }
    *prim = *draft;
    prim->exprs = memcpy(room, draft->exprs, (size_t)draft->expr_count * sizeof *room);
    prim->expr_capacity = capacity;
    count_reads(planner, prim, 1);
}

/* The one primitive that writes all that a plain load reads, if nothing else needs it stored. */
static const struct prim *sole_writer(const struct planner *planner, const struct prim *prim,
                                      int load)
{
    const struct expr *expr = &prim->exprs[load];
    if (expr->op != OP_LOAD || load == prim->roots[ROOT_LEFT] || load == prim->roots[ROOT_RIGHT])
        return NULL;
    const struct usage *usage = usage_of(planner, &expr->view);
    if (usage->writers != 1 || usage->exported || expr->view.storage->source != SOURCE_COMPUTED)
        return NULL;
    const struct prim *writer = planner->prims[usage->writer];
    return writer->roots[ROOT_PLACE] == NO_EXPR ? writer : NULL;
}

static bool worth_inlining(const struct planner *planner, const struct prim *prim, int load)
{
    const struct prim *writer = sole_writer(planner, prim, load);
    if (!writer || writer->kind != PRIM_MAP)
        return false;
    const struct usage *usage = usage_of(planner, &writer->out);
    bool read_once = usage->reads <= writer->out.storage->count;
    if (usage->pure_cost != NOT_PURE)
        return read_once || usage->pure_cost <= CHEAP_TO_REPEAT;
    return read_once && usage->constant == usage_of(planner, &prim->out)->constant;
}

/* The load worth inlining whose writer comes last before `limit`, or NO_EXPR. */
static int next_candidate(const struct planner *planner, const struct prim *prim, int limit)
{
    int best = NO_EXPR, latest = -1;
    for (int i = 0; i < prim->expr_count; i++) {
        if (!worth_inlining(planner, prim, i))
            continue;
        int writer = usage_of(planner, &prim->exprs[i].view)->writer;
        if (writer < limit && writer > latest) {
            best = i;
            latest = writer;
        }
    }
    return best;
}

/* Latest first, so that both arms of a diamond are in before its tip is judged. */
static void inline_producers(struct planner *planner, int place)
{
    struct prim *prim = planner->prims[place];
    struct draft draft;
    for (int load, limit = place; (load = next_candidate(planner, prim, limit)) != NO_EXPR;) {
        limit = usage_of(planner, &prim->exprs[load].view)->writer;
        if (!compose_producer(draft_from(&draft, prim), load, planner->prims[limit]) ||
            !fits_one_kernel(planner, &draft.prim))
            continue;
        adopt(planner, prim, &draft.prim);
        drop_if_unread(planner, limit++);
    }
}

static bool become_epilogue(struct planner *planner, struct prim *map, int load)
{
    const struct prim *writer = sole_writer(planner, map, load);
    if (!writer || writer->kind == PRIM_MAP)
        return false;
    const struct usage *usage = usage_of(planner, &writer->out);
    if (usage->readers != 1 || usage->constant != usage_of(planner, &map->out)->constant)
        return false;
    struct draft joined, consumer;
    if (!compose_consumer(draft_from(&joined, writer), draft_from(&consumer, map), load) ||
        !fits_one_kernel(planner, &joined.prim))
        return false;
    /* A matmul also finishes columns past its last, whose sums must not raise a fault. */
    if (writer->kind == PRIM_MATMUL && prim_has_faults(map))
        return false;
    adopt(planner, map, &joined.prim);
    drop_if_unread(planner, usage->writer);
    return true;
}

static void join_producer(struct planner *planner, struct prim *prim)
{
    if (prim->kind != PRIM_MAP || prim->roots[ROOT_PLACE] != NO_EXPR)
        return;
    for (int load = 0; load < prim->expr_count; load++)
        if (become_epilogue(planner, prim, load))
            return;
}

void fuse_prims(struct planner *planner)
{
    for (int place = planner->prim_count - 1; place >= 0; place--)
        if (planner->prims[place])
            inline_producers(planner, place);
    for (int place = 0; place < planner->prim_count; place++)
        if (planner->prims[place])
            join_producer(planner, planner->prims[place]);
}
