#include "plan/passes.h"

#include <stdlib.h>
#include <string.h>

#include "fuse/attention.h"
#include "fuse/fuse.h"
#include "fuse/projections.h"
#include "fuse/relocate.h"
#include "fuse/repeats.h"
#include "fuse/rows.h"
#include "fuse/update.h"
#include "fuse/weights/decoding.h"
#include "fuse/weights/ties.h"
#include "kernels/table.h"
#include "ops/ops.h"
#include "plan/dispatch.h"
#include "plan/place.h"
#include "plan/print.h"
#include "plan/region.h"
#include "proto/util/size.h"
#include "walk/walk.h"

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

static struct segment_end make_dataflow(struct dataflow *flow, const struct segment_start *start,
                                        FILE *trace)
{
    struct lowering *lowering = flow->lowering;
    struct segment_end end = lower_segment(lowering, start, ops_find);
    lowering->context = NULL;
    if (trace)
        print_lowered(trace, lowering);
    survey_prims(flow, &end);
    fuse_rows(flow);
    survey_prims(flow, &end);
    fuse_attention(flow);
    survey_prims(flow, &end);
    merge_repeated_factors(flow);
    fuse_decoding(flow);
    survey_prims(flow, &end);
    merge_projections(flow);
    lay_out_operands(lowering, flow->limits);
    survey_prims(flow, &end);
    if (tie_tables(flow))
        survey_prims(flow, &end);
    fuse_prims(flow);
    relocate_storages(flow);
    merge_repeats(flow);
    update_ports(flow);
    fuse_peaks(flow);
    if (trace)
        print_fused(trace, flow);
    return end;
}

static void run_passes(struct planner *planner, const struct segment_start *start, FILE *trace)
{
    struct lowering *lowering = planner->lowering;
    struct dataflow *flow = &planner->flow;
    struct plan *plan = planner->plan;
    struct segment_end end = make_dataflow(flow, start, trace);

    plan->regions = LOWER_NEW(lowering, struct region, lowering->storage_count + 1);
    planner->regions = LOWER_NEW(lowering, int, lowering->storage_count);
    planner->last_link = &plan->dispatches;
    for (int place = 0; place < flow->prim_count; place++)
        if (flow->prims[place])
            dispatch_prim(planner, flow->prims[place]);
    export_end(planner, &end);
    place_regions(planner);
    place_barriers(plan);
    plan->regions =
        lower_keep(lowering, plan->regions, (size_t)plan->region_count, sizeof *plan->regions);
    if (plan->status != NO_REGION)
        keep_faults(lowering, plan);
}

static bool try_passes(struct planner *planner, const struct segment_start *start, FILE *trace)
{
    if (setjmp(*planner->lowering->escape))
        return false;
    run_passes(planner, start, trace);
    return true;
}

static struct lowering_options lowering_options(const struct segment_start *start,
                                                const struct device_limits *limits)
{
    return (struct lowering_options){
        .operand_bytes = limits->binding_bytes,
        .winograd = limits->variants.of[CHOICE_WINDOWS] == WINDOWS_WINOGRAD,
        .plain = limits->plain,
        .donates = start->donates,
    };
}

struct plan *plan_trace(const struct segment_start *start, const struct device_limits *limits,
                        FILE *trace, struct error *error)
{
    struct plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        error_no_memory(error);
        return NULL;
    }
    plan->arena.limit = start->memory_limit ? start->memory_limit : PLANNING_MEMORY;
    plan->graph = graph_retain(start->graph);
    plan->status = NO_REGION;
    jmp_buf escape;
    struct lowering lowering = {.arena.limit = plan->arena.limit,
                                .escape = &escape,
                                .kept = &plan->arena,
                                .options = lowering_options(start, limits),
                                .error = error};
    struct planner planner = {&lowering, limits, plan, .flow = {&lowering, limits},
                              .codegen = {&lowering}};
    bool built = try_passes(&planner, start, trace);
    arena_free(&lowering.arena);
    if (built)
        return plan;
    plan_free(plan);
    return NULL;
}

struct plan *plan_build(const struct segment_start *start, const struct device_limits *limits,
                        struct error *error)
{
    return plan_trace(start, limits, NULL, error);
}
