/*
 * Fails each of the daemon's allocations in turn: once alone, and once with all that follow it.
 * A request gets its right answer or an error, and the daemon serves on. AddressSanitizer finds
 * the leaks.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/process/server.h"
#include "support/client/calls.h"
#include "support/daemon/serving.h"
#include "support/onnx/loading.h"
#include "support/onnx/planning.h"
#include "support/starving.h"

enum {
    OPSET = 18,
    LENGTH = 100,           /* More than planning would work out on the host. */
    LARGE_LENGTH = 1 << 18, /* Several times what the server reads at once. */
};

/* A function, a subgraph, external data, metadata, a computed weight and a pause. */
static struct bytes varied_model(void)
{
    struct pb *graph = pb_new(), *model = model_new(graph, OPSET);
    model_add_input(graph, "x", DTYPE_FLOAT32, "[n]");
    model_add_weight(graph, "ones", tensor_filled(DTYPE_FLOAT32, SHAPE(LENGTH), 1));
    struct pb *zero = pb_child(graph, GRAPH_INITIALIZER,
                               model_tensor("zero", (struct tensor){DTYPE_FLOAT32, SCALAR_SHAPE}));
    pb_int(zero, TENSOR_LOCATION, 1);
    struct pb *location = pb_child(zero, TENSOR_EXTERNAL, pb_new());
    pb_string(location, ENTRY_KEY, "location");
    pb_string(location, ENTRY_VALUE, "zero.bin");
    pb_child(model, MODEL_METADATA, location);
    add_nodes(graph, GRAPH_NODE, "step = f.Twice(ones); top = ReduceMax(x); up = Less(zero, top)");
    struct pb *node = model_add_node(graph, "y = If(up)", NULL);
    model_add_subgraph(node, "then_branch", sample_branch("t = Add(x, step)", "t"));
    model_add_subgraph(node, "else_branch", sample_branch("e = Neg(x)", "e"));
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);

    struct pb *function = pb_child(model, MODEL_FUNCTION, pb_new());
    pb_string(function, FUNCTION_DOMAIN, "f");
    pb_string(function, FUNCTION_NAME, "Twice");
    pb_string(function, FUNCTION_INPUT, "a");
    pb_string(function, FUNCTION_OUTPUT, "r");
    add_nodes(function, FUNCTION_NODE, "r = Add(a, a)");
    pb_child(model, MODEL_OPSET, model_opset("f", 1));
    return pb_encode(model);
}

static const float zero_file = 0;

/* Returns the model's path. */
static const char *write_varied_model(const char *folder)
{
    const char *path = test_format("%s/varied.onnx", folder);
    struct bytes model = varied_model();
    write_file(test_format("%s/zero.bin", folder), &zero_file, sizeof zero_file);
    write_file(path, model.data, model.size);
    return path;
}

static void load_and_plan(const char *path, bool lasting)
{
    for (long number = 1;; number++) {
        struct error error;
        starve_from(number, lasting);
        struct graph *graph = onnx_load_path(path, &error);
        struct plan *plan = graph ? plan_declared(graph, LENGTH, DEVICE_LLVMPIPE, &error) : NULL;
        bool starved = starve_end(), planned = plan != NULL;
        plan_free(plan);
        graph_release(graph);
        if (planned == starved || (starved && error.code != STATUS_OVERLOADED))
            ck_abort_msg("allocation %ld: %s", number, planned ? "no error" : error.message);
        if (planned) {
            ck_assert_int_gt(number, 1);
            return;
        }
    }
}

static void list_missing_files(bool lasting)
{
    struct bytes model = varied_model();
    bool starved = true;
    for (long number = 1; starved; number++) {
        struct error error;
        struct onnx_missing missing;
        starve_from(number, lasting);
        struct graph *graph =
            onnx_load_within(NULL, model.data, model.size, NULL, 0, &missing, &error);
        starved = starve_end();
        ck_assert_ptr_null(graph);
        ck_assert_int_eq(error.code, starved ? STATUS_OVERLOADED : STATUS_INVALID_ARGUMENT);
        ck_assert_uint_eq(missing.count, !starved);
        arena_free(&missing.arena);
    }
}

START_TEST(loading_and_planning)
{
    load_and_plan(write_varied_model(temporary_folder()), _i);
    load_and_plan("client/demo/digits.onnx", _i);
    list_missing_files(_i);
}
END_TEST

