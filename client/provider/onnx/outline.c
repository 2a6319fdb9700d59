#include "client/provider/onnx/outline.h"

static OrtStatus *read_type(struct arena *arena, struct node_arg *arg)
{
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    /* A subgraph need not declare the types of its inputs and outputs. */
    ort->ReleaseStatus(ort->GetValueInfoTypeInfo(arg->info, &type));
    if (!type)
        return NULL;
    ONNXType kind;
    TRY(ort->GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR)
        return NULL;
    TRY(ort->CastTypeInfoToTensorInfo(type, &tensor));
    TRY(ort->GetTensorElementType(tensor, &arg->element));
    TRY(ort->GetDimensionsCount(tensor, &arg->rank));
    arg->has_shape = ort->TensorTypeAndShape_HasShape(tensor);
    arg->dims = ARENA_NEW(arena, int64_t, arg->rank);
    return arg->dims ? ort->GetDimensions(tensor, arg->dims, arg->rank) : ort_no_memory();
}

static OrtStatus *read_args(struct arena *arena, const OrtValueInfo **infos, struct node_args *args)
{
    args->items = ARENA_NEW(arena, struct node_arg, args->count);
    if (!args->items)
        return ort_no_memory();
    for (size_t i = 0; i < args->count; i++) {
        struct node_arg *arg = &args->items[i];
        *arg = (struct node_arg){"", infos[i]};
        if (!infos[i])
            continue;
        TRY(ort->GetValueInfoName(infos[i], &arg->name));
        TRY(ort->ValueInfo_IsConstantInitializer(infos[i], &arg->constant));
        TRY(read_type(arena, arg));
    }
    return NULL;
}

/* Every list of args has a pair of functions, such as Node_GetNumInputs and Node_GetInputs. */
#define READ_ARGS(arena, owner, Kind, List, args)                                           \
    do {                                                                                    \
        TRY(ort->Kind##_GetNum##List(owner, &(args)->count));                               \
        const OrtValueInfo **infos = ARENA_NEW(arena, const OrtValueInfo *, (args)->count); \
        TRY(infos ? ort->Kind##_Get##List(owner, infos, (args)->count) : ort_no_memory());  \
        TRY(read_args(arena, infos, args));                                                 \
    } while (0)

OrtStatus *outline_ports(struct arena *arena, const OrtNode *handle, struct outline_node *node)
{
    READ_ARGS(arena, handle, Node, Inputs, &node->inputs);
    READ_ARGS(arena, handle, Node, Outputs, &node->outputs);
    return NULL;
}

static OrtStatus *read_subgraph(struct arena *arena, const OrtGraph *graph,
                                struct outline_graph *outline)
{
    READ_ARGS(arena, graph, Graph, Inputs, &outline->inputs);
    READ_ARGS(arena, graph, Graph, Outputs, &outline->outputs);
    READ_ARGS(arena, graph, Graph, Initializers, &outline->initializers);
    return outline_read(arena, graph, outline);
}

static OrtStatus *read_subgraphs(struct arena *arena, struct outline_node *node)
{
    TRY(ort->Node_GetNumSubgraphs(node->handle, &node->subgraph_count));
    size_t count = node->subgraph_count;
    if (count == 0)
        return NULL;
    READ_ARGS(arena, node->handle, Node, ImplicitInputs, &node->captures);
    const OrtGraph **graphs = ARENA_NEW(arena, const OrtGraph *, count);
    const char **attributes = ARENA_NEW(arena, const char *, count);
    node->subgraphs = ARENA_NEW(arena, struct outline_graph, count);
    if (!graphs || !attributes || !node->subgraphs)
        return ort_no_memory();
    TRY(ort->Node_GetSubgraphs(node->handle, graphs, count, attributes));
    for (size_t i = 0; i < count; i++) {
        node->subgraphs[i].attribute = attributes[i];
        TRY(read_subgraph(arena, graphs[i], &node->subgraphs[i]));
    }
    return NULL;
}

OrtStatus *outline_read_node(struct arena *arena, const OrtNode *handle, struct outline_node *node)
{
    const char *provider = NULL;
    node->handle = handle;
    TRY(ort->Node_GetId(handle, &node->id));
    TRY(ort->Node_GetName(handle, &node->name));
    TRY(ort->Node_GetDomain(handle, &node->domain));
    TRY(ort->Node_GetOperatorType(handle, &node->op));
    TRY(ort->Node_GetEpName(handle, &provider));
    node->taken = provider && *provider;
    TRY(outline_ports(arena, handle, node));
    return read_subgraphs(arena, node);
}

OrtStatus *outline_read(struct arena *arena, const OrtGraph *graph, struct outline_graph *outline)
{
    TRY(ort->Graph_GetNumNodes(graph, &outline->node_count));
    const OrtNode **handles = ARENA_NEW(arena, const OrtNode *, outline->node_count);
    outline->nodes = ARENA_NEW(arena, struct outline_node, outline->node_count);
    if (!handles || !outline->nodes)
        return ort_no_memory();
    TRY(ort->Graph_GetNodes(graph, handles, outline->node_count));
    for (size_t i = 0; i < outline->node_count; i++)
        TRY(outline_read_node(arena, handles[i], &outline->nodes[i]));
    return NULL;
}

double arg_elements(const struct node_arg *arg, double free_dim)
{
    if (!arg->has_shape)
        return arg->info ? free_dim * free_dim * free_dim : 0;
    double count = 1;
    for (size_t i = 0; i < arg->rank; i++)
        count *= arg->dims[i] < 0 ? free_dim : (double)arg->dims[i];
    return count;
}
