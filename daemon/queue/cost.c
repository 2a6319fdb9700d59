#include "queue/cost.h"

#include "proto/util/macros.h"

void cost_record(struct cost *cost, size_t batch_size, uint64_t batch_ns)
{
    size_t level = 0;
    while (level + 1 < COST_LEVELS && (size_t)1 << level < batch_size)
        level++;
    uint64_t *estimate = &cost->request_ns[level];
    uint64_t sample = MAX(batch_ns / batch_size, 1);
    /* Cold caches and busy cores only ever add time, so a lower figure is believed at once. */
    *estimate = *estimate == 0 || sample < *estimate ? sample : (3 * *estimate + sample) / 4;
}

/* Doubles while the batch stays short, or while doubling makes each request a fifth cheaper. */
size_t cost_batch_size(const struct cost *cost)
{
    uint64_t each = cost->request_ns[0];
    size_t size = 1;
    for (size_t level = 1; each > 0 && level < COST_LEVELS; level++) {
        uint64_t measured = cost->request_ns[level];
        uint64_t expected = 2 * size * (measured ? MIN(measured, each) : each);
        if (expected > SHORT_BATCH_NS) {
            if (expected > LONGEST_BATCH_NS || 5 * measured > 4 * each)
                break;
            if (!measured)
                return 2 * size; /* Try it, to find out. */
        }
        each = measured ? measured : each;
        size *= 2;
    }
    return size;
}

bool cost_is_short(const struct cost *cost)
{
    return cost->request_ns[0] > 0 && cost->request_ns[0] <= SHORT_BATCH_NS;
}
