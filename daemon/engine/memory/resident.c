/* Tensors with a buffer of their own. Any thread may drop one, but only the GPU's can free it. */
#include <pthread.h>
#include <stdlib.h>

#include "engine/internal.h"

struct bin {
    pthread_mutex_t lock;
    struct resident *released;
    size_t holders; /* The engine, and each tensor that has not been released. */
};

struct bin *bin_create(void)
{
    struct bin *bin = malloc(sizeof *bin);
    if (bin)
        *bin = (struct bin){PTHREAD_MUTEX_INITIALIZER, NULL, 1};
    return bin;
}

static void leave_bin(struct bin *bin, struct resident *released)
{
    pthread_mutex_lock(&bin->lock);
    if (released)
        LL_PREPEND(bin->released, released);
    bool last = --bin->holders == 0;
    pthread_mutex_unlock(&bin->lock);
    if (!last)
        return;
    struct resident *resident, *next;
    LL_FOREACH_SAFE(bin->released, resident, next)
        free(resident);
    free(bin);
}

void bin_empty(struct engine *engine)
{
    pthread_mutex_lock(&engine->bin->lock);
    struct resident *released = engine->bin->released, *resident, *next;
    engine->bin->released = NULL;
    pthread_mutex_unlock(&engine->bin->lock);
    LL_FOREACH_SAFE(released, resident, next) {
        spare_give(engine, &resident->buffer);
        free(resident);
    }
}

void bin_close(struct engine *engine)
{
    leave_bin(engine->bin, NULL);
}

/* As large as a region of its size, so that it can be bound in place of one. */
size_t resident_size(const struct engine *engine, const struct tensor *like)
{
    return (size_t)round_up((int64_t)device_bytes(like->dtype, MAX(shape_count(&like->shape), 1)),
                            (int64_t)engine->limits->alignment);
}

struct resident *resident_create(struct engine *engine, const struct tensor *like,
                                 struct error *error)
{
    struct resident *resident = calloc(1, sizeof *resident);
    if (!resident) {
        error_no_memory(error);
        return NULL;
    }
    size_t bytes = resident_size(engine, like);
    if (!spare_take(engine, bytes, bytes, &resident->buffer) &&
        !memory_take(engine, bytes, &resident->buffer, error)) {
        free(resident);
        return NULL;
    }
    atomic_init(&resident->references, 1);
    resident->tensor = (struct tensor){like->dtype, like->shape};
    resident->bin = engine->bin;
    pthread_mutex_lock(&engine->bin->lock);
    engine->bin->holders++;
    pthread_mutex_unlock(&engine->bin->lock);
    return resident;
}

struct resident *resident_retain(struct resident *resident)
{
    if (resident)
        atomic_fetch_add(&resident->references, 1);
    return resident;
}

void resident_release(struct resident *resident)
{
    if (resident && atomic_fetch_sub(&resident->references, 1) == 1)
        leave_bin(resident->bin, resident);
}

const struct tensor *resident_tensor(const struct resident *resident)
{
    return &resident->tensor;
}

size_t resident_bytes(const struct resident *resident)
{
    return resident->buffer.bytes;
}
