#include "client/provider/onnx/export.h"

#include <stdio.h>

#include "proto/util/table.h"

/* The numbers that onnx.proto gives to its fields and attribute types. */
/* clang-format off */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTR_NAME = 1, ATTR_F, ATTR_I, ATTR_S, ATTR_T, ATTR_G, ATTR_FLOATS, ATTR_INTS, ATTR_STRINGS,
       ATTR_TYPE = 20 };
enum { AS_FLOAT = 1, AS_INT, AS_STRING, AS_TENSOR, AS_GRAPH, AS_FLOATS, AS_INTS, AS_STRINGS };
enum { TENSOR_DIM = 1, TENSOR_ELEMENT, TENSOR_NAME = 8, TENSOR_RAW, TENSOR_EXTERNAL = 13,
       TENSOR_LOCATION, ENTRY_KEY = 1, ENTRY_VALUE };
enum { INFO_NAME = 1, INFO_TYPE, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE, SHAPE_DIM = 1,
       DIM_VALUE = 1 };
/* clang-format on */

enum {
    IR_VERSION = 10,
    LARGEST_INLINE = 256, /* Elements. Shapes, axes and the like are smaller. */
};

struct known_name {
    const struct node_arg *arg;
    bool is_input; /* Of the model. */
    UT_hash_handle hh;
};

struct exporter {
    const struct export_job *job;
    struct protobuf *out;
    struct arena arena;
    struct known_name *names; /* In the order met. */
};

static bool is_known(struct exporter *exporter, const struct node_arg *arg)
{
    struct known_name *known;
    HASH_FIND_STR(exporter->names, arg->name, known);
    return known || !arg->info;
}

static OrtStatus *learn(struct exporter *exporter, const struct node_arg *arg, bool is_input)
{
    if (is_known(exporter, arg))
        return NULL;
    struct known_name *known = ARENA_NEW(&exporter->arena, struct known_name, 1);
    if (!known)
        return ort_no_memory();
    *known = (struct known_name){arg, is_input};
    HASH_ADD_KEYPTR(hh, exporter->names, arg->name, strlen(arg->name), known);
    return HASH_ADDED(known) ? NULL : ort_no_memory();
}

static void put_shape(struct protobuf *out, const struct node_arg *arg)
{
    size_t shape = put_begin(out, TYPE_SHAPE);
    for (size_t i = 0; i < arg->rank; i++) {
        size_t dim = put_begin(out, SHAPE_DIM);
        if (arg->dims[i] >= 0)
            put_int(out, DIM_VALUE, arg->dims[i]);
        put_end(out, dim);
    }
    put_end(out, shape);
}

static void put_declaration(struct protobuf *out, int field, const struct node_arg *arg,
                            bool shaped)
{
    size_t info = put_begin(out, field);
    put_string(out, INFO_NAME, arg->name);
    size_t type = put_begin(out, INFO_TYPE), tensor = put_begin(out, TYPE_TENSOR);
    put_int(out, TYPE_ELEMENT, arg->element);
    if (shaped && arg->has_shape)
        put_shape(out, arg);
    put_end(out, tensor);
    put_end(out, type);
    put_end(out, info);
}

static void put_declarations(struct protobuf *out, int field, struct node_args list, bool shaped)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].info)
            put_declaration(out, field, &list.items[i], shaped);
}

static void put_entry(struct protobuf *out, const char *key, const char *value)
{
    size_t entry = put_begin(out, TENSOR_EXTERNAL);
    put_string(out, ENTRY_KEY, key);
    put_string(out, ENTRY_VALUE, value);
    put_end(out, entry);
}

static OrtStatus *put_spooled(struct protobuf *out, struct spool *spool,
                              const struct tensor_view *view)
{
    size_t offset;
    char number[24];
    TRY(spool_append(spool, view->data, view->size, &offset));
    put_entry(out, "location", SPOOL_LOCATION);
    (void)snprintf(number, sizeof number, "%zu", offset);
    put_entry(out, "offset", number);
    (void)snprintf(number, sizeof number, "%zu", view->size);
    put_entry(out, "length", number);
    put_int(out, TENSOR_LOCATION, 1);
    return NULL;
}

/* `spool` may be NULL. */
static OrtStatus *put_tensor(struct protobuf *out, int field, const char *name,
                             const OrtValue *value, struct spool *spool)
{
    struct tensor_view view;
    if (!value)
        return ort_error(ORT_FAIL, "ONNX Runtime does not give the tensor \"%s\"", name);
    TRY(view_tensor(value, &view));
    size_t tensor = put_begin(out, field);
    for (size_t i = 0; i < view.rank; i++)
        put_int(out, TENSOR_DIM, view.dims[i]);
    put_int(out, TENSOR_ELEMENT, view.element);
    put_string(out, TENSOR_NAME, name);
    if (spool)
        TRY(put_spooled(out, spool, &view));
    else
        put_bytes(out, TENSOR_RAW, view.data, view.size);
    put_end(out, tensor);
    return NULL;
}

