#include "engine/cache/weights.h"

#include <stdlib.h>

#include "engine/memory/in_place.h"
#include "ir/element.h"

enum {
    UPLOAD_STEP = 1 << 21 /* Elements, which take a few milliseconds. */
};

static void release(struct weight_set *set, struct weight **holder)
{
    struct weight *weight = *holder;
    *holder = NULL;
    set->cache->changes += weight != NULL;
    if (!weight || --weight->references > 0)
        return;
    HASH_DELETE(hh, set->cache->table, weight);
    memory_free(set->cache->timeline->memory, &weight->buffer);
    free(weight);
}

static void stop_build(struct weight_set *set, struct weight_build *build)
{
    memory_free(set->cache->timeline->memory, &build->buffer);
    counter_destroy(&build->counter);
}

void weights_release(struct weight_set *set)
{
    for (int id = 0; id < set->plan->region_count; id++)
        release(set, &set->of[id]);
    stop_build(set, &set->build);
    set->next = set->borrowed_count = 0;
}

bool weights_init(struct weight_set *set, struct weight_cache *cache, const struct plan *plan)
{
    size_t regions = (size_t)plan->region_count + 1;
    *set = (struct weight_set){cache, plan, .of = calloc(regions, sizeof(struct weight *)),
                               .borrowed = calloc(regions, sizeof(int))};
    for (int i = 0; i < plan->region_count; i++)
        if (plan->regions[i].kind == REGION_WEIGHT && plan->regions[i].bound)
            set->bytes += plan->regions[i].bytes;
    return set->of && set->borrowed;
}

void weights_destroy(struct weight_set *set)
{
    if (set->of)
        weights_release(set);
    free(set->of);
    free(set->borrowed);
}

size_t weights_held_bytes(const struct weight_set *set)
{
    size_t bytes = set->bytes + set->build.buffer.bytes;
    for (int i = 0; i < set->borrowed_count; i++)
        bytes += set->plan->regions[set->borrowed[i]].bytes;
    return bytes;
}

static void hold(struct weight_set *set, int id, struct weight *weight)
{
    set->of[id] = weight;
    weight->references++;
    set->cache->changes++;
    if (!set->plan->regions[id].bound)
        set->borrowed[set->borrowed_count++] = id;
}

/* Whether the plan has the weight, or can have it from the device. */
static bool attach(struct weight_set *set, int id)
{
    if (set->of[id])
        return true;
    struct weight *weight;
    HASH_FIND(hh, set->cache->table, &set->plan->regions[id].hash, sizeof(struct hash), weight);
    if (weight)
        hold(set, id, weight);
    return weight != NULL;
}

bool weights_ready(struct weight_set *set)
{
    if (set->build.buffer.name)
        return false;
    for (; set->next < set->plan->region_count; set->next++) {
        const struct region *region = &set->plan->regions[set->next];
        if (region->kind != REGION_WEIGHT || !region->bound)
            continue;
        if (!attach(set, set->next))
            return false;
        while (set->borrowed_count > 0)
            release(set, &set->of[set->borrowed[--set->borrowed_count]]);
    }
    return true;
}

static bool is_read_in_place(const struct weight_set *set, const struct region *operand)
{
    return can_wrap(&set->cache->timeline->gpu->info.limits, operand, operand->dtype,
                    operand->data);
}

static int missing_operand(struct weight_set *set, int id)
{
    const struct dispatch *dispatch = set->plan->regions[id].computed;
    for (; dispatch; dispatch = dispatch->next) {
        for (int i = 0; i < dispatch->binding_count; i++) {
            int operand = dispatch->bindings[i].region;
            if (operand != id && !is_read_in_place(set, &set->plan->regions[operand]) &&
                !attach(set, operand))
                return operand;
        }
    }
    return NO_REGION;
}

static bool upload_some(struct weight_set *set, const struct region *region,
                        struct weight_build *build, struct error *error)
{
    int64_t count = MIN(region->count - build->done, UPLOAD_STEP);
    struct location at = {build->buffer.name, device_bytes(region->dtype, build->done)};
    uint32_t *words = memory_map(set->cache->timeline->memory, at,
                                 device_bytes(region->dtype, count), true, error);
    if (!words)
        return false;
    const char *data = (const char *)region->data + (size_t)build->done * dtype_size(region->dtype);
    elements_to_device(region->dtype, data, count, words);
    buffer_unmap();
    build->done += count;
    return true;
}

