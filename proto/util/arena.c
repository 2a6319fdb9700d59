#include "proto/util/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/macros.h"
#include "proto/util/size.h"

#define ALIGNMENT alignof(max_align_t)

/* Under AddressSanitizer every allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
#define LARGEST_SHARED_BLOCK ((size_t)0)
#else
#define LARGEST_SHARED_BLOCK (256 * KIB)
#endif

struct arena_block {
    struct arena_block *next;
    size_t used, capacity;
    alignas(ALIGNMENT) unsigned char bytes[];
};

static struct arena_block *add_block(struct arena *arena, size_t needed)
{
    size_t usual = MIN(MAX(arena->bytes, KIB), LARGEST_SHARED_BLOCK);
    size_t capacity = MAX(needed, usual);
    size_t size, total;
    if (!size_add(capacity, sizeof(struct arena_block), &size) ||
        !size_add(arena->bytes, size, &total) || (arena->limit && total > arena->limit) ||
        !reservation_take(arena->reservation, size))
        return NULL;
    struct arena_block *block = calloc(1, size);
    if (!block)
        return NULL;
    block->capacity = capacity;
    arena->bytes = total;

    /* A block that is full at birth must not displace the one being filled. */
    struct arena_block **link = &arena->blocks;
    if (needed >= usual && arena->blocks)
        link = &arena->blocks->next;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t needed;
    if (!size_multiply(count, size, &needed) || !size_add(needed, ALIGNMENT - 1, &needed))
        return NULL;
    needed -= needed % ALIGNMENT;
    struct arena_block *block = arena->blocks;
    if (!block || block->capacity - block->used < needed)
        block = add_block(arena, needed);
    if (!block)
        return NULL;
    block->used += needed;
    return block->bytes + block->used - needed;
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    if (copy && count > 0)
        memcpy(copy, items, count * size);
    return copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    if (copy && length > 0)
        memcpy(copy, text, length);
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->bytes = 0;
}
