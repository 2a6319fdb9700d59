#include "onnx/draft/resolve.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/draft/scope.h"
#include "proto/util/size.h"

#define MAX_INLINED_BYTES (32 * MIB)

enum {
    MAX_NODES = 1 << 20,
    MAX_ATTRIBUTES = 256, /* Of one node or function. */
    MAX_OPSETS = 256,
    MAX_CALL_DEPTH = 32,
};

struct resolver {
    struct loader *loader;
    const Onnx__Model *model;
    size_t node_count, inlined_bytes;
    int call_depth;
};

struct function_call {
    const Onnx__Function *function;
    const struct draft_node *node;
};

static bool resolve_graph(struct resolver *resolver, const Onnx__Graph *graph,
                          const struct scope *outer, struct draft_block *block,
                          struct draft_model *draft);

static bool check_limit(struct resolver *resolver, size_t count, size_t limit, const char *what)
{
    return count <= limit || error_set(resolver->loader->error, STATUS_TOO_LARGE,
                                       "the model is past the limit of %zu %s", limit, what);
}

/* Each use of a function's text is paid for, so that a small file cannot expand without end. */
static bool count_inlined(struct resolver *resolver, const ProtobufCMessage *message)
{
    resolver->inlined_bytes += protobuf_c_message_get_packed_size(message);
    return check_limit(resolver, resolver->inlined_bytes, MAX_INLINED_BYTES,
                       "bytes of inlined functions");
}

static const char *canonical_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static const Onnx__Opset *find_import(Onnx__Opset *const *opsets, size_t count, const char *domain)
{
    while (count-- > 0)
        if (strcmp(canonical_domain(opsets[count]->domain), domain) == 0)
            return opsets[count];
    return NULL;
}

static bool find_opset(struct resolver *resolver, const struct scope *scope,
                       struct draft_node *node)
{
    const Onnx__Opset *import = NULL;
    if (scope->call)
        import = find_import(scope->call->function->opsets, scope->call->function->n_opsets,
                             node->domain);
    if (!import)
        import = find_import(resolver->model->opsets, resolver->model->n_opsets, node->domain);
    /* Imports came with version 3 of the format. Writers often leave out other domains. */
    if (!import && !*node->domain && resolver->model->ir_version >= 3)
        return invalid_model(resolver->loader,
                             "the model imports no ONNX opset; the file may be truncated");
    int64_t version = import ? import->version : 1;
    if (version < 0 || version > INT_MAX)
        return invalid_model(resolver->loader, "opset %" PRId64 " is no version", version);
    node->opset = (int)version;
    return true;
}

static int compare_functions(const void *left, const void *right)
{
    const Onnx__Function *a = *(Onnx__Function *const *)left, *b = *(Onnx__Function *const *)right;
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(canonical_domain(a->domain), canonical_domain(b->domain));
    return order ? order : strcmp(a->overload, b->overload);
}

static bool sort_functions(struct resolver *resolver)
{
    Onnx__Function **functions = resolver->model->functions;
    size_t count = resolver->model->n_functions;
    if (count > 0)
        qsort(functions, count, sizeof(Onnx__Function *), compare_functions);
    for (size_t i = 0; i < count; i++) {
        if (!check_limit(resolver, functions[i]->n_opsets, MAX_OPSETS, "imported opsets") ||
            !check_limit(resolver, functions[i]->n_defaults, MAX_ATTRIBUTES, "attributes"))
            return false;
        if (i > 0 && compare_functions(&functions[i - 1], &functions[i]) == 0)
            return invalid_model(resolver->loader, "function \"%s\" is defined twice",
                                 functions[i]->name);
    }
    return true;
}

static const Onnx__Function *find_function(const Onnx__Model *model, const Onnx__Node *node)
{
    if (model->n_functions == 0)
        return NULL;
    const Onnx__Function *key =
        &(Onnx__Function){.name = node->op, .domain = node->domain, .overload = node->overload};
    Onnx__Function **found = bsearch(&key, model->functions, model->n_functions,
                                     sizeof(Onnx__Function *), compare_functions);
    return found ? *found : NULL;
}