/* Returns how many groups it ran. */
static int64_t compute_launch(struct weight_set *set)
{
    struct weight_build *build = &set->build;
    const struct dispatch *dispatch = build->dispatch;
    struct gpu_launch launch = {
        build->done,
        groups_in_launch(dispatch, build->done, set->cache->timeline->sizer.slice_work), 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        const struct region *region = &set->plan->regions[binding->region];
        bool in_place = is_read_in_place(set, region);
        struct buffer buffer = build->buffer;
        if (in_place)
            buffer = buffer_wrap(region->data, region->bytes);
        else if (binding->region != build->region)
            buffer = set->of[binding->region]->buffer;
        launch.starts[i] = (struct location){buffer.name, binding->start, in_place};
        launch.bytes[i] = binding->bytes;
    }
    launcher_run(set->cache->timeline->launcher, dispatch, &launch, &build->counter);
    gpu_barrier();
    timeline_end_slice(set->cache->timeline);
    for (int i = 0; i < dispatch->binding_count; i++)
        if (launch.starts[i].wrapped)
            buffer_destroy(&(struct buffer){launch.starts[i].buffer});
    return launch.groups;
}

static bool compute_some(struct weight_set *set, struct error *error)
{
    struct weight_build *build = &set->build;
    const struct dispatch *dispatch = build->dispatch;
    bool compiled = program_is_ready(set->cache->timeline->programs, dispatch->shader);
    if (!program_use(set->cache->timeline->programs, dispatch, error))
        return false;
    if (!compiled)
        return true;
    build->done += compute_launch(set);
    if (build->done == dispatch->groups) {
        build->dispatch = dispatch->next;
        build->done = 0;
    }
    return gpu_check(set->cache->timeline->gpu, error);
}

/* Only a whole weight is shared, so another plan may have made the same one meanwhile. */
static bool publish(struct weight_set *set, struct error *error)
{
    struct weight_build *build = &set->build;
    bool computed = set->plan->regions[build->region].computed;
    if (!gpu_check(set->cache->timeline->gpu, error) ||
        (computed && !timeline_confirm(set->cache->timeline, &build->counter, error)))
        return false;
    counter_destroy(&build->counter);
    if (attach(set, build->region)) {
        memory_free(set->cache->timeline->memory, &build->buffer);
        return true;
    }
    struct weight *weight = malloc(sizeof *weight);
    if (!weight)
        return error_no_memory(error);
    *weight = (struct weight){set->plan->regions[build->region].hash, 0, build->buffer};
    HASH_ADD(hh, set->cache->table, hash, sizeof weight->hash, weight);
    if (!HASH_ADDED(weight)) {
        free(weight);
        return error_no_memory(error);
    }
    hold(set, build->region, weight);
    build->buffer = (struct buffer){0};
    return true;
}

static bool begin_build(struct weight_set *set, struct error *error)
{
    int id = set->next;
    for (int operand; (operand = missing_operand(set, id)) != NO_REGION;)
        id = operand;
    const struct region *region = &set->plan->regions[id];
    set->build = (struct weight_build){id, .dispatch = region->computed};
    return memory_allocate(set->cache->timeline->memory, region->bytes, &set->build.buffer, error);
}

static bool continue_build(struct weight_set *set, struct error *error)
{
    struct weight_build *build = &set->build;
    const struct region *region = &set->plan->regions[build->region];
    if (region->computed)
        return compute_some(set, error) && (build->dispatch || publish(set, error));
    return upload_some(set, region, build, error) &&
           (build->done < region->count || publish(set, error));
}

bool weights_step(struct weight_set *set, struct error *error)
{
    if (!set->build.buffer.name && !begin_build(set, error))
        return false;
    bool made = continue_build(set, error);
    bulk_drop_pages(&set->plan->graph->bulk);
    if (!made)
        stop_build(set, &set->build);
    return made;
}
