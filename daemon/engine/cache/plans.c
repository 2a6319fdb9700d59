#include "engine/cache/plans.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/cache/planning.h"
#include "plan/passes.h"

enum {
    MAX_GROUP_PLANS = 512,
    MAX_PLANNING_THREADS = 4,
};
#define MAX_GROUP_BYTES (32 * MIB)
/* Planning's time follows its memory. A plan that needs more than this goes to another thread. */
#define SMALL_PLAN_BYTES (1 * MIB)

/* The plans of one model, or of all single ops. Each group has a quota. */
struct plan_group {
    struct hash graph;         /* Or zeros. */
    struct cached_plan *plans; /* The stalest first. */
    size_t count, bytes;
    size_t weight_bytes;
    uint64_t weighed_at; /* The weight cache's `changes` when that was counted. */
    struct plan_group *prev, *next;
};

static size_t host_bytes(const struct cached_plan *cached)
{
    const struct plan *plan = cached->plan;
    return plan->arena.bytes + (plan->graph->is_model ? 0 : plan->graph->arena.bytes);
}

static struct plan_group *find_group(const struct plan_cache *cache, struct hash graph)
{
    struct plan_group *group = cache->groups;
    while (group && !hash_equal(group->graph, graph))
        group = group->next;
    return group;
}

void cached_plan_release(struct cached_plan *cached)
{
    if (!cached || --cached->references > 0)
        return;
    weights_destroy(&cached->weights);
    plan_free(cached->plan);
    free(cached->failure);
    free(cached);
}

static void drop(struct plan_cache *cache, struct cached_plan *cached)
{
    struct plan_group *group = cached->group;
    assert(cache->table);
    HASH_DELETE(hh, cache->table, cached);
    DL_DELETE(group->plans, cached);
    group->bytes -= host_bytes(cached);
    cache->bytes -= host_bytes(cached);
    if (--group->count == 0) {
        DL_DELETE(cache->groups, group);
        free(group);
    }
    cache->count--;
    cached_plan_release(cached);
}

static bool drop_stalest(struct plan_cache *cache)
{
    for (struct plan_group *group = cache->groups; group; group = group->next) {
        for (struct cached_plan *cached = group->plans; cached; cached = cached->next) {
            if (cached->references == 1) {
                drop(cache, cached);
                return true;
            }
        }
    }
    return false;
}

/* Without memory for this the plan is simply not kept. */
static void remember(struct plan_cache *cache, struct cached_plan *cached)
{
    struct plan_group *found = find_group(cache, cached->owner);
    struct plan_group *group = found ? found : calloc(1, sizeof *group);
    if (group)
        HASH_ADD(hh, cache->table, key, sizeof cached->key, cached);
    if (!group || !HASH_ADDED(cached)) {
        free(found ? NULL : group);
        return;
    }
    if (!found) {
        group->graph = cached->owner;
        DL_APPEND(cache->groups, group);
    }
    cached->group = group;
    cached->references++;
    DL_APPEND(group->plans, cached);
    group->count++;
    group->bytes += host_bytes(cached);
    cache->bytes += host_bytes(cached);
    cache->count++;
    weights_ready(&cached->weights); /* Before their other holders go. */
    while (group->plans != cached &&
           (group->count > MAX_GROUP_PLANS || group->bytes > MAX_GROUP_BYTES))
        drop(cache, group->plans);
    while (cache->bytes > MAX(cache->limit, MAX_GROUP_BYTES) && drop_stalest(cache))
        continue;
}

static void mark_fresh(struct plan_cache *cache, struct cached_plan *cached)
{
    struct plan_group *group = cached->group;
    DL_DELETE(group->plans, cached);
    DL_APPEND(group->plans, cached);
    DL_DELETE(cache->groups, group);
    DL_APPEND(cache->groups, group);
}

static bool adopt(struct plan_cache *cache, struct cached_plan *cached, struct plan *plan)
{
    if (!weights_init(&cached->weights, cache->weights, plan)) {
        plan_free(plan);
        return false;
    }
    cached->compiling.plan = cached->plan = plan;
    cache->built++;
    if (!cached->forgotten)
        remember(cache, cached);
    return true;
}

struct cached_plan *plans_find(struct plan_cache *cache, struct hash key)
{
    struct cached_plan *cached;
    HASH_FIND(hh, cache->table, &key, sizeof key, cached);
    if (cached)
        mark_fresh(cache, cached);
    else
        for (cached = cache->pending;
             cached && (cached->forgotten || !hash_equal(cached->key, key));)
            cached = cached->next;
    if (!cached)
        return NULL;
    cache->hits++;
    cached->references++;
    return cached;
}