static const struct draft_attribute *find_attribute(const struct draft_node *node, const char *name)
{
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

/* Gives a reference the call's value, or else the function's default, or else NULL. */
static bool follow_reference(struct resolver *resolver, struct draft_attribute *attribute)
{
    const char *name = attribute->value->reference;
    const struct function_call *call = attribute->scope->call;
    if (!call)
        return invalid_model(resolver->loader,
                             "attribute \"%s\" refers to \"%s\" outside a function",
                             attribute->name, name);
    attribute->value = NULL;
    for (size_t i = 0; i < call->function->n_defaults; i++)
        if (strcmp(call->function->defaults[i]->name, name) == 0)
            attribute->value = call->function->defaults[i];
    const struct draft_attribute *given = find_attribute(call->node, name);
    if (given) {
        attribute->value = given->value;
        attribute->scope = given->scope;
    }
    return !attribute->value || count_inlined(resolver, &attribute->value->base);
}

static bool resolve_attributes(struct resolver *resolver, const struct scope *scope,
                               const Onnx__Node *proto, struct draft_node *node)
{
    if (!check_limit(resolver, proto->n_attributes, MAX_ATTRIBUTES, "attributes") ||
        !(node->attributes =
              draft_alloc(resolver->loader, proto->n_attributes, sizeof *node->attributes)))
        return false;
    for (size_t i = 0; i < proto->n_attributes; i++) {
        struct draft_attribute attribute = {proto->attributes[i]->name, proto->attributes[i],
                                            scope};
        if (find_attribute(node, attribute.name))
            return invalid_model(resolver->loader, "attribute \"%s\" is given twice",
                                 attribute.name);
        if (*attribute.value->reference && !follow_reference(resolver, &attribute))
            return false;
        if (attribute.value)
            node->attributes[node->attribute_count++] = attribute;
    }
    return true;
}

static bool reserve_values(struct loader *loader, struct draft_values *values, size_t capacity)
{
    values->items = draft_alloc(loader, capacity, sizeof(struct draft_value *));
    return values->items;
}

static bool resolve_names(struct loader *loader, const struct scope *scope, char *const *names,
                          size_t count, struct draft_values *values)
{
    if (!reserve_values(loader, values, count))
        return false;
    for (; values->count < count; values->count++)
        if (!scope_resolve(loader, scope, names[values->count], &values->items[values->count]))
            return false;
    return true;
}

static struct draft_node *new_node(struct resolver *resolver, const struct scope *scope,
                                   const char *name, const char *domain, const char *op)
{
    if (!check_limit(resolver, ++resolver->node_count, MAX_NODES, "nodes"))
        return NULL;
    struct draft_node *node = draft_alloc(resolver->loader, 1, sizeof *node);
    if (node)
        *node = (struct draft_node){name, canonical_domain(domain), op,
                                    scope->call ? scope->call->node->name : NULL};
    return node;
}

static struct draft_block *new_block(struct resolver *resolver, int depth)
{
    if (!check_limit(resolver, (size_t)depth, MAX_BLOCK_DEPTH, "levels of nested subgraphs"))
        return NULL;
    struct draft_block *block = draft_alloc(resolver->loader, 1, sizeof *block);
    if (block)
        *block = (struct draft_block){depth, .end = &block->nodes};
    return block;
}

static bool add_node(struct resolver *resolver, const struct scope *scope, struct draft_node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        struct draft_attribute *attribute = &node->attributes[i];
        const Onnx__Graph *graph = attribute->value->graph;
        if (graph && !((attribute->block = new_block(resolver, scope->block->depth + 1)) &&
                       resolve_graph(resolver, graph, attribute->scope, attribute->block, NULL)))
            return false;
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            node->outputs.items[i]->producer = node;
    *scope->block->end = node;
    scope->block->end = &node->next;
    return find_opset(resolver, scope, node);
}

static bool define_constant(struct loader *loader, const struct draft_node *node)
{
    if (node->inputs.count != 0 || node->outputs.count != 1 || !node->outputs.items[0] ||
        node->attribute_count != 1)
        return invalid_model(loader, "a Constant takes no inputs, one attribute and one output");
    node->outputs.items[0]->block = NULL;
    node->outputs.items[0]->attribute = node->attributes[0].value;
    return true;
}

static size_t count_outputs(Onnx__Node *const *nodes, size_t count)
{
    size_t outputs = 0;
    for (size_t i = 0; i < count; i++)
        outputs += nodes[i]->n_outputs;
    return outputs;
}

static bool resolve_nodes(struct resolver *resolver, struct scope *scope, Onnx__Node *const *nodes,
                          size_t count);

/* Passes a function's result on to the output of its call, through an Identity node. */
static bool return_result(struct resolver *resolver, const struct scope *body, size_t position)
{
    const struct function_call *call = body->call;
    struct draft_node *node = new_node(resolver, body, "", "", "Identity");
    if (!node)
        return false;
    node->outputs = (struct draft_values){&call->node->outputs.items[position], 1};
    return resolve_names(resolver->loader, body, &call->function->outputs[position], 1,
                         &node->inputs) &&
           add_node(resolver, body, node);
}

static bool inline_call(struct resolver *resolver, const struct scope *scope,
                        struct function_call call)
{
    const Onnx__Function *function = call.function;
    struct draft_values inputs = call.node->inputs, outputs = call.node->outputs;
    if (inputs.count > function->n_inputs || outputs.count > function->n_outputs)
        return invalid_model(resolver->loader,
                             "the function has %zu inputs and %zu outputs, not %zu and %zu",
                             function->n_inputs, function->n_outputs, inputs.count, outputs.count);
    struct scope body = {.call = &call, .block = scope->block};
    if (!check_limit(resolver, (size_t)++resolver->call_depth, MAX_CALL_DEPTH,
                     "nested function calls") ||
        !count_inlined(resolver, &function->base) ||
        !scope_reserve(resolver->loader, &body,
                       function->n_inputs + count_outputs(function->nodes, function->n_nodes)))
        return false;
    for (size_t i = 0; i < function->n_inputs; i++)
        scope_bind(&body, function->inputs[i], i < inputs.count ? inputs.items[i] : NULL);
    if (!resolve_nodes(resolver, &body, function->nodes, function->n_nodes))
        return false;
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.items[i] && !return_result(resolver, &body, i))
            return false;
    resolver->call_depth--;
    return true;
}

