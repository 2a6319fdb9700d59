/*
 * Mesa maps the cache's index, and a store to it raises SIGBUS if the disk is full or another
 * version has shortened the file. Its threads block that signal, so no handler can help. Instead
 * the mapping is swapped for plain memory, whose changes reach the file by calls that can fail.
 */
#include "gpu/driver/cache_index.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/util/table.h"

enum {
    BLOCK_WORDS = 512 /* Pages are a multiple of this. */
};

struct cache_index {
    int fd;
    size_t words;
    const volatile uint64_t *live; /* Where Mesa's threads read and write it. */
    struct cache_index *next;
    uint64_t saved[]; /* As of the last save. */
};

static bool swap_mapping(void *start, size_t bytes, const void *contents)
{
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    memcpy(copy, contents, bytes);
    if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED)
        return true;
    munmap(copy, bytes);
    return false;
}

static struct cache_index *detach(void *start, size_t bytes, const char *path)
{
    struct cache_index *index = calloc(1, sizeof *index + bytes);
    if (!index)
        return NULL;
    index->fd = open(path, O_RDWR | O_CLOEXEC);
    index->words = bytes / sizeof(uint64_t);
    index->live = start;
    if (pread(index->fd, index->saved, bytes, 0) >= 0 && swap_mapping(start, bytes, index->saved))
        return index;
    cache_indexes_free(index);
    return NULL;
}

void cache_indexes_detach(struct cache_index **indexes)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char path[4096];
    for (char line[sizeof path + 128]; fgets(line, sizeof line, maps);) {
        void *start, *end;
        if (sscanf(line, "%p-%p rw-s %*s %*s %*s %4095[^\n]", &start, &end, path) != 3 ||
            fnmatch("*/mesa_shader_cache*/index", path, 0) != 0)
            continue;
        struct cache_index *index = detach(start, (uintptr_t)end - (uintptr_t)start, path);
        if (index)
            LL_PREPEND(*indexes, index);
    }
    (void)fclose(maps);
}

/* Changes are added, since other programs count the cache's size in the same word. Where two put
 * a key in one place, the sum is a key of no shader, which costs a compilation. */
static void save_block(struct cache_index *index, size_t first)
{
    uint64_t changes[BLOCK_WORDS], stored[BLOCK_WORDS] = {0}, any = 0;
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        any |= changes[i] = index->live[first + i] - index->saved[first + i];
        index->saved[first + i] += changes[i];
    }
    off_t offset = (off_t)(first * sizeof *stored);
    ssize_t bytes = any ? pread(index->fd, stored, sizeof stored, offset) : 0;
    if (bytes <= 0)
        return;
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        stored[i] += changes[i];
    (void)!pwrite(index->fd, stored, (size_t)bytes, offset);
}

void cache_indexes_save(struct cache_index *indexes)
{
    for (struct cache_index *index = indexes; index; index = index->next)
        for (size_t first = 0; first < index->words; first += BLOCK_WORDS)
            save_block(index, first);
}

void cache_indexes_free(struct cache_index *indexes)
{
    struct cache_index *index, *next;
    LL_FOREACH_SAFE(indexes, index, next) {
        if (index->fd >= 0)
            close(index->fd);
        free(index);
    }
}
