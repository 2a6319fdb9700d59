/* The loader's weights in all their forms, external files, and files that are not sound. */
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/encoding.h"
#include "proto/util/size.h"
#include "support/onnx/loading.h"
#include "support/random.h"

enum {
    OPSET = 18
};

/* A model whose output is its one initializer, "y". */
static struct pb *weight_model(int field, struct pb *tensor)
{
    struct pb *graph = sample_graph("");
    pb_child(graph, field, tensor);
    return model_new(graph, OPSET);
}

static struct pb *dense_model(struct tensor tensor)
{
    return weight_model(GRAPH_INITIALIZER, model_tensor("y", tensor));
}

static struct pb *tensor_header(struct tensor tensor)
{
    tensor.data = NULL;
    return model_tensor("y", tensor);
}

START_TEST(reads_raw_data)
{
    struct tensor tensor = tensor_random((enum dtype)_i, SHAPE(2, 1, 3), -100, 100);
    ASSERT_TENSOR_EQ(constant_output(load_ok(dense_model(tensor))), tensor);
    tensor.shape = SHAPE(2, 0);
    ASSERT_TENSOR_EQ(constant_output(load_ok(dense_model(tensor))), tensor);
}

START_TEST(reads_listed_data)
{
    struct tensor tensor = tensor_random((enum dtype)_i, SHAPE(5), -100, 100);
    struct pb *proto = tensor_header(tensor);
    bool packed = dtype_bits(tensor.dtype) < 8;
    for (size_t i = 0; packed && i < tensor_bytes(&tensor); i++)
        pb_int(proto, TENSOR_INT32S, ((const uint8_t *)tensor.data)[i]);
    for (int i = 0; !packed && i < 5; i++) {
        double value = tensor_get(&tensor, i);
        if (_i == DTYPE_FLOAT32)
            pb_float(proto, TENSOR_FLOATS, (float)value);
        else if (_i == DTYPE_FLOAT64)
            pb_double(proto, TENSOR_DOUBLES, value);
        else if (dtype_is_float(tensor.dtype))
            pb_int(proto, TENSOR_INT32S, (int64_t)float_to_bits(tensor.dtype, value));
        else if (_i == DTYPE_UINT32 || _i == DTYPE_UINT64)
            pb_int(proto, TENSOR_UINT64S, tensor_get_int(&tensor, i));
        else
            pb_int(proto, _i == DTYPE_INT64 ? TENSOR_INT64S : TENSOR_INT32S, (int64_t)value);
    }
    ASSERT_TENSOR_EQ(constant_output(load_ok(weight_model(GRAPH_INITIALIZER, proto))), tensor);
}

START_TEST(makes_bools_0_or_1)
{
    struct tensor loose = {DTYPE_BOOL, SHAPE(3), "\0\2\xff"};
    ASSERT_TENSOR_EQ(constant_output(load_ok(dense_model(loose))),
                     tensor_literal("bool [0, 1, 1]"));
}

static const struct {
    const char *attrs, *tensor;
} constants[] = {
    {"{value: %t}", "int16 [[1], [-2]]"},     {"{value_float: 1.5}", "1.5"},
    {"{value_floats: [1.5, 2]}", "[1.5, 2]"}, {"{value_integer: -7}", "int64 -7"},
    {"{value_ints: [1, 2]}", "int64 [1, 2]"}, {"{value_ints: []}", "int64 []"},
};

START_TEST(constant_nodes_become_constants)
{
    struct tensor expected = tensor_literal(constants[_i].tensor);
    struct pb *source = sample_graph("");
    model_add_node(source, "y = Constant()", constants[_i].attrs, expected);
    const struct graph *graph = load_ok(model_new(source, OPSET));
    ck_assert_int_eq(graph->main.node_count, 0);
    ASSERT_TENSOR_EQ(constant_output(graph), expected);
}

