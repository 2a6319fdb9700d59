/*
 * Requests that ask for too much, sent to a daemon whose memory the kernel caps. Each must be
 * refused for what it is, not for the allocation that then failed, while another client is served.
 */
#include <poll.h>
#include <sys/resource.h>

#include "proto/util/size.h"
#include "support/daemon/serving.h"
#include "support/onnx/loading.h"

#define ALLOWANCE (512 * MIB)

enum {
    OPSET = 18,
    CROWD = 100,
    ROUND_MS = 20,
};

static struct tkd tkd;
static struct wire *wire;

static void start_capped(void)
{
    tkd = tkd_start("--receive-timeout 500ms");
    assert_serving(tkd);
    rlim_t cap = process_memory(tkd.process.pid, "VmData") + ALLOWANCE;
    ck_assert_int_eq(prlimit(tkd.process.pid, RLIMIT_DATA, &(struct rlimit){cap, cap}, NULL), 0);
    wire = wire_connect(tkd.socket);
}

static void stop_capped(void)
{
    assert_serving(tkd);
    wire_close(wire);
    tkd_stop(tkd);
}

/* Serves a bystander at normal priority until the next reply has come. */
static void serve_until_reply(const char *drip)
{
    struct wire *bystander = wire_connect(tkd.socket);
    do {
        assert_tiny_result(wire_wait(bystander, send_tiny_op(bystander, "")));
        wire_write(wire, drip, strlen(drip));
    } while (poll(&(struct pollfd){wire_fd(wire), POLLIN}, 1, ROUND_MS) == 0);
    wire_close(bystander);
}

static struct reply reply_among_others(void)
{
    serve_until_reply("");
    return wire_receive(wire);
}

/* The most items, and the most bytes, that a message may have. */
static const char *const claims[] = {"\xdd\x00\xff\xff\x00", "\xc6\x7f\xff\xff\x00"};

START_TEST(claims_within_the_limits_take_no_memory)
{
    static char start[100000] = "\x94\x00\x07\xa2op";
    memcpy(start + 6, claims[_i], 5);
    struct wire *crowd[CROWD];
    for (int i = 0; i < CROWD; i++) {
        crowd[i] = wire_connect(tkd.socket);
        ck_assert(wire_write(crowd[i], start, sizeof start));
    }
    assert_serving(tkd);
    for (int i = 0; i < CROWD; i++) {
        struct reply reply = wire_receive(crowd[i]);
        ck_assert_str_ne(reply.code, "ok");
        ck_assert_ptr_null(strstr(reply.message, "out of memory"));
        wire_close(crowd[i]);
    }
}
END_TEST

START_TEST(a_claim_past_the_limits_is_refused_at_its_header)
{
    ck_assert(wire_write(wire, "\x94\x00\x07\xa2op\x91\xdf\xff\xff\xff\xff", 12));
    ASSERT_ERROR(reply_among_others(), "too_large", "elements");
}
END_TEST

START_TEST(dripping_does_not_put_off_the_deadline)
{
    static const char start[100000] = "\x94\x00\x07\xa2op\xc6\x01\x00\x00\x00";
    ck_assert(wire_write(wire, start, sizeof start));
    serve_until_reply("a drop");
    ASSERT_ERROR(wire_receive(wire), "deadline_exceeded", "--receive-timeout");
    ck_assert(wire_ended(wire));
}
END_TEST

START_TEST(a_deeply_nested_message)
{
    char *message = memset(test_alloc(MIB, 1), '\x91', MIB);
    memcpy(message, (char[]){'\x94', 0, 7}, 3);
    wire_write(wire, message, MIB);
    ASSERT_ERROR(reply_among_others(), "too_large", "nested");
}
END_TEST

/* Puts a field's key and length before the bytes that end at `end`. */
static uint8_t *wrap_field(uint8_t *start, const uint8_t *end, unsigned field)
{
    size_t length = (size_t)(end - start);
    uint8_t head[] = {field << 3U | 2U, length | 0x80U, length >> 7U | 0x80U, length >> 14U};
    return memcpy(start - sizeof head, head, sizeof head);
}

START_TEST(a_deeply_nested_model)
{
    uint8_t *room = test_alloc(2 * MIB, 1), *end = room + 2 * MIB, *start = end;
    for (int depth = 0; depth < 100000; depth++) {
        start = wrap_field(start, end, ATTR_GRAPH);
        start = wrap_field(start, end, NODE_ATTRIBUTE);
        start = wrap_field(start, end, GRAPH_NODE);
    }
    start = wrap_field(start, end, MODEL_GRAPH);
    wire_send(wire, "model.load", "{data: %b}", (struct bytes){start, (size_t)(end - start)});
    ASSERT_ERROR(reply_among_others(), "too_large", "nest");
}
END_TEST

#define ONE "{dtype: float32, shape: [1], data: [1]}"
#define SIZES(count, list) "{dtype: int64, shape: [" #count "], data: [" list "]}"

