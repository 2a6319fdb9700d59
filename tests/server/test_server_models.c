/* Loading, naming, sharing and reloading models. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/daemon/serving.h"
#include "support/onnx/loading.h"

static struct bytes adding(double addend)
{
    return adder_model("[n]", tensor_filled(DTYPE_FLOAT32, SHAPE(1), addend));
}

static uint32_t send_zero(struct wire *wire, const char *model)
{
    return wire_send(wire, "infer", "{model: %s, inputs: {x: %t}}", model, tensor_literal("[0]"));
}

static double first_value(struct reply reply)
{
    struct tensor y = reply_output(reply, "y");
    return tensor_get(&y, 0);
}

#define ASSERT_ADDS(wire, model, addend) \
    ck_assert_double_eq(first_value(wire_wait(wire, send_zero(wire, model))), addend)

static struct reply load_named(struct wire *wire, const char *name, struct bytes model)
{
    return wire_call(wire, "model.load", "{name: %s, data: %b}", name, model);
}

static struct reply unload(struct wire *wire, const char *name)
{
    return wire_call(wire, "model.unload", "{model: %s}", name);
}

static struct bytes two_way_model(void)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, "[batch, 2, nil]");
    model_add_input(graph, "k", DTYPE_INT32, "[]");
    model_add_node(graph, "y = Neg(x)", NULL);
    model_add_node(graph, "z = Neg(k)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, "[7]");
    model_add_output(graph, "z", DTYPE_INT32, NULL);
    return model_encode(graph, 18);
}

#define X "x: {dtype: float32, shape: [1, 2, 1], data: [1, 2]}"
#define K "k: {dtype: int32, shape: [1], data: [5]}"

START_TEST(a_model_is_described_and_its_outputs_chosen)
{
    msgpack_object model =
        reply_result(wire_call(shared_wire, "model.load", "{data: %b}", two_way_model()));
    ASSERT_VALUE(model, "inputs",
                 "[{name: x, dtype: float32, shape: [batch, 2, nil]}, "
                 "{name: k, dtype: int32, shape: []}]");
    ASSERT_VALUE(model, "outputs.1", "{name: z, dtype: int32, shape: nil}");
    ASSERT_VALUE(reply_result(wire_call(shared_wire, "model.list", NULL)), "models", "[%v]", model);

    const char *name = value_string(model, "model");
    struct reply reply =
        wire_call(shared_wire, "infer", "{model: %s, inputs: {" K ", " X "}}", name);
    ASSERT_TENSOR_EQ(reply_output(reply, "y"), tensor_literal("[[[-1], [-2]]]"));
    reply = wire_call(shared_wire, "infer", "{model: %s, inputs: {" X ", " K "}, outputs: [z, z]}",
                      name);
    ck_assert_int_eq(value_length(reply_result(reply), "outputs"), 1);
    ASSERT_TENSOR_EQ(reply_output(reply, "z"), tensor_literal("int32 -5"));
}
END_TEST

static const char *const bad_bindings[][2] = {
    {"inputs: {" X "}", "input \"k\" is missing: expected int32 []"},
    {"inputs: {" X ", " K ", " X "}", "input \"x\" is repeated"},
    {"inputs: {" X ", " K ", q: 1}", "no input \"q\"; the inputs are \"x\", \"k\""},
    {"inputs: {" K ", x: {dtype: float32, shape: [1, 1, 1], data: [1]}}",
     "input \"x\": expected float32 [batch, 2, ?], got float32 [1, 1, 1]"},
    {"inputs: {" K ", x: {dtype: float32, shape: [1, 2], data: [1, 2]}}", "got float32 [1, 2]"},
    {"inputs: {" X ", k: {dtype: int64, shape: [], data: [1]}}", "expected int32 [], got int64 []"},
    {"inputs: {" X ", " K "}, outputs: [w]", "no output \"w\"; the outputs are \"y\", \"z\""},
    {"inputs: {" X ", " K "}, outputs: [y], keep: [z]", "not among outputs"},
};

START_TEST(a_wrong_input_is_told_from_the_right_one)
{
    struct reply reply =
        wire_call(shared_wire, "infer", test_format("{model: %%s, %s}", bad_bindings[_i][0]),
                  wire_load(shared_wire, two_way_model()));
    ASSERT_ERROR(reply, "invalid_argument", bad_bindings[_i][1]);
}
END_TEST

START_TEST(a_private_model_belongs_to_its_connection)
{
    struct wire *owner = wire_connect(shared_tkd.socket);
    const char *name = wire_load(owner, adding(1));
    ASSERT_ADDS(owner, name, 1);
    ASSERT_ERROR(wire_wait(shared_wire, send_zero(shared_wire, name)), "not_found", name);
    ASSERT_ERROR(unload(shared_wire, name), "not_found", name);
    ASSERT_ERROR(load_named(shared_wire, name, adding(2)), "invalid_argument", "name");
    ASSERT_VALUE(reply_result(wire_call(shared_wire, "model.list", NULL)), "models", "[]");
    wire_close(owner);
    await_stat(shared_wire, "model_bytes", 0, 0);
}
END_TEST

START_TEST(a_named_model_outlives_its_loader_and_a_bad_replacement)
{
    struct wire *loader = wire_connect(shared_tkd.socket);
    reply_result(load_named(loader, "m", adding(1)));
    wire_close(loader);
    struct bytes cut = adding(2);
    cut.size /= 2;
    ASSERT_ERROR(load_named(shared_wire, "m", cut), "invalid_argument", "model \"m\"");
    ASSERT_ADDS(shared_wire, "m", 1);
    reply_result(load_named(shared_wire, "m", adding(2)));
    uint32_t accepted = send_zero(shared_wire, "m");
    reply_result(unload(shared_wire, "m"));
    ck_assert_double_eq(first_value(wire_wait(shared_wire, accepted)), 2);
    ASSERT_ERROR(unload(shared_wire, "m"), "not_found", "\"m\"");
    await_stat(shared_wire, "model_bytes", 0, 0);
}
END_TEST

/* A tiny file that takes long to read: its output is 64 MiB of zeros, stored sparsely. */
static struct bytes slow_file(void)
{
    struct pb *graph = pb_new(), *sparse = pb_child(graph, GRAPH_SPARSE_INITIALIZER, pb_new());
    pb_child(sparse, SPARSE_VALUES, model_tensor("y", tensor_literal("[0]")));
    pb_child(sparse, SPARSE_INDICES, model_tensor("", tensor_literal("int64 [0]")));
    pb_int(sparse, SPARSE_DIMS, 1 << 24);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    return model_encode(graph, 18);
}