START_TEST(refuses_strings_only_if_they_are_needed)
{
    struct pb *needed = sample_graph(""), *unneeded = sample_graph("y = A(x)");
    model_add_node(needed, "y = Constant()", "{value_strings: [a]}");
    model_add_node(unneeded, "labels = Constant()", "{value_strings: [a]}");
    ASSERT_REFUSED(model_new(needed, OPSET), "unsupported", "tensor \"y\": element type string");
    ck_assert_int_eq(load_ok(model_new(unneeded, OPSET))->slot_count, 2);
}

static struct pb *sparse_tensor(const char *indices, struct shape shape)
{
    struct pb *sparse = pb_new();
    pb_child(sparse, SPARSE_VALUES, model_tensor("y", tensor_literal("[5, 6]")));
    pb_child(sparse, SPARSE_INDICES, model_tensor("", tensor_literal(indices)));
    for (int i = 0; i < shape.rank; i++)
        pb_int(sparse, SPARSE_DIMS, shape.dims[i]);
    return sparse;
}

static struct pb *sparse_model(const char *indices, struct shape shape)
{
    return weight_model(GRAPH_SPARSE_INITIALIZER, sparse_tensor(indices, shape));
}

START_TEST(expands_sparse_tensors)
{
    struct tensor dense = tensor_literal("[[0, 5, 0], [0, 0, 6]]");
    ASSERT_TENSOR_EQ(constant_output(load_ok(sparse_model("int64 [1, 5]", dense.shape))), dense);
    ASSERT_TENSOR_EQ(constant_output(load_ok(sparse_model("int64 [[0, 1], [1, 2]]", dense.shape))),
                     dense);

    struct pb *source = sample_graph("");
    struct pb *attribute =
        pb_child(model_add_node(source, "y = Constant()", NULL), NODE_ATTRIBUTE, pb_new());
    pb_string(attribute, ATTR_NAME, "sparse_value");
    pb_child(attribute, ATTR_SPARSE_TENSOR, sparse_tensor("int64 [1, 5]", dense.shape));
    ASSERT_TENSOR_EQ(constant_output(load_ok(model_new(source, OPSET))), dense);
}

START_TEST(checks_sparse_tensors)
{
    ASSERT_REFUSED(sparse_model("int64 [1, 6]", SHAPE(2, 3)), "invalid_argument", "index 6");
    ASSERT_REFUSED(sparse_model("int64 [[0, 3], [1, 0]]", SHAPE(2, 3)), "invalid_argument",
                   "index 3");
    ASSERT_REFUSED(sparse_model("int64 [-1, 0]", SHAPE(2, 3)), "invalid_argument", "index -1");
    ASSERT_REFUSED(sparse_model("int64 [1]", SHAPE(2, 3)), "invalid_argument", "2 sparse values");
    ASSERT_REFUSED(sparse_model("int32 [0, 1]", SHAPE(2, 3)), "invalid_argument", "int32 indices");
    ASSERT_REFUSED(sparse_model("int64 [0, 1]", SHAPE(MAX_ELEMENTS)), "too_large", "the weights");
}

START_TEST(checks_shapes_against_data)
{
    struct pb *proto = tensor_header(tensor_literal("[1, 2]"));
    struct pb *model = weight_model(GRAPH_INITIALIZER, proto);
    ASSERT_REFUSED(model, "invalid_argument", "float32 [2] needs 2 values, but the file has 0");
    pb_bytes(proto, TENSOR_RAW, "1234567", 7);
    ASSERT_REFUSED(model, "invalid_argument", "float32 [2] needs 8 bytes, but the file has 7");
    for (int i = 0; i < MAX_RANK; i++)
        pb_int(proto, TENSOR_DIMS, 1);
    ASSERT_REFUSED(model, "unsupported", "rank 9");
    ASSERT_REFUSED(dense_model((struct tensor){.shape = SHAPE(-1)}), "invalid_argument",
                   "negative");
    ASSERT_REFUSED(dense_model((struct tensor){.shape = SHAPE(INT64_MAX, 4)}), "too_large",
                   "limit");
}

