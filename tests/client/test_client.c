/* libtkclient against the real daemon. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "support/client/calls.h"
#include "support/daemon/tkd.h"
#include "support/onnx/model.h"
#include "support/random.h"
#include "support/starving.h"

static tk_client *client;

static void open_client(void)
{
    client = tk_open(shared_tkd.socket);
}

static void close_client(void)
{
    tk_close(client);
}

static struct tensor counts(int64_t length)
{
    return tensor_random(DTYPE_INT32, SHAPE(length), -9, 9);
}

static struct tensor running_sum(struct tensor x)
{
    int32_t *sums = test_alloc(tensor_bytes(&x), 1);
    const int32_t *values = x.data;
    for (int64_t i = 0; i < x.shape.dims[0]; i++)
        sums[i] = values[i] + (i > 0 ? sums[i - 1] : 0);
    x.data = sums;
    return x;
}

/* What the daemon counts against this client. */
static int64_t own_stat(const char *key)
{
    tk_reply *reply = call_once(client, tk_method("stats"));
    const tk_value *clients = tk_get(tk_result(reply), "clients");
    int64_t value = -1;
    for (size_t i = 0; i < tk_length(clients); i++) {
        if (tk_bool(tk_get(tk_at(clients, i), "self")))
            value = tk_int(tk_get(tk_at(clients, i), key));
    }
    tk_reply_free(reply);
    return value;
}

START_TEST(runs_an_op_and_reports_its_errors)
{
    tk_request *request = op_on("pad", tensor_literal("[[1, 2]]"));
    tk_attr_int_rows(request, "paddings", (int64_t[]){0, 1, 1, 0}, 2, 2);
    tk_attr_float(request, "value", 0.5);
    ASSERT_GIVES(tk_call(client, request), tensor_literal("[[0.5, 1, 2], [0.5, 0.5, 0.5]]"));
    tk_attr_int(request, "vlaue", 1);
    ASSERT_ENDS(call_once(client, request), TK_INVALID_ARGUMENT, "vlaue");
    ASSERT_ENDS(call_once(client, tk_infer("absent")), TK_NOT_FOUND, "absent");
    ASSERT_GIVES(call_once(client, op_on("cumsum", counts(0))), counts(0));
}
END_TEST

START_TEST(carries_every_dtype)
{
    struct tensor x = tensor_filled((enum dtype)_i, SHAPE(3, 20000), 1);
    tensor_set(&x, 59998, 0);
    ASSERT_GIVES(call_once(client, op_on("Identity", x)), x);
}
END_TEST

START_TEST(loads_and_runs_a_model_with_state_on_the_device)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[n]");
    model_add_input(graph, "state", DTYPE_FLOAT32, "[n]");
    model_add_node(graph, "next = Add(state, x)", NULL);
    model_add_node(graph, "y = Neg(next)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, "[n]");
    model_add_output(graph, "next", DTYPE_FLOAT32, "[n]");
    struct bytes file = model_encode(graph, 17);
    tk_reply *loaded = call_once(client, tk_load(NULL, file.data, file.size));
    const char *model = tk_string(tk_get(tk_result(loaded), "model"));

    tk_reply *last = NULL;
    for (int step = 0; step < 3; step++) {
        tk_request *request = tk_infer(model);
        add_input(request, "x", tensor_literal("[1, 10]"));
        if (last)
            tk_input_from(request, "state", tk_output_named(last, "next"));
        else
            add_input(request, "state", tensor_literal("[0, 0]"));
        tk_keep(request, "next");
        tk_reply *reply = submit_once(client, request);
        tk_reply_free(last);
        last = reply;
        ck_assert_int_eq(tk_wait(reply, -1), TK_OK);
        ck_assert_ptr_null(tk_tensor_data(tk_output_named(reply, "next")));
    }
    ck_assert_int_gt(own_stat("resident_bytes"), 0);
    tk_request *fetch = tk_op("Identity");
    tk_input_from(fetch, NULL, tk_output_named(last, "next"));
    ASSERT_GIVES(call_once(client, fetch), tensor_literal("[3, 30]"));
    ASSERT_GIVES(last, tensor_literal("[-3, -30]"));
    ck_assert_int_eq(own_stat("resident_bytes"), 0);

    ASSERT_ENDS(call_once(client, tk_unload(model)), TK_OK, "");
    ASSERT_ENDS(call_once(client, tk_infer(model)), TK_NOT_FOUND, "");
    tk_reply_free(loaded);
}
END_TEST

