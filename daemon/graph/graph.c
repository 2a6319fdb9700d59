#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

struct graph *graph_create(void)
{
    struct graph *graph = calloc(1, sizeof *graph);
    if (graph)
        atomic_init(&graph->references, 1);
    return graph;
}

struct graph *graph_retain(struct graph *graph)
{
    atomic_fetch_add(&graph->references, 1);
    return graph;
}

void graph_release(struct graph *graph)
{
    if (!graph || atomic_fetch_sub(&graph->references, 1) > 1)
        return;
    bulk_free(&graph->bulk);
    arena_free(&graph->arena);
    free(graph);
}

size_t graph_bytes(const struct graph *graph)
{
    return graph->arena.bytes + graph->bulk.bytes;
}

/* A node, and the nodes whose blocks it lies in. */
struct position {
    const struct block *block;
    int node;
    const struct position *outer;
};

static void define_slots(struct graph *graph, const struct block *block, const int *ids, int count)
{
    for (int i = 0; i < count; i++) {
        if (ids[i] == NO_SLOT)
            continue;
        graph->slots[ids[i]].block = block;
        graph->slots[ids[i]].last_use = -1;
    }
}

static void use_slots(struct graph *graph, const struct position *user, const int *ids, int count)
{
    for (int i = 0; i < count; i++) {
        if (ids[i] == NO_SLOT)
            continue;
        struct slot *slot = &graph->slots[ids[i]];
        for (const struct position *at = user; at; at = at->outer)
            if (at->block == slot->block)
                slot->last_use = at->node;
    }
}

static void index_block(struct graph *graph, const struct block *block,
                        const struct position *outer)
{
    struct position at = {block, 0, outer};
    define_slots(graph, block, block->inputs, block->input_count);
    for (; at.node < block->node_count; at.node++) {
        const struct node *node = &block->nodes[at.node];
        use_slots(graph, &at, node->inputs, node->input_count);
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].kind == ATTRIBUTE_BLOCK)
                index_block(graph, node->attributes[i].block, &at);
        define_slots(graph, block, node->outputs, node->output_count);
    }
    use_slots(graph, &at, block->outputs, block->output_count);
}

void graph_index_slots(struct graph *graph)
{
    index_block(graph, &graph->main, NULL);
}

const struct attribute *node_attribute(const struct node *node, const char *name)
{
    for (int i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

bool block_has_attribute(const struct block *block, const char *name)
{
    for (int i = 0; i < block->node_count; i++) {
        const struct node *node = &block->nodes[i];
        for (int j = 0; j < node->attribute_count; j++) {
            const struct attribute *attribute = &node->attributes[j];
            if (strcmp(attribute->name, name) == 0 ||
                (attribute->kind == ATTRIBUTE_BLOCK && block_has_attribute(attribute->block, name)))
                return true;
        }
    }
    return false;
}
