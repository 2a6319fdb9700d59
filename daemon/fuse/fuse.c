#include "fuse/fuse.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/kernel.h"
#include "fuse/compose.h"

enum {
    /* Index arithmetic up to this cost is cheaper to repeat than to read. */
    CHEAP_TO_REPEAT = 16,
    /* The arithmetic in one kernel's text. Every client waits while a driver compiles it, and that
     * time grows faster than the text. */
    MAX_CODE_COST = 480,
};

_Static_assert((int)MAX_CODE_COST < (int)LOOPING_COST, "what loops is not fused");

/* A primitive being tried out. */
struct trial_prim {
    struct prim prim;
    struct expr exprs[MAX_EXPRS];
};

static struct prim *trial_from(struct trial_prim *trial, const struct prim *prim)
{
    trial->prim = *prim;
    trial->prim.exprs =
        memcpy(trial->exprs, prim->exprs, (size_t)prim->expr_count * sizeof(struct expr));
    return &trial->prim;
}

/* How much of a dimension stays together however the primitive is cut. */
static int64_t uncut_extent(const struct prim *prim, int dim)
{
    if (prim->dims[dim].role == ROLE_COLUMN)
        return MIN(prim->dims[dim].extent, prim->panel);
    return prim->dims[dim].role == ROLE_SERIAL ? prim->dims[dim].extent : 1;
}

static bool within_reach(const struct dataflow *flow, const struct prim *prim,
                         const struct view *view)
{
    int64_t reach = MAX(view->span - 1, 0) * view->step;
    for (int i = 0; i < prim->rank; i++)
        reach += (uncut_extent(prim, i) - 1) * llabs(view->strides[i]);
    return reach < longest_reach(flow->lowering, view);
}

static int64_t code_cost(const struct dataflow *flow, const struct prim *prim)
{
    int64_t cost = 0;
    for (int root = 0; root < ROOT_COUNT; root++)
        cost += root_cost(prim, (enum root)root);
    return prim->kernel ? cost * prim->kernel->epilogue_copies(prim, flow->limits) : cost;
}

static bool fits_one_kernel(const struct dataflow *flow, const struct prim *prim)
{
    int uniforms = 32 + 5 * prim->rank; /* For the loops and the result. */
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        uniforms += expr->fault != 0;
        if (!expr_reads(expr))
            continue;
        uniforms += expr_is_uniform(prim, expr) ? 2 : 5 + prim->rank;
        if (!within_reach(flow, prim, &expr->view))
            return false;
    }
    return uniforms <= MAX_UNIFORMS && within_reach(flow, prim, &prim->out) &&
           prim_bindings(prim) <= flow->limits->bindings && code_cost(flow, prim) <= MAX_CODE_COST;
}

static void adopt(struct dataflow *flow, struct prim *prim, const struct prim *trial)
{
    count_reads(flow, prim, -1);
    struct expr *room = prim->exprs;
    int capacity = prim->expr_capacity;
    if (capacity < trial->expr_count) {
        capacity = MIN(2 * trial->expr_count, MAX_EXPRS);
        room = LOWER_NEW(flow->lowering, struct expr, capacity);
    }
    *prim = *trial;
    prim->exprs = memcpy(room, trial->exprs, (size_t)trial->expr_count * sizeof *room);
    prim->expr_capacity = capacity;
    count_reads(flow, prim, 1);
}

/* The one primitive that writes all that a plain load reads, if nothing else needs it stored. */
static const struct prim *sole_writer(const struct dataflow *flow, const struct prim *prim,
                                      int load)
{
    const struct expr *expr = &prim->exprs[load];
    if (expr->op != OP_LOAD || load == prim->roots[ROOT_LEFT] || load == prim->roots[ROOT_RIGHT])
        return NULL;
    const struct usage *usage = usage_of(flow, &expr->view);
    if (usage->writers != 1 || usage->exported || expr->view.storage->source != SOURCE_COMPUTED)
        return NULL;
    const struct prim *writer = flow->prims[usage->writer];
    return writer->roots[ROOT_PLACE] == NO_EXPR ? writer : NULL;
}

static bool worth_inlining(const struct dataflow *flow, const struct prim *prim, int load)
{
    const struct prim *writer = sole_writer(flow, prim, load);
    if (!writer || writer->kind != PRIM_MAP)
        return false;
    const struct usage *usage = usage_of(flow, &writer->out);
    bool read_once = usage->reads <= writer->out.storage->count;
    if (usage->pure_cost != NOT_PURE)
        return read_once || usage->pure_cost <= CHEAP_TO_REPEAT;
    return read_once && usage->constant == usage_of(flow, &prim->out)->constant;
}

/* The load worth inlining whose writer comes last before `limit`, or NO_EXPR. */
static int next_candidate(const struct dataflow *flow, const struct prim *prim, int limit)
{
    int best = NO_EXPR, latest = -1;
    for (int i = 0; i < prim->expr_count; i++) {
        if (!worth_inlining(flow, prim, i))
            continue;
        int writer = usage_of(flow, &prim->exprs[i].view)->writer;
        if (writer < limit && writer > latest) {
            best = i;
            latest = writer;
        }
    }
    return best;
}

/* Latest first, so that both arms of a diamond are in before its tip is judged. */
static void inline_producers(struct dataflow *flow, int place)
{
    struct prim *prim = flow->prims[place];
    struct trial_prim trial;
    for (int load, limit = place; (load = next_candidate(flow, prim, limit)) != NO_EXPR;) {
        limit = usage_of(flow, &prim->exprs[load].view)->writer;
        if (!compose_producer(trial_from(&trial, prim), load, flow->prims[limit]) ||
            !fits_one_kernel(flow, &trial.prim))
            continue;
        adopt(flow, prim, &trial.prim);
        drop_if_unread(flow, limit++);
    }
}

static bool become_epilogue(struct dataflow *flow, struct prim *map, int load)
{
    const struct prim *writer = sole_writer(flow, map, load);
    if (!writer || writer->kind == PRIM_MAP)
        return false;
    const struct usage *usage = usage_of(flow, &writer->out);
    if (usage->readers != 1 || usage->constant != usage_of(flow, &map->out)->constant)
        return false;
    struct trial_prim joined, consumer;
    if (!compose_consumer(trial_from(&joined, writer), trial_from(&consumer, map), load) ||
        !fits_one_kernel(flow, &joined.prim))
        return false;
    /* A matmul also finishes columns past its last, whose sums must not raise a fault. */
    if (writer->kind == PRIM_MATMUL && prim_has_faults(map))
        return false;
    adopt(flow, map, &joined.prim);
    drop_if_unread(flow, usage->writer);
    return true;
}

static void join_producer(struct dataflow *flow, struct prim *prim)
{
    if (prim->kind != PRIM_MAP || prim->roots[ROOT_PLACE] != NO_EXPR)
        return;
    for (int load = 0; load < prim->expr_count; load++)
        if (become_epilogue(flow, prim, load))
            return;
}

void fuse_prims(struct dataflow *flow)
{
    for (int place = flow->prim_count - 1; place >= 0; place--)
        if (flow->prims[place])
            inline_producers(flow, place);
    for (int place = 0; place < flow->prim_count; place++)
        if (flow->prims[place])
            join_producer(flow, flow->prims[place]);
}
