/* The TensorFlow.js-style ops where TensorFlow.js is wrong, and on inputs that break engines. */
#include <math.h>

#include "support/daemon/expect.h"

struct call {
    const char *op, *attrs, *inputs[2];
};

static struct reply make_call(const struct call *call)
{
    struct tensor inputs[COUNT_OF(call->inputs)];
    size_t count = 0;
    for (; count < COUNT_OF(inputs) && call->inputs[count]; count++)
        inputs[count] = tensor_literal(call->inputs[count]);
    return wire_op(shared_wire, call->op, call->attrs, inputs, count);
}

/* In order, on one daemon: neighbours differ in one thing that a cache key must hold. */
static const struct {
    struct call call;
    const char *result;
} answers[] = {
    {{"cumsum", "{axis: 0, exclusive: true, reverse: true}", {"[[1, 2]]"}}, "[[0, 0]]"},
    {{"cumsum", "{axis: 0}", {"[[1, 2], [3, 4]]"}}, "[[1, 2], [4, 6]]"},
    {{"cumsum", "{axis: 1}", {"[[1, 2], [3, 4]]"}}, "[[1, 3], [3, 7]]"},
    {{"cumsum", "{axis: 1, reverse: true}", {"[[1, 2], [3, 4]]"}}, "[[3, 2], [7, 4]]"},
    {{"cumprod", "{axis: 1, reverse: true}", {"[[1, 2], [3, 4]]"}}, "[[2, 2], [12, 4]]"},
    {{"cumsum", "{axis: -1}", {"[[1, 2], [3, 4]]"}}, "[[1, 3], [3, 7]]"},
    {{"cumsum", "{axis: -2}", {"[[1, 2], [3, 4]]"}}, "[[1, 2], [4, 6]]"},
    {{"cumprod", NULL, {"[0, 1, 1e30, 1e30]"}}, "[0, 0, 0, 0]"},
    {{"cumprod", "{reverse: true}", {"[1e30, 1e30, 1, 0]"}}, "[0, 0, 0, 0]"},
    {{"cumprod", NULL, {"[0, inf, 2]"}}, "[0, nan, nan]"},
    {{"cumsum", NULL, {"[1, inf, 2, -inf, 3]"}}, "[1, inf, inf, nan, nan]"},
    {{"cumsum", NULL, {"int32 [16777216, 1, 2147483647]"}},
     "int32 [16777216, 16777217, -2130706432]"},
    {{"cumprod", NULL, {"int32 [65537, 65537, -1]"}}, "int32 [65537, 131073, -131073]"},
    {{"cumsum", NULL, {"bool [1, 0, 1]"}}, "int32 [1, 1, 2]"},
    {{"pad", "{paddings: [[1, 1]], value: -inf}", {"[1, 2]"}}, "[-inf, 1, 2, -inf]"},
    {{"pad", "{paddings: [[1, 1]], value: nan}", {"[1, 2]"}}, "[nan, 1, 2, nan]"},
    {{"pad", "{paddings: [[1, 0]], value: 16777217}", {"int32 [-16777219]"}},
     "int32 [16777217, -16777219]"},
    {{"pad", "{paddings: []}", {"5"}}, "5"},
    {{"Pad", "{mode: wrap}", {"[1, 2, 3]", "int64 [4, 1]"}}, "[3, 1, 2, 3, 1, 2, 3, 1]"},
    {{"add_n", NULL, {"int32 [2147483647, 16777216]", "int32 [1, 1]"}},
     "int32 [-2147483648, 16777217]"},
    {{"add_n", NULL, {"bool [0, 1, 1]", "bool [0, 0, 1]"}}, "bool [0, 1, 1]"},
    {{"gather", NULL, {"[5, 6, 7]", "int64 [2, 0]"}}, "[7, 5]"},
    {{"Gather", NULL, {"[5, 6, 7]", "int64 [-1, -3]"}}, "[7, 5]"},
    {{"unsorted_segment_sum", "{num_segments: 4}", {"[1, 2, 3]", "int32 [0, -1, 3]"}},
     "[1, 0, 0, 3]"},
    {{"unsorted_segment_sum",
      "{num_segments: 2}",
      {"[1, 2, 3]", "int64 [4294967296, 1, -4294967295]"}},
     "[0, 2]"},
    {{"unsorted_segment_sum",
      "{num_segments: 4}",
      {"[nan, inf, 3, -inf, nan]", "int32 [0, 1, 2, 3, 9]"}},
     "[nan, inf, 3, -inf]"},
    {{"unsorted_segment_sum",
      "{num_segments: 2}",
      {"int32 [16777216, 1, 2147483647, 2]", "int32 [0, 0, 1, 1]"}},
     "int32 [16777217, -2147483647]"},
    {{"unsorted_segment_sum", "{num_segments: 1}", {"bool [1, 1, 0]", "int32 [0, 0, 0]"}},
     "int32 [2]"},
    {{"unsorted_segment_sum", "{num_segments: 0}", {"[1]", "int32 [0]"}}, "[]"},
};