static OrtStatus *put_initializer(struct exporter *exporter, const struct node_arg *arg)
{
    bool large = arg_elements(arg, 1) > LARGEST_INLINE;
    if (large && !exporter->job->spool)
        return learn(exporter, arg, true);
    const OrtValue *value;
    TRY(ort->ValueInfo_GetInitializerValue(arg->info, &value));
    return put_tensor(exporter->out, GRAPH_INITIALIZER, arg->name, value,
                      large ? exporter->job->spool : NULL);
}

static OrtStatus *put_tensor_attribute(struct protobuf *out, const OrtOpAttr *attribute)
{
    OrtValue *value = NULL;
    TRY(ort->OpAttr_GetTensorAttributeAsOrtValue(attribute, &value));
    put_int(out, ATTR_TYPE, AS_TENSOR);
    OrtStatus *status = put_tensor(out, ATTR_T, "", value, NULL);
    ort->ReleaseValue(value);
    return status;
}

static void put_items(struct protobuf *out, OrtOpAttrType type, const void *items, size_t size)
{
    const int64_t *ints = items;
    const float *floats = items;
    const char *text = items;
    if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
        put_int(out, ATTR_TYPE, type == ORT_OP_ATTR_INT ? AS_INT : AS_INTS);
        for (size_t i = 0; i < size / sizeof *ints; i++)
            put_int(out, type == ORT_OP_ATTR_INT ? ATTR_I : ATTR_INTS, ints[i]);
    } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
        put_int(out, ATTR_TYPE, type == ORT_OP_ATTR_FLOAT ? AS_FLOAT : AS_FLOATS);
        for (size_t i = 0; i < size / sizeof *floats; i++)
            put_float(out, type == ORT_OP_ATTR_FLOAT ? ATTR_F : ATTR_FLOATS, floats[i]);
    } else if (type == ORT_OP_ATTR_STRING) {
        put_int(out, ATTR_TYPE, AS_STRING);
        put_bytes(out, ATTR_S, text, size);
    } else {
        put_int(out, ATTR_TYPE, AS_STRINGS);
        for (size_t at = 0; at < size; at += strlen(text + at) + 1)
            put_string(out, ATTR_STRINGS, text + at);
    }
}

static OrtStatus *put_plain_attribute(struct exporter *exporter, const OrtOpAttr *attribute,
                                      OrtOpAttrType type)
{
    size_t size = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(attribute, type, NULL, 0, &size)); /* Fails with the size. */
    void *items = arena_alloc(&exporter->arena, size + 1, 1);
    if (!items)
        return ort_no_memory();
    TRY(ort->ReadOpAttr(attribute, type, items, size, &size));
    put_items(exporter->out, type, items, size);
    return NULL;
}

struct named_attribute {
    const char *name;
    const OrtOpAttr *handle;
};

static OrtStatus *put_graph_body(struct exporter *exporter, const struct outline_graph *graph);

static OrtStatus *put_subgraph(struct exporter *exporter, const struct outline_node *node,
                               const char *attribute)
{
    put_int(exporter->out, ATTR_TYPE, AS_GRAPH);
    size_t graph = put_begin(exporter->out, ATTR_G);
    for (size_t i = 0; i < node->subgraph_count; i++)
        if (strcmp(node->subgraphs[i].attribute, attribute) == 0)
            TRY(put_graph_body(exporter, &node->subgraphs[i]));
    put_end(exporter->out, graph);
    return NULL;
}

static OrtStatus *put_attribute(struct exporter *exporter, const struct outline_node *node,
                                struct named_attribute attribute)
{
    OrtOpAttrType type;
    TRY(ort->OpAttr_GetType(attribute.handle, &type));
    size_t begun = put_begin(exporter->out, NODE_ATTRIBUTE);
    put_string(exporter->out, ATTR_NAME, attribute.name);
    if (type == ORT_OP_ATTR_GRAPH)
        TRY(put_subgraph(exporter, node, attribute.name));
    else if (type == ORT_OP_ATTR_TENSOR)
        TRY(put_tensor_attribute(exporter->out, attribute.handle));
    else
        TRY(put_plain_attribute(exporter, attribute.handle, type));
    put_end(exporter->out, begun);
    return NULL;
}

/* For structs that begin with a name. */
static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* ONNX Runtime lists attributes, captures and initializers in the order of its hash tables. */
static OrtStatus *put_attributes(struct exporter *exporter, const struct outline_node *node)
{
    size_t count;
    TRY(ort->Node_GetNumAttributes(node->handle, &count));
    const OrtOpAttr **handles = ARENA_NEW(&exporter->arena, const OrtOpAttr *, count);
    struct named_attribute *sorted = ARENA_NEW(&exporter->arena, struct named_attribute, count);
    if (!handles || !sorted)
        return ort_no_memory();
    TRY(ort->Node_GetAttributes(node->handle, handles, count));
    for (size_t i = 0; i < count; i++) {
        sorted[i].handle = handles[i];
        TRY(ort->OpAttr_GetName(handles[i], &sorted[i].name));
    }
    qsort(sorted, count, sizeof *sorted, by_name);
    for (size_t i = 0; i < count; i++)
        TRY(put_attribute(exporter, node, sorted[i]));
    return NULL;
}

