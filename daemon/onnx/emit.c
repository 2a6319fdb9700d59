#include "onnx/emit.h"

#include <stdio.h>
#include <string.h>

#include "graph/node_hash.h"
#include "onnx/attributes.h"
#include "onnx/onnx.h"
#include "onnx/weights.h"

static bool emit_block(struct loader *loader, const struct draft_block *draft, struct block *block);
static bool declare(struct loader *loader, const Onnx__ValueInfo *info, bool is_input,
                    struct declaration *declaration);

static bool emit_string(struct loader *loader, const char *text, const char **copy)
{
    *copy = *text ? graph_string(loader, text, strlen(text)) : "";
    return *copy;
}

static bool emit_constant(struct loader *loader, const struct draft_value *value, struct slot *slot)
{
    struct constant *constant = graph_alloc(loader, 1, sizeof *constant);
    slot->constant = constant;
    if (!constant)
        return false;
    if (value->initializer)
        return read_dense(loader, value->initializer, constant);
    if (value->sparse_initializer)
        return read_sparse(loader, value->sparse_initializer, constant);
    return read_constant(loader, value->attribute, constant);
}

static bool emit_slot(struct loader *loader, struct draft_value *value)
{
    value->slot = loader->graph->slot_count++;
    struct slot *slot = &loader->graph->slots[value->slot];
    slot->last_use = -1;
    if (!emit_string(loader, value->name, &slot->name))
        return false;
    return value->block || emit_constant(loader, value, slot) ||
           error_wrap(loader->error, "tensor \"%.200s\"", value->name);
}

static bool emit_slots(struct loader *loader, struct draft_values values, const int **result,
                       int *count)
{
    int *slots = graph_alloc(loader, values.count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < values.count; i++) {
        struct draft_value *value = values.items[i];
        if (value && value->slot == NO_SLOT && !emit_slot(loader, value))
            return false;
        slots[i] = value ? value->slot : NO_SLOT;
    }
    *result = slots;
    *count = (int)values.count;
    return true;
}

/* These are only hints, so one that tkd cannot express is left without a shape. */
static bool declare_results(struct loader *loader, const Onnx__Graph *graph, struct block *block)
{
    struct declaration *results = graph_alloc(loader, graph->n_outputs, sizeof *results);
    for (size_t i = 0; results && i < graph->n_outputs; i++)
        if (!declare(loader, graph->outputs[i], false, &results[i]) &&
            loader->error->code != STATUS_UNSUPPORTED)
            return false;
    block->results = results;
    return results;
}

static bool emit_attribute(struct loader *loader, const struct draft_attribute *draft,
                           struct attribute *attribute)
{
    if (!draft->block)
        return read_attribute(loader, draft->value, attribute) ||
               error_wrap(loader->error, "attribute \"%.200s\"", draft->name);
    struct block *block = graph_alloc(loader, 1, sizeof *block);
    *attribute = (struct attribute){.kind = ATTRIBUTE_BLOCK, .count = 1, .block = block};
    return block && emit_block(loader, draft->block, block) &&
           declare_results(loader, draft->value->graph, block);
}

static bool emit_node_name(struct loader *loader, const struct draft_node *draft, struct node *node)
{
    if (!draft->call_name || !*draft->call_name)
        return emit_string(loader, draft->name, &node->name);
    char name[256];
    snprintf(name, sizeof name, "%.120s/%.120s", draft->call_name,
             *draft->name ? draft->name : draft->op);
    return emit_string(loader, name, &node->name);
}

static bool emit_node(struct loader *loader, const struct draft_node *draft, struct node *node)
{
    struct attribute *attributes = graph_alloc(loader, draft->attribute_count, sizeof *attributes);
    *node = (struct node){.opset = draft->opset,
                          .attribute_count = (int)draft->attribute_count,
                          .attributes = attributes};
    if (!attributes)
        return false;
    for (size_t i = 0; i < draft->attribute_count; i++)
        if (!emit_attribute(loader, &draft->attributes[i], &attributes[i]) ||
            !emit_string(loader, draft->attributes[i].name, &attributes[i].name))
            return false;
    return emit_node_name(loader, draft, node) &&
           emit_string(loader, draft->domain, &node->domain) &&
           emit_string(loader, draft->op, &node->op) &&
           emit_slots(loader, draft->inputs, &node->inputs, &node->input_count) &&
           emit_slots(loader, draft->outputs, &node->outputs, &node->output_count);
}

/* A place in an open-addressed table of a block's nodes, which is at most half full. */
struct emitted {
    struct hash hash;
    const struct node *node;
};

/* An earlier node that computes the same, or NULL once this one is in the table. */
static const struct node *find_twin(const struct graph *graph, struct emitted *table, size_t size,
                                    const struct node *node)
{
    struct hash hash;
    if (!node_hash(graph, node, &hash))
        return NULL;
    size_t at = hash.low % size;
    for (; table[at].node; at = (at + 1) % size)
        if (hash_equal(table[at].hash, hash))
            return table[at].node;
    table[at] = (struct emitted){hash, node};
    return NULL;
}

