/* Requests that are wrong, cut short or too large cost only the client that sent them. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/util/size.h"
#include "support/daemon/serving.h"
#include "support/random.h"

#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define ONE "{dtype: float32, shape: [1], data: [1]}"
#define NEG(more) "[0, 1, op, [{op: Neg, inputs: [" ONE "], " more "}]]"
#define NEG_OF(tensor) "[0, 1, op, [{op: Neg, inputs: [" tensor "]}]]"

static void write_value(struct wire *wire, msgpack_object value)
{
    struct bytes bytes = value_pack(value);
    ck_assert(wire_write(wire, bytes.data, bytes.size));
}

START_TEST(info_describes_the_daemon)
{
    ASSERT_VALUE(reply_result(wire_call(shared_wire, "ping", "{}")), "", "{}");
    msgpack_object info = reply_result(wire_call(shared_wire, "info", NULL));
    ASSERT_VALUE(info, "protocol", "1");
    ASSERT_CONTAINS(tkd_log(shared_tkd), value_string(info, "device.renderer"));
    ck_assert_int_eq(value_integer(info, "limits.max_message_bytes"), 2 * GIB);
    ASSERT_CONTAINS(value_printed(value_at(info, "ops")), "MatMul");
}
END_TEST

static const char *const bad_requests[][3] = {
    {"[0, 1, nope, []]", "not_found", "\"nope\""},
    {"[0, 1, 5, []]", "invalid_argument", "the method must be a string"},
    {"[0, 1, ping]", "invalid_argument", "3 elements"},
    {"[0, 1, ping, {}]", "invalid_argument", "one map"},
    {"[0, 1, ping, [{}, {}]]", "invalid_argument", "one map"},
    {"[0, 1, ping, [{x: 1}]]", "invalid_argument", "unknown argument \"x\""},
    {"[0, 1, cancel, []]", "invalid_argument", "id is missing"},
    {"[0, 1, op, []]", "invalid_argument", "op is missing"},
    {"[0, 1, op, [{op: Nope, inputs: []}]]", "unsupported", "Nope"},
    {"[0, 1, op, [{op: com.example.Neg, inputs: [" ONE "]}]]", "unsupported", "com.example"},
    {"[0, 1, op, [{op: Neg, inputs: {}}]]", "invalid_argument", "inputs must be an array"},
    {NEG("op: Neg"), "invalid_argument", "\"op\" is repeated"},
    {NEG("timeout: 5"), "invalid_argument", "timeout_ms"},
    {NEG("timeout_ms: -1"), "invalid_argument", "not -1"},
    {NEG("timeout_ms: nan"), "invalid_argument", "timeout_ms"},
    {NEG("priority: urgent"), "invalid_argument", "not \"urgent\""},
    {NEG("num_outputs: 0"), "invalid_argument", "num_outputs"},
    {NEG("opset: 1.5"), "invalid_argument", "opset"},
    {NEG("profile: 1"), "invalid_argument", "profile"},
    {NEG("keep: [1]"), "invalid_argument", "from 0 to 0, not 1"},
    {NEG("attrs: {axsi: 0}"), "invalid_argument", "axsi"},
    {NEG("attrs: {a: 0, a: 1}"), "invalid_argument", "\"a\" is repeated"},
    {NEG("attrs: {a: [[1, 2], [3]]}"), "invalid_argument", "row 1"},
    {NEG("attrs: {a: [1, b]}"), "invalid_argument", "not \"b\""},
    {NEG_OF("5"), "invalid_argument", "input 0: a tensor is a map"},
    {NEG_OF("{dtype: float, shape: [], data: [1]}"), "invalid_argument", "not \"float\""},
    {NEG_OF("{dtype: int8, shape: [2], data: [1]}"), "invalid_argument", "1 values"},
    {NEG_OF("{dtype: int8, shape: [-1], data: []}"), "invalid_argument", "not -1"},
    {NEG_OF("{dtype: int32, shape: [], data: [1.5]}"), "invalid_argument", "1.5"},
    {NEG_OF("{dtype: int8, shape: [], data: [1], strides: []}"), "invalid_argument", "strides"},
    {NEG_OF("{dtype: int8, shape: [], data: [1], shm: 1}"), "invalid_argument", "exactly one"},
    {NEG_OF("{dtype: int8, shape: [1,1,1,1,1,1,1,1,1], data: [1]}"), "invalid_argument", "9 dim"},
    {NEG_OF("{dtype: int8, shape: [4294967296, 4294967296], data: []}"), "too_large", "shape"},
    {NEG_OF("{dtype: int8, shape: [0, 4294967296], data: []}"), "too_large", "shape"},
    {"[0, 1, infer, [{model: nope, inputs: {}}]]", "not_found", "\"nope\""},
    {"[0, 1, model.load, [{data: model.onnx}]]", "invalid_argument", "as a bin"},
    {"[0, 1, reload, []]", "not_found", "--models"},
};

START_TEST(a_bad_request_gets_an_error_and_the_connection_lives)
{
    write_value(shared_wire, value_parse(bad_requests[_i][0]));
    ASSERT_ERROR(wire_receive(shared_wire), bad_requests[_i][1], bad_requests[_i][2]);
    assert_tiny_result(wire_wait(shared_wire, send_tiny_op(shared_wire, "")));
}
END_TEST

START_TEST(nil_is_absent_and_notifications_are_ignored)
{
    write_value(shared_wire, value_parse("[2, ping, []]"));
    send_tiny_op(shared_wire, "attrs: {axis: nil}, opset: nil, priority: nil, timeout_ms: 0");
    assert_tiny_result(wire_receive(shared_wire));
}
END_TEST

static const struct {
    struct bytes bytes;
    const char *code, *part;
} fatal_messages[] = {
    {BYTES("\xc1")},
    {BYTES("GET / HTTP/1.1\r\n")},
    {BYTES("\x94\x01\x07\xc0\x80")},
    {BYTES("\xdd\xff\xff\xff\xff")},
    {BYTES("\x94\x00\x07\xa2op\xc1"), "invalid_argument", "MessagePack"},
    {BYTES("\x94\x00\x07\xa2op\xc6\x80\x00\x00\x00"), "too_large", "2147483648"},
    {BYTES("\x94\x00\x07\xa2op\xdd\xff\xff\xff\xff"), "too_large", "elements"},
    {BYTES("\x94\x00\x07\xa2op\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91"),
     "too_large", "nested"},
};

START_TEST(broken_framing_closes_only_that_connection)
{
    struct wire *wire = wire_connect(shared_tkd.socket);
    uint32_t earlier = send_tiny_op(wire, "");
    ck_assert(wire_write(wire, fatal_messages[_i].bytes.data, fatal_messages[_i].bytes.size));
    if (fatal_messages[_i].code)
        ASSERT_ERROR(wire_wait(wire, 7), fatal_messages[_i].code, fatal_messages[_i].part);
    assert_tiny_result(wire_wait(wire, earlier));
    ck_assert(wire_ended(wire));
    wire_close(wire);
    assert_tiny_result(wire_wait(shared_wire, send_tiny_op(shared_wire, "")));
}
END_TEST

static struct bytes negation_of(struct tensor x)
{
    return value_pack(value_parse("[0, 1, op, [{op: Neg, inputs: [%t]}]]", x));
}

START_TEST(a_request_may_be_split_or_abandoned_at_any_byte)
{
    struct bytes request = negation_of(tensor_literal("[1, 2, 3]"));
    struct wire *bystander = wire_connect(shared_tkd.socket);
    for (size_t split = 1; split <= request.size; split++) {
        struct wire *quitter = wire_connect(shared_tkd.socket);
        ck_assert(wire_write(quitter, request.data, split));
        ck_assert(wire_write(shared_wire, request.data, split));
        reply_result(wire_call(bystander, "ping", NULL)); /* The daemon has now read the part. */
        wire_close(quitter);
        ck_assert(
            wire_write(shared_wire, (const char *)request.data + split, request.size - split));
        assert_tiny_result(wire_receive(shared_wire));
    }
    wire_close(bystander);
    await_stat(shared_wire, "connections", 1, 1);
    await_stat(shared_wire, "request_bytes", 0, 8 * KIB);
}
END_TEST

