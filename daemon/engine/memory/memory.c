#include "engine/memory/memory.h"

#include <stdlib.h>

#include "proto/util/table.h"

#define WORTH_A_DISPATCH (8 * MIB)

static size_t unused(const struct memory *memory)
{
    return memory->limit - memory->used;
}

/* These two return whether there were any. */
static bool pool_drop_above(struct memory *memory, size_t bytes)
{
    size_t before = memory->used;
    for (int i = 0; i < POOL_BUFFERS; i++)
        if (memory->pool[i].bytes > bytes)
            memory_free(memory, &memory->pool[i]);
    return memory->used < before;
}

static bool pool_drop(struct memory *memory)
{
    return pool_drop_above(memory, 0);
}

void memory_collect(struct memory *memory)
{
    struct queued_buffer *all = release_queue_take_all(memory->releases), *released, *next;
    LL_FOREACH_SAFE(all, released, next) {
        pool_give(memory, &released->buffer);
        free(released);
    }
}

void memory_close(struct memory *memory)
{
    if (!memory->releases)
        return;
    memory_collect(memory);
    pool_drop(memory);
    release_queue_leave(memory->releases, NULL);
}

/* Frees some of what is idle, the least useful first. Returns whether there was any. */
static bool reclaim(struct memory *memory)
{
    memory_collect(memory);
    size_t before = memory->used;
    while (memory->used == before && (pool_drop(memory) || memory->evict(memory->caches)))
        continue;
    memory_flush(memory);
    gpu_finish(); /* The driver keeps a destroyed buffer while it is in use. */
    return memory->used < before;
}

/* The driver can run out below the limit: other programs use the device too. */
static bool worth_retrying(struct memory *memory, const struct error *error, int tries)
{
    return error->code == STATUS_OVERLOADED && (reclaim(memory) || tries == 1);
}

bool memory_reclaim_all(struct memory *memory, const struct error *error)
{
    while (error->code == STATUS_OVERLOADED && reclaim(memory))
        continue;
    return error->code == STATUS_OVERLOADED;
}

bool memory_make_room(struct memory *memory, size_t bytes, struct error *error)
{
    if (bytes > memory_available(memory))
        memory_collect(memory);
    for (size_t free_bytes; (free_bytes = memory_available(memory)) < bytes;) {
        if (memory->evict(memory->caches))
            continue;
        memory->shortfall = bytes - free_bytes;
        return error_set(error, STATUS_OVERLOADED,
                         "%zu KiB of device memory are needed, and %zu KiB are free", bytes / KIB,
                         free_bytes / KIB);
    }
    return true;
}

bool memory_allocate(struct memory *memory, size_t bytes, struct buffer *buffer,
                     struct error *error)
{
    size_t limit = MIN(memory->limit, MAX_BUFFER_BYTES);
    if (bytes > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "a buffer of %zu MiB is past the limit of %zu MiB of device memory",
                         bytes / MIB, limit / MIB);
    if (!memory_make_room(memory, bytes, error))
        return false;
    if (bytes > unused(memory))
        pool_drop(memory);
    if (memory->freed_bytes >= WORTH_A_DISPATCH)
        memory_flush(memory);
    struct error refusal; /* `error` may be a task's, which fails if it is ever set. */
    for (int tries = 1; !buffer_create(memory->launcher->gpu, bytes, buffer, &refusal); tries++) {
        if (worth_retrying(memory, &refusal, tries))
            continue;
        memory->shortfall = refusal.code == STATUS_OVERLOADED; /* A driver does not say how much. */
        return error_set(error, refusal.code, "%s", refusal.message);
    }
    memory->used += bytes;
    return true;
}

void memory_free(struct memory *memory, struct buffer *buffer)
{
    memory->used -= buffer->bytes;
    memory->freed_bytes += buffer->bytes;
    buffer_destroy(buffer);
}

void memory_flush(struct memory *memory)
{
    launcher_unbind(memory->launcher);
    if (memory->freed_bytes < WORTH_A_DISPATCH)
        return;
    launcher_apply_bindings(memory->launcher);
    memory->freed_bytes = 0;
}

bool memory_trim(struct memory *memory, bool idle)
{
    memory_collect(memory);
    bool dropped = pool_drop_above(memory, idle ? 0 : 2 * memory->largest_need);
    memory->largest_need = 0;
    memory_flush(memory);
    return dropped;
}

bool pool_take(struct memory *memory, size_t least, size_t most, struct buffer *buffer)
{
    struct buffer *best = NULL;
    memory->largest_need = MAX(memory->largest_need, least);
    for (struct buffer *pooled = memory->pool; pooled < memory->pool + POOL_BUFFERS; pooled++)
        if (pooled->bytes >= least && pooled->bytes <= (best ? best->bytes : most))
            best = pooled;
    if (!best)
        return false;
    *buffer = *best;
    *best = (struct buffer){0};
    return true;
}

bool scratch_take(struct memory *memory, size_t bytes, bool exact, struct buffer *buffer,
                  struct error *error)
{
    if (pool_take(memory, bytes, exact ? bytes : SIZE_MAX, buffer))
        return true;
    /* Those that are there are all too small, and the new one can serve in their place. */
    pool_drop(memory);
    size_t roomy = exact ? bytes : MIN(bytes + bytes / 8, MAX_BUFFER_BYTES);
    return memory_allocate(memory, roomy <= unused(memory) / 2 ? MAX(roomy, bytes) : bytes, buffer,
                           error);
}

void pool_give(struct memory *memory, struct buffer *buffer)
{
    for (int i = 0; i < POOL_BUFFERS; i++) {
        if (memory->pool[i].bytes < buffer->bytes) {
            struct buffer smaller = memory->pool[i];
            memory->pool[i] = *buffer;
            *buffer = smaller;
        }
    }
    if (buffer->name)
        memory_free(memory, buffer);
}

size_t memory_available(const struct memory *memory)
{
    size_t bytes = unused(memory);
    for (int i = 0; i < POOL_BUFFERS; i++)
        bytes += memory->pool[i].bytes;
    return bytes;
}
