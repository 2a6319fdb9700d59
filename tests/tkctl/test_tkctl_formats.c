/* The parts of tkctl that need no daemon: literals, labels, .npy files and numbers. */
#include <math.h>
#include <stdlib.h>

#include "client/cli/measure/histogram.h"
#include "client/cli/output/labels.h"
#include "client/cli/tensor/literal.h"
#include "client/cli/tensor/npy.h"
#include "support/random.h"
#include "support/suite.h"
#include "support/value.h"

static struct arena arena;

/* "DTYPE SHAPE ELEMENT...", or the error. */
static const char *describe(bool succeeded, const struct array *array, const struct error *error)
{
    if (!succeeded)
        return test_format("%s", error->message);
    char shape[SHAPE_TEXT_SIZE], element[ELEMENT_TEXT_SIZE];
    const char *text =
        test_format("%s %s", dtype_name(array->dtype), array_shape_text(array, shape));
    for (size_t i = 0; i < array->count; i++)
        text = test_format("%s %s", text, array_element_text(array, i, element));
    return text;
}

static const char *parsed(const char *text, const enum dtype *dtype)
{
    struct array array;
    struct error error;
    return describe(literal_parse(text, dtype, &arena, &array, &error), &array, &error);
}

static const char *const literals[][2] = {
    {"[[1,2],[3,4]]", "int32 [2, 2] 1 2 3 4"},
    {" [ [ 1, 2, ],\r\n\t[ +3, 04 ], ]\r\n", "int32 [2, 2] 1 2 3 4"},
    {"[[1 2]\n [3 4]]", "int32 [2, 2] 1 2 3 4"},
    {"((1,), (2,))", "int32 [2, 1] 1 2"},
    {"# heading\n[1, // one\n 2]# end", "int32 [2] 1 2"},
    {"-7", "int32 [] -7"},
    {"[1, 2147483648]", "int64 [2] 1 2147483648"},
    {"[-9223372036854775808, 9223372036854775807]",
     "int64 [2] -9223372036854775808 9223372036854775807"},
    {"[1, 2., .5, 1e2, 0.1, -0.0, 3e38]", "float32 [7] 1.0 2.0 0.5 100.0 0.1 -0.0 3e+38"},
    {"[NaN, Infinity, -inf, \"nan\", \"1.5\"]", "float32 [5] nan inf -inf nan 1.5"},
    {"[true, False]", "bool [2] true false"},
    {"[]", "float32 [0]"},
    {"[[], []]", "float32 [2, 0]"},
    {"[[[[[[[[1]]]]]]]]", "int32 [1, 1, 1, 1, 1, 1, 1, 1] 1"},

    {"", "line 1, column 1: there is no value"},
    {"[[1,2],[3]]", "line 1, column 10: this row's length is 1, but the first row's is 2"},
    {"[[1,2],\n 3]", "line 2, column 2: a number stands where other rows have a list"},
    {"[1,[2]]", "line 1, column 4: a list stands where other rows have a number"},
    {"[[],[[]]]", "line 1, column 6: a list stands where other rows have a number"},
    {"[1,2", "line 1, column 5: a bracket is not closed"},
    {"[1,2)", "line 1, column 5: \")\" is not a number"},
    {"[1,,2]", "line 1, column 4: \",\" is not a number"},
    {"[1;2]", "line 1, column 2: \"1;2\" is not a number"},
    {"[1, ..., 9]", "line 1, column 5: \"...\" is not a number"},
    {"[1],[2]", "line 1, column 4: \",\" follows the end of the tensor; is a bracket missing?"},
    {"[1e39]", "line 1, column 2: \"1e39\" does not fit float32"},
    {"[1e99999]", "line 1, column 2: \"1e99999\" is too large"},
    {"9223372036854775808", "line 1, column 1: \"9223372036854775808\" does not fit int64"},
    {"[[[[[[[[[1]]]]]]]]]", "line 1, column 9: a tensor has at most 8 dimensions"},
};

START_TEST(parses_a_literal)
{
    ck_assert_str_eq(parsed(literals[_i][0], NULL), literals[_i][1]);
}
END_TEST

static const char *const ambiguous[] = {"[1,5 2,5]", "[1,000, 2]", "[1, 2 3]"};

START_TEST(refuses_commas_within_numbers)
{
    ASSERT_CONTAINS(parsed(ambiguous[_i], NULL), "decimal");
}
END_TEST

