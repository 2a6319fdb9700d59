#include "client/cli/output/prometheus.h"

#include <string.h>

#include "client/cli/core/text.h"

enum form {
    COUNTER,
    GAUGE,
    SUMMARY,
    BY_CODE, /* A counter for each error code. */
};

static const struct metric {
    const char *key, *name;
    enum form form;
    const char *help;
} metrics[] = {
    {"uptime_ns", "uptime_seconds", GAUGE, "Time since the daemon started"},
    {"connections", "connections", GAUGE, "Open connections"},
    {"requests", "requests_total", COUNTER, "Ops and inferences answered"},
    {"errors", "errors_total", BY_CODE, "Ops and inferences that failed"},
    {"in_flight", "requests_in_flight", GAUGE, "Ops and inferences not yet answered"},
    {"gpu_ns", "gpu_seconds_total", COUNTER, "Time on the GPU thread"},
    {"batch_size", "batch_size", SUMMARY, "Size of each request's batch"},
    {"queue_ns", "queue_seconds", SUMMARY, "Time that requests waited for other work"},
    {"compute_ns", "compute_seconds", SUMMARY, "Time that requests' batches took"},
    {"batches", "batches_total", COUNTER, "Batches run"},
    {"dispatches", "dispatches_total", COUNTER, "Shader dispatches"},
    {"programs_compiled", "programs_compiled_total", COUNTER, "Shader programs compiled"},
    {"program_hits", "program_hits_total", COUNTER, "Programs found in the cache"},
    {"programs_cached", "programs_cached", GAUGE, "Programs in the cache"},
    {"plans_built", "plans_built_total", COUNTER, "Plans built"},
    {"plan_hits", "plan_hits_total", COUNTER, "Plans found in the cache"},
    {"plans_cached", "plans_cached", GAUGE, "Plans in the cache"},
    {"device_bytes", "device_bytes", GAUGE, "Device memory in use"},
    {"device_limit", "device_limit_bytes", GAUGE, "Device memory that may be used"},
    {"host_bytes", "host_bytes", GAUGE, "Host memory in use"},
    {"request_bytes", "request_bytes", GAUGE, "Memory of requests and unread replies"},
    {"model_bytes", "loaded_model_bytes", GAUGE, "Memory of loaded models"},
    {"shm_bytes", "shm_bytes", GAUGE, "Registered shared memory"},
    {"resident_bytes", "resident_bytes", GAUGE, "Memory of resident tensors"},
};

/* Whom a metric is about: the daemon, or each item of a list in the stats. */
static const struct metric_scope {
    const char *prefix, *list;
    const char *labels[4];
} scopes[] = {
    {"tkd_", NULL, {NULL}},
    {"tkd_model_", "models", {"model", "kind", "uid"}},
    {"tkd_client_", "clients", {"id", "pid", "uid", "command"}},
};

struct series {
    const struct metric_scope *scope;
    const struct metric *metric;
    const tk_value *subject;
};

static void print_label(int position, const char *name, const char *value)
{
    printf("%c%s=\"", position == 0 ? '{' : ',', name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            putchar('\\');
        putchar(*value == '\n' ? 'n' : *value);
    }
    putchar('"');
}

/* `label` is one more besides the subject's, or NULL. */
static void print_sample(struct series series, const char *suffix, const char *label,
                         const char *label_value, double value)
{
    printf("%s%s%s", series.scope->prefix, series.metric->name, suffix);
    int count = 0;
    for (; count < (int)COUNT_OF(series.scope->labels) && series.scope->labels[count]; count++) {
        const char *name = series.scope->labels[count];
        char number[32];
        snprintf(number, sizeof number, "%.0f", number_at(series.subject, name));
        const char *text = tk_string(tk_get(series.subject, name));
        print_label(count, name, text ? text : number);
    }
    if (label)
        print_label(count++, label, label_value);
    printf("%s %.15g\n", count > 0 ? "}" : "", value);
}

static void print_series(struct series series)
{
    static const char *const quantiles[][2] = {
        {"p50", "0.5"}, {"p90", "0.9"}, {"p99", "0.99"}, {"max", "1"}};

    const tk_value *value = tk_get(series.subject, series.metric->key);
    double unit = strstr(series.metric->name, "seconds") ? 1e9 : 1;
    if (series.metric->form == SUMMARY) {
        for (size_t i = 0; i < COUNT_OF(quantiles) && number_at(value, "count") > 0; i++)
            print_sample(series, "", "quantile", quantiles[i][1],
                         number_at(value, quantiles[i][0]) / unit);
        print_sample(series, "_sum", NULL, NULL, number_at(value, "sum") / unit);
        print_sample(series, "_count", NULL, NULL, number_at(value, "count"));
    } else if (series.metric->form == BY_CODE) {
        for (size_t i = 0; i < tk_length(value) && tk_key_at(value, i); i++)
            print_sample(series, "", "code", tk_key_at(value, i), tk_float(tk_at(value, i)));
    } else {
        print_sample(series, "", NULL, NULL, tk_float(value) / unit);
    }
}

static void print_family(const tk_value *stats, const struct metric_scope *scope,
                         const struct metric *metric)
{
    static const char *const types[] = {
        [COUNTER] = "counter", [GAUGE] = "gauge", [SUMMARY] = "summary", [BY_CODE] = "counter"};

    const tk_value *list = tk_get(stats, scope->list);
    bool introduced = false;
    for (size_t i = 0; i < (scope->list ? tk_length(list) : 1); i++) {
        const tk_value *subject = scope->list ? tk_at(list, i) : stats;
        /* Each scrape is a new connection, which would be a new series. */
        if (!tk_get(subject, metric->key) || tk_bool(tk_get(subject, "self")))
            continue;
        if (!introduced)
            printf("# HELP %s%s %s.\n# TYPE %s%s %s\n", scope->prefix, metric->name, metric->help,
                   scope->prefix, metric->name, types[metric->form]);
        introduced = true;
        print_series((struct series){scope, metric, subject});
    }
}

void prometheus_print(const tk_value *stats)
{
    for (size_t s = 0; s < COUNT_OF(scopes); s++) {
        for (size_t m = 0; m < COUNT_OF(metrics); m++)
            print_family(stats, &scopes[s], &metrics[m]);
    }
}