static bool resolve_node(struct resolver *resolver, const struct scope *scope,
                         const Onnx__Node *proto)
{
    struct loader *loader = resolver->loader;
    struct draft_node *node = new_node(resolver, scope, proto->name, proto->domain, proto->op);
    if (!node || !resolve_names(loader, scope, proto->inputs, proto->n_inputs, &node->inputs) ||
        !resolve_names(loader, scope, proto->outputs, proto->n_outputs, &node->outputs) ||
        !resolve_attributes(resolver, scope, proto, node))
        return false;
    if (!*node->domain && strcmp(node->op, "Constant") == 0)
        return define_constant(loader, node);
    const Onnx__Function *function = find_function(resolver->model, proto);
    if (function)
        return inline_call(resolver, scope, (struct function_call){function, node});
    return add_node(resolver, scope, node);
}

/* All outputs are named before any input is looked up, so nodes may come in any order. */
static bool resolve_nodes(struct resolver *resolver, struct scope *scope, Onnx__Node *const *nodes,
                          size_t count)
{
    struct loader *loader = resolver->loader;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_outputs; j++)
            if (*nodes[i]->outputs[j] && !scope_define(loader, scope, nodes[i]->outputs[j]))
                return false;
    if (!scope_sort(loader, scope))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (resolve_node(resolver, scope, nodes[i]))
            continue;
        /* A limit is the whole model's, and a chain of 32 calls would crowd it out. */
        if (loader->error->code == STATUS_INVALID_ARGUMENT)
            blame_node(loader, nodes[i]->name, nodes[i]->op);
        return false;
    }
    return true;
}

