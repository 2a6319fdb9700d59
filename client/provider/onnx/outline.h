/* A graph of ONNX Runtime's as plain data. It borrows from the graph, and lives in an arena. */
#ifndef TKD_PROVIDER_ONNX_OUTLINE_H
#define TKD_PROVIDER_ONNX_OUTLINE_H

#include "client/provider/base/ort.h"
#include "proto/util/arena.h"

/* An input, output or initializer. */
struct node_arg {
    const char *name; /* Empty if it is omitted. */
    const OrtValueInfo *info;
    ONNXTensorElementDataType element; /* Undefined unless it is known to be a tensor. */
    bool has_shape;
    size_t rank;
    int64_t *dims; /* Negative where free. */
    bool constant; /* An initializer that no run can override. */
};

struct node_args {
    struct node_arg *items;
    size_t count;
};

struct outline_node {
    const OrtNode *handle;
    size_t id;
    const char *name, *domain, *op;
    bool taken; /* By a provider, already. */
    struct node_args inputs, outputs;
    struct node_args captures; /* What its subgraphs read from outside them. */
    struct outline_graph *subgraphs;
    size_t subgraph_count;
};

struct outline_graph {
    const char *attribute;      /* Of a subgraph: the one that holds it. */
    struct outline_node *nodes; /* Each after those that it reads. */
    size_t node_count;
    struct node_args inputs, outputs, initializers; /* Of a subgraph only. */
};

OrtStatus *outline_read(struct arena *arena, const OrtGraph *graph, struct outline_graph *outline);
OrtStatus *outline_read_node(struct arena *arena, const OrtNode *handle, struct outline_node *node);
/* Reads only a node's inputs and outputs, which is all that a fused one has. */
OrtStatus *outline_ports(struct arena *arena, const OrtNode *handle, struct outline_node *node);

/* A free dimension counts as `free_dim`, and an unknown shape as three of them. */
double arg_elements(const struct node_arg *arg, double free_dim);

#endif
