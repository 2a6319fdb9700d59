/* libtkclient against a mock daemon: connecting, and how it takes bad, late and lost replies. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "support/client/calls.h"
#include "support/client/mock.h"
#include "support/daemon/wire.h"

static struct mock *mock;
static tk_client *client;

static void start(void)
{
    mock = mock_start(NULL);
    client = tk_open(mock->path);
    tk_set_shared_memory(client, false);
}

static void stop(void)
{
    tk_close(client);
}

static tk_reply *submit_ping(void)
{
    return submit_once(client, tk_method("ping"));
}

static void assert_ping_works(void)
{
    tk_reply *reply = submit_ping();
    mock_answer(mock, mock_expect(mock, "ping", reply), "{}");
    ASSERT_ENDS(reply, TK_OK, "");
}

static bool is_ready(int descriptor, int timeout_ms)
{
    return poll(&(struct pollfd){descriptor, POLLIN}, 1, timeout_ms) == 1;
}

static struct tensor larger_than_the_socket_holds(void)
{
    return tensor_random(DTYPE_UINT8, SHAPE(3000000), 0, 255);
}

static void assert_path(const char *argument, const char *expected)
{
    tk_client *unconnected = tk_open(argument);
    ck_assert_str_eq(tk_socket_path(unconnected), expected);
    tk_close(unconnected);
}

/* No call is made here, so nothing connects. */
START_TEST(looks_for_the_socket_in_order)
{
    const char *runtime = temporary_folder();
    setenv("XDG_RUNTIME_DIR", runtime, 1);
    setenv("TKD_SOCKET", "from-environment", 1);
    assert_path("from-argument", "from-argument");
    assert_path(NULL, "from-environment");
    setenv("TKD_SOCKET", "", 1);
    assert_path(NULL, "/run/tkd/tkd.sock");
    mkdir(test_format("%s/tkd", runtime), 0700);
    assert_path(NULL, mock_start(test_format("%s/tkd/tkd.sock", runtime))->path);
}
END_TEST

START_TEST(explains_why_it_cannot_connect)
{
    const char *path = test_format("%s/late.sock", temporary_folder());
    tk_close(client);
    client = tk_open(path);
    ASSERT_ENDS(submit_ping(), TK_UNAVAILABLE, "late.sock: No such file or directory (is tkd");
    mock = mock_start(path);
    assert_ping_works();

    tk_close(client);
    client = tk_open(test_format("%s/%0110d", temporary_folder(), 0));
    ASSERT_ENDS(submit_ping(), TK_INVALID_ARGUMENT, "must have 1 to 107 bytes");
}
END_TEST

START_TEST(gives_up_on_a_full_backlog)
{
    connect_socket(mock->path);
    connect_socket(mock->path);
    tk_set_timeout(client, 20);
    ASSERT_ENDS(submit_ping(), TK_DEADLINE_EXCEEDED, "did not take the connection in time");
}
END_TEST

START_TEST(reads_a_result_that_comes_a_byte_at_a_time)
{
    tk_reply *reply = submit_once(client, tk_infer("m"));
    mock_expect(mock, "infer", reply);
    struct tensor y = tensor_literal("float64 [1.5, -2]");
    struct bytes bytes = value_pack(
        value_parse("[1, 0, nil, {outputs: {y: %t}, new: [nil, true, -3, 0.5, text]}]", y));
    for (size_t i = 0; i < bytes.size; i++) {
        ck_assert_int_eq(tk_wait(reply, 0), TK_PENDING);
        mock_write(mock, (struct bytes){(const char *)bytes.data + i, 1});
    }
    ck_assert_int_eq(tk_wait(reply, 0), TK_OK);
    const tk_value *list = tk_get(tk_result(reply), "new");
    ck_assert_uint_eq(tk_length(list), 5);
    ck_assert_ptr_null(tk_at(list, 0));
    ck_assert(tk_bool(tk_at(list, 1)));
    ck_assert_int_eq(tk_int(tk_at(list, 2)), -3);
    ck_assert_double_eq(tk_float(tk_at(list, 2)) * tk_float(tk_at(list, 3)), -1.5);
    ck_assert_str_eq(tk_string(tk_at(list, 4)), "text");
    ck_assert_ptr_null(tk_string(tk_at(list, 3)));
    ck_assert_ptr_eq(tk_output_named(reply, "y"), tk_output(reply, 0));
    ASSERT_GIVES(reply, y);
}
END_TEST