START_TEST(gives_the_exact_answer)
{
    ASSERT_TENSOR_EQ(reply_output(make_call(&answers[_i].call), "0"),
                     tensor_literal(answers[_i].result));
}

static const struct {
    struct call call;
    const char *code, *message;
} refusals[] = {
    {{"cumsum", "{axis: 2}", {"[[1]]"}}, "invalid_argument", "axis"},
    {{"cumprod", "{axis: -3}", {"[[1]]"}}, "invalid_argument", "-3"},
    {{"cumsum", "{axis: 4294967296}", {"[1]"}}, "invalid_argument", "4294967296"},
    {{"cumsum", NULL, {"1"}}, "invalid_argument", "axis"},
    {{"cumsum", "{axes: 0}", {"[1]"}}, "invalid_argument", "axes"},
    {{"pad", "{paddings: [[-1, 2]]}", {"[1, 2]"}}, "invalid_argument", "-1"},
    {{"pad", "{paddings: [[1, 1]]}", {"[[1]]"}}, "invalid_argument", "paddings"},
    {{"pad", "{paddings: [[1, 1], [1, 1]]}", {"[1]"}}, "invalid_argument", "paddings"},
    {{"pad", "{paddings: [[1, 1, 1, 1]]}", {"[[1]]"}}, "invalid_argument", "paddings"},
    {{"pad", "{paddings: [[0.5, 1]]}", {"[1]"}}, "invalid_argument", "paddings"},
    {{"pad", "{paddings: [[4294967297, 0]]}", {"[1]"}}, "too_large", ""},
    {{"pad", "{paddings: [[9223372036854775807, 9223372036854775807]]}", {"[1, 2, 3]"}},
     "too_large",
     ""},
    {{"pad", "{paddings: [[65535, 0], [65535, 0]]}", {"[[1]]"}}, "too_large", ""},
    {{"unsorted_segment_sum", "{num_segments: 9223372036854775806}", {"[[1, 2]]", "int32 [0]"}},
     "too_large",
     ""},
    {{"unsorted_segment_sum", "{num_segments: 4294967297}", {"[1]", "int32 [0]"}}, "too_large", ""},
    {{"gather", NULL, {"[5, 6]", "int32 [-1]"}}, "invalid_argument", "-1"},
    {{"gather", NULL, {"[5, 6]", "int64 [4294967296]"}}, "invalid_argument", "index"},
};

START_TEST(refuses_before_allocating)
{
    int64_t before =
        value_integer(reply_result(wire_call(shared_wire, "stats", NULL)), "device_bytes");
    ASSERT_ERROR(make_call(&refusals[_i].call), refusals[_i].code, refusals[_i].message);
    int64_t after =
        value_integer(reply_result(wire_call(shared_wire, "stats", NULL)), "device_bytes");
    if (strcmp(refusals[_i].code, "too_large") == 0)
        ck_assert_int_le(after, before);
}