static const char *const oversize_ops[] = {
    "op: Neg, inputs: [{dtype: uint8, shape: [4294967296, 4294967296], data: []}]",
    "op: Neg, inputs: [{dtype: float64, shape: [2305843009213693952], data: []}]",
    "op: Expand, inputs: [" ONE ", " SIZES(4, "65536, 65536, 65536, 65536") "]",
    "op: Tile, inputs: [" SIZES(2, "1, 2") ", " SIZES(1, "1073741824") "]",
    "op: ConstantOfShape, inputs: [" SIZES(2, "1000000, 1000000") "]",
    "op: pad, inputs: [" ONE "], attrs: {paddings: [[9223372036854775807, 2]]}",
};

START_TEST(a_shape_that_overflows)
{
    wire_send(wire, "op", test_format("{%s}", oversize_ops[_i]));
    ASSERT_ERROR(reply_among_others(), "too_large", "");
}
END_TEST

static void infer_on_scalar(struct pb *graph, int timeout_ms)
{
    wire_send(wire, "infer", "{model: %s, inputs: {x: %t}, timeout_ms: %d}",
              wire_load(wire, model_encode(graph, OPSET)), tensor_literal("1"), timeout_ms);
}

/* Each tensor is within the limits. They are a request's with "x", and weights with "seed". */
START_TEST(a_tiny_model_that_asks_for_terabytes)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[]");
    model_add_weight(graph, "seed", tensor_literal("1"));
    model_add_weight(graph, "shape", tensor_literal("int64 [30000, 30000]"));
    model_add_node(graph, test_format("y0 = Expand(%s, shape)", _i ? "x" : "seed"), NULL);
    for (int i = 1; i <= 1000; i++) {
        model_add_node(graph, test_format("y%d = Sin(y%d)", i, i - 1), NULL);
        model_add_output(graph, test_format("y%d", i), DTYPE_FLOAT32, NULL);
    }
    infer_on_scalar(graph, 0);
    ASSERT_ERROR(reply_among_others(), "too_large", "limit");
}
END_TEST

/* Each pass of its sort reads every binding's worth of keys for every binding's worth of places. */
START_TEST(a_tiny_model_that_takes_seconds_to_plan)
{
    struct pb *graph = sample_graph("many = Expand(x, shape); y = Unique(many)");
    model_add_weight(graph, "shape", tensor_literal("int64 [640000000]"));
    infer_on_scalar(graph, 0);
    ASSERT_ERROR(reply_among_others(), "too_large", "dispatches");
}
END_TEST

/* Without a timeout it ends at the limit on turns, as tests/python/ops/test_ops_control.py shows.
 */
START_TEST(an_endless_loop)
{
    struct pb *graph = sample_graph(""), *body = pb_new();
    model_add_weight(graph, "go", tensor_literal("bool 1"));
    model_add_input(body, "turn", DTYPE_INT64, "[]");
    model_add_input(body, "on", DTYPE_BOOL, "[]");
    model_add_input(body, "s", DTYPE_FLOAT32, NULL);
    add_nodes(body, GRAPH_NODE, "t = Neg(s)");
    model_add_output(body, "on", DTYPE_BOOL, NULL);
    model_add_output(body, "t", DTYPE_FLOAT32, NULL);
    model_add_subgraph(model_add_node(graph, "y = Loop(, go, x)", NULL), "body", body);
    infer_on_scalar(graph, 300);
    ASSERT_ERROR(reply_among_others(), "deadline_exceeded", "timeout_ms");
}
END_TEST

/* The sanitizers' allocators end the process when the kernel refuses them. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
START_TEST(what_the_limits_allow_and_the_cap_does_not_fails_alone)
{
    wire_send(wire, "op", "{op: Expand, inputs: [" ONE ", " SIZES(1, "%l") "]}",
              (int64_t)(ALLOWANCE / sizeof(float)) * (_i ? 2 : 6) / 3);
    ASSERT_ERROR(reply_among_others(), "overloaded", "memory");
}
END_TEST
#endif

Suite *test_suite(void)
{
    Suite *suite = suite_create("hostile");
    TCase *capped = suite_add_case(suite, "capped");
    tcase_add_checked_fixture(capped, start_capped, stop_capped);
    ADD_TABLE_TEST(capped, claims_within_the_limits_take_no_memory, claims);
    tcase_add_test(capped, a_claim_past_the_limits_is_refused_at_its_header);
    tcase_add_test(capped, dripping_does_not_put_off_the_deadline);
    tcase_add_test(capped, a_deeply_nested_message);
    tcase_add_test(capped, a_deeply_nested_model);
    ADD_TABLE_TEST(capped, a_shape_that_overflows, oversize_ops);
    tcase_add_loop_test(capped, a_tiny_model_that_asks_for_terabytes, 0, 2);
    tcase_add_test(capped, a_tiny_model_that_takes_seconds_to_plan);
    tcase_add_test(capped, an_endless_loop);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    tcase_add_loop_test(capped, what_the_limits_allow_and_the_cap_does_not_fails_alone, 0, 2);
#endif
    return suite;
}
