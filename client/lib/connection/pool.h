/*
 * Shared memory: blocks carved from a few sealed memfds. The lowest free address is always taken,
 * so a steady caller writes to the same warm pages each time.
 */
#ifndef TKCLIENT_POOL_H
#define TKCLIENT_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How far the present connection's daemon has got with a segment. */
enum segment_state {
    SEGMENT_PRIVATE,
    SEGMENT_OFFERED,
    SEGMENT_SHARED,
};

struct segment {
    struct segment *prev, *next;
    struct pool_block *blocks; /* By offset. */
    int descriptor;
    char *base;
    size_t size;
    uint64_t idle_since;
    bool retired; /* Gives out no more blocks, and goes when it is empty. */
    enum segment_state state;
    uint64_t id; /* Unless private. */
};

struct pool_block {
    struct pool_block *prev, *next;
    struct segment *segment;
    size_t offset, size;
    size_t references;
    bool callers; /* One of the references is from tk_alloc(). */
};

/* All zeros is an empty pool. */
struct pool {
    struct segment *segments;
};

/* A block with one reference, or NULL. */
struct pool_block *pool_alloc(struct pool *pool, size_t size);
/* The block that holds the whole range, or NULL. */
struct pool_block *pool_find(const struct pool *pool, const void *data, size_t size);
void block_release(struct pool_block *block);

static inline char *block_data(const struct pool_block *block)
{
    return block->segment->base + block->offset;
}

/* Whether the segment is empty, and retired or long unused. */
bool segment_is_spent(const struct segment *segment);
void pool_remove(struct pool *pool, struct segment *segment);

#endif