/* Few indices may be checked while planning; many are checked by the kernel. */
START_TEST(gather_refuses_an_index_past_the_end)
{
    struct tensor x = tensor_random(DTYPE_FLOAT32, SHAPE(128), -1, 1);
    struct tensor indices = tensor_filled(DTYPE_INT32, SHAPE(_i ? 10001 : 1), 127);
    tensor_set(&indices, indices.shape.dims[0] / 2, 10000);
    ASSERT_ERROR(WIRE_OP(shared_wire, "gather", NULL, x, indices), "invalid_argument", "10000");
    tensor_set(&indices, indices.shape.dims[0] / 2, 0);
    expect_gather(x, indices, 0, 0);
}

/* The true running product is always finite, but that of a stretch of the input is not. */
static const struct {
    double first, later;
} overflows[] = {{0, 1e30}, {1e-30, 1e25}, {1e30, 1e-25}};

START_TEST(cumprod_survives_a_partial_product_out_of_range)
{
    const int64_t length = 100003, gaps[] = {1, 300, 30000};
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        struct tensor x = tensor_filled(DTYPE_FLOAT32, SHAPE(length), 1);
        tensor_set(&x, 0, overflows[_i].first);
        tensor_set(&x, length / 2, overflows[_i].later);
        tensor_set(&x, length / 2 + gaps[i], overflows[_i].later);
        ASSERT_TENSOR_NEAR(reply_output(WIRE_OP(shared_wire, "cumprod", NULL, x), "0"),
                           reference_scan(x, (struct scan){.product = true}), 1e-4, 0);
    }
}

START_TEST(a_nan_reaches_only_later_positions)
{
    struct tensor x = tensor_random(DTYPE_FLOAT32, SHAPE(20011, 2), 0.999, 1.001);
    tensor_set(&x, 2 * 10007, NAN);
    tensor_set(&x, 2 * 5003 + 1, INFINITY);
    expect_scan(x, (struct scan){0, _i & 1, _i & 2, _i & 4});
}

START_TEST(cumsum_counts_to_ten_million)
{
    struct tensor ones = tensor_filled(DTYPE_INT32, SHAPE(10000000), 1);
    struct tensor sums = reply_output(WIRE_OP(shared_wire, "cumsum", NULL, ones), "0");
    ck_assert_int_eq(tensor_get_int(&sums, 9999999), 10000000);
    ASSERT_TENSOR_EQ(sums, reference_scan(ones, (struct scan){0}));
}

/* A scan by doubling would pass over the data 2 log2(n) times, and more to transpose it. */
START_TEST(a_scan_passes_over_its_data_a_few_times)
{
    struct tensor x =
        tensor_filled(DTYPE_FLOAT32, _i ? SHAPE(2, 1 << 17, 4) : SHAPE(1, 1 << 20), 1);
    msgpack_object profile = value_at(
        reply_result(wire_call(shared_wire, "op",
                               "{op: cumsum, inputs: [%t], attrs: {axis: 1}, profile: true}", x)),
        "profile");
    int64_t bytes = 0;
    for (uint32_t i = 0; i < profile.via.array.size; i++)
        bytes += value_integer(profile.via.array.ptr[i], "bytes");
    ck_assert_int_ge(bytes, 2 * tensor_bytes(&x));
    ck_assert_int_le(bytes, 5 * tensor_bytes(&x));
}

START_TEST(pads_an_empty_tensor)
{
    EXPECT_OP(tensor_filled(DTYPE_FLOAT32, SHAPE(2, 4), 7), "pad",
              "{paddings: [[1, 1], [0, 0]], value: 7}",
              tensor_filled(DTYPE_FLOAT32, SHAPE(0, 4), 0));
}

/* Kernels move four values at a time, so every remainder of each width is a case. */
START_TEST(pad_has_right_edges_at_every_width)
{
    struct tensor x = tensor_random(DTYPE_INT32, SHAPE(3, _i), 1, 1000);
    for (int before = 0; before <= 4; before++)
        for (int after = 0; after <= 4; after++)
            expect_pad(x, &(struct padding){{{1, 0}, {before, after}}, .value = -1});
}