START_TEST(the_hash_follows_the_weights)
{
    struct hash one = load_ok(dense_model(tensor_literal("[1]")))->hash;
    ck_assert(hash_equal(one, load_ok(dense_model(tensor_literal("[1]")))->hash));
    ck_assert(!hash_equal(one, load_ok(dense_model(tensor_literal("[2]")))->hash));
    ck_assert(!hash_equal(one, load_ok(dense_model(tensor_literal("[[1]]")))->hash));
}

START_TEST(holds_one_copy_of_the_weights)
{
    struct tensor weight = tensor_filled(DTYPE_UINT8, SHAPE(4 * MIB), 1);
    ck_assert_uint_lt(load_ok(dense_model(weight))->arena.bytes, 4 * MIB + 64 * KIB);
}

/* Below and above the size from which weights wait in a file. */
START_TEST(large_weights_outlive_the_models_bytes)
{
    struct tensor weight = tensor_random(DTYPE_INT32, SHAPE((1 << 16) << (7 * _i)), -100, 100);
    struct bytes file = pb_encode(dense_model(weight));
    struct error error;
    struct graph *graph = onnx_load(file.data, file.size, NULL, 0, &error);
    ck_assert(graph && bulk_spill(&graph->bulk));
    memset((void *)file.data, 0, file.size);
    bulk_drop_pages(&graph->bulk);
    ck_assert_int_eq(memcmp(constant_output(graph).data, weight.data, tensor_bytes(&weight)), 0);
    graph_release(graph);
}

static void add_entry(struct pb *tensor, const char *key, const char *value)
{
    struct pb *entry = pb_child(tensor, TENSOR_EXTERNAL, pb_new());
    pb_string(entry, ENTRY_KEY, key);
    pb_string(entry, ENTRY_VALUE, value);
}

static struct bytes external_model(const char *location, const char *offset, int64_t size)
{
    struct pb *tensor = tensor_header((struct tensor){DTYPE_UINT8, SHAPE(size)});
    pb_int(tensor, TENSOR_LOCATION, 1);
    add_entry(tensor, "location", location);
    add_entry(tensor, "offset", offset);
    return pb_encode(weight_model(GRAPH_INITIALIZER, tensor));
}

START_TEST(reads_sent_files)
{
    struct bytes model = external_model("./w.bin", "2", 3);
    struct onnx_file files[] = {{"z", "", 0}, {"w.bin", "\1\2\3\4\5", 5}, {"a", "", 0}};
    struct error error;
    struct graph *first = onnx_load(model.data, model.size, files, COUNT_OF(files), &error);
    ck_assert_msg(first, "%s", error.message);
    ASSERT_TENSOR_EQ(constant_output(first), tensor_literal("uint8 [3, 4, 5]"));

    files[1].data = "\1\2\3\4\6";
    struct graph *second = onnx_load(model.data, model.size, files, COUNT_OF(files), &error);
    ck_assert(second && !hash_equal(first->hash, second->hash));
    graph_release(first);
    graph_release(second);

    files[1].size = 4;
    ck_assert_ptr_null(onnx_load(model.data, model.size, files, COUNT_OF(files), &error));
    ASSERT_CONTAINS(error.message, "external data \"./w.bin\": the file is truncated");
    ASSERT_CONTAINS(load_error(model), "not among the files sent");
}

static const struct {
    const char *location, *offset, *message;
} locations[] = {
    {"sub/w.bin", "2", NULL},
    {"./sub//w.bin", "2", NULL},
    {"sub/w.bin", "3", "truncated"},
    {"sub/w.bin", "9223372036854775807", "truncated"},
    {"sub/w.bin", "-1", "is no size"},
    {"sub/w.bin", "2x", "is no size"},
    {"missing.bin", "0", "\"missing.bin\": No such file"},
    {"", "0", "no location"},
    {"../outside.bin", "0", "outside the model's folder"},
    {"sub/../../outside.bin", "0", "outside the model's folder"},
    {"/outside.bin", "0", "outside the model's folder"},
    {"link.bin", "0", "symbolic link"},
    {"up/outside.bin", "0", "symbolic link"},
    {"sub", "0", "not a regular file"},
    {"fifo", "0", "not a regular file"},
};