static const struct {
    enum dtype dtype;
    const char *text, *outcome;
} typed[] = {
    {DTYPE_UINT8, "[0, 255.0]", "uint8 [2] 0 255"},
    {DTYPE_UINT8, "256", "does not fit uint8"},
    {DTYPE_UINT8, "-1", "does not fit uint8"},
    {DTYPE_INT8, "[-128, 127]", "int8 [2] -128 127"},
    {DTYPE_INT8, "128", "does not fit int8"},
    {DTYPE_INT32, "1.5", "does not fit int32"},
    {DTYPE_INT32, "nan", "does not fit int32"},
    {DTYPE_UINT64, "18446744073709551615", "uint64 [] 18446744073709551615"},
    {DTYPE_BOOL, "[0, 1]", "bool [2] false true"},
    {DTYPE_BOOL, "2", "does not fit bool"},
    {DTYPE_FLOAT16, "[0.1, 65504]", "float16 [2] 0.1 65504.0"},
    {DTYPE_BFLOAT16, "[0.1, -3e38]", "bfloat16 [2] 0.1 -3e+38"},
    {DTYPE_FLOAT8E4M3FN, "[0.3, 448]", "float8e4m3fn [2] 0.3125 448.0"},
    {DTYPE_FLOAT8E4M3FN, "500", "does not fit float8e4m3fn"},
    {DTYPE_FLOAT4E2M1, "7", "does not fit float4e2m1"},
    {DTYPE_INT4, "[-8, 7, -1]", "int4 [3] -8 7 -1"},
    {DTYPE_UINT2, "4", "does not fit uint2"},
    {DTYPE_FLOAT16, "70000", "does not fit float16"},
    {DTYPE_FLOAT64, "[0.30000000000000004]", "float64 [1] 0.30000000000000004"},
};

START_TEST(holds_a_literal_to_its_dtype)
{
    ASSERT_CONTAINS(parsed(typed[_i].text, &typed[_i].dtype), typed[_i].outcome);
}
END_TEST

#define WHICH_NUMBERS                                                                              \
    "it is unclear which numbers are the classes'; call just one column \"id\", or keep only the " \
    "names"

static const char *const label_files[][2] = {
    {"# Animals\r\ncat \r\n\r\n\tsea lion", "cat|sea lion|"},
    {"0 cat\n1  sea lion\n", "cat|sea lion|"},
    {"1: sea lion\n0: cat\n", "cat|sea lion|"},
    {"names:\n  0. cat\n  1. sea lion\n", "cat|sea lion|"},
    {"id;name;\n\"0\";\"a \"\"b\"\"; c\";\n;;\n1.0;dog;\n", "a \"b\"; c|dog|"},
    {"0 cat\n2 dog\n,\n", "0 cat|2 dog|,|"},
    {"cat\n", "cat|"},
    {"0\n1\n", "0|1|"},
    {"```json\n[\"cat\"]\n```\n", "cat|"},
    {"0 degrees\n90 degrees\n", "0 degrees|90 degrees|"},
    {"[PAD]\n#\n##ing\n", "[PAD]|#|##ing|"},
    {"[\"caf\\u00e9\", \"a \\\"#1\\\"\"]", "café|a \"#1\"|"},
    {"// Animals\n[\n 'cat', # small\n 'lion\\'s \"den\"',\n]", "cat|lion's \"den\"|"},
    {"{1: \"potter's wheel\",\n 0: 'tench, Tinca tinca'}", "tench, Tinca tinca|potter's wheel|"},
    {"{\"0\": [\"n01\", \"cat\"], \"1\": [\"n02\", \"dog\"]}", "cat|dog|"},
    {"{\"eps\": 1e-05, \"id2label\": {\"0\": \"cat\"}}", "cat|"},
    {"{\"dog\": 1, \"cat\": 0}", "cat|dog|"},
    {"index,mid,display_name\n0,/m/09x0r,Speech\n1,/m/0ytgt,\"Child, kid\"\n",
     "Speech|Child, kid|"},
    {"Animals;;\n\nName;ID;Colour\ndog;1;red\n;;\ncat;0;blue\n", "cat|dog|"},
    {"0,cat,0.5\n1,dog,0.25\n", "cat|dog|"},
    {"dog,1\ncat,0\n", "cat|dog|"},
    {"sea lion: 1\ncat: 0\n", "cat|sea lion|"},
    {"type 0\ntype 1\n", "type 0|type 1|"},
    {"colour\tlabel\nred\tcat\nblue\tdog\n", "cat|dog|"},
    {"0,hen\n1,tench, Tinca tinca\n", "hen|tench, Tinca tinca|"},
    {"hen\ntench, Tinca tinca\n", "hen|tench, Tinca tinca|"},

    {"0,n01,cat\n1,n02,dog\n",
     "\"0,n01,cat\": 2 columns could be the names; add a first row that calls one \"name\""},
    {",class_id,name\n0,1,dog\n1,0,cat\n", "cat|dog|"},
    {"0,1,dog\n1,0,cat\n", "\"0,1,dog\": " WHICH_NUMBERS},
    {"name,count\ncat,12\ndog,2\n", "\"cat,12\": " WHICH_NUMBERS},
    {"```csv\ncat,0\ndog,1\n```\n", "cat|dog|"},
    {"\"sea\nlion\",0\ndog,1\n", "\"sea: a quote is not closed; keep each name on one line"},
    {"cat,1\ndog,2\n", "\"dog,2\": number the 2 classes from 0, each once"},
    {"{\"1\": \"cat\"}",
     "class 0 has no name; write [\"cat\", \"dog\"] or {\"0\": \"cat\", \"1\": \"dog\"}"},
    {"['cat',\n'dog' 'cow']", "line 2: ']' expected near '\"cow\"'"},
};

