/* tkctl bench: reads the options, opens the connections, and runs each step of a sweep. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/progress.h"
#include "client/cli/measure/expect.h"
#include "client/cli/measure/report.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/workload/workload.h"

#define DEFAULT_SECONDS 3.0
#define DEFAULT_WARMUP_SECONDS 0.5
#define LEAST_RATE 1e-3
#define MOST_RATE 1e7
/* At a rate that the daemon cannot meet, the inputs waiting in flight take at most this. */
#define BACKLOG_BYTES (256 * MIB)

enum {
    MOST_STEPS = 64,
    MOST_CONCURRENCY = 65536,
    MOST_CONNECTIONS = 4096,
    DEFAULT_BACKLOG = 1024,
};

struct sweep {
    double values[MOST_STEPS];
    size_t count;
};

struct bench {
    struct sweep concurrencies, rates;
    double warmup_seconds;
    struct traffic traffic; /* What all steps have in common. */
    struct workload workload;
    tk_reply *first_reply;
};

/* "1,2,8", where an item may be a range that doubles, such as "1:64". */
static bool parse_sweep(const char *text, double least, double most, bool whole,
                        struct sweep *sweep)
{
    for (char *end;; text = end + 1) {
        double value = strtod(text, &end);
        double last = *end == ':' ? strtod(end + 1, &end) : value;
        if (!(value >= least && value <= last && last <= most) || (*end && *end != ',') ||
            (whole && (value != floor(value) || last != floor(last))))
            return false;
        int doublings = (int)ceil(log2(last / value));
        for (int i = 0; i <= doublings; i++) {
            if (sweep->count == MOST_STEPS)
                return false;
            sweep->values[sweep->count++] = fmin(ldexp(value, i), last);
        }
        if (*end == '\0')
            return true;
    }
}

static bool read_sweep(struct cli *cli, const char *name, double least, double most, bool whole,
                       struct sweep *sweep)
{
    const char *text = option_text(cli, name);
    return !text || parse_sweep(text, least, most, whole, sweep) ||
           cli_misuse(cli,
                      "--%s takes up to %d numbers from %g to %.0f, as in 8 or 1,2,8 or 1:64, "
                      "not \"%s\"",
                      name, MOST_STEPS, least, most, text);
}

static bool read_options(struct cli *cli, struct bench *bench)
{
    struct traffic *traffic = &bench->traffic;
    int64_t connections = 1, requests = INT64_MAX;
    traffic->seconds = option_flag(cli, "requests") ? INFINITY : DEFAULT_SECONDS;
    traffic->poisson = option_flag(cli, "poisson");
    bench->warmup_seconds = DEFAULT_WARMUP_SECONDS;
    if (!read_sweep(cli, "concurrency", 1, MOST_CONCURRENCY, true, &bench->concurrencies) ||
        !read_sweep(cli, "rate", LEAST_RATE, MOST_RATE, false, &bench->rates) ||
        !option_count(cli, "connections", MOST_CONNECTIONS, &connections) ||
        !option_count(cli, "requests", INT32_MAX, &requests) ||
        !option_seconds(cli, "duration", &traffic->seconds) ||
        !option_seconds(cli, "warmup", &bench->warmup_seconds))
        return false;
    traffic->sender_count = (size_t)connections;
    traffic->requests = (uint64_t)requests;
    if (traffic->poisson && bench->rates.count == 0)
        return cli_misuse(cli, "--poisson needs a --rate");
    if (bench->rates.count > 0 && bench->concurrencies.count > 1)
        return cli_misuse(cli, "with --rate, --concurrency is one number: the most in flight");
    if (option_flag(cli, "ping") && (cli->operand_count > 0 || option_flag(cli, "op")))
        return cli_misuse(cli, "--ping takes no model, op or inputs");
    return true;
}

/* The same workload, with its inputs in the client's shared memory. */
static struct workload placed_in(struct cli *cli, struct workload workload, tk_client *client)
{
    const struct array *originals = workload.inputs;
    workload.inputs = CLI_NEW(cli, struct array, workload.input_count);
    for (size_t i = 0; i < workload.input_count; i++) {
        size_t bytes = array_bytes(&originals[i]);
        workload.inputs[i] = originals[i];
        if (originals[i].data)
            workload.inputs[i].data =
                memcpy(or_exit(tk_alloc(client, bytes)), originals[i].data, bytes);
    }
    return workload;
}

static tk_request *make_request(struct cli *cli, const struct bench *bench, tk_client *client)
{
    if (option_flag(cli, "ping"))
        return or_exit(tk_method("ping"));
    struct workload workload = bench->workload;
    if (option_flag(cli, "in-place"))
        workload = placed_in(cli, workload, client);
    return workload_request(cli, &workload, client);
}

/* Each sender makes a first call, so that a bad request fails before any measuring. */
static bool open_senders(struct cli *cli, struct bench *bench)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    bench->traffic.senders = CLI_NEW(cli, struct sender, bench->traffic.sender_count);
    for (size_t i = 0; i < bench->traffic.sender_count; i++) {
        struct sender *sender = &bench->traffic.senders[i];
        sender->client = i == 0 ? cli->client : cli_open(cli);
        sender->request = make_request(cli, bench, sender->client);
        if (!sender->request)
            return false;
        tk_reply_free(bench->first_reply);
        bench->first_reply = cli_wait(cli, sender->client, sender->request, RUNNING);
        if (!bench->first_reply)
            return false;
    }
    if (option_flag(cli, "check") || option_flag(cli, "expect"))
        bench->traffic.reference = bench->first_reply;
    return expect_outputs(cli, bench->first_reply);
}

