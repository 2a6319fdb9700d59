/* What the daemon, a model or a connection has done, for `stats`. */
#ifndef TKD_SERVER_ACCOUNTS_STATS_H
#define TKD_SERVER_ACCOUNTS_STATS_H

#include "proto/pack.h"
#include "proto/status.h"

enum {
    HISTOGRAM_STEPS = 8,    /* Buckets for each doubling. */
    HISTOGRAM_OCTAVES = 42, /* In nanoseconds, over four hours. */
    REQUEST_STATS_KEYS = 7, /* That request_stats_pack() writes. */
};

struct log_histogram {
    uint64_t count, sum, max;
    uint64_t buckets[HISTOGRAM_STEPS * HISTOGRAM_OCTAVES];
};

struct request_stats {
    uint64_t answers[STATUS_COUNT];
    uint64_t in_flight, gpu_ns;
    struct log_histogram batch_size, queue_ns, compute_ns;
};

void histogram_add(struct log_histogram *histogram, uint64_t value);

/* Writes keys and values into a map that the caller has opened. */
void request_stats_pack(struct packer *packer, const struct request_stats *stats);

#endif
