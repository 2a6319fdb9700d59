/* Durations in buckets that are under 1% wide, so that a run of any length takes the same memory.
 */
#ifndef TKCTL_HISTOGRAM_H
#define TKCTL_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS,
};

/* All zeros is an empty one. */
struct duration_histogram {
    uint64_t count, least, most;
    double sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct duration_histogram *histogram, uint64_t value);
double histogram_mean(const struct duration_histogram *histogram);
/* The least value that `fraction` of them do not exceed; 0 if there are none. */
uint64_t histogram_quantile(const struct duration_histogram *histogram, double fraction);
/* A bar chart on a logarithmic scale of time. */
void histogram_print(const struct duration_histogram *histogram);

#endif