/* Exporters repeat work, such as a mask's NonZero for each use, and each repeat would pause. */
static bool emit_block(struct loader *loader, const struct draft_block *draft, struct block *block)
{
    size_t size = 2 * draft->node_count;
    struct node *nodes = graph_alloc(loader, draft->node_count, sizeof *nodes);
    struct emitted *table = draft_alloc(loader, size, sizeof *table);
    block->nodes = nodes;
    if (!nodes || !table || !emit_slots(loader, draft->inputs, &block->inputs, &block->input_count))
        return false;
    for (const struct draft_node *node = draft->nodes; node; node = node->next) {
        if (!emit_node(loader, node, &nodes[block->node_count]))
            return blame_node(loader, node->name, node->op);
        const struct node *twin = find_twin(loader->graph, table, size, &nodes[block->node_count]);
        block->node_count += !twin;
        for (int i = 0; twin && i < twin->output_count; i++)
            if (node->outputs.items[i])
                node->outputs.items[i]->slot = twin->outputs[i];
    }
    return emit_slots(loader, draft->outputs, &block->outputs, &block->output_count);
}

static bool check_is_tensor(const Onnx__Type *type, struct error *error)
{
    const struct {
        const Onnx__Unread *present;
        const char *name;
    } others[] = {
        {type->sequence, "sequences"},
        {type->map, "maps"},
        {type->optional, "optionals"},
        {type->sparse_tensor, "sparse tensors"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (others[i].present)
            return error_set(error, STATUS_UNSUPPORTED, "%s are not supported as inputs or outputs",
                             others[i].name);
    return true;
}

static bool declare_shape(struct loader *loader, const Onnx__Shape *shape,
                          struct declaration *declaration)
{
    if (shape->n_dims > MAX_RANK)
        return error_set(loader->error, STATUS_UNSUPPORTED, "rank %zu is past the limit of %d",
                         shape->n_dims, MAX_RANK);
    declaration->has_shape = true;
    declaration->shape.rank = (int)shape->n_dims;
    for (size_t i = 0; i < shape->n_dims; i++) {
        const Onnx__Dimension *dim = shape->dims[i];
        bool is_free = !dim->has_size || dim->size < 0;
        declaration->shape.dims[i] = is_free ? FREE_DIM : dim->size;
        if (is_free && *dim->name && !emit_string(loader, dim->name, &declaration->dim_names[i]))
            return false;
    }
    return true;
}

static bool declare(struct loader *loader, const Onnx__ValueInfo *info, bool is_input,
                    struct declaration *declaration)
{
    if (!emit_string(loader, info->name, &declaration->name) ||
        (info->type && !check_is_tensor(info->type, loader->error)))
        return false;
    const Onnx__TensorType *type = info->type ? info->type->tensor : NULL;
    /* People add outputs by name alone, to look inside a model. These are reported as float32. */
    if (!type || type->element_type == 0)
        return !is_input || invalid_model(loader, "it has no type");
    return onnx_dtype(type->element_type, &declaration->dtype, loader->error) &&
           (!type->shape || declare_shape(loader, type->shape, declaration));
}

static const struct declaration *
declare_all(struct loader *loader, const Onnx__ValueInfo *const *infos, size_t count, bool is_input)
{
    struct declaration *declarations = graph_alloc(loader, count, sizeof *declarations);
    for (size_t i = 0; declarations && i < count; i++) {
        if (!declare(loader, infos[i], is_input, &declarations[i])) {
            error_wrap(loader->error, "%s \"%.200s\"", is_input ? "input" : "output",
                       infos[i]->name);
            return NULL;
        }
    }
    return declarations;
}

static bool emit_properties(struct loader *loader, const Onnx__Model *model)
{
    struct property *properties = graph_alloc(loader, model->n_metadata, sizeof *properties);
    if (!properties)
        return false;
    for (size_t i = 0; i < model->n_metadata; i++) {
        const Onnx__Entry *entry = model->metadata[i];
        if (!emit_string(loader, entry->key, &properties[i].key) ||
            !(properties[i].value = graph_string(loader, entry->value.data, entry->value.len)))
            return false;
    }
    loader->graph->properties = properties;
    loader->graph->property_count = (int)model->n_metadata;
    return true;
}

static bool emit_bytes(struct loader *loader, ProtobufCBinaryData text, const char **copy)
{
    *copy = text.len > 0 ? graph_string(loader, text.data, text.len) : "";
    return *copy;
}

static bool emit_header(struct loader *loader, const Onnx__Model *model)
{
    struct model_header *header = &loader->graph->header;
    header->model_version = model->model_version;
    return emit_bytes(loader, model->producer_name, &header->producer_name) &&
           emit_bytes(loader, model->domain, &header->domain) &&
           emit_bytes(loader, model->doc_string, &header->doc_string) &&
           emit_bytes(loader, model->graph->name, &header->graph_name) &&
           emit_bytes(loader, model->graph->doc_string, &header->graph_doc_string);
}

bool emit_graph(struct loader *loader, const struct draft_model *draft)
{
    struct graph *graph = loader->graph;
    graph->is_model = true;
    graph->hash = loader->decoded.hash; /* Each weight adds its own as it is read. */
    if (!(graph->slots = graph_alloc(loader, loader->value_count, sizeof *graph->slots)) ||
        !(graph->inputs = declare_all(loader, draft->inputs, draft->main->inputs.count, true)) ||
        !(graph->outputs =
              declare_all(loader, draft->outputs, draft->main->outputs.count, false)) ||
        !emit_header(loader, loader->decoded.model) ||
        !emit_properties(loader, loader->decoded.model) ||
        !emit_block(loader, draft->main, &graph->main))
        return false;
    graph_index_slots(graph);
    return true;
}