START_TEST(reads_only_from_the_models_folder)
{
    ck_assert_int_eq(chdir(temporary_folder()), 0);
    ck_assert(mkdir("m", 0700) == 0 && mkdir("m/sub", 0700) == 0 && mkfifo("m/fifo", 0600) == 0);
    ck_assert(symlink("../outside.bin", "m/link.bin") == 0 && symlink("..", "m/up") == 0);
    write_file("outside.bin", "secret", 6);
    write_file("m/sub/w.bin", "\1\2\3\4\5", 5);
    struct bytes model = external_model(locations[_i].location, locations[_i].offset, 3);
    write_file("m/model.onnx", model.data, model.size);

    struct error error;
    struct graph *graph = onnx_load_path("m/model.onnx", &error);
    if (locations[_i].message) {
        ck_assert_ptr_null(graph);
        ASSERT_CONTAINS(error.message, locations[_i].message);
    } else {
        ck_assert_msg(graph, "%s", error.message);
        ASSERT_TENSOR_EQ(constant_output(graph), tensor_literal("uint8 [3, 4, 5]"));
    }
    graph_release(graph);
}

START_TEST(says_why_a_path_fails)
{
    struct error error;
    const char *folder = temporary_folder();
    ck_assert_ptr_null(onnx_load_path(test_format("%s/none.onnx", folder), &error));
    ck_assert_int_eq(error.code, STATUS_NOT_FOUND);
    ck_assert_ptr_null(onnx_load_path(folder, &error));
    ASSERT_CONTAINS(error.message, "not a regular file");
}

struct rewriter {
    const char *path;
    struct bytes versions[2];
    atomic_bool stop;
};

static void *rewrite_repeatedly(void *context)
{
    struct rewriter *rewriter = context;
    for (unsigned turn = 0; !atomic_load(&rewriter->stop); turn++) {
        const struct bytes *version = &rewriter->versions[turn % 2];
        write_file(rewriter->path, version->data, version->size);
        usleep(1U << turn % 17); /* Up to 66 ms, so that a load fits however slow the build. */
    }
    return NULL;
}

START_TEST(never_mixes_versions_of_a_file)
{
    const struct tensor weights[] = {tensor_filled(DTYPE_UINT8, SHAPE(MIB), 1),
                                     tensor_filled(DTYPE_UINT8, SHAPE(MIB), 2)};
    struct rewriter rewriter = {
        test_format("%s/model.onnx", temporary_folder()),
        {pb_encode(dense_model(weights[0])), pb_encode(dense_model(weights[1]))},
    };
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, rewrite_repeatedly, &rewriter), 0);
    for (int loaded = 0; loaded < 50;) {
        struct error error;
        struct graph *graph = onnx_load_path(rewriter.path, &error);
        if (!graph)
            continue;
        struct tensor got = constant_output(graph);
        ASSERT_TENSOR_EQ(got, weights[tensor_get(&got, 0) == 2]);
        graph_release(graph);
        loaded++;
    }
    atomic_store(&rewriter.stop, true);
    pthread_join(thread, NULL);
}

