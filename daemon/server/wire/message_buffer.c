#include "server/wire/message_buffer.h"

#include <sys/mman.h>

#include "proto/util/macros.h"
#include "proto/util/size.h"

#define WORTH_HUGE_PAGES (16 * MIB) /* Faulting in small ones takes longer than the reading. */

bool message_buffer_grow(struct message_buffer *buffer, size_t capacity)
{
    if (capacity <= buffer->capacity)
        return true;
    void *bytes = buffer->bytes ? mremap(buffer->bytes, buffer->capacity, capacity, MREMAP_MAYMOVE)
                                : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    if (capacity >= WORTH_HUGE_PAGES)
        madvise(bytes, capacity, MADV_HUGEPAGE);
    *buffer = (struct message_buffer){bytes, capacity};
    return true;
}

void message_buffer_free(struct message_buffer *buffer)
{
    if (buffer->bytes)
        munmap(buffer->bytes, buffer->capacity);
    *buffer = (struct message_buffer){0};
}

struct message_buffer message_pool_take(struct message_pool *pool, size_t largest)
{
    struct message_buffer *best = NULL;
    for (struct message_buffer *spare = pool->spares; spare < pool->spares + pool->count; spare++)
        if (spare->capacity <= largest && (!best || spare->capacity >= best->capacity))
            best = spare;
    if (!best)
        return (struct message_buffer){0};
    struct message_buffer taken = *best;
    *best = pool->spares[--pool->count];
    pool->bytes -= taken.capacity;
    return taken;
}

void message_pool_give(struct message_pool *pool, struct message_buffer *buffer)
{
    if (!buffer->bytes || buffer->capacity > pool->limit) {
        message_buffer_free(buffer);
        return;
    }
    while (pool->count == COUNT_OF(pool->spares) || pool->bytes + buffer->capacity > pool->limit) {
        struct message_buffer evicted = message_pool_take(pool, pool->limit);
        message_buffer_free(&evicted);
    }
    pool->spares[pool->count++] = (struct message_buffer){buffer->bytes, buffer->capacity};
    pool->bytes += buffer->capacity;
    *buffer = (struct message_buffer){0};
}

void message_pool_age(struct message_pool *pool)
{
    size_t kept = 0;
    for (struct message_buffer *spare = pool->spares; spare < pool->spares + pool->count; spare++) {
        if (spare->stale) {
            pool->bytes -= spare->capacity;
            message_buffer_free(spare);
        } else {
            pool->spares[kept++] = (struct message_buffer){spare->bytes, spare->capacity, true};
        }
    }
    pool->count = kept;
}

void message_pool_free(struct message_pool *pool)
{
    while (pool->count > 0)
        message_buffer_free(&pool->spares[--pool->count]);
    pool->bytes = 0;
}