START_TEST(of_two_loads_under_one_name_the_later_stays)
{
    uint32_t earlier = wire_send(shared_wire, "model.load", "{name: m, data: %b}", slow_file());
    reply_result(load_named(shared_wire, "m", adding(2)));
    reply_result(wire_wait(shared_wire, earlier));
    ASSERT_ADDS(shared_wire, "m", 2);
    reply_result(unload(shared_wire, "m"));
}
END_TEST

START_TEST(a_flood_of_loads_does_not_hold_up_anothers)
{
    struct wire *flood = wire_connect(shared_tkd.socket), *other = wire_connect(shared_tkd.socket);
    struct bytes file = slow_file();
    uint32_t ids[1000];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = wire_send(flood, "model.load", "{data: %b, describe_only: true}", file);
    reply_result(wire_call(flood, "ping", NULL));
    wire_load(other, adding(1));
    uint32_t waiting = ids[COUNT_OF(ids) / 2];
    reply_result(wire_call(flood, "cancel", "{id: %d}", (int)waiting));
    ASSERT_ERROR(wire_wait(flood, waiting), "cancelled", "cancelled");
    wire_close(flood);
    wire_close(other);
    await_stat(shared_wire, "request_bytes", 0, 8192);
}
END_TEST

START_TEST(every_unsupported_op_is_named_at_load)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, NULL);
    model_add_node(graph, "h = Frobnicate(x)", NULL);
    model_add_node(graph, "y = Twiddle(h)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
    struct reply reply = load_named(shared_wire, "odd", model_encode(graph, 18));
    ASSERT_ERROR(reply, "unsupported", "Frobnicate");
    ASSERT_ERROR(reply, "unsupported", "Twiddle");
}
END_TEST

