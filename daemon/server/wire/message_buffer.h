/*
 * Memory for large messages. It grows without copying, and is kept for the next message, since
 * faulting in fresh pages takes longer than the socket does to fill them.
 */
#ifndef TKD_SERVER_WIRE_MESSAGE_BUFFER_H
#define TKD_SERVER_WIRE_MESSAGE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is no buffer. */
struct message_buffer {
    char *bytes;
    size_t capacity;
    bool stale; /* A spare that was there at the last message_pool_age(). */
};

/* A whole message. Its bytes are in `buffer`, which goes with it, or are only lent. */
struct incoming {
    const char *bytes;
    size_t size;
    uint64_t elements;
    struct message_buffer buffer;
};

struct message_pool {
    struct message_buffer spares[16];
    size_t count, bytes, limit;
};

bool message_buffer_grow(struct message_buffer *buffer, size_t capacity);
void message_buffer_free(struct message_buffer *buffer);

/* The largest spare of at most `largest` bytes, or no buffer. */
struct message_buffer message_pool_take(struct message_pool *pool, size_t largest);
/* Keeps or frees the buffer, and empties `buffer`. */
void message_pool_give(struct message_pool *pool, struct message_buffer *buffer);
/* Frees the spares that have lain unused since the last call. */
void message_pool_age(struct message_pool *pool);
void message_pool_free(struct message_pool *pool);

#endif
