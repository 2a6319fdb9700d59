#include "fuse/fuse.h"

#include "codegen/launch.h"
#include "fuse/compose.h"
#include "fuse/trial.h"

enum {
    /* Index arithmetic up to this cost is cheaper to repeat than to read. */
    CHEAP_TO_REPEAT = 16,
    /* Each reader has its own copy of the code. */
    COSTLIEST_REPEATED = 64,
};

static bool is_read_in_each_pass(const struct prim *row, int load)
{
    bool in_prior[MAX_EXPRS], in_term[MAX_EXPRS];
    prim_reach(row, row->roots[ROOT_PRIOR], in_prior);
    prim_reach(row, row->roots[ROOT_TERM], in_term);
    return in_prior[load] || in_term[load];
}

/* Whether computing a map anew for each read takes less than its own dispatch would. */
static bool cheaper_than_a_dispatch(const struct dataflow *flow, const struct prim *map)
{
    const struct usage *usage = usage_of(flow, &map->out);
    int cost = root_cost(map, ROOT_RESULT) + ACCESS_COST * (prim_bindings(map) - 1);
    int64_t turns =
        map->rank == 0 ? usage->reads / LANES : usage->reads; /* Lanes share a scalar. */
    return usage->pins == 0 && !usage->constant && cost <= COSTLIEST_REPEATED &&
           turns <= flow->limits->dispatch_work / MAX(cost, 1);
}

static bool worth_inlining(const struct dataflow *flow, const struct prim *prim, int load,
                           bool repeating)
{
    const struct prim *writer = sole_writer(flow, prim, load);
    if (!writer || writer->kind != PRIM_MAP)
        return false;
    const struct usage *usage = usage_of(flow, &writer->out);
    bool read_once = usage->reads <= writer->out.storage->count;
    if (prim->kind == PRIM_ROW && is_read_in_each_pass(prim, load))
        read_once &= repeating && root_cost(writer, ROOT_RESULT) <= CHEAP_TO_REPEAT;
    if (usage->pure_cost != NOT_PURE)
        return read_once || usage->pure_cost <= CHEAP_TO_REPEAT;
    /* A kernel with a layout is slow to compile, so its text must not depend on sizes. */
    read_once |= repeating && !prim->kernel && cheaper_than_a_dispatch(flow, writer);
    return read_once && usage->constant == usage_of(flow, &prim->out)->constant;
}

/* The load worth inlining whose writer comes last before `limit`, or NO_EXPR. */
static int next_candidate(const struct dataflow *flow, const struct prim *prim, int limit,
                          bool repeating)
{
    int best = NO_EXPR, latest = -1;
    for (int i = 0; i < prim->expr_count; i++) {
        if (!worth_inlining(flow, prim, i, repeating))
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
static void inline_producers(struct dataflow *flow, int place, bool repeating)
{
    struct prim *prim = flow->prims[place];
    struct trial_prim trial;
    for (int load, limit = place;
         (load = next_candidate(flow, prim, limit, repeating)) != NO_EXPR;) {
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
    /* Only a reduction's kernels finish nothing but its true results, as a scatter needs. */
    if (map->roots[ROOT_PLACE] != NO_EXPR && writer->kind != PRIM_REDUCE)
        return false;
    const struct usage *usage = usage_of(flow, &writer->out);
    if (usage->readers != 1 || usage->constant != usage_of(flow, &map->out)->constant)
        return false;
    struct trial_prim joined, consumer;
    if (!compose_consumer(trial_from(&joined, writer), trial_from(&consumer, map), load) ||
        !fits_one_kernel(flow, &joined.prim))
        return false;
    /* A matmul also finishes columns past its last, whose sums must not raise a fault. */
    if (writer->roots[ROOT_RIGHT] != NO_EXPR && prim_has_faults(map))
        return false;
    adopt(flow, map, &joined.prim);
    drop_if_unread(flow, usage->writer);
    return true;
}

static void join_producer(struct dataflow *flow, struct prim *prim)
{
    if (prim->kind != PRIM_MAP || prim_only_finds_peaks(prim))
        return;
    for (int load = 0; load < prim->expr_count; load++)
        if (become_epilogue(flow, prim, load))
            return;
}

static void fuse_once(struct dataflow *flow, bool repeating)
{
    for (int place = flow->prim_count - 1; place >= 0; place--)
        if (flow->prims[place])
            inline_producers(flow, place, repeating);
    for (int place = 0; place < flow->prim_count; place++)
        if (flow->prims[place])
            join_producer(flow, flow->prims[place]);
}

/* A map is computed more than once only if it could not become an epilogue. */
void fuse_prims(struct dataflow *flow)
{
    fuse_once(flow, false);
    fuse_once(flow, true);
}

static int64_t results_of(const struct prim *prim)
{
    return prim_size(prim) / (prim_stores_throughout(prim) ? 1 : prim_extent(prim, ROLE_SERIAL));
}

void fuse_peaks(struct dataflow *flow)
{
    for (int place = 0; place < flow->prim_count; place++) {
        const struct prim *map = flow->prims[place];
        if (!map || !prim_only_finds_peaks(map) || map->expr_count > 1 ||
            !sole_writer(flow, map, 0))
            continue;
        const struct usage *usage = usage_of(flow, &map->exprs[0].view);
        struct prim *writer = flow->prims[usage->writer];
        struct trial_prim trial;
        trial_from(&trial, writer)->peaks = map->peaks;
        if (writer->peaks.storage || usage->constant || !walks_in_order(map, &map->exprs[0].view) ||
            prim_size(map) != results_of(writer) || !fits_one_kernel(flow, &trial.prim))
            continue;
        writer->peaks = map->peaks;
        count_reads(flow, map, -1);
        flow->prims[place] = NULL;
    }
}
