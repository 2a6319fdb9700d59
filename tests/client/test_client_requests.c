/* What libtkclient makes of a request, as a mock daemon sees it. */
#include <stdlib.h>

#include "support/client/calls.h"
#include "support/client/mock.h"

static struct mock *mock;
static tk_client *client;

static void start(void)
{
    unsetenv("TKD_PRIORITY");
    mock = mock_start(NULL);
    client = tk_open(mock->path);
}

static void stop(void)
{
    tk_close(client);
}

static msgpack_object sent_as(tk_request *request, const char *method)
{
    tk_reply *reply = submit_once(client, request);
    msgpack_object sent = mock_expect(mock, method, reply);
    mock_answer(mock, sent, "{outputs: []}");
    ASSERT_ENDS(reply, TK_OK, "");
    return value_at(sent, "3.0");
}

START_TEST(sends_every_kind_of_attribute)
{
    struct tensor x = tensor_literal("int8 [[1, 2]]");
    tk_request *request = op_on("Op", x);
    tk_input_omitted(request);
    tk_attr_bool(request, "b", true);
    tk_attr_int(request, "i", INT64_MIN);
    tk_attr_float(request, "f", 0.1);
    tk_attr_string(request, "s", "edge");
    tk_attr_ints(request, "is", (int64_t[]){1, -2}, 2);
    tk_attr_ints(request, "none", NULL, 0);
    tk_attr_floats(request, "fs", (double[]){0.5}, 1);
    tk_attr_strings(request, "ss", (const char *[]){"Tanh", "Relu"}, 2);
    tk_attr_int_rows(request, "rows", (int64_t[]){1, 2, 3, 4, 5, 6}, 3, 2);
    tk_attr_tensor(request, "t", TK_INT8, 2, x.shape.dims, x.data);
    tk_arg_int(request, "opset", 11);
    tk_request_priority(request, TK_PRIORITY_LOW);
    tk_request_timeout(request, 600000);
    ASSERT_VALUE(sent_as(request, "op"), "",
                 "{op: Op, opset: 11, inputs: [%t, nil], attrs: {b: true, i: %l, f: 0.1, s: edge, "
                 "is: [1, -2], none: [], fs: [0.5], ss: [Tanh, Relu], "
                 "rows: [[1, 2], [3, 4], [5, 6]], t: %t}, priority: low, timeout_ms: 600000}",
                 x, INT64_MIN, x);
}
END_TEST

START_TEST(sends_loads_and_inferences)
{
    tk_set_timeout(client, 600000);
    tk_request *request = tk_load("m", "onnx", 4);
    tk_file(request, "weights.bin", "123", 3);
    ASSERT_VALUE(sent_as(request, "model.load"), "", "{name: m, data: %b, files: {%s: %b}}",
                 (struct bytes){"onnx", 4}, "weights.bin", (struct bytes){"123", 3});

    struct tensor x = tensor_literal("1.5");
    request = tk_infer("m");
    add_input(request, "x", x);
    tk_want(request, "y");
    tk_want(request, "state");
    tk_keep(request, "state");
    ASSERT_VALUE(
        sent_as(request, "infer"), "",
        "{model: m, inputs: {x: %t}, outputs: [y, state], keep: [state], timeout_ms: 600000}", x);
}
END_TEST

START_TEST(a_refused_load_names_its_missing_files)
{
    tk_request *request = tk_load(NULL, "onnx", 4);
    tk_reply *reply = tk_submit(client, request, NULL);
    msgpack_object sent = mock_expect(mock, "model.load", reply);
    ck_assert_ptr_null(tk_missing_files(reply));
    mock_write(mock,
               value_pack(value_parse(
                   "[1, %v, {code: invalid_argument, message: m, missing_files: [a, b]}, nil]",
                   value_at(sent, "1"))));
    ck_assert_int_eq(tk_wait(reply, -1), TK_INVALID_ARGUMENT);
    ck_assert_ptr_null(tk_result(reply));
    ck_assert_uint_eq(tk_length(tk_missing_files(reply)), 2);
    ck_assert_str_eq(tk_string(tk_at(tk_missing_files(reply), 1)), "b");
    ck_assert_ptr_null(tk_missing_files(NULL));
    tk_reply_free(reply);
    tk_request_free(request);
}
END_TEST

