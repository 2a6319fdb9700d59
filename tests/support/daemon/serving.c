#include "support/daemon/serving.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ENDLESS_NODES = 2000,
    ENDLESS_SIDE = 1024,
    POLL_MICROSECONDS = 10000,
    MOST_POLLS = 6000,
};

struct bytes adder_model(const char *shape, struct tensor addend)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "x", DTYPE_FLOAT32, shape);
    model_add_weight(graph, "addend", addend);
    model_add_node(graph, "y = Add(x, addend)", NULL);
    model_add_output(graph, "y", DTYPE_FLOAT32, shape);
    return model_encode(graph, 18);
}

uint32_t send_endless_work(struct wire *wire, const char *options)
{
    struct pb *graph = pb_new();
    model_add_input(graph, "y0", DTYPE_FLOAT32, "[n, n]");
    for (int i = 0; i < ENDLESS_NODES; i++)
        model_add_node(graph, test_format("y%d = MatMul(y%d, y0)", i + 1, i), NULL);
    model_add_output(graph, test_format("y%d", ENDLESS_NODES), DTYPE_FLOAT32, NULL);
    const char *model = wire_load(wire, model_encode(graph, 18));
    return wire_send(
        wire, "infer",
        test_format("{model: %%s, inputs: {y0: %%t}%s%s}", *options ? ", " : "", options), model,
        tensor_filled(DTYPE_FLOAT32, SHAPE(ENDLESS_SIDE, ENDLESS_SIDE), 0));
}

uint32_t send_tiny_op(struct wire *wire, const char *options)
{
    return wire_send(wire, "op",
                     test_format("{op: Neg, inputs: [%%t]%s%s}", *options ? ", " : "", options),
                     tensor_literal("[1, 2, 3]"));
}

void assert_tiny_result(struct reply reply)
{
    ASSERT_TENSOR_EQ(reply_output(reply, "0"), tensor_literal("[-1, -2, -3]"));
}

void assert_serving(struct tkd tkd)
{
    struct wire *wire = wire_connect(tkd.socket);
    assert_tiny_result(wire_wait(wire, send_tiny_op(wire, "priority: high")));
    wire_close(wire);
}

void send_together(struct wire *wire, uint32_t first_id, const char *method,
                   const msgpack_object *arguments, size_t count)
{
    char *all = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&all, &size);
    for (size_t i = 0; i < count; i++) {
        struct bytes one = value_pack(
            value_parse("[0, %l, %s, [%v]]", (int64_t)(first_id + i), method, arguments[i]));
        fwrite(one.data, 1, one.size, stream);
    }
    ck_assert_int_eq(fclose(stream), 0);
    ck_assert(wire_write(wire, all, size));
    free(all);
}

int64_t read_stat(struct wire *wire, const char *path)
{
    return value_integer(reply_result(wire_call(wire, "stats", NULL)), path);
}

void await_stat(struct wire *wire, const char *path, int64_t least, int64_t most)
{
    int64_t figure;
    for (int polls = 0; (figure = read_stat(wire, path)) < least || figure > most; polls++) {
        ck_assert_msg(polls < MOST_POLLS, "%s stays at %lld", path, (long long)figure);
        usleep(POLL_MICROSECONDS);
    }
}