START_TEST(identical_models_share_one_copy)
{
    const int64_t count = 1 << 20, weight_bytes = 4 * count;
    struct tensor weight = tensor_random(DTYPE_FLOAT32, SHAPE(count), 1, 2);
    struct bytes model = adder_model("[n]", weight);
    struct tkd tkd = tkd_start("");
    struct wire *wires[8], *watcher = wire_connect(tkd.socket);
    int64_t one_on_device = 0;
    for (int i = 0; i < 8; i++) {
        wires[i] = wire_connect(tkd.socket);
        ASSERT_ADDS(wires[i], wire_load(wires[i], model), tensor_get(&weight, 0));
        one_on_device = i ? one_on_device : read_stat(watcher, "device_bytes");
    }
    ck_assert_int_lt(read_stat(watcher, "model_bytes"), weight_bytes * 5 / 4);
    ck_assert_int_le(read_stat(watcher, "device_bytes"), one_on_device);
    for (int i = 0; i < 8; i++) {
        ck_assert_int_ge(read_stat(watcher, "model_bytes"), weight_bytes);
        wire_close(wires[i]);
    }
    await_stat(watcher, "model_bytes", 0, 0);
    await_stat(watcher, "device_bytes", 0, weight_bytes - 1);
    wire_close(watcher);
    tkd_stop(tkd);
}
END_TEST

static size_t bytes_written(struct tkd tkd)
{
    return strtoul(run_command("sed -n 's/^wchar://p' /proc/%d/io", tkd.process.pid).out, NULL, 10);
}

START_TEST(only_weights_that_are_kept_are_written_out)
{
    struct tensor weight = tensor_random(DTYPE_FLOAT32, SHAPE(5 << 20), 1, 2);
    struct pb *odd = sample_graph("y = Frobnicate(x, weight)");
    model_add_weight(odd, "weight", weight);
    struct bytes model = adder_model("[n]", weight);
    size_t before = bytes_written(shared_tkd);
    ASSERT_ERROR(load_named(shared_wire, "odd", model_encode(odd, 18)), "unsupported", "Frob");
    reply_result(wire_call(shared_wire, "model.load", "{data: %b, describe_only: true}", model));
    const char *first = wire_load(shared_wire, model), *second = wire_load(shared_wire, model);
    ck_assert_uint_eq((bytes_written(shared_tkd) - before) / tensor_bytes(&weight), 1);
    reply_result(unload(shared_wire, first));
    ASSERT_ADDS(shared_wire, second, tensor_get(&weight, 0));
}
END_TEST

static struct wire *connect_as(uid_t uid, const char *socket_path)
{
    /* The other user has no way to the socket's folder, so it goes by a descriptor. */
    int place = open(socket_path, O_PATH | O_CLOEXEC);
    ck_assert_int_eq(chmod(socket_path, 0666), 0);
    ck_assert_int_eq(seteuid(uid), 0);
    int fd = connect_socket(test_format("/proc/self/fd/%d", place));
    ck_assert_int_eq(seteuid(0), 0);
    struct wire *wire = wire_connect(socket_path);
    ck_assert_int_ge(dup2(fd, wire_fd(wire)), 0);
    close(fd);
    close(place);
    return wire;
}

START_TEST(users_cannot_change_or_see_what_is_anothers)
{
    struct tkd tkd = tkd_start(test_format("--models '%s'", temporary_folder()));
    struct wire *owner = connect_as(1001, tkd.socket), *other = connect_as(1002, tkd.socket);
    struct wire *root = wire_connect(tkd.socket);
    reply_result(load_named(owner, "m", adding(1)));
    wire_load(owner, adding(2));
    ASSERT_ADDS(other, "m", 1);
    ASSERT_ERROR(unload(other, "m"), "permission_denied", "uid 1001");
    ASSERT_ERROR(load_named(other, "m", adding(3)), "permission_denied", "uid 1001");
    ASSERT_ERROR(wire_call(other, "reload", NULL), "permission_denied", "root");
    await_stat(root, "connections", 3, 3);
    msgpack_object seen = reply_result(wire_call(other, "stats", NULL));
    ck_assert(value_length(seen, "clients") == 1 && value_length(seen, "models") == 1);
    seen = reply_result(wire_call(root, "stats", NULL));
    ck_assert(value_length(seen, "clients") == 3 && value_length(seen, "models") == 2);
    reply_result(unload(root, "m"));
    wire_close(owner);
    wire_close(other);
    wire_close(root);
    tkd_stop(tkd);
}
END_TEST

static void put_file(const char *folder, const char *name, struct bytes contents)
{
    write_file(test_format("%s/%s", folder, name), contents.data, contents.size);
}

