#include "server/accounts/stats.h"

#include "proto/util/macros.h"

void histogram_add(struct log_histogram *histogram, uint64_t value)
{
    size_t shift = 0;
    while (value >> shift >= 2 * HISTOGRAM_STEPS)
        shift++;
    size_t bucket = shift * HISTOGRAM_STEPS + (value >> shift);
    histogram->buckets[MIN(bucket, COUNT_OF(histogram->buckets) - 1)]++;
    histogram->count++;
    histogram->sum += value;
    histogram->max = MAX(histogram->max, value);
}

static uint64_t bucket_middle(size_t bucket)
{
    size_t shift = MAX(bucket / HISTOGRAM_STEPS, 1) - 1;
    return ((uint64_t)(bucket - shift * HISTOGRAM_STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

/* 0 for an empty histogram. */
static uint64_t histogram_percentile(const struct log_histogram *histogram, unsigned percent)
{
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; 100 * seen < percent * histogram->count;)
        seen += histogram->buckets[++bucket];
    return MIN(bucket_middle(bucket), histogram->max);
}

static void pack_histogram(struct packer *packer, const char *key,
                           const struct log_histogram *histogram)
{
    pack_string(packer, key);
    pack_map(packer, 6);
    pack_uint_entry(packer, "count", histogram->count);
    pack_uint_entry(packer, "sum", histogram->sum);
    pack_uint_entry(packer, "p50", histogram_percentile(histogram, 50));
    pack_uint_entry(packer, "p90", histogram_percentile(histogram, 90));
    pack_uint_entry(packer, "p99", histogram_percentile(histogram, 99));
    pack_uint_entry(packer, "max", histogram->max);
}

void request_stats_pack(struct packer *packer, const struct request_stats *stats)
{
    uint64_t requests = stats->answers[STATUS_OK];
    size_t codes = 0;
    for (int code = STATUS_OK + 1; code < STATUS_COUNT; code++) {
        requests += stats->answers[code];
        codes += stats->answers[code] > 0;
    }
    pack_uint_entry(packer, "requests", requests);
    pack_string(packer, "errors");
    pack_map(packer, codes);
    for (int code = STATUS_OK + 1; code < STATUS_COUNT; code++)
        if (stats->answers[code] > 0)
            pack_uint_entry(packer, status_name(code), stats->answers[code]);
    pack_uint_entry(packer, "in_flight", stats->in_flight);
    pack_uint_entry(packer, "gpu_ns", stats->gpu_ns);
    pack_histogram(packer, "batch_size", &stats->batch_size);
    pack_histogram(packer, "queue_ns", &stats->queue_ns);
    pack_histogram(packer, "compute_ns", &stats->compute_ns);
}