START_TEST(takes_its_priority_from_the_environment)
{
    tk_close(client);
    setenv("TKD_PRIORITY", "High", 1);
    client = tk_open(mock->path);
    ASSERT_VALUE(sent_as(tk_op("a"), "op"), "priority", "high");
    tk_request *request = tk_op("a");
    tk_request_priority(request, TK_PRIORITY_NORMAL);
    ASSERT_VALUE(sent_as(request, "op"), "priority", "normal");

    tk_close(client);
    setenv("TKD_PRIORITY", "urgent", 1);
    client = tk_open(mock->path);
    ASSERT_ENDS(call_once(client, tk_op("a")), TK_INVALID_ARGUMENT,
                "TKD_PRIORITY must be high, normal or low, not \"urgent\"");
}
END_TEST

static const struct {
    const char *name;
    int dtype, rank;
    int64_t shape[2];
    const void *data;
    tk_status status;
    const char *message;
} bad_inputs[] = {
    {NULL, 99, 0, {0}, "", TK_INVALID_ARGUMENT, "99 is not a tk_dtype"},
    {NULL, TK_BOOL, 9, {0}, "", TK_INVALID_ARGUMENT, "rank must be 0 to 8, not 9"},
    {NULL, TK_BOOL, 2, {1, -3}, "", TK_INVALID_ARGUMENT, "dimension 1 of a tensor is -3"},
    {NULL, TK_INT32, 1, {2}, NULL, TK_INVALID_ARGUMENT, "8 bytes has NULL for its data"},
    {NULL, TK_INT32, 2, {INT64_MAX, 4}, "", TK_TOO_LARGE, "more elements than memory"},
    {"x", TK_BOOL, 0, {0}, "", TK_INVALID_ARGUMENT, "an op's inputs have no names"},
};

START_TEST(reports_a_bad_input_in_the_reply)
{
    tk_request *request = tk_op("a");
    tk_input(request, bad_inputs[_i].name, (tk_dtype)bad_inputs[_i].dtype, bad_inputs[_i].rank,
             bad_inputs[_i].shape, bad_inputs[_i].data);
    tk_attr_string(request, "a later mistake", NULL);
    tk_reply *reply = submit_once(client, request);
    ck_assert_ptr_eq(tk_collect(client, 0), reply);
    ASSERT_ENDS(reply, bad_inputs[_i].status, bad_inputs[_i].message);
    ck_assert(mock_is_quiet(mock));
}
END_TEST

START_TEST(accepts_null_everywhere)
{
    tk_input(NULL, NULL, TK_BOOL, 0, NULL, "");
    tk_attr_int(NULL, "axis", 0);
    ASSERT_ENDS(tk_call(client, NULL), TK_NO_MEMORY, "out of memory");
    ASSERT_ENDS(call_once(NULL, tk_op("a")), TK_NO_MEMORY, "out of memory");
    ASSERT_ENDS(call_once(client, tk_op(NULL)), TK_INVALID_ARGUMENT, "is NULL");
    ck_assert_ptr_null(tk_tensor_data(tk_output(NULL, 0)));
    ck_assert_ptr_null(tk_string(tk_at(tk_get(tk_result(NULL), "a"), 3)));
    ck_assert_ptr_null(tk_collect(NULL, -1));
    ck_assert_ptr_null(tk_alloc(NULL, 1));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client_requests");
    TCase *all = suite_add_case(suite, "mock");
    tcase_add_checked_fixture(all, start, stop);
    tcase_add_test(all, sends_every_kind_of_attribute);
    tcase_add_test(all, sends_loads_and_inferences);
    tcase_add_test(all, a_refused_load_names_its_missing_files);
    tcase_add_test(all, takes_its_priority_from_the_environment);
    ADD_TABLE_TEST(all, reports_a_bad_input_in_the_reply, bad_inputs);
    tcase_add_test(all, accepts_null_everywhere);
    return suite;
}
