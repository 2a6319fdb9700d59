/*
 * The 128-bit keys of every cache. They are salted for each process, so a client cannot prepare
 * a model whose key collides with another client's.
 */
#ifndef TKD_BASE_HASH_H
#define TKD_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash {
    uint64_t low, high;
};

struct hash hash_bytes(const void *bytes, size_t size);

/* These fold more into a hash. Order matters, and so do the boundaries between calls. */
void hash_add(struct hash *hash, const void *bytes, size_t size);
void hash_add_int(struct hash *hash, int64_t value);
void hash_add_string(struct hash *hash, const char *text);

/* The same in every process: for naming files, and never for what a client sends. */
uint64_t hash_unsalted(const char *text, uint64_t seed);

static inline bool hash_equal(struct hash a, struct hash b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
