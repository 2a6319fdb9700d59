#include "client/cli/output/overview.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/core/text.h"

/* The daemon, a model or a client, and what it did: in all, or in `interval_ns`. */
struct activity {
    const tk_value *subject;
    double requests, gpu_ns, interval_ns;
};

static struct activity activity_since(const tk_value *now, const tk_value *then, double interval_ns)
{
    /* A model that was replaced starts counting again. */
    if (number_at(then, "requests") > number_at(now, "requests"))
        then = NULL;
    return (struct activity){now, number_at(now, "requests") - number_at(then, "requests"),
                             number_at(now, "gpu_ns") - number_at(then, "gpu_ns"), interval_ns};
}

static const tk_value *find_same(const tk_value *list, const tk_value *subject)
{
    for (size_t i = 0; i < tk_length(list); i++) {
        const tk_value *other = tk_at(list, i);
        if (number_at(other, "id") == number_at(subject, "id") &&
            strcmp(string_at(other, "model"), string_at(subject, "model")) == 0)
            return other;
    }
    return NULL;
}

static int busiest_first(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;
    return (a->gpu_ns < b->gpu_ns) - (a->gpu_ns > b->gpu_ns);
}

static double error_count(const tk_value *subject)
{
    const tk_value *errors = tk_get(subject, "errors");
    double count = 0;
    for (size_t i = 0; i < tk_length(errors); i++)
        count += tk_float(tk_at(errors, i));
    return count;
}

#define ACTIVITY_HEADINGS ">REQUESTS|>ERRORS|>ACTIVE|>GPU|>BATCH|>QUEUE P50/P99|>COMPUTE P50/P99"

static void add_percentiles(struct table *table, const tk_value *times)
{
    if (number_at(times, "count") > 0)
        table_add(table, "%s / %s", duration_text(number_at(times, "p50")).text,
                  duration_text(number_at(times, "p99")).text);
    else
        table_add(table, "-");
}

static void add_activity(struct table *table, const struct activity *activity)
{
    const tk_value *subject = activity->subject;
    if (activity->interval_ns > 0)
        table_add(table, "%.1f/s", activity->requests * 1e9 / activity->interval_ns);
    else
        table_add(table, "%.0f", activity->requests);
    table_add(table, "%.0f", error_count(subject));
    table_add(table, "%.0f", number_at(subject, "in_flight"));
    if (activity->interval_ns > 0)
        table_add(table, "%.0f%%", 100 * activity->gpu_ns / activity->interval_ns);
    else
        table_add_duration(table, activity->gpu_ns);
    const tk_value *sizes = tk_get(subject, "batch_size");
    table_add(table, "%.1f", number_at(sizes, "sum") / MAX(number_at(sizes, "count"), 1));
    add_percentiles(table, tk_get(subject, "queue_ns"));
    add_percentiles(table, tk_get(subject, "compute_ns"));
}

/* The folder too, since so many files are called model.onnx. */
static const char *path_tail(const char *path)
{
    const char *slash = strrchr(path, '/');
    slash = slash ? memrchr(path, '/', (size_t)(slash - path)) : NULL;
    return slash ? slash + 1 : path;
}

static void add_model(struct table *table, const struct activity *activity)
{
    const tk_value *model = activity->subject;
    const char *file = string_at(model, "file"), *program = string_at(model, "program");
    table_add(table, "%s%s%s", string_at(model, "model"), *file ? " " : "", path_tail(file));
    table_add(table, "%s%s%s", string_at(model, "kind"), *program ? " to " : "", program);
    add_activity(table, activity);
    table_add_bytes(table, number_at(activity->subject, "device_bytes"));
}

static void add_client(struct table *table, const struct activity *activity)
{
    const tk_value *client = activity->subject;
    table_add(table, "%s", string_at(client, "command"));
    table_add(table, "%.0f", number_at(client, "pid"));
    table_add(table, "%.0f", number_at(client, "uid"));
    add_activity(table, activity);
    table_add_bytes(table, number_at(client, "request_bytes") + number_at(client, "model_bytes") +
                               number_at(client, "shm_bytes") +
                               number_at(client, "resident_bytes"));
}

