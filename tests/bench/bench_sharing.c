/* How well one daemon serves many clients. Each figure is a ratio of two measurements. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/measure.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"
#include "support/daemon/reference.h"
#include "support/random.h"

enum {
    CLIENTS = 8,
    IN_FLIGHT = 32,
};

/* A request, and what each reply's first output must be. */
struct job {
    tk_request *request;
    struct tensor expected;
};

/* A thread that keeps some requests in flight on a connection of its own. */
struct driver {
    tk_client *client;
    int64_t connection;
    struct job job;
    int in_flight;
    atomic_long answered;
    atomic_bool stop;
    pthread_t thread;
};

static void sleep_ms(double ms)
{
    uint64_t ns = (uint64_t)(ms * NS_PER_MS);
    nanosleep(&(struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)}, NULL);
}

static tk_reply *call_once(tk_client *client, tk_request *request)
{
    tk_reply *reply = succeeded(tk_call(client, request));
    tk_request_free(request);
    return reply;
}

/* A counter from the stats of one connection, or with -1 of the client's own. */
static int64_t client_stat(tk_client *client, int64_t connection, const char *key)
{
    tk_reply *reply = call_once(client, tk_method("stats"));
    const tk_value *rows = tk_get(tk_result(reply), "clients"), *found = NULL;
    for (size_t i = 0; i < tk_length(rows); i++) {
        const tk_value *row = tk_at(rows, i);
        if (connection < 0 ? tk_bool(tk_get(row, "self")) : tk_int(tk_get(row, "id")) == connection)
            found = tk_get(row, key);
    }
    ck_assert_msg(found, "stats lacks a client's %s", key);
    int64_t value = tk_int(found);
    tk_reply_free(reply);
    return value;
}

static void check_and_free(tk_reply *reply, const struct job *job)
{
    const char *difference = tensor_difference(output_of(succeeded(reply)), job->expected, 0, 0);
    if (difference)
        ck_abort_msg("a wrong answer: %s", difference);
    tk_reply_free(reply);
}

static void *drive(void *context)
{
    struct driver *driver = context;
    for (int i = 0; i < driver->in_flight; i++)
        tk_submit(driver->client, driver->job.request, NULL);
    for (tk_reply *reply; (reply = tk_collect(driver->client, -1));) {
        check_and_free(reply, &driver->job);
        atomic_fetch_add(&driver->answered, 1);
        if (!atomic_load(&driver->stop))
            tk_submit(driver->client, driver->job.request, NULL);
    }
    return NULL;
}

static struct driver *start_driver(struct tkd tkd, struct job job, int in_flight)
{
    struct driver *driver = test_alloc(1, sizeof *driver);
    driver->client = tk_open(tkd.socket);
    driver->connection = client_stat(driver->client, -1, "id");
    driver->job = job;
    driver->in_flight = in_flight;
    ck_assert_int_eq(pthread_create(&driver->thread, NULL, drive, driver), 0);
    return driver;
}

static void stop_drivers(struct driver *const *drivers, int count)
{
    for (int i = 0; i < count; i++)
        atomic_store(&drivers[i]->stop, true);
    for (int i = 0; i < count; i++) {
        pthread_join(drivers[i]->thread, NULL);
        tk_close(drivers[i]->client);
    }
}

/* The input has more elements than planning would work out on the host. */
static struct job tiny_op(void)
{
    struct tensor x = tensor_random(DTYPE_INT32, SHAPE(128), -9, 9);
    struct job job = {tk_op("cumsum"), reference_scan(x, (struct scan){0})};
    add_input(job.request, NULL, x);
    return job;
}

/* Loads ResNet-50 and runs it once. Later answers must be the same, bit for bit. */
static struct job resnet(tk_client *client, const char *name)
{
    const char *path = getenv("RESNET50");
    ck_assert_msg(path, "RESNET50 must name the model's file");
    size_t size;
    const char *file = read_file(path, &size);
    tk_reply *loaded = call_once(client, tk_load(name, file, size));
    const tk_value *model = tk_result(loaded);
    struct job job = {tk_infer(tk_string(tk_get(model, "model")))};
    add_input(job.request, tk_string(tk_get(tk_at(tk_get(model, "inputs"), 0), "name")),
              tensor_random(DTYPE_FLOAT32, SHAPE(1, 3, 224, 224), -2, 2));
    tk_reply_free(loaded);
    job.expected = output_of(succeeded(tk_call(client, job.request)));
    return job;
}

static double answered_by(struct driver *const *drivers)
{
    long answered = 0;
    for (int i = 0; i < CLIENTS; i++)
        answered += atomic_load(&drivers[i]->answered);
    return (double)answered;
}

