#include "client/lib/connection/pool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "client/lib/result.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"

/* Pages that are never touched cost nothing, so segments can be roomy. */
#define SEGMENT_UNIT (4 * MIB)
#define LONGEST_IDLE_NS (30 * NS_PER_SECOND)

static size_t aligned(size_t size, size_t unit)
{
    return (size_t)round_up((int64_t)size, (int64_t)unit);
}

static int make_sealed_file(size_t size)
{
    /* Past this limit ftruncate() would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur)
        return -1;
    int file = memfd_create("tkclient", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 &&
        (ftruncate(file, (off_t)size) != 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

static struct segment *map_segment(size_t size)
{
    struct segment *segment = calloc(1, sizeof *segment);
    int file = segment ? make_sealed_file(size) : -1;
    void *base = MAP_FAILED;
    if (file >= 0)
        base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (base == MAP_FAILED) {
        if (file >= 0)
            close(file);
        free(segment);
        return NULL;
    }
    *segment = (struct segment){.descriptor = file, .base = base, .size = size};
    return segment;
}

static struct segment *add_segment(struct pool *pool, size_t needed)
{
    size_t in_use = 0;
    struct segment *segment;
    DL_FOREACH(pool->segments, segment) {
        segment->retired |= !segment->blocks; /* Outgrown. */
        in_use += segment->retired ? 0 : segment->size;
    }
    /* Growing in proportion keeps the descriptors few. */
    segment = map_segment(aligned(MAX(needed, in_use / 4), SEGMENT_UNIT));
    if (segment)
        DL_APPEND(pool->segments, segment);
    return segment;
}

/* Puts the block into the segment's first gap that holds it. */
static bool fit(struct segment *segment, struct pool_block *block)
{
    size_t offset = 0;
    struct pool_block *after = segment->blocks;
    for (; after && after->offset - offset < block->size; after = after->next)
        offset = aligned(after->offset + after->size, TENSOR_ALIGNMENT);
    if (segment->size - offset < block->size)
        return false;
    block->segment = segment;
    block->offset = offset;
    DL_PREPEND_ELEM(segment->blocks, after, block);
    return true;
}

struct pool_block *pool_alloc(struct pool *pool, size_t size)
{
    struct pool_block *block = size <= PTRDIFF_MAX / 2 ? malloc(sizeof *block) : NULL;
    if (!block)
        return NULL;
    *block = (struct pool_block){.size = MAX(size, 1), .references = 1};
    struct segment *segment;
    DL_FOREACH(pool->segments, segment) {
        if (!segment->retired && fit(segment, block))
            return block;
    }
    segment = add_segment(pool, block->size);
    if (segment && fit(segment, block))
        return block;
    free(block);
    return NULL;
}

static bool holds(const void *start, size_t capacity, const void *data, size_t size)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)start;
    return offset < capacity && size <= capacity - offset;
}

struct pool_block *pool_find(const struct pool *pool, const void *data, size_t size)
{
    const struct segment *segment = pool->segments;
    while (segment && !holds(segment->base, segment->size, data, size))
        segment = segment->next;
    struct pool_block *block = segment ? segment->blocks : NULL;
    while (block && !holds(block_data(block), block->size, data, size))
        block = block->next;
    return block;
}

void block_release(struct pool_block *block)
{
    if (!block || --block->references > 0)
        return;
    DL_DELETE(block->segment->blocks, block);
    block->segment->idle_since = clock_ns();
    free(block);
}

bool segment_is_spent(const struct segment *segment)
{
    return !segment->blocks &&
           (segment->retired || clock_ns() - segment->idle_since > LONGEST_IDLE_NS);
}

void pool_remove(struct pool *pool, struct segment *segment)
{
    struct pool_block *block, *next;
    DL_FOREACH_SAFE(segment->blocks, block, next)
        free(block);
    DL_DELETE(pool->segments, segment);
    munmap(segment->base, segment->size);
    close(segment->descriptor);
    free(segment);
}
