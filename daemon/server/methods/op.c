/* The `op` method: makes a graph of one node, and runs it as any other. */
#include <inttypes.h>
#include <string.h>

#include "ops/ops.h"
#include "proto/util/nearest.h"
#include "server/methods/attributes.h"
#include "server/methods/methods.h"
#include "server/run/inputs.h"
#include "server/run/submit.h"

enum {
    MAX_OPERANDS = 1U << 16U /* Inputs of one op, and outputs. */
};

static bool read_name(struct graph *graph, const msgpack_object *arguments, struct node *node,
                      struct error *error)
{
    char *name = argument_string(value_get(arguments, "op"), "op", &graph->arena, error);
    if (!name)
        return false;
    hash_add_string(&graph->hash, name);
    char *dot = strrchr(name, '.');
    if (dot)
        *dot = '\0';
    node->name = "";
    node->op = dot ? dot + 1 : name;
    node->domain = dot && strcmp(name, "ai.onnx") != 0 ? name : "";

    const msgpack_object *chosen = value_get(arguments, "opset");
    uint64_t opset = *node->domain ? 1 : NEWEST_OPSET;
    if (chosen && !argument_uint(chosen, "opset", 1, INT_MAX, &opset, error))
        return false;
    node->opset = (int)opset;
    hash_add_int(&graph->hash, node->opset);
    return true;
}

/* Slots are the inputs that were given, and then the outputs. */
static bool connect_slots(struct graph *graph, struct node *node, const msgpack_object *inputs)
{
    size_t most = (size_t)node->input_count + (size_t)node->output_count;
    int *operands = ARENA_NEW(&graph->arena, int, (size_t)node->input_count);
    int *ids = ARENA_NEW(&graph->arena, int, most);
    graph->slots = ARENA_NEW(&graph->arena, struct slot, most);
    if (!operands || !ids || !graph->slots)
        return false;
    for (size_t i = 0; i < most; i++) {
        ids[i] = (int)i;
        graph->slots[i].name = "";
    }
    int given = 0;
    for (int i = 0; i < node->input_count; i++)
        operands[i] = inputs[i].type == MSGPACK_OBJECT_NIL ? NO_SLOT : given++;
    node->inputs = operands;
    node->outputs = ids + given;
    graph->slot_count = given + node->output_count;
    graph->main = (struct block){1, given, node->output_count, node, ids, node->outputs};
    graph_index_slots(graph);
    hash_add(&graph->hash, operands, (size_t)node->input_count * sizeof *operands);
    hash_add_int(&graph->hash, node->output_count);
    return true;
}

static bool count_operands(const msgpack_object *arguments, struct node *node, struct error *error)
{
    const msgpack_object *inputs = value_get(arguments, "inputs");
    const msgpack_object *outputs = value_get(arguments, "num_outputs");
    uint64_t output_count = 1;
    if (!argument_array(inputs, "inputs", error) ||
        (outputs && !argument_uint(outputs, "num_outputs", 1, MAX_OPERANDS, &output_count, error)))
        return false;
    if (inputs->via.array.size > MAX_OPERANDS)
        return error_set(error, STATUS_TOO_LARGE,
                         "there are %" PRIu32 " inputs, and the limit is %d",
                         inputs->via.array.size, MAX_OPERANDS);
    node->input_count = (int)inputs->via.array.size;
    node->output_count = (int)output_count;
    return true;
}

/* Not for the ops of a model, which nobody types. */
static bool suggest_op(const msgpack_object *name, struct error *error)
{
    struct nearest nearest = nearest_to(name->via.str.ptr, name->via.str.size);
    for (size_t i = 0; ops_name(i); i++)
        nearest_offer(&nearest, ops_name(i));
    return nearest_suggest(&nearest, "", error);
}

static bool build_graph(struct graph_run *run, const msgpack_object *arguments, struct error *error)
{
    struct graph *graph = run->graph = graph_create();
    struct node *node = graph ? ARENA_NEW(&graph->arena, struct node, 1) : NULL;
    if (!node)
        return error_no_memory(error);
    if (!read_name(graph, arguments, node, error) || !count_operands(arguments, node, error) ||
        !attributes_read(run, value_get(arguments, "attrs"), node, error))
        return false;
    if (!connect_slots(graph, node, value_get(arguments, "inputs")->via.array.ptr))
        return error_no_memory(error);
    return request_reserve(run->request, graph->arena.bytes, error) &&
           (ops_check_graph(graph, error) ||
            (!ops_find(node) && suggest_op(value_get(arguments, "op"), error)));
}

static bool read_operands(struct graph_run *run, const msgpack_object *inputs, struct error *error)
{
    const struct block *block = &run->graph->main;
    run->inputs =
        request_alloc(run->request, (size_t)block->input_count, sizeof *run->inputs, error);
    run->outputs =
        request_alloc(run->request, (size_t)block->output_count, sizeof *run->outputs, error);
    if (!run->inputs || !run->outputs)
        return false;
    for (; run->output_count < block->output_count; run->output_count++)
        run->outputs[run->output_count].position = run->output_count;
    for (int i = 0; i < block->nodes->input_count; i++) {
        int slot = block->nodes->inputs[i];
        if (slot != NO_SLOT && !run_read_input(run, &inputs[i], &run->inputs[slot], error))
            return error_wrap(error, "input %d", i);
    }
    return true;
}

bool method_op(struct request *request, const msgpack_object *arguments, struct error *error)
{
    struct graph_run *run = run_create(request, error);
    return run && build_graph(run, arguments, error) &&
           read_operands(run, value_get(arguments, "inputs")->via.array.ptr, error) &&
           run_start(run, arguments, error);
}