START_TEST(reads_labels)
{
    static struct cli cli;
    struct class_labels labels;
    bool read = labels_parse(&cli, test_format("%s", label_files[_i][0]), &labels);
    const char *text = read ? "" : cli.error.message;
    for (size_t i = 0; read && i < labels.count; i++)
        text = test_format("%s%s|", text, labels.names[i]);
    ck_assert_str_eq(text, label_files[_i][1]);
}
END_TEST

static struct bytes npy_file(int version, const char *header, struct bytes data)
{
    size_t length = strlen(header), start = version == 1 ? 10 : 12;
    char *file = test_alloc(start + length + data.size + 1, 1);
    memcpy(file, (char[]){'\223', 'N', 'U', 'M', 'P', 'Y', (char)version, 0, (char)length}, 9);
    memcpy(stpcpy(file + start, header), data.data, data.size);
    return (struct bytes){file, start + length + data.size};
}

static const char *read_npy(struct bytes file)
{
    struct array array;
    struct error error;
    /* A copy of just that size, so that a sanitizer sees any overrun. */
    const void *exact = arena_copy(&arena, file.data, file.size, 1);
    return describe(npy_read(exact, file.size, &arena, &array, &error), &array, &error);
}

#define HEADER(descr, order, shape) \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }   \n"

static const struct {
    int version;
    const char *header;
    struct bytes data;
    const char *outcome;
} npy_files[] = {
    {1, HEADER("'<i2'", "False", "(2,)"), {"\1\0\377\377", 4}, "int16 [2] 1 -1"},
    {2, HEADER("'>i2'", "False", "(2,)"), {"\0\1\1\0", 4}, "int16 [2] 1 256"},
    {3, HEADER("'>f4'", "False", "()"), {"\77\300\0\0", 4}, "float32 [] 1.5"},
    {1, HEADER("'|u1'", "True", "(2, 3)"), {"\1\4\2\5\3\6", 6}, "uint8 [2, 3] 1 2 3 4 5 6"},
    {1, HEADER("'>u2'", "True", "(2, 1, 2)"), {"\0\1\0\3\0\2\0\4", 8}, "uint16 [2, 1, 2] 1 2 3 4"},
    {1, HEADER("'|b1'", "False", "(1L, 2L)"), {"\1\0", 2}, "bool [1, 2] true false"},
    {1, HEADER("'<f8'", "True", "(0, 3)"), {"", 0}, "float64 [0, 3]"},
    {1,
     "{\"shape\":(1,),\"fortran_order\":False,\"descr\":\"<f2\"}",
     {"\0\74", 2},
     "float16 [1] 1.0"},

    {4, HEADER("'|u1'", "False", "()"), {"1", 1}, "version 4 is not known"},
    {1, HEADER("'<c8'", "False", "()"), {"12345678", 8}, "dtype '<c8' is not a float"},
    {1, HEADER("'<f16'", "False", "(0,)"), {"", 0}, "dtype '<f16' is not a float"},
    {1, HEADER("'|O'", "False", "(1,)"), {"pickle", 6}, "dtype '|O' is not a float"},
    {1, HEADER("[('shape', '<f4')]", "False", "(0,)"), {"", 0}, "named fields"},
    {1, HEADER("'<i2'", "False", "(2,)"), {"123", 3}, "cut short: int16 [2] takes 4 bytes, not 3"},
    {1, HEADER("'|u1'", "False", "()"), {"12", 2}, "holds more than one array"},
    {1, HEADER("'|u1'", "False", "(-1,)"), {"", 0}, "not a tuple of sizes"},
    {1, HEADER("'|u1'", "False", "(4294967296, 4294967296)"), {"", 0}, "over the limit"},
    {1, HEADER("'|u1'", "False", "(1,1,1,1,1,1,1,1,1)"), {"1", 1}, "over 8 dimensions"},
    {1, HEADER("'|u1'", "None", "()"), {"1", 1}, "gives no order"},
};

