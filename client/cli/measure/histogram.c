#include "client/cli/measure/histogram.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/core/text.h"

enum {
    BARS = 12,
    LONGEST_BAR = 40
};

/* A value's leading bits, and how far they were shifted, as in a floating-point number. */
static size_t bucket_of(uint64_t value)
{
    int shift = MAX(63 - __builtin_clzll(value | 1U) - HISTOGRAM_PRECISION_BITS, 0);
    return ((size_t)shift << HISTOGRAM_PRECISION_BITS) + (size_t)(value >> shift);
}

static uint64_t bucket_middle(const struct duration_histogram *histogram, size_t bucket)
{
    size_t shift = MAX(bucket >> HISTOGRAM_PRECISION_BITS, 1) - 1;
    uint64_t start = (uint64_t)(bucket - (shift << HISTOGRAM_PRECISION_BITS)) << shift;
    uint64_t middle = start + (UINT64_C(1) << shift) / 2;
    return MIN(MAX(middle, histogram->least), histogram->most);
}

void histogram_add(struct duration_histogram *histogram, uint64_t value)
{
    histogram->least = histogram->count++ == 0 ? value : MIN(histogram->least, value);
    histogram->most = MAX(histogram->most, value);
    histogram->sum += (double)value;
    histogram->buckets[bucket_of(value)]++;
}

double histogram_mean(const struct duration_histogram *histogram)
{
    return histogram->sum / (double)MAX(histogram->count, 1);
}

uint64_t histogram_quantile(const struct duration_histogram *histogram, double fraction)
{
    uint64_t rank = (uint64_t)ceil(fraction * (double)histogram->count);
    if (rank >= histogram->count)
        return histogram->most;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    return bucket_middle(histogram, bucket);
}

void histogram_print(const struct duration_histogram *histogram)
{
    if (histogram->least == histogram->most)
        return;
    double least = (double)MAX(histogram->least, 1);
    double step = log(((double)histogram->most + 1) / least) / BARS;
    uint64_t counts[BARS] = {0}, largest = 1;
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        double value = MAX((double)bucket_middle(histogram, bucket), least);
        uint64_t *count = &counts[MIN((int)(log(value / least) / step), BARS - 1)];
        *count += histogram->buckets[bucket];
        largest = MAX(largest, *count);
    }
    struct table table = table_start(">LATENCY UP TO|>REQUESTS|");
    for (int bar = 0; bar < BARS; bar++) {
        table_add_duration(&table, least * exp(step * (bar + 1)));
        table_add(&table, "%" PRIu64, counts[bar]);
        table_add(&table, "%.*s", (int)ceil(LONGEST_BAR * (double)counts[bar] / (double)largest),
                  "########################################");
    }
    table_finish(&table);
}