static const struct section {
    const char *key, *headings;
    void (*add_row)(struct table *, const struct activity *);
} sections[] = {
    {"models", "MODEL|KIND|" ACTIVITY_HEADINGS "|>WEIGHTS", add_model},
    {"clients", "CLIENT|>PID|>UID|" ACTIVITY_HEADINGS "|>MEMORY", add_client},
};

static void print_section(const struct section *section, const tk_value *stats,
                          const tk_value *earlier, double interval_ns, size_t most_rows)
{
    const tk_value *list = tk_get(stats, section->key);
    struct activity *rows = or_exit(calloc(tk_length(list) + 1, sizeof *rows));
    size_t count = 0;
    for (size_t i = 0; i < tk_length(list); i++) {
        const tk_value *subject = tk_at(list, i);
        if (!tk_bool(tk_get(subject, "self")))
            rows[count++] = activity_since(
                subject, find_same(tk_get(earlier, section->key), subject), interval_ns);
    }
    qsort(rows, count, sizeof *rows, busiest_first);
    if (count > 0) {
        putchar('\n');
        struct table table = table_start(section->headings);
        for (size_t i = 0; i < MIN(count, most_rows); i++)
            section->add_row(&table, &rows[i]);
        table_finish(&table);
    }
    if (count > most_rows)
        printf("and %zu more\n", count - most_rows);
    free(rows);
}

static void print_totals(const tk_value *stats)
{
    unsigned long seconds = (unsigned long)(number_at(stats, "uptime_ns") / 1e9);
    printf("up        %lu:%02lu:%02lu; connections %.0f, batches %.0f, dispatches %.0f\n",
           seconds / 3600, seconds / 60 % 60, seconds % 60, number_at(stats, "connections"),
           number_at(stats, "batches"), number_at(stats, "dispatches"));
    printf("memory    device %s of %s; requests %s, models %s, shared %s, resident %s\n",
           bytes_text(number_at(stats, "device_bytes")).text,
           bytes_text(number_at(stats, "device_limit")).text,
           bytes_text(number_at(stats, "request_bytes")).text,
           bytes_text(number_at(stats, "model_bytes")).text,
           bytes_text(number_at(stats, "shm_bytes")).text,
           bytes_text(number_at(stats, "resident_bytes")).text);
    printf("programs  compiled %.0f, cached %.0f, hits %.0f\n",
           number_at(stats, "programs_compiled"), number_at(stats, "programs_cached"),
           number_at(stats, "program_hits"));
    printf("plans     built %.0f, cached %.0f, hits %.0f\n", number_at(stats, "plans_built"),
           number_at(stats, "plans_cached"), number_at(stats, "plan_hits"));

    const tk_value *errors = tk_get(stats, "errors");
    fputs(tk_length(errors) > 0 ? "errors    " : "errors    none", stdout);
    for (size_t i = 0; i < tk_length(errors) && tk_key_at(errors, i); i++)
        printf("%s%s %.0f", i > 0 ? ", " : "", tk_key_at(errors, i), tk_float(tk_at(errors, i)));
    puts("\n");
}

void overview_print(const tk_value *stats, const tk_value *earlier, size_t most_rows)
{
    double interval_ns = number_at(stats, "uptime_ns") - number_at(earlier, "uptime_ns");
    if (!earlier || interval_ns <= 0) {
        earlier = NULL;
        interval_ns = 0;
    }
    print_totals(stats);
    struct table table = table_start(ACTIVITY_HEADINGS);
    struct activity all = activity_since(stats, earlier, interval_ns);
    add_activity(&table, &all);
    table_finish(&table);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        print_section(&sections[i], stats, earlier, interval_ns, most_rows);
}