START_TEST(damaged_requests_never_harm_the_daemon)
{
    struct bytes sound = value_pack(value_parse(
        "[0, 1, op, [{op: Gather, inputs: [%t, {dtype: int32, shape: [2], data: [1, 0]}], "
        "attrs: {axis: 0}, keep: [0], timeout_ms: 5000}]]",
        tensor_literal("[[1, 2], [3, 4]]")));
    unsigned char *damaged = test_alloc(sound.size, 1);
    for (int round = 0; round < 1000; round++) {
        memcpy(damaged, sound.data, sound.size);
        for (int i = 0; i <= round % 3; i++)
            damaged[random_int(0, (int64_t)sound.size - 1)] = (unsigned char)random_bits();
        struct wire *wire = wire_connect(shared_tkd.socket);
        wire_write(wire, damaged, sound.size);
        shutdown(wire_fd(wire), SHUT_WR);
        while (!wire_ended(wire))
            ck_assert_str_ne(wire_receive(wire).code, "internal");
        wire_close(wire);
    }
    assert_serving(shared_tkd);
}
END_TEST

/* Sizes on both sides of the one at which a message gets a buffer of its own. */
START_TEST(large_and_small_messages_follow_each_other)
{
    static const int64_t counts[] = {16360, 3,       16368, 16369, 16370,
                                     16371, 3000000, 0,     70000, 16384};
    struct tensor inputs[COUNT_OF(counts)];
    msgpack_object arguments[COUNT_OF(counts)];
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        inputs[i] = tensor_random(DTYPE_INT32, SHAPE(counts[i]), -1e9, 1e9);
        arguments[i] = value_parse("{op: Identity, inputs: [%t]}", inputs[i]);
    }
    for (int round = 0; round < 2; round++) {
        send_together(shared_wire, 100, "op", arguments, COUNT_OF(counts));
        for (uint32_t i = 0; i < COUNT_OF(counts); i++)
            ASSERT_TENSOR_EQ(reply_output(wire_wait(shared_wire, 100 + i), "0"), inputs[i]);
    }
}
END_TEST

