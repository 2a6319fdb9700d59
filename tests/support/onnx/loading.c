#include "support/onnx/loading.h"

void add_nodes(struct pb *parent, int field, const char *nodes)
{
    for (char *rest = test_format("%s", nodes); rest && *rest;)
        pb_child(parent, field, model_node(strsep(&rest, ";"), value_parse("{}")));
}

struct pb *sample_branch(const char *nodes, const char *output)
{
    struct pb *graph = pb_new();
    add_nodes(graph, GRAPH_NODE, nodes);
    model_add_output(graph, output, DTYPE_FLOAT32, NULL);
    return graph;
}

struct pb *sample_graph(const char *nodes)
{
    struct pb *graph = sample_branch(nodes, "y");
    model_add_input(graph, "x", DTYPE_FLOAT32, NULL);
    return graph;
}

struct graph *load_ok(struct pb *model)
{
    struct bytes file = pb_encode(model);
    struct error error;
    struct graph *graph = onnx_load(file.data, file.size, NULL, 0, &error);
    ck_assert_msg(graph, "%s", error.message);
    ck_assert(bulk_spill(&graph->bulk));
    /* The graph must not point into the file. It lasts as long as the test. */
    memset((void *)file.data, 0xff, file.size);
    *(struct graph **)test_alloc(1, sizeof(struct graph *)) = graph;
    return graph;
}

static const char *slots_text(const struct graph *graph, const int *slots, int count)
{
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = test_format("%s%s%s", text, i ? ", " : "",
                           slots[i] == NO_SLOT ? "" : graph->slots[slots[i]].name);
    return text;
}

const char *block_text(const struct graph *graph, const struct block *block)
{
    const char *text = "";
    for (int i = 0; i < block->node_count; i++) {
        const struct node *node = &block->nodes[i];
        text = test_format("%s%s%s = %s(%s)", text, i ? "; " : "",
                           slots_text(graph, node->outputs, node->output_count), node->op,
                           slots_text(graph, node->inputs, node->input_count));
        for (int j = 0; j < node->attribute_count; j++)
            if (node->attributes[j].kind == ATTRIBUTE_BLOCK)
                text = test_format("%s {%s}", text, block_text(graph, node->attributes[j].block));
    }
    return text;
}

struct tensor constant_output(const struct graph *graph)
{
    const struct constant *constant = graph->slots[graph->main.outputs[0]].constant;
    ck_assert_ptr_nonnull(constant);
    ck_assert(hash_equal(constant->hash,
                         hash_bytes(constant->tensor.data, tensor_bytes(&constant->tensor))));
    return constant->tensor;
}

const char *load_error(struct bytes file)
{
    struct error error;
    ck_assert_ptr_null(onnx_load(file.data, file.size, NULL, 0, &error));
    return test_format("%s: %s", status_name(error.code), error.message);
}
