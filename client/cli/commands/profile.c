/* tkctl profile. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/progress.h"
#include "client/cli/core/text.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/workload/workload.h"

enum {
    DEFAULT_RUNS = 3
};

/* A dispatch, or the sum of several. */
struct row {
    size_t position, count;
    const char *kernel, *nodes;
    double ns, flops, bytes;
    double groups, group_size; /* Of a single one. */
};

static const tk_value *dispatches(const tk_reply *reply)
{
    return tk_get(tk_result(reply), "profile");
}

static double total_ns(const tk_reply *reply)
{
    double total = 0;
    for (size_t i = 0; i < tk_length(dispatches(reply)); i++)
        total += number_at(tk_at(dispatches(reply), i), "ns");
    return total;
}

/* A run before those that count compiles the programs. */
static tk_reply *fastest_run(struct cli *cli, const tk_request *request, int64_t runs)
{
    tk_reply *best = NULL;
    for (int64_t run = 0; run <= runs; run++) {
        tk_reply *reply = cli_wait(cli, cli->client, request, run == 0 ? RUNNING : "Profiling");
        if (!reply) {
            tk_reply_free(best);
            return NULL;
        }
        bool is_best = run <= 1 || total_ns(reply) < total_ns(best);
        tk_reply_free(is_best ? best : reply);
        best = is_best ? reply : best;
    }
    return best;
}

static void accumulate(struct row *sum, const struct row *row)
{
    sum->count++;
    sum->ns += row->ns;
    sum->flops += row->flops;
    sum->bytes += row->bytes;
}

static int slowest_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

static void add_figures(struct table *table, size_t number, const struct row *row, double total)
{
    table_add(table, "%zu", number);
    table_add(table, "%s", row->kernel);
    table_add_duration(table, row->ns);
    table_add(table, "%.1f%%", 100 * row->ns / MAX(total, 1));
    table_add(table, "%.2f", row->flops / MAX(row->ns, 1));
    table_add(table, "%.2f", row->bytes / MAX(row->ns, 1));
}

static void print_by_kernel(struct cli *cli, const struct row *rows, size_t count, double total)
{
    struct row *sums = CLI_NEW(cli, struct row, count);
    struct row all = {.kernel = "total"};
    size_t kernels = 0;
    for (size_t i = 0; i < count; i++) {
        size_t k = 0;
        while (k < kernels && strcmp(sums[k].kernel, rows[i].kernel) != 0)
            k++;
        kernels = MAX(kernels, k + 1);
        sums[k].kernel = rows[i].kernel;
        accumulate(&sums[k], &rows[i]);
        accumulate(&all, &rows[i]);
    }
    qsort(sums, kernels, sizeof *sums, slowest_first);
    struct table table = table_start(">COUNT|KERNEL|>TIME|>SHARE|>GFLOP/S|>GB/S");
    for (size_t k = 0; k < kernels; k++)
        add_figures(&table, sums[k].count, &sums[k], total);
    add_figures(&table, all.count, &all, total);
    table_finish(&table);
}

static void print_profile(struct cli *cli, const tk_reply *reply, size_t slowest)
{
    size_t count = tk_length(dispatches(reply));
    struct row *rows = CLI_NEW(cli, struct row, count);
    for (size_t i = 0; i < count; i++) {
        const tk_value *dispatch = tk_at(dispatches(reply), i);
        rows[i] = (struct row){.position = i + 1,
                               .kernel = string_at(dispatch, "kernel"),
                               .nodes = string_at(dispatch, "nodes"),
                               .ns = number_at(dispatch, "ns"),
                               .flops = number_at(dispatch, "flops"),
                               .bytes = number_at(dispatch, "bytes"),
                               .groups = number_at(dispatch, "groups"),
                               .group_size = number_at(dispatch, "group_size")};
    }
    if (slowest)
        qsort(rows, count, sizeof *rows, slowest_first);
    double total = total_ns(reply);
    struct table table = table_start(">#|KERNEL|>TIME|>SHARE|>GFLOP/S|>GB/S|>GROUPS|>SIZE|NODES");
    for (size_t i = 0; i < (slowest ? MIN(slowest, count) : count); i++) {
        add_figures(&table, rows[i].position, &rows[i], total);
        table_add(&table, "%.0f", rows[i].groups);
        table_add(&table, "%.0f", rows[i].group_size);
        table_add(&table, "%s", rows[i].nodes);
    }
    table_finish(&table);
    putchar('\n');
    print_by_kernel(cli, rows, count, total);
}

static bool profile(struct cli *cli)
{
    int64_t runs = DEFAULT_RUNS, slowest = 0;
    AUTO_WORKLOAD workload = {0};
    if (!option_count(cli, "runs", INT32_MAX, &runs) ||
        !option_count(cli, "slowest", INT32_MAX, &slowest) || !workload_of_target(cli, &workload))
        return false;
    AUTO_REQUEST *request = workload_request(cli, &workload, cli->client);
    if (!request)
        return false;
    tk_arg_bool(request, "profile", true);
    AUTO_REPLY *reply = fastest_run(cli, request, runs);
    if (reply && cli->json)
        print_json(json_pack("{s:I, s:o}", "total_ns", (json_int_t)total_ns(reply), "dispatches",
                             value_to_json(dispatches(reply))));
    else if (reply)
        print_profile(cli, reply, (size_t)slowest);
    return reply != NULL;
}

const struct command profile_command = {
    .name = "profile",
    .operands = "MODEL [INPUT...] | --op OP TENSOR...",
    .most_operands = ANY_NUMBER,
    .summary = "Time each dispatch of a model or op",
    .details = MODEL_HELP GENERATED_HELP TENSOR_HELP,
    .options = {(const struct option[]){
                    {"runs", "N", "show the fastest of N runs, after a warm-up (default: 3)"},
                    {"slowest", "N", "list only the N slowest dispatches"},
                    {0},
                },
                model_options, picture_options, target_options, op_options, run_options},
    .takes_attributes = true,
    .run = profile,
};
