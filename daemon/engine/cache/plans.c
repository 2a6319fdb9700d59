#include <assert.h>
#include <stdlib.h>

#include "engine/internal.h"

enum {
    MAX_GROUP_PLANS = 512
};
#define MAX_GROUP_BYTES (32 * MIB)

/* The plans of one model, or of all single ops. Each group has a quota. */
struct plan_group {
    struct hash graph;         /* Or SINGLE_OPS. */
    struct cached_plan *plans; /* The stalest first. */
    size_t count, bytes;
    size_t weight_bytes;
    uint64_t weighed_at; /* The engine's `weight_changes` when that was counted. */
    struct plan_group *prev, *next;
};

static size_t host_bytes(const struct cached_plan *cached)
{
    const struct plan *plan = cached->plan;
    return plan->arena.bytes + (plan->graph->is_model ? 0 : plan->graph->arena.bytes);
}

static struct plan_group *find_group(const struct engine *engine, struct hash graph)
{
    struct plan_group *group = engine->groups;
    while (group && !hash_equal(group->graph, graph))
        group = group->next;
    return group;
}

static void destroy(struct cached_plan *cached)
{
    plan_free(cached->plan);
    free(cached->weights);
    free(cached->borrowed);
    free(cached);
}

void cache_release(struct engine *engine, struct cached_plan *cached)
{
    if (!cached || --cached->references > 0)
        return;
    weights_release(engine, cached);
    destroy(cached);
}

static void drop(struct engine *engine, struct cached_plan *cached)
{
    struct plan_group *group = cached->group;
    assert(engine->plans);
    HASH_DELETE(hh, engine->plans, cached);
    DL_DELETE(group->plans, cached);
    group->bytes -= host_bytes(cached);
    engine->plan_bytes -= host_bytes(cached);
    if (--group->count == 0) {
        DL_DELETE(engine->groups, group);
        free(group);
    }
    engine->stats.plans_cached--;
    cache_release(engine, cached);
}

static bool drop_stalest(struct engine *engine)
{
    for (struct plan_group *group = engine->groups; group; group = group->next) {
        for (struct cached_plan *cached = group->plans; cached; cached = cached->next) {
            if (cached->references == 1) {
                drop(engine, cached);
                return true;
            }
        }
    }
    return false;
}

static struct cached_plan *wrap(struct plan *plan, struct hash key)
{
    struct cached_plan *cached = calloc(1, sizeof *cached);
    if (!cached) {
        plan_free(plan);
        return NULL;
    }
    size_t regions = (size_t)plan->region_count + 1;
    *cached = (struct cached_plan){key, 1, .plan = plan,
                                   .weights = calloc(regions, sizeof(struct weight *)),
                                   .borrowed = calloc(regions, sizeof(int))};
    if (!cached->weights || !cached->borrowed) {
        destroy(cached);
        return NULL;
    }
    for (int i = 0; i < plan->region_count; i++)
        if (plan->regions[i].kind == REGION_WEIGHT && plan->regions[i].bound)
            cached->weight_bytes += plan->regions[i].bytes;
    return cached;
}

/* Without memory for this the plan is simply not kept. */
static void remember(struct engine *engine, struct cached_plan *cached)
{
    const struct graph *graph = cached->plan->graph;
    struct hash owner = graph->is_model ? graph->hash : SINGLE_OPS;
    struct plan_group *found = find_group(engine, owner);
    struct plan_group *group = found ? found : calloc(1, sizeof *group);
    if (group)
        HASH_ADD(hh, engine->plans, key, sizeof cached->key, cached);
    if (!group || !HASH_ADDED(cached)) {
        free(found ? NULL : group);
        return;
    }
    if (!found) {
        group->graph = owner;
        DL_APPEND(engine->groups, group);
    }
    cached->group = group;
    cached->references++;
    DL_APPEND(group->plans, cached);
    group->count++;
    group->bytes += host_bytes(cached);
    engine->plan_bytes += host_bytes(cached);
    engine->stats.plans_cached++;
    weights_ready(engine, cached); /* Before their other holders go. */
    while (group->plans != cached &&
           (group->count > MAX_GROUP_PLANS || group->bytes > MAX_GROUP_BYTES))
        drop(engine, group->plans);
    while (engine->plan_bytes > MAX(engine->plan_limit, MAX_GROUP_BYTES) && drop_stalest(engine))
        continue;
}

static void mark_fresh(struct engine *engine, struct cached_plan *cached)
{
    struct plan_group *group = cached->group;
    DL_DELETE(group->plans, cached);
    DL_APPEND(group->plans, cached);
    DL_DELETE(engine->groups, group);
    DL_APPEND(engine->groups, group);
}

struct cached_plan *cache_get(struct engine *engine, struct task *task,
                              const struct segment_start *start)
{
    struct cached_plan *cached;
    HASH_FIND(hh, engine->plans, &task->key, sizeof task->key, cached);
    if (cached) {
        engine->stats.plan_hits++;
        mark_fresh(engine, cached);
        cached->references++;
        return cached;
    }
    struct device_limits limits = *engine->limits;
    limits.variants = task->variants;
    limits.plain = task->plain;
    struct plan *plan = plan_build(start, &limits, &task->error);
    if (!plan)
        return NULL;
    engine->stats.plans_built++;
    cached = wrap(plan, task->key);
    if (cached)
        remember(engine, cached);
    else
        error_no_memory(&task->error);
    return cached;
}

/* Tasks that wait hold their plans, and must not thereby keep others waiting. */
static bool strip_waiting(struct engine *engine)
{
    for (struct cached_plan *cached = engine->plans; cached; cached = cached->hh.next) {
        if (cached->batches > 0)
            continue;
        size_t before = engine->stats.device_bytes;
        weights_release(engine, cached);
        cached->next_weight = cached->borrowed_count = 0;
        if (engine->stats.device_bytes < before)
            return true;
    }
    return false;
}

bool cache_evict(struct engine *engine)
{
    return drop_stalest(engine) || strip_waiting(engine);
}

void cache_clear(struct engine *engine)
{
    while (engine->plans)
        drop(engine, engine->plans);
}

void engine_forget(struct engine *engine, struct hash graph)
{
    for (struct plan_group *group; (group = find_group(engine, graph));)
        drop(engine, group->plans);
    memory_settle(engine);
}

static size_t weigh(const struct engine *engine, const struct plan_group *group)
{
    struct weight *weight, *next;
    HASH_ITER(hh, engine->weights, weight, next)
        weight->counted = false;
    size_t bytes = 0;
    for (const struct cached_plan *cached = group->plans; cached; cached = cached->next) {
        for (int i = 0; i < cached->next_weight; i++) {
            weight = cached->weights[i];
            if (weight && !weight->counted) {
                bytes += weight->buffer.bytes;
                weight->counted = true;
            }
        }
    }
    return bytes;
}

size_t engine_graph_bytes(const struct engine *engine, struct hash graph)
{
    struct plan_group *group = find_group(engine, graph);
    if (!group)
        return 0;
    if (group->weighed_at != engine->weight_changes)
        group->weight_bytes = weigh(engine, group);
    group->weighed_at = engine->weight_changes;
    return group->weight_bytes;
}
