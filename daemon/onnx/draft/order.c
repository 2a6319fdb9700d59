#include "onnx/draft/order.h"

#include "proto/util/table.h"

struct draft_read {
    const struct draft_value *value;
    struct draft_read *next;
};

struct search {
    struct loader *loader;
    struct draft_block *block;
    struct draft_node *stack;
};

/* Notes that `reader`, or with NULL the block's own output, needs a value. */
static bool need_value(struct search *search, struct draft_node *reader,
                       const struct draft_value *value)
{
    if (!value || !value->producer)
        return true;
    bool is_local = value->block == search->block;
    if (is_local && value->producer->state == NODE_UNUSED) {
        value->producer->state = NODE_NEEDED;
        LL_PREPEND2(search->stack, value->producer, below);
    }
    if (is_local && !reader)
        return true;
    struct draft_read *read = draft_alloc(search->loader, 1, sizeof *read);
    if (!read)
        return false;
    struct draft_read **list = is_local ? &reader->reads : &search->block->outer_reads;
    *read = (struct draft_read){value, *list};
    *list = read;
    return true;
}

static bool need_values(struct search *search, struct draft_node *reader,
                        struct draft_values values)
{
    for (size_t i = 0; i < values.count; i++)
        if (!need_value(search, reader, values.items[i]))
            return false;
    return true;
}

static bool need_what_blocks_read(struct search *search, struct draft_node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        struct draft_block *inner = node->attributes[i].block;
        if (!inner)
            continue;
        if (!order_block(search->loader, inner))
            return false;
        for (const struct draft_read *read = inner->outer_reads; read; read = read->next)
            if (!need_value(search, node, read->value))
                return false;
    }
    return true;
}

static bool mark_needed(struct loader *loader, struct draft_block *block)
{
    struct search search = {loader, block};
    if (!need_values(&search, NULL, block->outputs))
        return false;
    while (search.stack) {
        struct draft_node *node = search.stack;
        search.stack = node->below;
        if (!need_values(&search, node, node->inputs) || !need_what_blocks_read(&search, node))
            return false;
    }
    return true;
}

/* Places a node after all that it reads from, on the front of `placed`. */
static bool place(struct loader *loader, struct draft_node *root, struct draft_node **placed)
{
    root->below = NULL;
    for (struct draft_node *node = root; node;) {
        node->state = NODE_WAITING;
        if (!node->reads) {
            struct draft_node *below = node->below;
            node->state = NODE_PLACED;
            LL_PREPEND2(*placed, node, below);
            node = below;
            continue;
        }
        const struct draft_value *value = node->reads->value;
        node->reads = node->reads->next;
        if (value->producer->state == NODE_WAITING)
            return invalid_model(loader, "the graph has a cycle: \"%s\" depends on itself",
                                 value->name);
        if (value->producer->state == NODE_NEEDED)
            LL_PREPEND2(node, value->producer, below);
    }
    return true;
}

bool order_block(struct loader *loader, struct draft_block *block)
{
    if (!mark_needed(loader, block))
        return false;
    struct draft_node *placed = NULL;
    for (struct draft_node *node = block->nodes; node; node = node->next)
        if (node->state == NODE_NEEDED && !place(loader, node, &placed))
            return false;
    for (block->nodes = NULL; placed; placed = placed->below, block->node_count++)
        LL_PREPEND(block->nodes, placed);
    return true;
}
