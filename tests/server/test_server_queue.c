/* Batches, deadlines, cancelling and pre-emption, through the socket. */
#include <unistd.h>

#include "proto/util/clock.h"
#include "support/daemon/serving.h"
#include "support/random.h"

static void assert_identical(struct tensor actual, struct tensor expected)
{
    ASSERT_TENSOR_EQ(actual, expected);
    ck_assert_mem_eq(actual.data, expected.data, tensor_bytes(&expected));
}

static struct tensor noise(struct shape shape)
{
    return tensor_random(DTYPE_FLOAT32, shape, -1, 1);
}

/* Declared for a batch of 1. With `reduces`, its output has no batch axis at all. */
static struct bytes dense_model(bool reduces)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[1, 37]");
    model_add_weight(graph, "w", noise(SHAPE(37, 19)));
    model_add_node(graph, "h = MatMul(x, w)", NULL);
    model_add_node(graph, reduces ? "y = ReduceSum(h)" : "y = Softmax(h)",
                   reduces ? "{keepdims: 0}" : NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, reduces ? "[]" : "[1, 19]");
    return model_encode(graph, 18);
}

static msgpack_object mixed_request(int kind)
{
    int64_t n = random_int(0, 1) ? 5 : 300;
    if (kind == 0)
        return value_parse("{model: dense, inputs: {x: %t}}", noise(SHAPE(1, 37)));
    if (kind == 1)
        return value_parse("{op: cumsum, inputs: [%t], attrs: {axis: %l}}", noise(SHAPE(7, n)),
                           random_int(0, 1));
    if (kind == 2)
        return value_parse("{op: MatMul, inputs: [%t, %t]}", noise(SHAPE(3, n)),
                           noise(SHAPE(n, 9)));
    return value_parse("{op: Gather, inputs: [%t, %t], priority: %s}", noise(SHAPE(n, 3)),
                       tensor_random(DTYPE_INT32, SHAPE(6), 0, 4), n == 5 ? "high" : "low");
}

START_TEST(mixed_requests_from_many_connections_match_running_alone)
{
    enum {
        CONNECTIONS = 16,
        REQUESTS = 640,
    };
    struct tkd tkd = tkd_start("");
    struct wire *wires[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++)
        wires[i] = wire_connect(tkd.socket);
    reply_result(wire_call(wires[0], "model.load", "{name: dense, data: %b}", dense_model(false)));
    static struct {
        const char *method, *output;
        msgpack_object arguments;
        struct tensor alone;
        uint32_t id;
    } calls[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        int kind = (int)random_int(0, 3);
        calls[i].method = kind ? "op" : "infer";
        calls[i].output = kind ? "0" : "y";
        calls[i].arguments = mixed_request(kind);
        calls[i].alone = reply_output(
            wire_call(wires[0], calls[i].method, "%v", calls[i].arguments), calls[i].output);
    }
    for (int i = 0; i < REQUESTS; i++)
        calls[i].id = wire_send(wires[i % CONNECTIONS], calls[i].method, "%v", calls[i].arguments);
    for (int i = 0; i < REQUESTS; i++) {
        struct reply reply = wire_wait(wires[i % CONNECTIONS], calls[i].id);
        assert_identical(reply_output(reply, calls[i].output), calls[i].alone);
    }
    ck_assert_int_eq(read_stat(wires[0], "requests"), 2 * REQUESTS);
    for (int i = 0; i < CONNECTIONS; i++)
        wire_close(wires[i]);
    tkd_stop(tkd);
}
END_TEST