START_TEST(a_long_list_of_values_is_a_tensor)
{
    struct tensor x = tensor_random(DTYPE_INT32, SHAPE(200000), -1e6, 1e6);
    msgpack_object *values = test_alloc(200000, sizeof *values);
    for (int i = 0; i < 200000; i++)
        values[i] = value_parse("%l", tensor_get_int(&x, i));
    struct reply reply = wire_call(
        shared_wire, "op", "{op: Identity, inputs: [{dtype: int32, shape: [200000], data: %v}]}",
        value_array(values, 200000));
    ASSERT_TENSOR_EQ(reply_output(reply, "0"), x);
}
END_TEST

START_TEST(a_client_that_half_closes_gets_its_replies)
{
    for (int i = 0; i < 50; i++)
        send_tiny_op(shared_wire, "");
    ck_assert(wire_write(shared_wire, "\x94\x00", 2));
    ck_assert_int_eq(shutdown(wire_fd(shared_wire), SHUT_WR), 0);
    for (int i = 0; i < 50; i++)
        assert_tiny_result(wire_receive(shared_wire));
    ck_assert(wire_ended(shared_wire));
}
END_TEST

START_TEST(a_client_that_vanishes_inside_a_large_message_leaves_nothing)
{
    struct bytes request = negation_of(tensor_filled(DTYPE_FLOAT32, SHAPE(1 << 20), 1));
    for (size_t sent = request.size / 2; sent <= request.size;
         sent += request.size - request.size / 2) {
        struct wire *wire = wire_connect(shared_tkd.socket);
        ck_assert(wire_write(wire, request.data, sent));
        await_stat(shared_wire, "request_bytes", 2 * MIB, INT64_MAX);
        wire_close(wire);
        await_stat(shared_wire, "request_bytes", 0, 8 * KIB);
    }
}
END_TEST

enum {
    FLOOD = 2000
};

static void send_many_stats(struct wire *wire)
{
    static const msgpack_object no_arguments[FLOOD] = {{MSGPACK_OBJECT_NIL}};
    send_together(wire, 1, "stats", no_arguments, FLOOD);
}

/* The newcomer is not even accepted until the flood has been read. */
START_TEST(a_flood_of_long_answers_lets_others_in)
{
    struct tkd tkd = tkd_start("");
    struct wire *flooder = wire_connect(tkd.socket);
    int64_t before = read_stat(flooder, "requests");
    tkd_freeze(tkd);
    send_many_stats(flooder);
    ck_assert_int_eq(shutdown(wire_fd(flooder), SHUT_WR), 0);
    struct wire *newcomer = wire_connect(tkd.socket);
    wire_send(newcomer, "op", "{op: Nonesuch}");
    kill(tkd.process.pid, SIGCONT);
    ck_assert_int_eq(value_integer(reply_result(wire_wait(flooder, FLOOD / 2)), "requests"),
                     before + 1);
    reply_result(wire_wait(flooder, FLOOD));
    wire_close(flooder);
    wire_close(newcomer);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_client_may_vanish_while_its_flood_waits)
{
    for (int i = 0; i < 20; i++) {
        struct wire *flooder = wire_connect(shared_tkd.socket);
        send_many_stats(flooder);
        reply_result(wire_receive(flooder));
        wire_close(flooder);
    }
    await_stat(shared_wire, "connections", 1, 1);
    assert_serving(shared_tkd);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("server_messages");
    TCase *messages = suite_add_daemon_case(suite, "messages", false);
    tcase_add_test(messages, info_describes_the_daemon);
    ADD_TABLE_TEST(messages, a_bad_request_gets_an_error_and_the_connection_lives, bad_requests);
    tcase_add_test(messages, nil_is_absent_and_notifications_are_ignored);
    ADD_TABLE_TEST(messages, broken_framing_closes_only_that_connection, fatal_messages);
    tcase_add_test(messages, a_request_may_be_split_or_abandoned_at_any_byte);
    tcase_add_test(messages, damaged_requests_never_harm_the_daemon);
    tcase_add_test(messages, large_and_small_messages_follow_each_other);
    tcase_add_test(messages, a_long_list_of_values_is_a_tensor);
    tcase_add_test(messages, a_client_that_half_closes_gets_its_replies);
    tcase_add_test(messages, a_client_that_vanishes_inside_a_large_message_leaves_nothing);
    tcase_add_test(messages, a_client_may_vanish_while_its_flood_waits);
    tcase_add_test(suite_add_case(suite, "own_daemon"), a_flood_of_long_answers_lets_others_in);
    return suite;
}
