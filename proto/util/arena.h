/* Memory that is freed all at once: one arena for a model, a plan or a request. */
#ifndef TKD_PROTO_UTIL_ARENA_H
#define TKD_PROTO_UTIL_ARENA_H

#include <stddef.h>

#include "proto/util/reservation.h"

/* All zeros is an empty arena without a limit. */
struct arena {
    struct arena_block *blocks;
    size_t bytes; /* Taken from the system so far. */
    size_t limit; /* If not 0, allocations fail rather than take `bytes` past this. */
    struct reservation *reservation; /* Optional. Pays for what is taken, and is not paid back. */
};

/* Zeroed memory for `count` items, aligned for any type; NULL only on failure. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);
/* A terminated copy of `length` bytes. */
char *arena_string(struct arena *arena, const char *text, size_t length);
/* Leaves the arena empty and usable. */
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

#endif