static OrtStatus *sort_args(struct exporter *exporter, struct node_args *list)
{
    list->items = arena_copy(&exporter->arena, list->items, list->count, sizeof *list->items);
    if (!list->items)
        return ort_no_memory();
    qsort(list->items, list->count, sizeof *list->items, by_name);
    return NULL;
}

static OrtStatus *put_node(struct exporter *exporter, const struct outline_node *node)
{
    struct protobuf *out = exporter->out;
    size_t begun = put_begin(out, GRAPH_NODE);
    for (size_t i = 0; i < node->inputs.count; i++)
        put_string(out, NODE_INPUT, node->inputs.items[i].name);
    for (size_t i = 0; i < node->outputs.count; i++)
        put_string(out, NODE_OUTPUT, node->outputs.items[i].name);
    put_string(out, NODE_NAME, node->name);
    put_string(out, NODE_OP, node->op);
    put_string(out, NODE_DOMAIN, node->domain);
    TRY(put_attributes(exporter, node));
    put_end(out, begun);
    return NULL;
}

static OrtStatus *put_graph_body(struct exporter *exporter, const struct outline_graph *graph)
{
    struct node_args initializers = graph->initializers;
    TRY(sort_args(exporter, &initializers));
    for (size_t i = 0; i < initializers.count; i++)
        TRY(put_initializer(exporter, &initializers.items[i]));
    for (size_t i = 0; i < graph->node_count; i++)
        TRY(put_node(exporter, &graph->nodes[i]));
    put_declarations(exporter->out, GRAPH_INPUT, graph->inputs, true);
    put_declarations(exporter->out, GRAPH_OUTPUT, graph->outputs, true);
    return NULL;
}

static OrtStatus *provide(struct exporter *exporter, struct node_args reads)
{
    for (size_t i = 0; i < reads.count; i++) {
        const struct node_arg *arg = &reads.items[i];
        if (arg->constant && !is_known(exporter, arg))
            TRY(put_initializer(exporter, arg));
        TRY(learn(exporter, arg, !arg->constant));
    }
    return NULL;
}

static OrtStatus *put_main_node(struct exporter *exporter, const struct outline_node *node)
{
    struct node_args captures = node->captures;
    TRY(sort_args(exporter, &captures));
    TRY(provide(exporter, node->inputs));
    TRY(provide(exporter, captures));
    TRY(put_node(exporter, node));
    for (size_t i = 0; i < node->outputs.count; i++)
        TRY(learn(exporter, &node->outputs.items[i], false));
    return NULL;
}

static OrtStatus *put_main_graph(struct exporter *exporter)
{
    const struct export_job *job = exporter->job;
    size_t begun = put_begin(exporter->out, MODEL_GRAPH);
    for (size_t i = 0; i < job->node_count; i++)
        TRY(put_main_node(exporter, &job->nodes[i]));
    for (const struct known_name *known = exporter->names; known; known = known->hh.next)
        if (known->is_input)
            put_declaration(exporter->out, GRAPH_INPUT, known->arg, !job->spool);
    struct node_args outputs = job->outputs;
    TRY(sort_args(exporter, &outputs));
    put_declarations(exporter->out, GRAPH_OUTPUT, outputs, !job->spool);
    put_end(exporter->out, begun);
    return NULL;
}

static bool uses_domain(const struct outline_node *nodes, size_t count, const char *domain)
{
    for (const struct outline_node *node = nodes; node < nodes + count; node++) {
        if (strcmp(node->domain, domain) == 0)
            return true;
        for (size_t i = 0; i < node->subgraph_count; i++)
            if (uses_domain(node->subgraphs[i].nodes, node->subgraphs[i].node_count, domain))
                return true;
    }
    return false;
}

/* ONNX Runtime gives them sorted. */
static OrtStatus *put_opsets(struct exporter *exporter)
{
    const struct export_job *job = exporter->job;
    size_t count;
    TRY(ort->Graph_GetNumOperatorSets(job->graph, &count));
    const char **domains = ARENA_NEW(&exporter->arena, const char *, count);
    int64_t *versions = ARENA_NEW(&exporter->arena, int64_t, count);
    if (!domains || !versions)
        return ort_no_memory();
    TRY(ort->Graph_GetOperatorSets(job->graph, domains, versions, count));
    for (size_t i = 0; i < count; i++) {
        if (*domains[i] && !uses_domain(job->nodes, job->node_count, domains[i]))
            continue;
        size_t opset = put_begin(exporter->out, MODEL_OPSET);
        put_string(exporter->out, OPSET_DOMAIN, domains[i]);
        put_int(exporter->out, OPSET_VERSION, versions[i]);
        put_end(exporter->out, opset);
    }
    return NULL;
}

OrtStatus *export_model(const struct export_job *job, struct protobuf *out)
{
    struct exporter exporter = {job, out};
    put_int(out, MODEL_IR_VERSION, IR_VERSION);
    OrtStatus *status = put_opsets(&exporter);
    if (!status)
        status = put_main_graph(&exporter);
    HASH_CLEAR(hh, exporter.names);
    arena_free(&exporter.arena);
    return !status && out->failed ? ort_no_memory() : status;
}