/* The daemon runs in this process, where its allocations can be reached. */
static struct {
    struct options options;
    pthread_t thread;
    atomic_bool ended;
    int status;
} daemon_here;

static void *serve(void *unused)
{
    daemon_here.status = server_run(&daemon_here.options);
    daemon_here.ended = true;
    return unused;
}

static tk_client *open_client(void)
{
    return tk_open(daemon_here.options.socket);
}

static void configure_daemon(void)
{
    char *folder = (char *)temporary_folder();
    char *flags[] = {"tkd", "--socket", test_format("%s/tkd.sock", folder), "--models", folder};
    struct error error;
    ck_assert(options_parse(&daemon_here.options, COUNT_OF(flags), flags, &error));
    setenv("MESA_SHADER_CACHE_DIR", shader_cache(), 1);
    stderr = fopen(test_format("%s/log", folder), "we"); /* Sanitizers keep the real one. */
    signal(SIGPIPE, SIG_IGN);
    starve_only_other_threads();
}

static void start_daemon(void)
{
    daemon_here.ended = false;
    ck_assert_int_eq(pthread_create(&daemon_here.thread, NULL, serve, NULL), 0);
}

/* Returns once the daemon answers or has exited, and says whether it was starved meanwhile. */
static bool await_daemon(void)
{
    int fd;
    while ((fd = connect_socket(daemon_here.options.socket)) < 0 && !daemon_here.ended)
        usleep(1000);
    if (fd >= 0)
        close(fd);
    tk_client *client = open_client();
    bool starved = false;
    for (bool answered = false; !answered && !daemon_here.ended; usleep(1000)) {
        tk_reply *reply = call_once(client, tk_method("ping"));
        answered = tk_reply_status(reply) == TK_OK;
        tk_reply_free(reply);
        starved |= starve_end();
    }
    tk_close(client);
    return starve_end() || starved;
}

static int stop_daemon(void)
{
    if (!daemon_here.ended)
        kill(getpid(), SIGTERM);
    pthread_join(daemon_here.thread, NULL);
    return daemon_here.status;
}

/* Whether a call succeeded. Without memory even for an error, the daemon hangs up. */
static bool got_through(tk_reply *reply)
{
    tk_status status = tk_wait(reply, -1);
    ck_assert_msg(status == TK_OK || status == TK_OVERLOADED || status == TK_UNAVAILABLE, "%s: %s",
                  tk_status_name(status), tk_reply_error(reply));
    return status == TK_OK;
}

static bool calls(tk_client *client, tk_request *request)
{
    tk_reply *reply = call_once(client, request);
    bool done = got_through(reply);
    tk_reply_free(reply);
    return done;
}

static bool gives(tk_reply *reply, int64_t length, double value)
{
    bool done = got_through(reply);
    if (done)
        ASSERT_GIVES(reply, tensor_filled(DTYPE_FLOAT32, SHAPE(length), value));
    else
        tk_reply_free(reply);
    return done;
}

static tk_request *negation(int64_t length)
{
    return op_on("Neg", tensor_filled(DTYPE_FLOAT32, SHAPE(length), 3));
}

/* Each has a length of its own, so that no round is spared an allocation by the plan cache. */
static bool batches_ops(tk_client *client)
{
    static int64_t length = LENGTH;
    length++;
    tk_request *request = op_on("LeakyRelu", tensor_filled(DTYPE_FLOAT32, SHAPE(length), -4));
    tk_attr_float(request, "alpha", 0.5);
    tk_request_timeout(request, 1000000);
    tk_reply *first = tk_submit(client, request, NULL), *second = submit_once(client, request);
    bool done = gives(first, length, -2);
    return gives(second, length, -2) && done;
}

static bool uses_shared_memory(tk_client *client)
{
    return gives(call_once(client, negation(LARGE_LENGTH)), LARGE_LENGTH, -3);
}

static bool sends_a_large_message(tk_client *client)
{
    tk_set_shared_memory(client, false);
    return uses_shared_memory(client);
}

static bool chains_on_the_device(tk_client *client)
{
    tk_request *first = negation(LENGTH);
    tk_keep(first, NULL);
    tk_arg_bool(first, "profile", true);
    tk_reply *kept = call_once(client, first);
    bool done = got_through(kept);
    if (done) {
        tk_request *second = tk_op("Neg");
        tk_input_from(second, NULL, tk_output(kept, 0));
        done = gives(call_once(client, second), LENGTH, 3);
    }
    tk_reply_free(kept);
    return done;
}

