#include <stdlib.h>

#include "engine/internal.h"
#include "lower/element.h"

enum {
    UPLOAD_STEP = 1 << 21 /* Elements, which take a few milliseconds. */
};

static void release(struct engine *engine, struct weight **holder)
{
    struct weight *weight = *holder;
    *holder = NULL;
    engine->weight_changes += weight != NULL;
    if (!weight || --weight->references > 0)
        return;
    HASH_DELETE(hh, engine->weights, weight);
    memory_give(engine, &weight->buffer);
    free(weight);
}

static void stop_making(struct engine *engine, struct making *making)
{
    memory_give(engine, &making->buffer);
    tally_destroy(&making->tally);
}

void weights_release(struct engine *engine, struct cached_plan *cached)
{
    for (int id = 0; id < cached->plan->region_count; id++)
        release(engine, &cached->weights[id]);
    stop_making(engine, &cached->making);
}

static void hold(struct engine *engine, struct cached_plan *cached, int id, struct weight *weight)
{
    cached->weights[id] = weight;
    weight->references++;
    engine->weight_changes++;
    if (!cached->plan->regions[id].bound)
        cached->borrowed[cached->borrowed_count++] = id;
}

/* Whether the plan has the weight, or can have it from the device. */
static bool attach(struct engine *engine, struct cached_plan *cached, int id)
{
    if (cached->weights[id])
        return true;
    struct weight *weight;
    HASH_FIND(hh, engine->weights, &cached->plan->regions[id].hash, sizeof(struct hash), weight);
    if (weight)
        hold(engine, cached, id, weight);
    return weight != NULL;
}

bool weights_ready(struct engine *engine, struct cached_plan *cached)
{
    if (cached->making.buffer.name)
        return false;
    for (; cached->next_weight < cached->plan->region_count; cached->next_weight++) {
        const struct region *region = &cached->plan->regions[cached->next_weight];
        if (region->kind != REGION_WEIGHT || !region->bound)
            continue;
        if (!attach(engine, cached, cached->next_weight))
            return false;
        while (cached->borrowed_count > 0)
            release(engine, &cached->weights[cached->borrowed[--cached->borrowed_count]]);
    }
    return true;
}

static bool is_read_in_place(const struct engine *engine, const struct region *operand)
{
    return can_wrap(engine, operand, operand->dtype, operand->data);
}

static int missing_operand(struct engine *engine, struct cached_plan *cached, int id)
{
    const struct dispatch *dispatch = cached->plan->regions[id].computed;
    for (; dispatch; dispatch = dispatch->next) {
        for (int i = 0; i < dispatch->binding_count; i++) {
            int operand = dispatch->bindings[i].region;
            if (operand != id && !is_read_in_place(engine, &cached->plan->regions[operand]) &&
                !attach(engine, cached, operand))
                return operand;
        }
    }
    return NO_REGION;
}

static bool upload_some(struct engine *engine, const struct region *region, struct making *making,
                        struct error *error)
{
    int64_t count = MIN(region->count - making->done, UPLOAD_STEP);
    struct location at = {making->buffer.name, device_bytes(region->dtype, making->done)};
    uint32_t *words = memory_map(engine, at, device_bytes(region->dtype, count), true, error);
    if (!words)
        return false;
    const char *data =
        (const char *)region->data + (size_t)making->done * dtype_size(region->dtype);
    elements_to_device(region->dtype, data, count, words);
    buffer_unmap();
    making->done += count;
    return true;
}

/* Returns how many groups it ran. */
static int64_t compute_piece(struct engine *engine, struct cached_plan *cached)
{
    struct making *making = &cached->making;
    const struct dispatch *dispatch = making->dispatch;
    struct piece piece = {making->done,
                          groups_in_piece(dispatch, making->done, engine->pace.slice_work), 1};
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        const struct region *region = &cached->plan->regions[binding->region];
        bool in_place = is_read_in_place(engine, region);
        struct buffer buffer = making->buffer;
        if (in_place)
            buffer = buffer_wrap(region->data, region->bytes);
        else if (binding->region != making->region)
            buffer = cached->weights[binding->region]->buffer;
        piece.starts[i] = (struct location){buffer.name, binding->start, in_place};
        piece.bytes[i] = binding->bytes;
    }
    gpu_run(engine->gpu, dispatch, &piece, &making->tally);
    gpu_barrier();
    gpu_end_slice(engine->gpu);
    for (int i = 0; i < dispatch->binding_count; i++)
        if (piece.starts[i].wrapped)
            buffer_destroy(&(struct buffer){piece.starts[i].buffer});
    return piece.groups;
}

static bool compute_some(struct engine *engine, struct cached_plan *cached, struct error *error)
{
    struct making *making = &cached->making;
    const struct dispatch *dispatch = making->dispatch;
    bool compiled = gpu_has_program(engine->gpu, dispatch->shader);
    if (!gpu_use_program(engine->gpu, dispatch, error))
        return false;
    if (!compiled)
        return true;
    making->done += compute_piece(engine, cached);
    if (making->done == dispatch->groups) {
        making->dispatch = dispatch->next;
        making->done = 0;
    }
    return gpu_check(engine->gpu, error);
}

/* Only a whole weight is shared, so another plan may have made the same one meanwhile. */
static bool publish(struct engine *engine, struct cached_plan *cached, struct error *error)
{
    struct making *making = &cached->making;
    bool computed = cached->plan->regions[making->region].computed;
    if (!gpu_check(engine->gpu, error) ||
        (computed && !engine_confirm(engine, &making->tally, error)))
        return false;
    tally_destroy(&making->tally);
    if (attach(engine, cached, making->region)) {
        memory_give(engine, &making->buffer);
        return true;
    }
    struct weight *weight = malloc(sizeof *weight);
    if (!weight)
        return error_no_memory(error);
    *weight = (struct weight){cached->plan->regions[making->region].hash, 0, making->buffer};
    HASH_ADD(hh, engine->weights, hash, sizeof weight->hash, weight);
    if (!HASH_ADDED(weight)) {
        free(weight);
        return error_no_memory(error);
    }
    hold(engine, cached, making->region, weight);
    making->buffer = (struct buffer){0};
    return true;
}

static bool begin_making(struct engine *engine, struct cached_plan *cached, struct error *error)
{
    int id = cached->next_weight;
    for (int operand; (operand = missing_operand(engine, cached, id)) != NO_REGION;)
        id = operand;
    const struct region *region = &cached->plan->regions[id];
    cached->making = (struct making){id, .dispatch = region->computed};
    return memory_take(engine, region->bytes, &cached->making.buffer, error);
}

static bool go_on_making(struct engine *engine, struct cached_plan *cached, struct error *error)
{
    struct making *making = &cached->making;
    const struct region *region = &cached->plan->regions[making->region];
    if (region->computed)
        return compute_some(engine, cached, error) &&
               (making->dispatch || publish(engine, cached, error));
    return upload_some(engine, region, making, error) &&
           (making->done < region->count || publish(engine, cached, error));
}

bool weights_step(struct engine *engine, struct cached_plan *cached, struct error *error)
{
    if (!cached->making.buffer.name && !begin_making(engine, cached, error))
        return false;
    bool made = go_on_making(engine, cached, error);
    bulk_drop_pages(&cached->plan->graph->bulk);
    if (!made)
        stop_making(engine, &cached->making);
    return made;
}
