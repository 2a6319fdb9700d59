#include "client/cli/measure/report.h"

#include <inttypes.h>

#include "client/cli/core/text.h"

static const struct {
    const char *name;
    double fraction;
} quantiles[] = {{"p50", 0.5},  {"p90", 0.9},     {"p95", 0.95},
                 {"p99", 0.99}, {"p99_9", 0.999}, {"max", 1}};

static double throughput(const struct measurement *step)
{
    return (double)step->latency.count / step->seconds;
}

static double mean_batch(const struct measurement *step)
{
    return step->batch_sizes / (double)MAX(step->latency.count, 1);
}

static void add_step(struct table *table, const struct measurement *step)
{
    table_add(table, "%g", step->rate > 0 ? step->rate : (double)step->concurrency);
    table_add(table, "%.1f/s", throughput(step));
    for (size_t i = 0; i < COUNT_OF(quantiles); i++)
        table_add_duration(table,
                           (double)histogram_quantile(&step->latency, quantiles[i].fraction));
    table_add_duration(table, (double)histogram_quantile(&step->queue, 0.5));
    table_add_duration(table, (double)histogram_quantile(&step->compute, 0.5));
    table_add(table, "%.1f", mean_batch(step));
    table_add(table, "%" PRIu64, step->errors + step->wrong);
}

#define HEADINGS ">THROUGHPUT|>P50|>P90|>P95|>P99|>P99.9|>MAX|>QUEUE|>COMPUTE|>BATCH|>FAILED"

void report_print(const struct measurement *steps, size_t count)
{
    if (count == 0)
        return;
    struct table table = table_start(steps->rate > 0 ? ">RATE|" HEADINGS : ">IN FLIGHT|" HEADINGS);
    for (size_t i = 0; i < count; i++)
        add_step(&table, &steps[i]);
    table_finish(&table);
    for (size_t i = 0; i < count; i++) {
        if (steps[i].unsent > 0)
            printf("At %g/s the run fell behind: %" PRIu64 " requests were due and never sent.\n",
                   steps[i].rate, steps[i].unsent);
    }
    printf("\n%s", count > 1 ? "The last step:\n" : "");
    histogram_print(&steps[count - 1].latency);
}

static void add_times(json_t *fields, const char *prefix, const struct duration_histogram *times)
{
    char key[32];
    snprintf(key, sizeof key, "%s_mean_ns", prefix);
    json_object_set_new(fields, key, json_integer((json_int_t)histogram_mean(times)));
    for (size_t i = 0; i < COUNT_OF(quantiles); i++) {
        snprintf(key, sizeof key, "%s_%s_ns", prefix, quantiles[i].name);
        json_object_set_new(
            fields, key,
            json_integer((json_int_t)histogram_quantile(times, quantiles[i].fraction)));
    }
}

/* A flat map of numbers, so that CSV and JSON have the same fields. */
static json_t *fields_of(const struct measurement *step)
{
    json_t *fields = or_exit(
        json_pack("{s:I, s:f, s:f, s:I, s:I, s:I, s:I, s:f, s:f}", "concurrency",
                  (json_int_t)step->concurrency, "rate", step->rate, "seconds", step->seconds,
                  "succeeded", (json_int_t)step->latency.count, "errors", (json_int_t)step->errors,
                  "wrong", (json_int_t)step->wrong, "unsent", (json_int_t)step->unsent,
                  "throughput", throughput(step), "batch_size", mean_batch(step)));
    add_times(fields, "latency", &step->latency);
    add_times(fields, "queue", &step->queue);
    add_times(fields, "compute", &step->compute);
    return fields;
}

static void write_csv_line(FILE *stream, json_t *fields, bool is_heading)
{
    for (void *at = json_object_iter(fields); at;) {
        if (is_heading)
            fputs(json_object_iter_key(at), stream);
        else
            fprintf(stream, "%.12g", json_number_value(json_object_iter_value(at)));
        at = json_object_iter_next(fields, at);
        fputc(at ? ',' : '\n', stream);
    }
}

void report_write_csv(FILE *stream, const struct measurement *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_auto_t *fields = fields_of(&steps[i]);
        if (i == 0)
            write_csv_line(stream, fields, true);
        write_csv_line(stream, fields, false);
    }
}

void report_print_json(const struct measurement *steps, size_t count)
{
    json_t *list = or_exit(json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, fields_of(&steps[i]));
    print_json(json_pack("{s:o}", "steps", list));
}