static const int term_counts[] = {17, 33, 1000};

START_TEST(add_n_takes_more_inputs_than_bindings)
{
    int count = term_counts[_i];
    struct tensor *terms = test_alloc((size_t)count, sizeof *terms);
    for (int i = 0; i < count; i++)
        terms[i] = tensor_literal("[1]");
    expect_op(tensor_filled(DTYPE_FLOAT32, SHAPE(1), count), "add_n", NULL, terms, (size_t)count);
    for (int i = 0; i < count; i++)
        terms[i] = tensor_random(DTYPE_INT32, SHAPE(301), INT32_MIN, INT32_MAX);
    expect_op(reference_add_n(terms, (size_t)count), "add_n", NULL, terms, (size_t)count);
}

/* With prime row counts. At rows times segments, the larger ones would never finish. */
static const struct {
    int64_t rows, segments, lowest_id, highest_id;
} skews[] = {
    {500009, 500009, 0, 500008},  {500009, 500009, 77, 77},       {500009, 3, -1, 3},
    {10007, 2000003, 0, 2000002}, {7, 2000003, 2000000, 2000004},
};

START_TEST(segment_sum_takes_any_skew)
{
    struct shape rows = SHAPE(skews[_i].rows);
    expect_segment_sum(
        tensor_random(DTYPE_INT32, rows, INT32_MIN, INT32_MAX),
        tensor_random(DTYPE_INT32, rows, (double)skews[_i].lowest_id, (double)skews[_i].highest_id),
        skews[_i].segments);
}

START_TEST(segment_sum_keeps_a_nan_in_its_segment)
{
    struct tensor x = tensor_random(DTYPE_FLOAT32, SHAPE(5003, 5), -1, 1);
    tensor_set(&x, 1234, NAN);
    tensor_set(&x, 20001, -INFINITY);
    int64_t segments = _i ? 4001 : 7;
    expect_segment_sum(x, tensor_random(DTYPE_INT32, SHAPE(5003), 0, (double)segments - 1),
                       segments);
}

START_TEST(segment_sum_is_deterministic)
{
    struct tensor x = tensor_random(DTYPE_FLOAT32, SHAPE(50021, 3), -1e6, 1e6);
    struct tensor ids = tensor_random(DTYPE_INT32, SHAPE(50021), 0, 4);
    const char *attrs = _i ? "{num_segments: 40000}" : "{num_segments: 5}";
    struct tensor sums[4];
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        sums[i] = reply_output(WIRE_OP(shared_wire, "unsorted_segment_sum", attrs, x, ids), "0");
        ASSERT_TENSOR_EQ(sums[i], sums[0]);
    }
}

static void add_tests(TCase *tcase)
{
    ADD_TABLE_TEST(tcase, gives_the_exact_answer, answers);
    ADD_TABLE_TEST(tcase, refuses_before_allocating, refusals);
    tcase_add_loop_test(tcase, gather_refuses_an_index_past_the_end, 0, 2);
    ADD_TABLE_TEST(tcase, cumprod_survives_a_partial_product_out_of_range, overflows);
    tcase_add_loop_test(tcase, a_nan_reaches_only_later_positions, 0, 8);
    tcase_add_test(tcase, cumsum_counts_to_ten_million);
    tcase_add_loop_test(tcase, a_scan_passes_over_its_data_a_few_times, 0, 2);
    tcase_add_test(tcase, pads_an_empty_tensor);
    tcase_add_loop_test(tcase, pad_has_right_edges_at_every_width, 1, 10);
    ADD_TABLE_TEST(tcase, add_n_takes_more_inputs_than_bindings, term_counts);
    ADD_TABLE_TEST(tcase, segment_sum_takes_any_skew, skews);
    tcase_add_loop_test(tcase, segment_sum_keeps_a_nan_in_its_segment, 0, 2);
    tcase_add_loop_test(tcase, segment_sum_is_deterministic, 0, 2);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("tfjs_edges");
    suite_add_both_ways(suite, add_tests);
    return suite;
}