static double tiny_ops_per_second(const char *flags)
{
    struct tkd tkd = tkd_start(flags);
    struct job job = tiny_op();
    struct driver *drivers[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        drivers[i] = start_driver(tkd, job, IN_FLIGHT);
    sleep_ms(1000);
    uint64_t start = clock_ns();
    double before = answered_by(drivers);
    sleep_ms(3000);
    double rate = (answered_by(drivers) - before) / ms_since(start) * 1000;
    stop_drivers(drivers, CLIENTS);
    tkd_stop(tkd);
    return rate;
}

START_TEST(batching)
{
    double batched = tiny_ops_per_second(""), alone = tiny_ops_per_second("--max-batch 1");
    printf("\nTiny ops a second, %d connections with %d in flight each: %.0f, and %.0f with "
           "--max-batch 1\n",
           CLIENTS, IN_FLIGHT, batched, alone);
    report_at_least("Batched against unbatched", batched / alone, 3, "x");
}

START_TEST(latency)
{
    struct tkd tkd = tkd_start("");
    tk_client *client = tk_open(tkd.socket);
    struct job job = tiny_op();
    check_and_free(tk_call(client, job.request), &job);
    double ping = median_call_ms(client, tk_method("ping"), 5000);
    double op = median_call_ms(client, job.request, 5000);
    printf("\nMedian call on an idle daemon: a tiny op %.1f us, ping %.1f us\n", op * 1000,
           ping * 1000);
    report_at_most("A lone tiny op against ping", op / ping, 6, "x");
    tkd_stop(tkd);
}

START_TEST(priority)
{
    struct tkd tkd = tkd_start("");
    tk_client *client = tk_open(tkd.socket);
    struct job model = resnet(client, "resnet"), tiny = tiny_op();
    double run = median_call_ms(client, model.request, 5);
    tk_request_priority(tiny.request, TK_PRIORITY_HIGH);
    check_and_free(tk_call(client, tiny.request), &tiny);

    struct driver *flood = start_driver(tkd, model, 4);
    sleep_ms(run);
    double times[400];
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        /* At random moments, so that calls land in every part of the model. */
        sleep_ms(random_real(0, run / 20));
        times[i] = call_ms(client, tiny.request);
    }
    stop_drivers(&flood, 1);
    double p95 = percentile(times, COUNT_OF(times), 95);
    printf("\nOne ResNet-50 run takes %.1f ms. While it saturates the device, a high-priority tiny "
           "op's p95 is %.2f ms\n",
           run, p95);
    report_at_most("That p95 against one run", 100 * p95 / run, 15, "%");
    tkd_stop(tkd);
}

START_TEST(fairness)
{
    struct tkd tkd = tkd_start("");
    tk_client *client = tk_open(tkd.socket);
    struct job model = resnet(client, "resnet");
    double run = median_call_ms(client, model.request, 3), used[2];
    struct driver *drivers[] = {start_driver(tkd, model, 16), start_driver(tkd, model, 1)};
    sleep_ms(4 * run);
    for (int i = 0; i < 2; i++)
        used[i] = (double)-client_stat(client, drivers[i]->connection, "gpu_ns");
    sleep_ms(fmax(40 * run, 3000));
    for (int i = 0; i < 2; i++)
        used[i] += (double)client_stat(client, drivers[i]->connection, "gpu_ns");
    stop_drivers(drivers, 2);
    printf(
        "\nGPU time on ResNet-50: %.2f s for a client with 16 in flight, %.2f s for one with 1\n",
        used[0] / NS_PER_SECOND, used[1] / NS_PER_SECOND);
    report_at_most("The lesser share falls short of the greater by",
                   100 * (1 - fmin(used[0], used[1]) / fmax(used[0], used[1])), 20, "%");
    tkd_stop(tkd);
}

/* The daemon's resident memory and, on hardware, the device's. */
static double daemon_mib(struct tkd tkd)
{
    sleep_ms(2000); /* An idle daemon gives back its scratch memory. */
    double bytes = (double)process_memory(tkd.process.pid, "VmRSS");
    struct wire *wire = wire_connect(tkd.socket);
    if (!value_at(reply_result(wire_call(wire, "info", NULL)), "device.software").via.boolean)
        bytes += value_number(reply_result(wire_call(wire, "stats", NULL)), "device_bytes");
    wire_close(wire);
    return bytes / MIB;
}

START_TEST(memory)
{
    struct tkd tkd = tkd_start("");
    double idle = daemon_mib(tkd);
    resnet(tk_open(tkd.socket), NULL);
    double one = daemon_mib(tkd) - idle;
    for (int i = 1; i < CLIENTS; i++)
        resnet(tk_open(tkd.socket), NULL);
    double all = daemon_mib(tkd) - idle;
    printf("\nMemory above an idle daemon's %.0f MiB: %.0f MiB once a client has loaded and run "
           "ResNet-50, %.0f MiB once %d have\n",
           idle, one, all, CLIENTS);
    report_at_most("Eight clients against one", all / one, 1.25, "x");
    tkd_stop(tkd);
}

/* The tensor stays on the device, so only its way there is timed. */
static double upload_ms(struct tkd tkd, struct tensor x, bool shared)
{
    tk_client *client = tk_open(tkd.socket);
    tk_set_shared_memory(client, shared);
    tk_request *upload = tk_op("Identity"), *download = tk_op("Identity");
    add_input(upload, NULL, shared ? in_shared_memory(client, x) : x);
    tk_keep(upload, NULL);
    double ms = median_call_ms(client, upload, 21);
    tk_input_from(download, NULL, tk_output(call_once(client, upload), 0));
    check_and_free(call_once(client, download), &(struct job){.expected = x});
    tk_close(client);
    return ms;
}

START_TEST(upload)
{
    struct tkd tkd = tkd_start("");
    struct tensor x = tensor_random(DTYPE_FLOAT32, SHAPE(32 * MIB / sizeof(float)), -1, 1);
    double socket = upload_ms(tkd, x, false), shared = upload_ms(tkd, x, true);
    printf("\n32 MiB to the device: %.1f ms inline, %.1f ms from shared memory\n", socket, shared);
    report_at_least("Shared memory against inline", socket / shared, 2, "x");
    tkd_stop(tkd);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench_sharing");
    const TTest *parts[] = {batching, latency, priority, fairness, memory, upload};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        tcase_add_test(suite_add_case(suite, parts[i]->name), parts[i]);
    return suite;
}