static bool define_initializers(struct loader *loader, struct scope *scope,
                                const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_initializers; i++) {
        struct draft_value *value = scope_define(loader, scope, graph->initializers[i]->name);
        if (!value)
            return false;
        value->block = NULL;
        value->initializer = graph->initializers[i];
    }
    for (size_t i = 0; i < graph->n_sparse_initializers; i++) {
        const Onnx__SparseTensor *sparse = graph->sparse_initializers[i];
        struct draft_value *value =
            scope_define(loader, scope, sparse->values ? sparse->values->name : "");
        if (!value)
            return false;
        value->block = NULL;
        value->sparse_initializer = sparse;
    }
    return scope_sort(loader, scope);
}

/* Older files list their initializers among the inputs. */
static bool define_inputs(struct loader *loader, struct scope *scope, const Onnx__Graph *graph,
                          struct draft_model *draft)
{
    const struct scope initializers = *scope;
    struct draft_values *inputs = &scope->block->inputs;
    if (!reserve_values(loader, inputs, graph->n_inputs))
        return false;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const char *name = graph->inputs[i]->name;
        if (!*name)
            return invalid_model(loader, "input %zu has no name", i);
        if (scope_find(&initializers, name))
            continue;
        if (draft)
            draft->inputs[inputs->count] = graph->inputs[i];
        if (!(inputs->items[inputs->count++] = scope_define(loader, scope, name)))
            return false;
    }
    return true;
}

static bool resolve_outputs(struct loader *loader, const struct scope *scope,
                            const Onnx__Graph *graph, struct draft_model *draft)
{
    struct draft_values *outputs = &scope->block->outputs;
    if (!reserve_values(loader, outputs, graph->n_outputs))
        return false;
    for (size_t i = 0; i < graph->n_outputs; i++) {
        struct draft_value *value;
        if (!scope_resolve(loader, scope, graph->outputs[i]->name, &value))
            return error_wrap(loader->error, "output %zu", i);
        if (!value)
            return invalid_model(loader, "output %zu names no tensor", i);
        if (draft) {
            /* A model's outputs go by name, so one that is listed twice counts once. */
            if (value->is_declared_output)
                continue;
            value->is_declared_output = true;
            draft->outputs[outputs->count] = graph->outputs[i];
        }
        outputs->items[outputs->count++] = value;
    }
    return true;
}

/* The main graph has `draft`, and a subgraph has `outer`. */
static bool resolve_graph(struct resolver *resolver, const Onnx__Graph *graph,
                          const struct scope *outer, struct draft_block *block,
                          struct draft_model *draft)
{
    struct loader *loader = resolver->loader;
    struct scope scope = {outer, outer ? outer->call : NULL, block};
    return scope_reserve(loader, &scope,
                         graph->n_inputs + graph->n_initializers + graph->n_sparse_initializers +
                             count_outputs(graph->nodes, graph->n_nodes)) &&
           define_initializers(loader, &scope, graph) &&
           define_inputs(loader, &scope, graph, draft) &&
           resolve_nodes(resolver, &scope, graph->nodes, graph->n_nodes) &&
           resolve_outputs(loader, &scope, graph, draft);
}

bool resolve_model(struct loader *loader, struct draft_model *draft)
{
    const Onnx__Model *model = loader->decoded.model;
    struct resolver resolver = {loader, model};
    if (model->graph->n_outputs == 0)
        return invalid_model(loader, "the model has no outputs");
    *draft = (struct draft_model){
        new_block(&resolver, 1),
        draft_alloc(loader, model->graph->n_inputs, sizeof(Onnx__ValueInfo *)),
        draft_alloc(loader, model->graph->n_outputs, sizeof(Onnx__ValueInfo *)),
    };
    return draft->main && draft->inputs && draft->outputs &&
           check_limit(&resolver, model->n_opsets, MAX_OPSETS, "imported opsets") &&
           sort_functions(&resolver) &&
           resolve_graph(&resolver, model->graph, NULL, draft->main, draft);
}