static const struct {
    const char *file, *message;
} non_models[] = {
    {"", "the file is empty"},
    {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90387606\n", "Git LFS"},
    {"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n", "Git LFS"},
    {"\n<!DOCTYPE html><html>", "a web page"},
    {"PK\3\4\x14", "PyTorch"},
    {"{\"weights\": []}", "not an ONNX model"},
    {"\x08\x07", "holds no graph"},
    {"\x38\x01", "wrong type"},
    {"\x3a\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "truncated"},
};

START_TEST(says_what_a_file_is_instead)
{
    const char *text = load_error((struct bytes){non_models[_i].file, strlen(non_models[_i].file)});
    ASSERT_CONTAINS(text, "invalid_argument: ");
    ASSERT_CONTAINS(text, non_models[_i].message);
}

static struct bytes varied_file(void)
{
    struct pb *source = sample_graph("a = Add(x, w)");
    model_add_weight(source, "w", tensor_literal("[[1, 2], [3, 4]]"));
    model_add_node(source, "c = Constant()", "{value_ints: [1, 2]}");
    model_add_subgraph(model_add_node(source, "y = If(c)", "{s: text, f: [0.5]}"), "then_branch",
                       sample_branch("t = Neg(a)", "t"));
    return model_encode(source, OPSET);
}

START_TEST(every_truncation_says_so)
{
    struct bytes file = varied_file();
    while (--file.size > 0)
        ASSERT_CONTAINS(load_error(file), "truncated");
}

START_TEST(survives_damaged_bytes)
{
    struct bytes file = varied_file();
    uint8_t *copy = test_alloc(file.size, 1);
    int refused = 0, unexplained = 0;
    for (int round = 0; round < 20000; round++) {
        memcpy(copy, file.data, file.size);
        for (int64_t i = random_int(1, 3); i > 0; i--)
            copy[random_bits() % file.size] = (uint8_t)random_bits();
        struct error error = {0};
        struct graph *graph = onnx_load(copy, file.size, NULL, 0, &error);
        refused += !graph;
        unexplained += !graph && (error.code == STATUS_OK || !*error.message);
        graph_release(graph);
    }
    ck_assert_int_gt(refused, 0);
    ck_assert_int_eq(unexplained, 0);
}

START_TEST(caps_what_a_small_file_unpacks_to)
{
    struct pb *source = sample_graph(""), *node = model_add_node(source, "y = A(x)", NULL);
    struct pb *empty = pb_new();
    for (int i = 0; i < 500000; i++)
        pb_child(node, NODE_ATTRIBUTE, empty);
    ASSERT_REFUSED(model_new(source, OPSET), "too_large", "unpacks to more than");
}

START_TEST(loads_the_onnx_test_models)
{
    glob_t found;
    ck_assert_int_eq(glob("/usr/share/libonnx-testdata/data/*/*/model.onnx", 0, NULL, &found), 0);
    size_t loaded = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct error error;
        struct graph *graph = onnx_load_path(found.gl_pathv[i], &error);
        ck_assert_msg(graph || error.code == STATUS_UNSUPPORTED, "%s: %s", found.gl_pathv[i],
                      error.message);
        loaded += graph != NULL;
        graph_release(graph);
    }
    ck_assert_uint_ge(loaded, 1000);
    globfree(&found);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("onnx_data");
    TCase *weights = suite_add_case(suite, "weights");
    tcase_add_loop_test(weights, reads_raw_data, 0, DTYPE_COUNT);
    tcase_add_loop_test(weights, reads_listed_data, 0, DTYPE_COUNT);
    tcase_add_test(weights, makes_bools_0_or_1);
    ADD_TABLE_TEST(weights, constant_nodes_become_constants, constants);
    tcase_add_test(weights, refuses_strings_only_if_they_are_needed);
    tcase_add_test(weights, expands_sparse_tensors);
    tcase_add_test(weights, checks_sparse_tensors);
    tcase_add_test(weights, checks_shapes_against_data);
    tcase_add_test(weights, the_hash_follows_the_weights);
    tcase_add_test(weights, holds_one_copy_of_the_weights);
    tcase_add_loop_test(weights, large_weights_outlive_the_models_bytes, 0, 2);

    TCase *files = suite_add_case(suite, "files");
    tcase_add_test(files, reads_sent_files);
    ADD_TABLE_TEST(files, reads_only_from_the_models_folder, locations);
    tcase_add_test(files, says_why_a_path_fails);
    tcase_add_test(files, never_mixes_versions_of_a_file);
    tcase_add_test(files, loads_the_onnx_test_models);

    TCase *damage = suite_add_case(suite, "damage");
    ADD_TABLE_TEST(damage, says_what_a_file_is_instead, non_models);
    tcase_add_test(damage, every_truncation_says_so);
    tcase_add_test(damage, survives_damaged_bytes);
    tcase_add_test(damage, caps_what_a_small_file_unpacks_to);
    return suite;
}
