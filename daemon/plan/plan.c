/* Runs the passes in order. */
#include <stdlib.h>
#include <string.h>

#include "plan/planner.h"
#include "proto/util/size.h"

#define PLANNING_MEMORY (512 * MIB)

static const char *keep_text(struct lowering *lowering, const char *text)
{
    return lower_keep(lowering, text, strlen(text) + 1, 1);
}

static void keep_faults(struct lowering *lowering, struct plan *plan)
{
    plan->fault_count = lowering->fault_count;
    plan->faults = LOWER_KEEP(lowering, struct fault, plan->fault_count);
    for (int i = 0; i < plan->fault_count; i++)
        plan->faults[i] = (struct fault){keep_text(lowering, lowering->faults[i].before),
                                         keep_text(lowering, lowering->faults[i].after),
                                         lowering->faults[i].wants_plain};
}

static void export_end(struct planner *planner, const struct segment_end *end)
{
    struct plan *plan = planner->plan;
    plan->checkpoint = end->checkpoint;
    plan->results = LOWER_KEEP(planner->lowering, struct export, end->result_count);
    plan->carried = LOWER_KEEP(planner->lowering, struct export, end->carried_count);
    for (; plan->result_count < end->result_count; plan->result_count++)
        plan->results[plan->result_count] = export_value(planner, end->results[plan->result_count]);
    for (; plan->carried_count < end->carried_count; plan->carried_count++)
        plan->carried[plan->carried_count] =
            export_storage(planner, end->carried[plan->carried_count]);
}

static void run_passes(struct planner *planner, const struct segment_start *start)
{
    struct lowering *lowering = planner->lowering;
    struct plan *plan = planner->plan;
    struct segment_end end = lower_segment(lowering, start);
    lowering->context = NULL;
    survey_prims(planner, &end);
    fuse_prims(planner);

    plan->regions = LOWER_NEW(lowering, struct region, lowering->storage_count + 1);
    planner->last_link = &plan->dispatches;
    for (int place = 0; place < planner->prim_count; place++)
        if (planner->prims[place])
            dispatch_prim(planner, planner->prims[place]);
    export_end(planner, &end);
    place_regions(planner);
    place_barriers(plan);
    plan->regions =
        lower_keep(lowering, plan->regions, (size_t)plan->region_count, sizeof *plan->regions);
    if (plan->status != NO_REGION)
        keep_faults(lowering, plan);
}

static bool try_passes(struct planner *planner, const struct segment_start *start)
{
    if (setjmp(*planner->lowering->escape))
        return false;
    run_passes(planner, start);
    return true;
}

struct plan *plan_build(const struct segment_start *start, const struct device_limits *limits,
                        struct error *error)
{
    struct plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        error_no_memory(error);
        return NULL;
    }
    plan->arena.limit = PLANNING_MEMORY;
    plan->graph = graph_retain(start->graph);
    plan->status = NO_REGION;
    jmp_buf escape;
    struct lowering lowering = {.arena.limit = PLANNING_MEMORY,
                                .escape = &escape,
                                .kept = &plan->arena,
                                .limits = limits,
                                .error = error};
    struct planner planner = {&lowering, limits, plan};
    bool built = try_passes(&planner, start);
    arena_free(&lowering.arena);
    if (built)
        return plan;
    plan_free(plan);
    return NULL;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    graph_release(plan->graph);
    arena_free(&plan->arena);
    free(plan);
}
