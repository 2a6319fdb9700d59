/*
 * Memory for large messages. It grows without copying, and is kept for the next message, since
 * faulting in fresh pages takes longer than the socket does to fill them.
 */
#ifndef TKD_SERVER_WIRE_MESSAGE_BUFFER_H
#define TKD_SERVER_WIRE_MESSAGE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

/* All zeros is no buffer. */
struct buffer {
    char *bytes;
    size_t capacity;
    bool stale; /* A spare that was there at the last buffer_pool_age(). */
};

struct buffer_pool {
    struct buffer spares[16];
    size_t count, bytes, limit;
};

bool buffer_grow(struct buffer *buffer, size_t capacity);
void buffer_free(struct buffer *buffer);

/* The largest spare of at most `largest` bytes, or no buffer. */
struct buffer buffer_pool_take(struct buffer_pool *pool, size_t largest);
/* Keeps or frees the buffer, and empties `buffer`. */
void buffer_pool_give(struct buffer_pool *pool, struct buffer *buffer);
/* Frees the spares that have lain unused since the last call. */
void buffer_pool_age(struct buffer_pool *pool);
void buffer_pool_free(struct buffer_pool *pool);

#endif