START_TEST(batches_of_ten_two_and_ten_agree_with_running_alone)
{
    struct tkd tkd = tkd_start("--max-batch 10");
    struct wire *wire = wire_connect(tkd.socket);
    const char *model = wire_load(wire, dense_model(_i));
    msgpack_object arguments[10];
    struct tensor alone[10];
    for (int i = 0; i < 10; i++) {
        arguments[i] = value_parse("{model: %s, inputs: {x: %t}}", model, noise(SHAPE(1, 37)));
        alone[i] = reply_output(wire_call(wire, "infer", "%v", arguments[i]), "y");
    }
    static const uint32_t sizes[] = {10, 2, 10};
    for (size_t round = 0; round < COUNT_OF(sizes); round++) {
        send_together(wire, 100, "infer", arguments, sizes[round]);
        for (uint32_t i = 0; i < sizes[round]; i++) {
            struct reply reply = wire_wait(wire, 100 + i);
            assert_identical(reply_output(reply, "y"), alone[i]);
            ck_assert_int_eq(value_integer(reply.result, "batch_size"), sizes[round]);
        }
    }
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(one_bad_request_in_a_batch_fails_alone)
{
    struct tkd tkd = tkd_start(HOLDING " --max-batch 5");
    struct wire *wire = wire_connect(tkd.socket);
    struct tensor table = noise(SHAPE(128));
    for (int i = 0; i < 5; i++)
        wire_send(wire, "op", "{op: Gather, inputs: [%t, %t]}", table,
                  tensor_filled(DTYPE_INT32, SHAPE(200), i == 2 ? 10000 : i));
    ASSERT_ERROR(wire_wait(wire, 3), "invalid_argument", "10000");
    for (int i = 0; i < 4; i++) {
        struct reply reply = wire_receive(wire);
        ASSERT_TENSOR_EQ(reply_output(reply, "0"), tensor_filled(DTYPE_FLOAT32, SHAPE(200),
                                                                 tensor_get(&table, reply.id - 1)));
        ASSERT_VALUE(reply.result, "batch_size", "5");
    }
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(waiting_requests_batch_unless_that_is_turned_off)
{
    struct tkd tkd = tkd_start(_i ? "--max-batch 1" : "");
    struct wire *wire = wire_connect(tkd.socket);
    msgpack_object arguments[200];
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = value_parse("{op: Neg, inputs: [%t]}", tensor_literal("[1, 2, 3]"));
    send_together(wire, 100, "op", arguments, COUNT_OF(arguments));
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        assert_tiny_result(wire_receive(wire));
    ck_assert_int_eq(read_stat(wire, "batches") == 200, _i);
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_waiting_request_can_be_cancelled_and_its_id_not_reused)
{
    struct tkd tkd = tkd_start(HOLDING);
    struct wire *wire = wire_connect(tkd.socket), *other = wire_connect(tkd.socket);
    uint32_t id = send_tiny_op(wire, "");
    send_together(wire, id, "ping", &(msgpack_object){MSGPACK_OBJECT_MAP}, 1);
    ASSERT_ERROR(wire_receive(wire), "invalid_argument", "still in flight");
    reply_result(wire_call(other, "ping", NULL));
    reply_result(wire_call(other, "cancel", "{id: %d}", (int)id));
    ck_assert_int_eq(read_stat(wire, "in_flight"), 1);
    reply_result(wire_call(wire, "cancel", "{id: %d}", (int)id));
    ASSERT_ERROR(wire_wait(wire, id), "cancelled", "cancelled");
    reply_result(wire_call(wire, "cancel", "{id: %d}", (int)id));
    ck_assert_int_eq(read_stat(wire, "batches"), 0);
    ck_assert_int_eq(read_stat(wire, "errors.cancelled"), 1);
    wire_close(wire);
    wire_close(other);
    tkd_stop(tkd);
}
END_TEST

/* Returns the id of a request that the GPU thread is then in the middle of. */
static uint32_t occupy(struct wire *wire)
{
    int64_t dispatches = read_stat(wire, "dispatches");
    uint32_t id = send_endless_work(wire, "");
    await_stat(wire, "dispatches", dispatches + 2, INT64_MAX);
    return id;
}

/* A request's memory is given back only when the GPU thread has let go of it. */
static void await_rest(void)
{
    await_stat(shared_wire, "request_bytes", 0, 8192);
    int64_t dispatches = read_stat(shared_wire, "dispatches");
    usleep(100000);
    ck_assert_int_eq(read_stat(shared_wire, "dispatches"), dispatches);
}

START_TEST(other_work_runs_between_the_slices_of_a_long_request)
{
    uint32_t endless = occupy(shared_wire);
    struct wire *other = wire_connect(shared_tkd.socket);
    assert_tiny_result(wire_wait(shared_wire, send_tiny_op(shared_wire, "priority: high")));
    assert_tiny_result(wire_wait(other, send_tiny_op(other, "")));
    assert_tiny_result(wire_wait(other, send_tiny_op(other, "priority: low")));
    wire_close(other);
    wire_send(shared_wire, "cancel", "{id: %d}", (int)endless);
    ASSERT_ERROR(wire_wait(shared_wire, endless), "cancelled", "cancelled");
    await_rest();
}
END_TEST

START_TEST(deadlines_fire_while_the_gpu_is_busy)
{
    uint32_t endless = send_endless_work(shared_wire, "timeout_ms: 150");
    uint64_t start = clock_ns();
    uint32_t behind = send_tiny_op(shared_wire, "timeout_ms: 20.5");
    ASSERT_ERROR(wire_wait(shared_wire, behind), "deadline_exceeded", "timeout_ms");
    ck_assert_uint_ge(clock_ns() - start, 20 * NS_PER_MS);
    ASSERT_ERROR(wire_wait(shared_wire, endless), "deadline_exceeded", "timeout_ms");
    assert_tiny_result(wire_wait(shared_wire, send_tiny_op(shared_wire, "timeout_ms: inf")));
    await_rest();
}
END_TEST

START_TEST(disconnecting_stops_the_work)
{
    struct wire *wire = wire_connect(shared_tkd.socket);
    occupy(wire);
    for (int i = 0; i < 1030; i++) /* So many that the daemon stops reading. */
        send_tiny_op(wire, "");
    wire_close(wire);
    await_rest();
}
END_TEST

START_TEST(a_profile_lists_the_dispatches)
{
    const char *model = wire_load(shared_wire, dense_model(false));
    msgpack_object result =
        reply_result(wire_call(shared_wire, "infer", "{model: %s, inputs: {x: %t}, profile: true}",
                               model, noise(SHAPE(1, 37))));
    ASSERT_CONTAINS(value_printed(value_at(result, "profile")), "MatMul");
    ck_assert_int_gt(value_integer(result, "profile.0.ns"), 0);
    ck_assert_int_ge(value_integer(result, "compute_ns"), value_integer(result, "profile.0.ns"));
}
END_TEST

START_TEST(stats_count_for_each_model_and_client)
{
    await_stat(shared_wire, "connections", 1, 1);
    const char *model = wire_load(shared_wire, dense_model(false));
    int64_t compute_ns = 0;
    for (int i = 0; i < 4; i++) {
        struct reply reply = wire_call(shared_wire, "infer", "{model: %s, inputs: {x: %t}}", model,
                                       noise(SHAPE(1, i ? 37 : 36)));
        compute_ns += i ? value_integer(reply_result(reply), "compute_ns") : 0;
    }
    assert_tiny_result(wire_wait(shared_wire, send_tiny_op(shared_wire, "")));
    msgpack_object stats = reply_result(wire_call(shared_wire, "stats", NULL));
    ASSERT_VALUE(stats, "models.0.model", "%s", model);
    ASSERT_VALUE(stats, "models.0.requests", "4");
    ASSERT_VALUE(stats, "models.0.errors", "{invalid_argument: 1}");
    ASSERT_VALUE(stats, "models.0.batch_size",
                 "{count: 3, sum: 3, p50: 1, p90: 1, p99: 1, max: 1}");
    ck_assert_int_eq(value_integer(stats, "models.0.compute_ns.sum"), compute_ns);
    ck_assert_int_eq(value_integer(stats, "models.0.gpu_ns"), compute_ns);
    double longest = value_number(stats, "models.0.compute_ns.max");
    ck_assert_double_eq_tol(value_number(stats, "models.0.compute_ns.p99"), longest,
                            0.07 * longest);
    ck_assert_int_ge(value_integer(stats, "models.0.device_bytes"), 37 * 19 * 4);
    ck_assert_int_ge(value_integer(stats, "models.0.plan_hits"), 2);
    ASSERT_VALUE(stats, "clients.0.requests", "5");
    ASSERT_VALUE(stats, "clients.0.uid", "%d", (int)geteuid());
    ASSERT_VALUE(stats, "clients.0.pid", "%d", getpid());
    ASSERT_CONTAINS(value_string(stats, "clients.0.command"), "test_server");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("server_queue");
    TCase *batches = suite_add_case(suite, "batches");
    tcase_add_test(batches, mixed_requests_from_many_connections_match_running_alone);
    tcase_add_loop_test(batches, batches_of_ten_two_and_ten_agree_with_running_alone, 0, 2);
    tcase_add_test(batches, one_bad_request_in_a_batch_fails_alone);
    tcase_add_loop_test(batches, waiting_requests_batch_unless_that_is_turned_off, 0, 2);
    tcase_add_test(batches, a_waiting_request_can_be_cancelled_and_its_id_not_reused);
    TCase *running = suite_add_daemon_case(suite, "running", false);
    tcase_add_test(running, other_work_runs_between_the_slices_of_a_long_request);
    tcase_add_test(running, deadlines_fire_while_the_gpu_is_busy);
    tcase_add_test(running, disconnecting_stops_the_work);
    tcase_add_test(running, a_profile_lists_the_dispatches);
    tcase_add_test(running, stats_count_for_each_model_and_client);
    return suite;
}