static void bench_free(struct bench *bench)
{
    tk_reply_free(bench->first_reply);
    for (size_t i = 0; bench->traffic.senders && i < bench->traffic.sender_count; i++) {
        tk_request_free(bench->traffic.senders[i].request);
        if (i > 0)
            tk_close(bench->traffic.senders[i].client);
    }
    workload_free(&bench->workload);
}

static size_t concurrency_of(const struct bench *bench, size_t step)
{
    bool paced = bench->rates.count > 0;
    if (bench->concurrencies.count > 0)
        return (size_t)bench->concurrencies.values[paced ? 0 : step];
    size_t bytes = 1;
    for (size_t i = 0; i < bench->workload.input_count; i++)
        bytes += array_bytes(&bench->workload.inputs[i]);
    size_t backlog = paced ? MIN(BACKLOG_BYTES / bytes, DEFAULT_BACKLOG) : 1;
    return MAX(backlog, bench->traffic.sender_count);
}

static bool run_step(struct cli *cli, const struct bench *bench, size_t step,
                     struct measurement *measurement)
{
    struct traffic traffic = bench->traffic;
    traffic.concurrency = concurrency_of(bench, step);
    traffic.rate = bench->rates.values[step];
    char label[48];
    if (traffic.rate > 0)
        snprintf(label, sizeof label, "%g a second", traffic.rate);
    else
        snprintf(label, sizeof label, "%zu in flight", traffic.concurrency);
    traffic.label = label;

    struct traffic warmup = traffic;
    warmup.seconds = bench->warmup_seconds;
    warmup.requests = UINT64_MAX;
    warmup.label = "warming up";
    if (warmup.seconds > 0 && !traffic_run(cli, &warmup, measurement))
        return false;
    /* What stopped the warm-up is all there is to report. */
    return traffic_stopped || traffic_run(cli, &traffic, measurement);
}

/* The report is out by now, so this only explains the exit status. */
static bool judge(struct cli *cli, const struct measurement *steps, size_t count)
{
    cli->json = false;
    for (const struct measurement *step = steps; step < steps + count; step++) {
        if (step->wrong > 0)
            return error_set(&cli->error, STATUS_INTERNAL,
                             "%" PRIu64 " results differed from that of the request run alone",
                             step->wrong);
        cli->error = step->first_error;
        if (step->errors > 0)
            return error_wrap(&cli->error, "%" PRIu64 " requests failed; the first", step->errors);
    }
    return true;
}

static void stop_sending(int signal)
{
    (void)signal;
    traffic_stopped = true;
}

static bool run_sweep(struct cli *cli, const struct bench *bench)
{
    const char *csv_path = option_text(cli, "csv");
    FILE *csv = csv_path ? file_create(cli, csv_path) : NULL;
    if (csv_path && !csv)
        return false;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = stop_sending, .sa_flags = SA_RESETHAND},
              NULL);

    size_t planned = MAX(MAX(bench->rates.count, bench->concurrencies.count), 1), count = 0;
    struct measurement *steps = CLI_NEW(cli, struct measurement, planned);
    bool ran = true;
    while (count < planned && !traffic_stopped &&
           (ran = run_step(cli, bench, count, &steps[count])))
        count++;
    if (csv)
        report_write_csv(csv, steps, count);
    if ((csv && !file_finish(cli, csv_path, csv)) || !ran)
        return false;
    if (csv != stdout)
        (cli->json ? report_print_json : report_print)(steps, count);
    return judge(cli, steps, count);
}

static bool bench(struct cli *cli)
{
    __attribute__((cleanup(bench_free))) struct bench bench = {0};
    return read_options(cli, &bench) &&
           (option_flag(cli, "ping") ? options_all_known(cli)
                                     : workload_of_target(cli, &bench.workload)) &&
           open_senders(cli, &bench) && run_sweep(cli, &bench);
}

static const struct option bench_options[] = {
    {"concurrency", "LIST",
     "in flight: 8, 1,2,8 or 1:64 (default: one a connection; more at a rate)", 'c'},
    {"connections", "N", "spread them over N connections (default: 1)"},
    {"rate", "LIST", "send this many a second, and time each from when it was due", 'r'},
    {"poisson", NULL, "space them at random, not evenly"},
    {"duration", "TIME", "of each step (default: 3s, or no limit with --requests)", 'd'},
    {"requests", "N", "end each step after N requests", 'n'},
    {"warmup", "TIME", "before each step, not measured (default: 500ms)"},
    {"check", NULL, "require every result to equal that of the request run alone"},
    {"expect", "[NAME=]TENSOR", "likewise, and that result to match this; may be repeated"},
    {"tolerance", "X", "for --expect, as a part of the largest value (default: 0.001)"},
    {"in-place", NULL, "keep the inputs in shared memory, so that they are not copied"},
    {"csv", "FILE", "also write the figures as CSV"},
    {"ping", NULL, "send pings, instead of a model or op"},
    {0},
};

const struct command bench_command = {
    .name = "bench",
    .operands = "MODEL [INPUT...] | --op OP TENSOR...",
    .most_operands = ANY_NUMBER,
    .summary = "Measure throughput and latency under load",
    .details = MODEL_HELP GENERATED_HELP TENSOR_HELP
    "QUEUE and COMPUTE are the daemon's median times. Ctrl-C ends the run early.\n\n"
    "  tkctl bench resnet.onnx --concurrency 1:8\n"
    "  tkctl bench bert --dim sequence=128 --rate 5,10,20 --poisson --csv bert.csv\n"
    "  tkctl bench --op cumsum random:1024 --connections 8 --concurrency 256 --check\n",
    .options = {bench_options, model_options, picture_options, target_options, op_options,
                run_options},
    .takes_attributes = true,
    .run = bench,
};
