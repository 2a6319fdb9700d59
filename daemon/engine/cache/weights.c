#include "engine/cache/weights.h"

#include <stdlib.h>
#include <string.h>

#include "engine/memory/in_place.h"
#include "engine/submit/compile.h"
#include "ir/element.h"

static void release(struct weight_set *set, struct weight **holder)
{
    struct weight *weight = *holder;
    *holder = NULL;
    set->cache->changes += weight != NULL;
    if (!weight || --weight->references > 0)
        return;
    if (weight->shared)
        HASH_DELETE(hh, set->cache->table, weight);
    memory_free(set->cache->timeline->memory, &weight->buffer);
    free(weight);
}

void weights_release(struct weight_set *set)
{
    for (int id = 0; id < set->plan->region_count; id++)
        release(set, &set->of[id]);
    memory_free(set->cache->timeline->memory, &set->build.buffer);
    timeline_abandon(set->cache->timeline, &set->stream);
    set->next = set->borrowed_count = set->unproved_count = 0;
}

bool weights_init(struct weight_set *set, struct weight_cache *cache, const struct plan *plan)
{
    size_t regions = (size_t)plan->region_count + 1;
    *set = (struct weight_set){cache, plan, .of = calloc(regions, sizeof(struct weight *)),
                               .borrowed = calloc(regions, sizeof(int))};
    for (int i = 0; i < plan->region_count; i++)
        if (plan->regions[i].kind == REGION_WEIGHT && plan->regions[i].bound)
            set->bytes += plan->regions[i].bytes;
    if (set->of && set->borrowed)
        return true;
    free(set->of);
    free(set->borrowed);
    *set = (struct weight_set){0};
    return false;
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

static struct weight *find(const struct weight_set *set, int id)
{
    struct weight *weight;
    HASH_FIND(hh, set->cache->table, &set->plan->regions[id].hash, sizeof(struct hash), weight);
    return weight;
}

/* Whether the plan has the weight, or can have it from the device. */
static bool attach(struct weight_set *set, int id)
{
    struct weight *weight = set->of[id] ? NULL : find(set, id);
    if (weight)
        hold(set, id, weight);
    return set->of[id] != NULL;
}

static bool attach_all(struct weight_set *set)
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

bool weights_ready(struct weight_set *set)
{
    return attach_all(set) && set->unproved_count == 0;
}

bool weights_must_wait(const struct weight_set *set)
{
    return set->unproved_count > 0 && set->stream.in_flight > 0;
}

const struct dispatch *weights_next_dispatch(const struct weight_set *set)
{
    return set->build.buffer.name ? set->build.dispatch : NULL;
}

static bool is_read_in_place(const struct weight_set *set, const struct region *operand)
{
    return can_wrap(&set->cache->timeline->encoder.gpu->info.limits, operand, operand->dtype,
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

static bool begin_build(struct weight_set *set, struct error *error)
{
    int id = set->next;
    for (int operand; (operand = missing_operand(set, id)) != NO_REGION;)
        id = operand;
    const struct region *region = &set->plan->regions[id];
    set->build = (struct weight_build){id, .dispatch = region->computed};
    return memory_allocate(set->cache->timeline->memory, region->bytes, &set->build.buffer, error);
}

static bool upload_weight(struct weight_set *set, struct slice *slice, struct error *error)
{
    struct weight_build *build = &set->build;
    const struct region *region = &set->plan->regions[build->region];
    int64_t bits = stored_bits(region->dtype, region->packed_bits);
    int64_t room = (int64_t)slice_write_room(slice) / 4 * 32 / bits;
    int64_t count = MIN(region->count - build->done, room);
    size_t bytes = stored_bytes(region->dtype, region->packed_bits, count);
    struct location at = {build->buffer.name, (size_t)(build->done * bits / 8)};
    void *stored = slice_begin_write(slice, at, (bytes + 3) / 4 * 4, error);
    if (!stored)
        return false;
    if (region->packed_bits)
        memcpy(stored, (const char *)region->data + at.offset, bytes);
    else
        elements_to_device(region->dtype, region->data, build->done, count, stored);
    slice_end_write(slice);
    build->done += count;
    return true;
}

static struct location locate(const struct weight_set *set, const struct binding *binding)
{
    const struct region *region = &set->plan->regions[binding->region];
    if (is_read_in_place(set, region))
        return (struct location){buffer_wrap(region->data, region->bytes).name, binding->start,
                                 true};
    bool is_result = binding->region == set->build.region;
    return (struct location){
        (is_result ? set->build.buffer : set->of[binding->region]->buffer).name, binding->start};
}

static bool compute_weight(struct weight_set *set, struct slice *slice, struct error *error)
{
    struct weight_build *build = &set->build;
    const struct dispatch *dispatch = build->dispatch;
    int64_t work = slice_use_program(slice, dispatch->shader, error);
    if (work == 0)
        return false;
    struct gpu_launch launch = {
        build->done, groups_in_launch(slice->encoder->gpu, dispatch, build->done, work), 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        launch.starts[i] = locate(set, &dispatch->bindings[i]);
        launch.bytes[i] = dispatch->bindings[i].bytes;
    }
    slice_barrier(slice);
    slice_launch(slice, dispatch, &launch);
    for (int i = 0; i < dispatch->binding_count; i++)
        if (launch.starts[i].wrapped)
            buffer_destroy(&(struct buffer){launch.starts[i].buffer});
    build->done += launch.groups;
    if (build->done == dispatch->groups) {
        build->dispatch = dispatch->next;
        build->done = 0;
    }
    return true;
}

/* The plan can compute others from it at once, since the device keeps to the order of slices. */
static bool end_build(struct weight_set *set, struct error *error)
{
    struct weight_build *build = &set->build;
    struct weight *weight = malloc(sizeof *weight);
    if (!weight)
        return error_no_memory(error);
    *weight = (struct weight){set->plan->regions[build->region].hash, 0, build->buffer};
    hold(set, build->region, weight);
    set->unproved[set->unproved_count++] = build->region;
    build->buffer = (struct buffer){0};
    return true;
}

static bool continue_build(struct weight_set *set, struct slice *slice, struct error *error)
{
    const struct weight_build *build = &set->build;
    const struct region *region = &set->plan->regions[build->region];
    if (region->computed)
        return compute_weight(set, slice, error) && (build->dispatch || end_build(set, error));
    return upload_weight(set, slice, error) &&
           (build->done < region->count || end_build(set, error));
}

/* Another plan may have made the same one meanwhile. Without memory, it stays this plan's own. */
static void share(struct weight_set *set, int id)
{
    struct weight *weight = set->of[id], *twin = find(set, id);
    if (!weight || weight->shared)
        return;
    if (twin) {
        release(set, &set->of[id]);
        set->of[id] = twin;
        twin->references++;
        return;
    }
    HASH_ADD(hh, set->cache->table, hash, sizeof weight->hash, weight);
    weight->shared = HASH_ADDED(weight);
}

/* Shares the weights whose slices have run. If any has not, the plan starts again with none. */
static bool take_proof(struct weight_set *set, struct error *error)
{
    if (!stream_check(&set->stream, error)) {
        weights_release(set);
        return false;
    }
    while (set->stream.in_flight == 0 && set->unproved_count > 0)
        share(set, set->unproved[--set->unproved_count]);
    return true;
}

/* Begins a weight if none is under way. Leaves `error` untouched unless that fails. */
static bool has_work(struct weight_set *set, struct error *error)
{
    if (set->unproved_count == MAX_UNPROVED_WEIGHTS || attach_all(set) ||
        (!set->build.buffer.name && !begin_build(set, error)))
        return false;
    return !set->build.dispatch || is_compiled(set->cache->timeline, set->build.dispatch);
}

static void send_slice(struct weight_set *set, struct error *refusal)
{
    struct timeline *timeline = set->cache->timeline;
    struct slice *slice = timeline_begin(timeline, &set->stream, (struct slice_timing){0});
    struct error error;
    bool sound;
    do
        sound = continue_build(set, slice, &error);
    while (sound && !slice_is_full(slice) && has_work(set, refusal));
    timeline_end(timeline, sound ? NULL : &error);
    bulk_drop_pages(&set->plan->graph->bulk);
}

bool weights_step(struct weight_set *set, struct error *error)
{
    if (!take_proof(set, error))
        return false;
    error->code = STATUS_OK;
    if (has_work(set, error))
        send_slice(set, error);
    return take_proof(set, error) && error->code == STATUS_OK;
}