START_TEST(the_folder_is_served_warm_and_cannot_be_taken)
{
    const char *folder = temporary_folder();
    put_file(folder, "one.onnx", adding(1));
    put_file(folder, "two words.v2.ONNX", adding(2));
    put_file(folder, "broken.onnx", (struct bytes){"\xff\xff", 2});
    put_file(folder, "._one.onnx", (struct bytes){"\xff\xff", 2});
    put_file(folder, "notes.txt", adding(3));
    struct tkd tkd = tkd_start(test_format("--models '%s'", folder));
    struct wire *wire = wire_connect(tkd.socket);
    ck_assert_int_eq(value_length(reply_result(wire_call(wire, "model.list", NULL)), "models"), 2);
    ASSERT_CONTAINS(tkd_log(tkd), "broken.onnx");
    int64_t compiled = read_stat(wire, "programs_compiled");
    ASSERT_ADDS(wire, "one", 1);
    ASSERT_ADDS(wire, "two words.v2", 2);
    ck_assert_int_eq(read_stat(wire, "programs_compiled"), compiled);
    ASSERT_ERROR(unload(wire, "one"), "permission_denied", "models folder");
    ASSERT_ERROR(load_named(wire, "one", adding(5)), "permission_denied", "models folder");
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(a_reload_writes_out_no_unchanged_weights)
{
    struct tensor weight = tensor_random(DTYPE_FLOAT32, SHAPE(5 << 20), 1, 2);
    const char *folder = temporary_folder();
    put_file(folder, "large.onnx", adder_model("[n]", weight));
    struct tkd tkd = tkd_start(test_format("--models '%s'", folder));
    struct wire *wire = wire_connect(tkd.socket);
    reply_result(wire_call(wire, "reload", NULL));
    ck_assert_uint_eq(bytes_written(tkd) / tensor_bytes(&weight), 1);
    ASSERT_ADDS(wire, "large", tensor_get(&weight, 0));
    wire_close(wire);
    tkd_stop(tkd);
}
END_TEST

START_TEST(reloading_switches_without_a_failed_request)
{
    const char *folder = temporary_folder();
    put_file(folder, "m.onnx", adding(1));
    put_file(folder, "old.onnx", adding(7));
    put_file(folder, "same.onnx", adding(8));
    struct tkd tkd = tkd_start(test_format("--models '%s'", folder));
    struct wire *wire = wire_connect(tkd.socket);

    struct bytes half = adding(2);
    half.size /= 2;
    put_file(folder, "m.onnx", half);
    put_file(folder, "new.onnx", adding(9));
    ck_assert_int_eq(unlink(test_format("%s/old.onnx", folder)), 0);
    uint32_t first = wire_send(wire, "reload", NULL), second = wire_send(wire, "reload", NULL);
    msgpack_object outcome = reply_result(wire_wait(wire, first));
    ASSERT_VALUE(outcome, "loaded", "[new]");
    ASSERT_VALUE(outcome, "removed", "[old]");
    ASSERT_VALUE(outcome, "failed.0.model", "m");
    ASSERT_VALUE(reply_result(wire_wait(wire, second)), "loaded", "[]");
    ASSERT_ADDS(wire, "m", 1);

    put_file(folder, "m.onnx", adding(2));
    kill(tkd.process.pid, SIGHUP);
    for (double seen; (seen = first_value(wire_wait(wire, send_zero(wire, "m")))) != 2;)
        ck_assert_double_eq(seen, 1);
    wire_close(wire);
    kill(tkd.process.pid, SIGHUP); /* Stopping must cope with a reload under way. */
    tkd_stop(tkd);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("server_models");
    TCase *loaded = suite_add_daemon_case(suite, "loaded", false);
    tcase_add_test(loaded, a_model_is_described_and_its_outputs_chosen);
    ADD_TABLE_TEST(loaded, a_wrong_input_is_told_from_the_right_one, bad_bindings);
    tcase_add_test(loaded, a_private_model_belongs_to_its_connection);
    tcase_add_test(loaded, a_named_model_outlives_its_loader_and_a_bad_replacement);
    tcase_add_test(loaded, of_two_loads_under_one_name_the_later_stays);
    tcase_add_test(loaded, a_flood_of_loads_does_not_hold_up_anothers);
    tcase_add_test(loaded, every_unsupported_op_is_named_at_load);
    tcase_add_test(loaded, only_weights_that_are_kept_are_written_out);
    TCase *own = suite_add_case(suite, "own_daemon");
    tcase_add_test(own, identical_models_share_one_copy);
    tcase_add_test(own, the_folder_is_served_warm_and_cannot_be_taken);
    tcase_add_test(own, a_reload_writes_out_no_unchanged_weights);
    tcase_add_test(own, reloading_switches_without_a_failed_request);
    if (geteuid() == 0) /* Only root can be two other users. */
        tcase_add_test(own, users_cannot_change_or_see_what_is_anothers);
    return suite;
}
