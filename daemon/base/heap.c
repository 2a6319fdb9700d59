/*
 * glibc gives each thread a heap. Left to itself it comes to keep 64 MiB atop each, where
 * malloc_trim() does not reach. One heap for all is no cure: llvmpipe's threads would queue for it.
 */
#include "base/heap.h"

#include <malloc.h>
#include <stdlib.h>

#include "proto/util/size.h"

#define LARGEST_IN_HEAP (32 * MIB) /* The most that glibc allows. */
#define MOST_ATOP (4 * MIB)
#define TRIMMING_BLOCK (128 * KIB) /* To free one has its heap's top looked at. */

void heap_configure(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
    mallopt(M_TRIM_THRESHOLD, MOST_ATOP);
}

void heap_free_for_reuse(void *block)
{
    bool large = block && malloc_usable_size(block) >= MOST_ATOP / 4;
    if (large)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_IN_HEAP);
    free(block);
    if (large)
        mallopt(M_TRIM_THRESHOLD, MOST_ATOP);
}

void heap_give_back(void)
{
    void *volatile block = malloc(TRIMMING_BLOCK);
    free(block);
    malloc_trim(0);
}
