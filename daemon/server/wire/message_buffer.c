#include "server/wire/message_buffer.h"

#include <sys/mman.h>

#include "proto/util/macros.h"
#include "proto/util/size.h"

#define WORTH_HUGE_PAGES (16 * MIB) /* Faulting in small ones takes longer than the reading. */

bool buffer_grow(struct buffer *buffer, size_t capacity)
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
    *buffer = (struct buffer){bytes, capacity};
    return true;
}

void buffer_free(struct buffer *buffer)
{
    if (buffer->bytes)
        munmap(buffer->bytes, buffer->capacity);
    *buffer = (struct buffer){0};
}

struct buffer buffer_pool_take(struct buffer_pool *pool, size_t largest)
{
    struct buffer *best = NULL;
    for (struct buffer *spare = pool->spares; spare < pool->spares + pool->count; spare++)
        if (spare->capacity <= largest && (!best || spare->capacity >= best->capacity))
            best = spare;
    if (!best)
        return (struct buffer){0};
    struct buffer taken = *best;
    *best = pool->spares[--pool->count];
    pool->bytes -= taken.capacity;
    return taken;
}

void buffer_pool_give(struct buffer_pool *pool, struct buffer *buffer)
{
    if (!buffer->bytes || buffer->capacity > pool->limit) {
        buffer_free(buffer);
        return;
    }
    while (pool->count == COUNT_OF(pool->spares) || pool->bytes + buffer->capacity > pool->limit) {
        struct buffer evicted = buffer_pool_take(pool, pool->limit);
        buffer_free(&evicted);
    }
    pool->spares[pool->count++] = (struct buffer){buffer->bytes, buffer->capacity};
    pool->bytes += buffer->capacity;
    *buffer = (struct buffer){0};
}

void buffer_pool_age(struct buffer_pool *pool)
{
    size_t kept = 0;
    for (struct buffer *spare = pool->spares; spare < pool->spares + pool->count; spare++) {
        if (spare->stale) {
            pool->bytes -= spare->capacity;
            buffer_free(spare);
        } else {
            pool->spares[kept++] = (struct buffer){spare->bytes, spare->capacity, true};
        }
    }
    pool->count = kept;
}

void buffer_pool_free(struct buffer_pool *pool)
{
    while (pool->count > 0)
        buffer_free(&pool->spares[--pool->count]);
    pool->bytes = 0;
}