START_TEST(reads_npy)
{
    struct bytes file = npy_file(npy_files[_i].version, npy_files[_i].header, npy_files[_i].data);
    ASSERT_CONTAINS(read_npy(file), npy_files[_i].outcome);
}
END_TEST

START_TEST(refuses_npy_cut_off_anywhere)
{
    struct bytes file = npy_file(2, HEADER("'<i2'", "True", "(2,)"), (struct bytes){"1234", 4});
    while (file.size-- > 0)
        ASSERT_CONTAINS(read_npy(file), ".npy file");
    ASSERT_CONTAINS(read_npy((struct bytes){"PK\3\4", 4}), ".npz");
}
END_TEST

START_TEST(writes_npy_as_numpy_does)
{
    struct array array = {
        .dtype = DTYPE_INT16, .rank = 1, .shape = {2}, .count = 2, .data = "abcd"};
    char *written;
    size_t size;
    FILE *stream = open_memstream(&written, &size);
    npy_write(stream, &array);
    fclose(stream);
    const char *header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
    struct bytes expected = npy_file(1, test_format("%-117s\n", header), (struct bytes){"abcd", 4});
    ck_assert_uint_eq(size, expected.size);
    ck_assert_mem_eq(written, expected.data, size);
    free(written);
}
END_TEST

START_TEST(a_printed_float_reads_back_the_same)
{
    for (int i = 0; i < 2000; i++) {
        union {
            uint32_t bits;
            float value;
        } number = {(uint32_t)random_bits()};
        char text[ELEMENT_TEXT_SIZE];
        array_element_text(&(struct array){.dtype = DTYPE_FLOAT32, .data = &number}, 0, text);
        ck_assert_msg(isnan(number.value) || strtof(text, NULL) == number.value, "%s", text);
    }
}
END_TEST

START_TEST(percentiles_are_within_one_percent)
{
    struct duration_histogram *histogram = test_alloc(1, sizeof *histogram);
    ck_assert_uint_eq(histogram_quantile(histogram, 0.5), 0);
    uint64_t unit = UINT64_C(1) << (10 * _i);
    for (uint64_t i = 1; i <= 2000; i++)
        histogram_add(histogram, i * unit);
    for (int thousandths = 9; thousandths < 1000; thousandths += 45) {
        double fraction = thousandths / 1000.0;
        double exact = ceil(fraction * 2000) * (double)unit;
        ck_assert_double_eq_tol((double)histogram_quantile(histogram, fraction), exact,
                                exact / 100);
    }
    ck_assert_uint_eq(histogram_quantile(histogram, 1), 2000 * unit);
    ck_assert_double_eq(histogram_mean(histogram), 1000.5 * (double)unit);
    histogram_add(histogram, UINT64_MAX);
    ck_assert_uint_eq(histogram_quantile(histogram, 1), UINT64_MAX);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tkctl_formats");
    TCase *all = suite_add_case(suite, "formats");
    ADD_TABLE_TEST(all, parses_a_literal, literals);
    ADD_TABLE_TEST(all, refuses_commas_within_numbers, ambiguous);
    ADD_TABLE_TEST(all, holds_a_literal_to_its_dtype, typed);
    ADD_TABLE_TEST(all, reads_labels, label_files);
    ADD_TABLE_TEST(all, reads_npy, npy_files);
    tcase_add_test(all, refuses_npy_cut_off_anywhere);
    tcase_add_test(all, writes_npy_as_numpy_does);
    tcase_add_test(all, a_printed_float_reads_back_the_same);
    tcase_add_loop_test(all, percentiles_are_within_one_percent, 0, 5);
    return suite;
}