static bool infers(tk_client *client, const char *model)
{
    tk_request *request = tk_infer(model);
    add_input(request, "x", tensor_filled(DTYPE_FLOAT32, SHAPE(LENGTH), 5));
    return gives(call_once(client, request), LENGTH, 7);
}

static bool runs_a_private_model(tk_client *client)
{
    struct bytes file = varied_model();
    tk_request *request = tk_load(NULL, file.data, file.size);
    tk_file(request, "zero.bin", &zero_file, sizeof zero_file);
    tk_reply *loaded = call_once(client, request);
    bool done =
        got_through(loaded) && infers(client, tk_string(tk_get(tk_result(loaded), "model")));
    tk_reply_free(loaded);
    return done;
}

static bool replaces_a_named_model(tk_client *client)
{
    struct bytes file = adder_model("[n]", tensor_literal("2"));
    for (int i = 0; i < 2; i++)
        if (!calls(client, tk_load("named", file.data, file.size)))
            return false;
    return calls(client, tk_method("model.list")) && calls(client, tk_method("stats")) &&
           calls(client, tk_method("info")) && calls(client, tk_unload("named"));
}

static bool reloads_the_folder(tk_client *client)
{
    static int addend;
    struct bytes file = adder_model("[n]", tensor_filled(DTYPE_FLOAT32, SCALAR_SHAPE, ++addend));
    const char *draft = test_format("%s/draft", daemon_here.options.models);
    write_file(draft, file.data, file.size);
    ck_assert_int_eq(rename(draft, test_format("%s.onnx", draft)), 0);
    tk_reply *reply = call_once(client, tk_method("reload"));
    bool done = got_through(reply) && tk_length(tk_get(tk_result(reply), "loaded")) == 1;
    tk_reply_free(reply);
    return done;
}

/* Each says whether all its calls succeeded. */
static bool (*const sessions[])(tk_client *) = {
    batches_ops,          uses_shared_memory,     sends_a_large_message, chains_on_the_device,
    runs_a_private_model, replaces_a_named_model, reloads_the_folder,
};

static void await_nothing_held(void)
{
    struct wire *wire = wire_connect(daemon_here.options.socket);
    await_stat(wire, "connections", 1, 1);
    await_stat(wire, "in_flight", 0, 0);
    await_stat(wire, "shm_bytes", 0, 0);
    await_stat(wire, "resident_bytes", 0, 0);
    wire_close(wire);
}

START_TEST(serving)
{
    start_daemon();
    await_daemon();
    int refusals = 0;
    bool starved = true;
    for (long number = 1; starved; number++) {
        tk_client *client = open_client();
        starve_from(number, _i % 2);
        bool done = sessions[_i / 2](client);
        tk_close(client);
        starved = starve_end();
        ck_assert_msg(done || starved, "a call failed though it had all its memory");
        refusals += !done;
        await_nothing_held();
    }
    ck_assert_int_gt(refusals, 0);
    ck_assert_int_eq(stop_daemon(), EXIT_SUCCESS);
}
END_TEST

/* ThreadSanitizer does not see libuv close descriptors, and takes their reuse here for a race. */
#ifndef __SANITIZE_THREAD__
START_TEST(starting)
{
    int failures = 0;
    bool starved = true;
    for (long number = 1; starved; number++) {
        starve_from(number, _i);
        start_daemon();
        starved = await_daemon();
        int status = stop_daemon();
        ck_assert(starved || status == EXIT_SUCCESS);
        failures += status != EXIT_SUCCESS;
    }
    ck_assert_int_gt(failures, 0);
}
END_TEST
#endif

Suite *test_suite(void)
{
    Suite *suite = suite_create("no_memory");
    tcase_add_loop_test(suite_add_case(suite, "direct"), loading_and_planning, 0, 2);
    TCase *whole = suite_add_case(suite, "daemon");
    tcase_add_checked_fixture(whole, configure_daemon, NULL);
#ifndef __SANITIZE_THREAD__
    tcase_add_loop_test(whole, starting, 0, 2);
#endif
    tcase_add_loop_test(whole, serving, 0, 2 * COUNT_OF(sessions));
    return suite;
}