START_TEST(large_tensors_use_shared_memory_unless_told_not_to)
{
    bool shares = _i;
    tk_set_shared_memory(client, shares);
    int64_t first_bytes = 0;
    for (int call = 0; call < 4; call++) {
        struct tensor x = counts(1000000);
        tk_reply *reply = call_once(client, op_on("cumsum", x));
        ck_assert(shares == !!tk_get(tk_at(tk_get(tk_result(reply), "outputs"), 0), "shm"));
        ASSERT_GIVES(reply, running_sum(x));
        first_bytes = call == 0 ? own_stat("shm_bytes") : first_bytes;
        ck_assert_int_eq(own_stat("shm_bytes"), first_bytes);
    }
    ck_assert_int_eq(first_bytes >= 8000000, shares);
}
END_TEST

/* Sizes on both sides of the one at which shared memory takes over, some abandoned on the way. */
START_TEST(pipelined_calls_each_get_their_own_answer)
{
    enum {
        CALLS = 300
    };
    struct tensor inputs[CALLS];
    int waiting = 0;
    for (int i = 0; i < CALLS; i++) {
        inputs[i] = counts(INT64_C(1) << random_int(0, 16));
        tk_request *request = op_on("cumsum", inputs[i]);
        tk_reply *reply = tk_submit(client, request, &inputs[i]);
        tk_request_free(request);
        if (i % 50 == 49)
            tk_reply_free(reply);
        else
            waiting++;
        if (i % 100 == 0)
            ASSERT_GIVES(call_once(client, op_on("cumsum", inputs[i])), running_sum(inputs[i]));
    }
    for (tk_reply *reply; (reply = tk_collect(client, -1)); waiting--)
        ASSERT_GIVES(reply, running_sum(*(struct tensor *)tk_reply_context(reply)));
    ck_assert_int_eq(waiting, 0);
}
END_TEST

/* The daemon stops reading from a client with this many unanswered; neither side may deadlock. */
START_TEST(survives_more_calls_than_the_daemon_admits)
{
    struct tensor x = counts(500), expected = running_sum(x);
    tk_request *request = op_on("cumsum", x);
    int waiting = 0;
    for (; waiting < 5000; waiting++)
        tk_submit(client, request, NULL);
    tk_request_free(request);
    for (tk_reply *reply; (reply = tk_collect(client, -1)); waiting--)
        ASSERT_GIVES(reply, expected);
    ck_assert_int_eq(waiting, 0);
}
END_TEST

static void *call_from_a_thread(void *request)
{
    tk_client *own = tk_open(shared_tkd.socket);
    tk_reply *reply = tk_call(own, request);
    tk_close(own);
    return reply;
}

START_TEST(threads_share_a_request)
{
    struct tensor x = counts(50000);
    tk_request *request = op_on("cumsum", x);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, call_from_a_thread, request);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *reply;
        pthread_join(threads[i], &reply);
        ASSERT_GIVES(reply, running_sum(x));
    }
    tk_request_free(request);
}
END_TEST

START_TEST(each_allocation_may_fail)
{
    struct tensor x = counts(200000), expected = running_sum(x);
    int descriptors = open_descriptor_count();
    bool exhausted = false;
    for (int failing = 1; !exhausted; failing++) {
        starve_from(failing, false);
        tk_client *starved = tk_open(shared_tkd.socket);
        tk_set_shared_memory(starved, _i);
        tk_fd(starved);
        tk_request *request = op_on("cumsum", x);
        tk_attr_int(request, "axis", 0);
        tk_reply *replies[] = {tk_submit(starved, request, NULL), NULL};
        replies[1] = tk_call(starved, request);
        tk_wait(replies[0], -1);
        exhausted = !starve_end();
        for (size_t i = 0; i < COUNT_OF(replies); i++) {
            if (exhausted || tk_reply_status(replies[i]) == TK_OK)
                ASSERT_GIVES(replies[i], expected);
            else
                ASSERT_ENDS(replies[i], TK_NO_MEMORY, "memory");
        }
        tk_request_free(request);
        tk_close(starved);
        ck_assert_int_eq(open_descriptor_count(), descriptors);
    }
}
END_TEST

START_TEST(works_when_the_daemon_refuses_shared_memory)
{
    struct tkd tkd = tkd_start("--shm-memory 1M");
    client = tk_open(tkd.socket);
    struct tensor x = counts(1000000);
    ASSERT_GIVES(call_once(client, op_on("cumsum", x)), running_sum(x));
    ck_assert_int_eq(own_stat("shm_bytes"), 0);
    tk_close(client);
    tkd_stop(tkd);
}
END_TEST

