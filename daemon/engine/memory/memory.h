/* Device memory. Every buffer counts against the limit, and caches give way to it. */
#ifndef TKD_ENGINE_MEMORY_MEMORY_H
#define TKD_ENGINE_MEMORY_MEMORY_H

#include "engine/memory/release_queue.h"
#include "gpu/launch.h"

enum {
    POOL_BUFFERS = 4
};

struct memory {
    struct launcher *launcher;
    size_t limit, used;
    /* Has the caches let go of something that is idle. Returns false if they hold nothing such. */
    bool (*evict)(void *caches);
    void *caches;
    struct release_queue *releases;

    /* Fresh memory costs more than most ops, so the largest buffers that are given back are kept.
     */
    struct buffer pool[POOL_BUFFERS];
    size_t largest_need; /* Asked of the pool, since the last memory_trim(). */
    size_t freed_bytes;  /* Since the driver was last made to let go. */
    size_t shortfall;    /* What was lacking when memory was last refused. */
};

/* Tensors that are released later are just forgotten. */
void memory_close(struct memory *memory);
/* What is unused or in the pool. */
size_t memory_available(const struct memory *memory);
/* Drops idle weights until buffers of this size in all can be had. */
bool memory_make_room(struct memory *memory, size_t bytes, struct error *error);
bool memory_allocate(struct memory *memory, size_t bytes, struct buffer *buffer,
                     struct error *error);
void memory_free(struct memory *memory, struct buffer *buffer);
/* Has the driver let go of what has been freed. */
void memory_flush(struct memory *memory);
/* Takes into the pool the buffers that other threads have released. */
void memory_collect(struct memory *memory);
/* If the error is a lack of memory, frees all that is idle and returns true. */
bool memory_reclaim_all(struct memory *memory, const struct error *error);
/* As engine_trim(). */
bool memory_trim(struct memory *memory, bool idle);

bool pool_take(struct memory *memory, size_t least, size_t most, struct buffer *buffer);
void pool_give(struct memory *memory, struct buffer *buffer);
/* A buffer from the pool or a new one, of at least `bytes`, or if `exact` of just that. */
bool scratch_take(struct memory *memory, size_t bytes, bool exact, struct buffer *buffer,
                  struct error *error);

#endif