START_TEST(passes_on_errors)
{
    tk_reply *known = submit_ping(), *unknown = submit_ping();
    mock_refuse(mock, mock_expect(mock, "ping", NULL), "overloaded", "too busy");
    mock_refuse(mock, mock_expect(mock, "ping", NULL), "from_the_future", "a new kind");
    ASSERT_ENDS(known, TK_OVERLOADED, "too busy");
    ASSERT_ENDS(unknown, TK_INTERNAL, "a new kind");
}
END_TEST

static const char *const bad_results[][2] = {
    {"{}", "has no outputs"},
    {"{outputs: [7]}", "output 0 in the daemon's reply: a tensor is a map"},
    {"{outputs: [{dtype: int32, shape: [2], data: %b}]}", "data has 3 bytes"},
    {"{outputs: [{dtype: complex, shape: [3], data: %b}]}", "not \"complex\""},
    {"{outputs: [{dtype: int8, shape: [-3], data: %b}]}", "dimension 0"},
    {"{outputs: [{dtype: int8, shape: [1], data: [1]}]}", "not a bin"},
    {"{outputs: [{dtype: int8, shape: [3], data: nil, data: %b}]}", "needs exactly one"},
    {"{outputs: [{dtype: int8, shape: [1], shm: 0, offset: 0}]}", "outside the shared memory"},
};

START_TEST(a_bad_result_fails_only_its_call)
{
    tk_reply *reply = submit_once(client, tk_op("a"));
    mock_answer(mock, mock_expect(mock, "op", NULL), bad_results[_i][0], (struct bytes){"123", 3});
    ASSERT_ENDS(reply, TK_BAD_REPLY, bad_results[_i][1]);
    assert_ping_works();
}
END_TEST

#define BYTES(text)            \
    {                          \
        text, sizeof(text) - 1 \
    }

static const struct {
    struct bytes bytes;
    const char *message;
} bad_messages[] = {
    {BYTES("\xc1"), "is not MessagePack"},
    {BYTES("HTTP/1.1 400 Bad Request\r\n"), "is not a reply from tkd"},
    {BYTES("\x94\x01\x00\xc0\xc0"), "is not a reply from tkd"},
    {BYTES("\x94\x01\x00\x07\xc0"), "is not a reply from tkd"},
    {BYTES("\x94\x01\x09\xc0\x80"), "request 9, which was never sent"},
    {BYTES("\xdd\xff\xff\xff\xff"), "too large"},
    {BYTES("\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91"), "deeply"},
};

START_TEST(a_bad_message_ends_the_connection)
{
    tk_reply *first = submit_ping(), *second = submit_ping();
    mock_expect(mock, "ping", NULL);
    mock_write(mock, bad_messages[_i].bytes);
    ASSERT_ENDS(first, TK_BAD_REPLY, bad_messages[_i].message);
    ASSERT_ENDS(second, TK_BAD_REPLY, bad_messages[_i].message);
    mock_hang_up(mock);
    assert_ping_works();
}
END_TEST

START_TEST(reconnects_without_resending)
{
    assert_ping_works();
    mock_hang_up(mock);
    tk_reply *lost = submit_once(client, tk_op("hangs"));
    mock_expect(mock, "op", NULL);
    mock_write(mock, (struct bytes)BYTES("\x94\x01"));
    mock_hang_up(mock);
    assert_ping_works();
    ASSERT_ENDS(lost, TK_UNAVAILABLE, "was lost before it answered");
    ck_assert(mock_is_quiet(mock));
}
END_TEST

/* Writing to the closed socket would also raise SIGPIPE, which would end the test. */
START_TEST(reads_the_refusal_of_a_message_that_was_cut_off)
{
    assert_ping_works();
    tk_reply *reply = submit_once(client, op_on("a", larger_than_the_socket_holds()));
    mock_refuse(mock, value_parse("[0, 1]"), "too_large", "over the limit");
    mock_hang_up(mock);
    ASSERT_ENDS(reply, TK_TOO_LARGE, "over the limit");
}
END_TEST

