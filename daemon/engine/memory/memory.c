#include "engine/internal.h"

#define WORTH_A_DISPATCH (8 * MIB)

static size_t unused(const struct engine *engine)
{
    return engine->stats.device_limit - engine->stats.device_bytes;
}

/* Frees some of what is idle, the least useful first. Returns whether there was any. */
static bool reclaim(struct engine *engine)
{
    bin_empty(engine);
    size_t before = engine->stats.device_bytes;
    while (engine->stats.device_bytes == before && (spares_drop(engine) || cache_evict(engine)))
        continue;
    memory_settle(engine);
    gpu_finish(); /* The driver keeps a destroyed buffer while it is in use. */
    return engine->stats.device_bytes < before;
}

/* The driver can run out below the limit: other programs use the device too. */
static bool worth_retrying(struct engine *engine, const struct error *error, int tries)
{
    return error->code == STATUS_OVERLOADED && (reclaim(engine) || tries == 1);
}

bool memory_reclaim_all(struct engine *engine, const struct error *error)
{
    while (error->code == STATUS_OVERLOADED && reclaim(engine))
        continue;
    return error->code == STATUS_OVERLOADED;
}

bool memory_make_room(struct engine *engine, size_t bytes, struct error *error)
{
    if (bytes > memory_free_for_scratch(engine))
        bin_empty(engine);
    for (size_t free_bytes; (free_bytes = memory_free_for_scratch(engine)) < bytes;) {
        if (cache_evict(engine))
            continue;
        engine->shortfall = bytes - free_bytes;
        return error_set(error, STATUS_OVERLOADED,
                         "%zu KiB of device memory are needed, and %zu KiB are free", bytes / KIB,
                         free_bytes / KIB);
    }
    return true;
}

bool memory_take(struct engine *engine, size_t bytes, struct buffer *buffer, struct error *error)
{
    size_t limit = MIN(engine->stats.device_limit, MAX_BUFFER_BYTES);
    if (bytes > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "a buffer of %zu MiB is past the limit of %zu MiB of device memory",
                         bytes / MIB, limit / MIB);
    if (!memory_make_room(engine, bytes, error))
        return false;
    if (bytes > unused(engine))
        spares_drop(engine);
    if (engine->given_bytes >= WORTH_A_DISPATCH)
        memory_settle(engine);
    struct error refusal; /* `error` may be a task's, which fails if it is ever set. */
    for (int tries = 1; !buffer_create(engine->gpu, bytes, buffer, &refusal); tries++) {
        if (worth_retrying(engine, &refusal, tries))
            continue;
        engine->shortfall = refusal.code == STATUS_OVERLOADED; /* A driver does not say how much. */
        return error_set(error, refusal.code, "%s", refusal.message);
    }
    engine->stats.device_bytes += bytes;
    return true;
}

uint32_t *memory_map(struct engine *engine, struct location at, size_t bytes, bool overwrite,
                     struct error *error)
{
    struct error refusal;
    for (int tries = 1;; tries++) {
        uint32_t *words = buffer_map(engine->gpu, at, bytes, overwrite, &refusal);
        if (words)
            return words;
        if (!worth_retrying(engine, &refusal, tries))
            break;
    }
    *error = refusal;
    return NULL;
}

void memory_give(struct engine *engine, struct buffer *buffer)
{
    engine->stats.device_bytes -= buffer->bytes;
    engine->given_bytes += buffer->bytes;
    buffer_destroy(buffer);
}

void memory_settle(struct engine *engine)
{
    gpu_unbind(engine->gpu);
    if (engine->given_bytes < WORTH_A_DISPATCH)
        return;
    gpu_apply_bindings(engine->gpu);
    engine->given_bytes = 0;
}

bool spare_take(struct engine *engine, size_t least, size_t most, struct buffer *buffer)
{
    struct buffer *best = NULL;
    engine->largest_need = MAX(engine->largest_need, least);
    for (struct buffer *spare = engine->spares; spare < engine->spares + SPARE_BUFFERS; spare++)
        if (spare->bytes >= least && spare->bytes <= (best ? best->bytes : most))
            best = spare;
    if (!best)
        return false;
    *buffer = *best;
    *best = (struct buffer){0};
    return true;
}

bool scratch_take(struct engine *engine, size_t bytes, bool lean, struct buffer *buffer,
                  struct error *error)
{
    if (spare_take(engine, bytes, lean ? bytes : SIZE_MAX, buffer))
        return true;
    /* Those that are there are all too small, and the new one can serve in their place. */
    spares_drop(engine);
    size_t roomy = lean ? bytes : MIN(bytes + bytes / 8, MAX_BUFFER_BYTES);
    return memory_take(engine, roomy <= unused(engine) / 2 ? MAX(roomy, bytes) : bytes, buffer,
                       error);
}

void spare_give(struct engine *engine, struct buffer *buffer)
{
    for (int i = 0; i < SPARE_BUFFERS; i++) {
        if (engine->spares[i].bytes < buffer->bytes) {
            struct buffer smaller = engine->spares[i];
            engine->spares[i] = *buffer;
            *buffer = smaller;
        }
    }
    if (buffer->name)
        memory_give(engine, buffer);
}

bool spares_drop_above(struct engine *engine, size_t bytes)
{
    size_t before = engine->stats.device_bytes;
    for (int i = 0; i < SPARE_BUFFERS; i++)
        if (engine->spares[i].bytes > bytes)
            memory_give(engine, &engine->spares[i]);
    return engine->stats.device_bytes < before;
}

bool spares_drop(struct engine *engine)
{
    return spares_drop_above(engine, 0);
}

size_t memory_free_for_scratch(const struct engine *engine)
{
    size_t bytes = unused(engine);
    for (int i = 0; i < SPARE_BUFFERS; i++)
        bytes += engine->spares[i].bytes;
    return bytes;
}
