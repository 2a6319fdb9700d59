#include "engine/memory/resident.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "engine/memory/memory.h"
#include "ir/element.h"

struct resident {
    struct queued_buffer queued;
    struct release_queue *releases;
    atomic_int references;
    struct tensor tensor;
};

/* As large as a region of its size, so that it can be bound in place of one. */
size_t resident_size(const struct memory *memory, const struct tensor *like)
{
    return (size_t)round_up((int64_t)device_bytes(like->dtype, MAX(shape_count(&like->shape), 1)),
                            (int64_t)memory->launcher->gpu->info.limits.alignment);
}

struct resident *resident_create(struct memory *memory, const struct tensor *like,
                                 struct error *error)
{
    struct resident *resident = calloc(1, sizeof *resident);
    if (!resident) {
        error_no_memory(error);
        return NULL;
    }
    size_t bytes = resident_size(memory, like);
    if (!pool_take(memory, bytes, bytes, &resident->queued.buffer) &&
        !memory_allocate(memory, bytes, &resident->queued.buffer, error)) {
        free(resident);
        return NULL;
    }
    atomic_init(&resident->references, 1);
    resident->tensor = (struct tensor){like->dtype, like->shape};
    resident->releases = release_queue_retain(memory->releases);
    return resident;
}

unsigned resident_buffer(const struct resident *resident)
{
    return resident->queued.buffer.name;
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
        release_queue_leave(resident->releases, &resident->queued);
}

int resident_holders(const struct resident *resident)
{
    return atomic_load(&resident->references);
}

const struct tensor *resident_tensor(const struct resident *resident)
{
    return &resident->tensor;
}

size_t resident_bytes(const struct resident *resident)
{
    return resident->queued.buffer.bytes;
}