START_TEST(an_early_refusal_waits_to_see_if_the_daemon_hangs_up)
{
    assert_ping_works();
    tk_reply *reply = submit_once(client, op_on("a", larger_than_the_socket_holds()));
    mock_refuse(mock, value_parse("[0, 1]"), "overloaded", "no memory for it");
    ck_assert_int_eq(tk_wait(reply, 0), TK_PENDING);
    tk_reply *next = submit_ping();
    mock_expect(mock, "op", next);
    mock_answer(mock, mock_expect(mock, "ping", next), "{}");
    ASSERT_ENDS(reply, TK_OVERLOADED, "no memory for it");
    ASSERT_ENDS(next, TK_OK, "");
}
END_TEST

START_TEST(submitted_data_may_change_at_once)
{
    struct tensor x = tensor_filled(DTYPE_UINT8, SHAPE(3000000), 7);
    tk_reply *reply = submit_once(client, op_on("a", x));
    memset((void *)x.data, 0, 3000000);
    ASSERT_TENSOR_EQ(value_tensor(mock_expect(mock, "op", reply), "3.0.inputs.0"),
                     tensor_filled(DTYPE_UINT8, SHAPE(3000000), 7));
    tk_reply_free(reply);
}
END_TEST

static void ignore(int signal)
{
    (void)signal;
}

START_TEST(times_out_in_the_middle_of_a_message_despite_signals)
{
    struct tensor x = tensor_filled(DTYPE_UINT8, SHAPE(3000000), 7);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    tk_request *request = op_on("a", x);
    tk_request_timeout(request, 50);
    uint64_t started = clock_ns();
    tk_reply *reply = call_once(client, request);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    ck_assert_uint_ge(clock_ns() - started, 50 * NS_PER_MS);
    ASSERT_ENDS(reply, TK_DEADLINE_EXCEEDED, "did not answer within 50 ms");
    memset((void *)x.data, 0, 3000000);

    tk_reply *next = submit_ping();
    msgpack_object late = mock_expect(mock, "op", next);
    ASSERT_TENSOR_EQ(value_tensor(late, "3.0.inputs.0"),
                     tensor_filled(DTYPE_UINT8, SHAPE(3000000), 7));
    ASSERT_VALUE(mock_expect(mock, "cancel", next), "3.0.id", "%v", value_at(late, "1"));
    mock_answer(mock, late, "{outputs: []}");
    mock_answer(mock, mock_expect(mock, "ping", next), "{}");
    ASSERT_ENDS(next, TK_OK, "");
}
END_TEST

START_TEST(cancels)
{
    tk_reply *sent = submit_once(client, op_on("a", larger_than_the_socket_holds()));
    tk_reply *unsent = submit_once(client, tk_op("b"));
    tk_cancel(unsent);
    ck_assert_int_eq(tk_reply_status(unsent), TK_CANCELLED);
    tk_cancel(sent);
    msgpack_object request = mock_expect(mock, "op", sent);
    ASSERT_VALUE(mock_expect(mock, "cancel", sent), "3.0.id", "%v", value_at(request, "1"));
    mock_refuse(mock, request, "cancelled", "as asked");
    ASSERT_ENDS(sent, TK_CANCELLED, "as asked");
    tk_reply_free(unsent);
    ck_assert(mock_is_quiet(mock));
}
END_TEST

#define KEPT "{outputs: [{dtype: int8, shape: [], resident: 5}]}"

START_TEST(frees_the_resident_outputs_of_an_abandoned_call)
{
    tk_reply_free(submit_once(client, tk_op("a")));
    mock_answer(mock, mock_expect(mock, "op", NULL), KEPT);
    mock_expect(mock, "cancel", NULL);
    ck_assert_ptr_null(tk_collect(client, -1));
    ASSERT_VALUE(mock_expect(mock, "tensor.free", NULL), "3.0.resident", "5");
}
END_TEST

START_TEST(a_resident_tensor_does_not_outlive_its_connection)
{
    tk_reply *kept = submit_once(client, tk_op("a"));
    mock_answer(mock, mock_expect(mock, "op", NULL), KEPT);
    ck_assert_int_eq(tk_wait(kept, -1), TK_OK);
    mock_hang_up(mock);
    assert_ping_works();

    tk_request *request = tk_op("b");
    tk_input_from(request, NULL, tk_output(kept, 0));
    ASSERT_ENDS(call_once(client, request), TK_NOT_FOUND, "another or a lost connection");
    tk_reply_free(kept);
    ck_assert(mock_is_quiet(mock));
}
END_TEST