static bool build_elsewhere(struct plan_cache *cache, struct cached_plan *cached,
                            const struct plan_request *request)
{
    cached->pending = planning_create(&request->start, &request->limits);
    if (!cached->pending)
        return false;
    cached->paused_by = request->paused_by;
    if (cached->paused_by)
        cached->paused_by->references++;
    cached->references++;
    DL_APPEND(cache->pending, cached);
    return true;
}

static bool build(struct plan_cache *cache, struct cached_plan *cached,
                  const struct plan_request *request, struct error *error)
{
    struct segment_start start = request->start;
    start.memory_limit = SMALL_PLAN_BYTES;
    struct error refusal;
    struct plan *plan = plan_build(&start, &request->limits, &refusal);
    if (plan)
        return adopt(cache, cached, plan) || error_no_memory(error);
    if (refusal.code == STATUS_TOO_LARGE)
        return build_elsewhere(cache, cached, request) || error_no_memory(error);
    *error = refusal;
    return false;
}

struct cached_plan *plans_build(struct plan_cache *cache, const struct plan_request *request,
                                struct error *error)
{
    const struct graph *graph = request->start.graph;
    struct cached_plan *cached = malloc(sizeof *cached);
    if (!cached) {
        error_no_memory(error);
        return NULL;
    }
    *cached = (struct cached_plan){request->key, 1,
                                   .owner = graph->is_model ? graph->hash : (struct hash){0}};
    if (build(cache, cached, request, error))
        return cached;
    cached_plan_release(cached);
    return NULL;
}

static void end_pending(struct plan_cache *cache, struct cached_plan *cached)
{
    DL_DELETE(cache->pending, cached);
    struct error error;
    struct plan *plan = planning_end(cached->pending, &cached->planning_ns, &error);
    cached->pending = NULL;
    if (plan)
        adopt(cache, cached, plan);
    else if ((cached->failure = malloc(sizeof error)))
        *cached->failure = error;
    cached_plan_release(cached->paused_by);
    cached_plan_release(cached);
}

void plans_poll(struct plan_cache *cache)
{
    int running = 0;
    struct cached_plan *cached, *next;
    DL_FOREACH_SAFE(cache->pending, cached, next) {
        bool started = planning_has_started(cached->pending);
        if (started ? planning_is_done(cached->pending) : cached->references == 1)
            end_pending(cache, cached);
        else if (running++ < MAX_PLANNING_THREADS && !started)
            planning_start(cached->pending);
    }
}

bool cached_plan_check(const struct cached_plan *cached, struct error *error)
{
    if (cached->plan)
        return true;
    if (!cached->failure)
        return error_no_memory(error);
    *error = *cached->failure;
    return false;
}

/* Tasks that wait hold their plans, and must not thereby keep others waiting. */
static bool strip_waiting(struct plan_cache *cache)
{
    for (struct cached_plan *cached = cache->table; cached; cached = cached->hh.next) {
        if (cached->batches > 0)
            continue;
        size_t before = cache->weights->timeline->memory->used;
        weights_release(&cached->weights);
        if (cache->weights->timeline->memory->used < before)
            return true;
    }
    return false;
}

bool plans_evict(struct plan_cache *cache)
{
    return drop_stalest(cache) || strip_waiting(cache);
}

void plans_clear(struct plan_cache *cache)
{
    while (cache->pending)
        end_pending(cache, cache->pending);
    while (cache->table)
        drop(cache, cache->table);
}

void plans_forget(struct plan_cache *cache, struct hash graph)
{
    for (struct cached_plan *cached = cache->pending; cached; cached = cached->next)
        cached->forgotten |= hash_equal(cached->owner, graph);
    for (struct plan_group *group; (group = find_group(cache, graph));)
        drop(cache, group->plans);
}

static size_t weigh(const struct plan_cache *cache, const struct plan_group *group)
{
    struct weight *weight, *next;
    HASH_ITER(hh, cache->weights->table, weight, next)
        weight->counted = false;
    size_t bytes = 0;
    for (const struct cached_plan *cached = group->plans; cached; cached = cached->next) {
        for (int i = 0; i < cached->weights.next; i++) {
            weight = cached->weights.of[i];
            if (weight && !weight->counted) {
                bytes += weight->buffer.bytes;
                weight->counted = true;
            }
        }
    }
    return bytes;
}

size_t plans_graph_bytes(const struct plan_cache *cache, struct hash graph)
{
    struct plan_group *group = find_group(cache, graph);
    if (!group)
        return 0;
    if (group->weighed_at != cache->weights->changes)
        group->weight_bytes = weigh(cache, group);
    group->weighed_at = cache->weights->changes;
    return group->weight_bytes;
}
