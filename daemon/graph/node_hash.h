/* Tells when two nodes compute the same, so that one can serve for both. */
#ifndef TKD_GRAPH_NODE_HASH_H
#define TKD_GRAPH_NODE_HASH_H

#include "graph/graph.h"

/* False for a node that draws random numbers or has blocks, and so equals no other. */
bool node_hash(const struct graph *graph, const struct node *node, struct hash *hash);

#endif
