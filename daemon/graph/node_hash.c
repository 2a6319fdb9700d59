#include "graph/node_hash.h"

#include <string.h>

#include "proto/util/macros.h"

static bool is_random(const struct node *node)
{
    static const char *const words[] = {"Random", "Bernoulli", "Multinomial", "Dropout"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(node->op, words[i]))
            return true;
    return false;
}

static void add_tensor(struct hash *hash, const struct tensor *tensor, struct hash elements)
{
    hash_add_int(hash, tensor->dtype);
    hash_add(hash, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof *tensor->shape.dims);
    hash_add(hash, &elements, sizeof elements);
}

static void add_attribute(struct hash *hash, const struct attribute *attribute)
{
    size_t count = (size_t)attribute->count;
    hash_add_string(hash, attribute->name);
    hash_add_int(hash, 2 * attribute->kind + attribute->is_list);
    if (attribute->kind == ATTRIBUTE_INT)
        hash_add(hash, attribute->ints, count * sizeof *attribute->ints);
    if (attribute->kind == ATTRIBUTE_FLOAT)
        hash_add(hash, attribute->floats, count * sizeof *attribute->floats);
    for (size_t i = 0; attribute->kind == ATTRIBUTE_STRING && i < count; i++)
        hash_add_string(hash, attribute->strings[i]);
    if (attribute->kind == ATTRIBUTE_TENSOR) {
        const struct tensor *tensor = attribute->tensor;
        add_tensor(hash, tensor, hash_bytes(tensor->data, tensor_bytes(tensor)));
    }
}

bool node_hash(const struct graph *graph, const struct node *node, struct hash *hash)
{
    *hash = hash_bytes(node->op, strlen(node->op));
    hash_add_string(hash, node->domain);
    hash_add_int(hash, node->opset);
    hash_add_int(hash, node->input_count);
    for (const int *id = node->inputs; id < node->inputs + node->input_count; id++) {
        const struct constant *constant = *id == NO_SLOT ? NULL : graph->slots[*id].constant;
        if (constant)
            add_tensor(hash, &constant->tensor, constant->hash);
        else
            hash_add_int(hash, *id);
    }
    hash_add_int(hash, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        hash_add_int(hash, node->outputs[i] == NO_SLOT);
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].kind == ATTRIBUTE_BLOCK)
            return false;
        add_attribute(hash, &node->attributes[i]);
    }
    return !is_random(node);
}