START_TEST(the_descriptor_is_ready_just_when_there_is_work)
{
    int descriptor = tk_fd(client);
    tk_request *ping = tk_method("ping");
    tk_reply *first = tk_submit(client, ping, &first), *second = tk_submit(client, ping, &second);
    ck_assert(!is_ready(descriptor, 0));
    msgpack_object one = mock_expect(mock, "ping", NULL), two = mock_expect(mock, "ping", NULL);
    mock_answer(mock, two, "{}");
    mock_answer(mock, one, "{}");
    ck_assert(is_ready(descriptor, 0));
    ck_assert_ptr_eq(tk_reply_context(tk_collect(client, 0)), &second);
    ck_assert_msg(is_ready(descriptor, 0),
                  "a reply that was read but not collected must still count");
    ck_assert_ptr_eq(tk_reply_context(tk_collect(client, 0)), &first);
    ck_assert(!is_ready(descriptor, 0));

    mock_hang_up(mock);
    ck_assert(is_ready(descriptor, 0));
    ck_assert_ptr_null(tk_collect(client, 0));
    ck_assert(!is_ready(descriptor, 0));

    tk_request_timeout(ping, 20);
    tk_reply *late = tk_submit(client, ping, NULL);
    ck_assert(is_ready(descriptor, -1));
    ck_assert_ptr_eq(tk_collect(client, 0), late);
    ck_assert(!is_ready(descriptor, 0));
    ck_assert_int_eq(tk_fd(client), descriptor);
    ASSERT_ENDS(late, TK_DEADLINE_EXCEEDED, "20 ms");
    tk_reply_free(first);
    tk_reply_free(second);
    tk_request_free(ping);
}
END_TEST

START_TEST(the_descriptor_covers_writing)
{
    int descriptor = tk_fd(client);
    assert_ping_works();
    tk_reply *reply = submit_once(client, op_on("a", larger_than_the_socket_holds()));
    ck_assert(!is_ready(descriptor, 0));
    ck_assert_int_gt(read(mock->peer, test_alloc(3000000, 1), 3000000), 0);
    ck_assert(is_ready(descriptor, 0));
    tk_reply_free(reply);
}
END_TEST

START_TEST(replies_outlive_their_client)
{
    int descriptors = open_descriptor_count();
    tk_fd(client);
    tk_alloc(client, 1);
    tk_reply *reply = submit_ping();
    tk_close(client);
    client = NULL;
    ASSERT_ENDS(reply, TK_CANCELLED, "the client was closed");
    ck_assert_int_eq(open_descriptor_count(), descriptors);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client_wire");
    TCase *all = suite_add_case(suite, "mock");
    tcase_add_checked_fixture(all, start, stop);
    tcase_add_test(all, looks_for_the_socket_in_order);
    tcase_add_test(all, explains_why_it_cannot_connect);
    tcase_add_test(all, gives_up_on_a_full_backlog);
    tcase_add_test(all, reads_a_result_that_comes_a_byte_at_a_time);
    tcase_add_test(all, passes_on_errors);
    ADD_TABLE_TEST(all, a_bad_result_fails_only_its_call, bad_results);
    ADD_TABLE_TEST(all, a_bad_message_ends_the_connection, bad_messages);
    tcase_add_test(all, reconnects_without_resending);
    tcase_add_test(all, reads_the_refusal_of_a_message_that_was_cut_off);
    tcase_add_test(all, an_early_refusal_waits_to_see_if_the_daemon_hangs_up);
    tcase_add_test(all, submitted_data_may_change_at_once);
    tcase_add_test(all, times_out_in_the_middle_of_a_message_despite_signals);
    tcase_add_test(all, cancels);
    tcase_add_test(all, frees_the_resident_outputs_of_an_abandoned_call);
    tcase_add_test(all, a_resident_tensor_does_not_outlive_its_connection);
    tcase_add_test(all, the_descriptor_is_ready_just_when_there_is_work);
    tcase_add_test(all, the_descriptor_covers_writing);
    tcase_add_test(all, replies_outlive_their_client);
    return suite;
}
