/* What one plan has been measured to cost, and the batch size that follows from it. */
#ifndef TKD_QUEUE_COST_H
#define TKD_QUEUE_COST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/util/clock.h"

/* A batch this short delays nobody much, so it need not prove its worth. */
#define SHORT_BATCH_NS (4 * NS_PER_MS)
/* No gain in throughput is worth a batch longer than this. */
#define LONGEST_BATCH_NS (100 * NS_PER_MS)

enum {
    COST_LEVELS = 13,
    LARGEST_BATCH = 1U << (COST_LEVELS - 1U),
};

struct cost {
    /* For one request, in batches of up to 1, 2, 4... requests; 0 until measured. */
    uint64_t request_ns[COST_LEVELS];
};

void cost_record(struct cost *cost, size_t batch_size, uint64_t batch_ns);
size_t cost_batch_size(const struct cost *cost);
/* Whether one request is known to take no longer than a short batch. */
bool cost_is_short(const struct cost *cost);

#endif