START_TEST(goes_on_after_a_message_over_the_limit)
{
    struct tkd tkd = tkd_start("--max-message 1M");
    client = tk_open(tkd.socket);
    struct tensor x = counts(1000000);
    tk_set_shared_memory(client, false);
    ASSERT_ENDS(call_once(client, op_on("cumsum", x)), TK_TOO_LARGE, "message");
    tk_set_shared_memory(client, true);
    ASSERT_GIVES(call_once(client, op_on("cumsum", x)), running_sum(x));
    tk_close(client);
    tkd_stop(tkd);
}
END_TEST

START_TEST(keeps_its_connection_after_a_message_over_the_budget)
{
    struct tkd tkd = tkd_start("--request-memory 2M");
    client = tk_open(tkd.socket);
    tk_set_shared_memory(client, false);
    int64_t connection = own_stat("id");
    ASSERT_ENDS(call_once(client, op_on("cumsum", counts(1000000))), TK_TOO_LARGE, "");
    ck_assert_int_eq(own_stat("id"), connection);
    tk_close(client);
    tkd_stop(tkd);
}
END_TEST

START_TEST(outlasts_a_frozen_a_killed_and_a_stopped_daemon)
{
    struct tkd tkd = tkd_start("");
    client = tk_open(tkd.socket);
    struct tensor x = counts(100000), expected = running_sum(x);
    x.data = memcpy(tk_alloc(client, tensor_bytes(&x)), x.data, tensor_bytes(&x));
    tk_request *request = op_on("cumsum", x);
    ASSERT_GIVES(tk_call(client, request), expected);

    tkd_freeze(tkd);
    tk_set_timeout(client, 50);
    ASSERT_ENDS(tk_call(client, request), TK_DEADLINE_EXCEEDED, "50 ms");
    tk_set_timeout(client, 0);
    kill(tkd.process.pid, SIGCONT);
    ASSERT_GIVES(tk_call(client, request), expected);

    tkd_freeze(tkd);
    tk_reply *in_flight = tk_submit(client, request, NULL);
    kill(tkd.process.pid, SIGKILL);
    process_wait(tkd.process);
    tkd = tkd_start_at(tkd.socket, "");
    ASSERT_GIVES(tk_call(client, request), expected);
    ASSERT_ENDS(in_flight, TK_UNAVAILABLE, "lost");
    ck_assert_int_eq(own_stat("requests"), 1);

    tkd_stop(tkd);
    ASSERT_ENDS(tk_call(client, request), TK_UNAVAILABLE, "is tkd running?");
    tk_request_free(request);
    tk_close(client);
}
END_TEST

START_TEST(exports_what_the_header_declares_and_nothing_else)
{
    const char *declared =
        run_command("grep -v '^ *[/*]' client/lib/tkclient.h | grep -o 'tk_[a-z_]*(' | "
                    "tr -d '(' | sort -u")
            .out;
    ASSERT_CONTAINS(declared, "tk_call\n");
    const char *names = "sed -n 's/^[0-9a-f]* [B-Z] \\([^@]*\\).*/\\1/p' | sort";
    const char *shared = built_path("libtkclient.so"), *archive = built_path("libtkclient.a");
    ck_assert_str_eq(run_command("nm -D --defined-only %s | %s", shared, names).out, declared);
    ck_assert_str_eq(run_command("nm -g --defined-only %s | %s", archive, names).out, declared);
    ASSERT_CONTAINS(run_command("readelf -d %s", shared).out, "[libtkclient.so.1]");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client");
    TCase *calls = suite_add_daemon_case(suite, "calls", false);
    tcase_add_checked_fixture(calls, open_client, close_client);
    tcase_add_test(calls, runs_an_op_and_reports_its_errors);
    tcase_add_loop_test(calls, carries_every_dtype, 0, DTYPE_COUNT);
    tcase_add_test(calls, loads_and_runs_a_model_with_state_on_the_device);
    tcase_add_loop_test(calls, large_tensors_use_shared_memory_unless_told_not_to, 0, 2);
    tcase_add_test(calls, pipelined_calls_each_get_their_own_answer);
    tcase_add_test(calls, survives_more_calls_than_the_daemon_admits);
    tcase_add_test(calls, threads_share_a_request);
    tcase_add_loop_test(calls, each_allocation_may_fail, 0, 2);
    TCase *limits = suite_add_case(suite, "limits");
    tcase_add_test(limits, works_when_the_daemon_refuses_shared_memory);
    tcase_add_test(limits, goes_on_after_a_message_over_the_limit);
    tcase_add_test(limits, keeps_its_connection_after_a_message_over_the_budget);
    tcase_add_test(suite_add_case(suite, "restarts"),
                   outlasts_a_frozen_a_killed_and_a_stopped_daemon);
    tcase_add_test(suite_add_case(suite, "symbols"),
                   exports_what_the_header_declares_and_nothing_else);
    return suite;
}
