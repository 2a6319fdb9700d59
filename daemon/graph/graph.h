/*
 * A computation as a client described it: a model, or a single op as a graph of one node.
 * A graph never changes once built, so threads share it freely.
 */
#ifndef TKD_GRAPH_GRAPH_H
#define TKD_GRAPH_GRAPH_H

#include <stdatomic.h>

#include "base/hash.h"
#include "graph/bulk.h"
#include "proto/util/arena.h"

enum {
    NO_SLOT = -1,         /* An omitted input or output. */
    FREE_DIM = -1,        /* A declared dimension of any size. */
    MAX_BLOCK_DEPTH = 16, /* Blocks within blocks, the main one included. */
};

/* A weight. Equal contents have equal hashes, so models share one copy on the device. */
struct constant {
    struct tensor tensor;
    struct hash hash; /* hash_bytes() of the data. */
};

/* A tensor's place in the graph. Slots are numbered across all blocks, and each has one source. */
struct slot {
    const char *name;
    const struct constant *constant; /* For initializers and Constant nodes, else NULL. */
    const struct block *block;       /* Whose input or node gives it; NULL for a constant. */
    /* The last node of `block` that reads it, itself or in a nested block; `node_count` if it is
     * an output of `block`; -1 if nothing reads it. */
    int last_use;
};

enum attribute_kind {
    ATTRIBUTE_INT, /* Also a request's true and false, and its empty array. */
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_BLOCK,
};

struct attribute {
    const char *name;
    enum attribute_kind kind;
    bool is_list;
    int count;      /* Of items; 1 unless it is a list. */
    int row_length; /* For an array of equally long arrays, which is held flat; else 0. */
    union {
        const int64_t *ints;
        const double *floats;
        const char *const *strings;
        const struct tensor *tensor;
        const struct block *block;
    };
};

struct node {
    const char *name;   /* May be empty. */
    const char *domain; /* Empty for ONNX's own ops and the TensorFlow.js-style ones. */
    const char *op;
    int opset; /* Of its domain. */
    int input_count, output_count, attribute_count;
    const int *inputs, *outputs; /* Slots. */
    const struct attribute *attributes;
};

/* Nodes in an order that they can run in: the main graph, a branch or a loop's body. */
struct block {
    int node_count, input_count, output_count;
    const struct node *nodes;
    const int *inputs;
    const int *outputs; /* May name constants, inputs and the slots of enclosing blocks. */
    const struct declaration *results; /* What a nested block says of its outputs. */
};

/* What a model says of one of its inputs or outputs. */
struct declaration {
    const char *name;
    enum dtype dtype;
    bool has_shape;
    struct shape shape;              /* May hold FREE_DIM. */
    const char *dim_names[MAX_RANK]; /* Of free dimensions; NULL where there is none. */
};

struct property {
    const char *key, *value;
};

/* What a model's file says of itself, under ONNX's names. */
struct model_header {
    const char *producer_name, *domain, *doc_string, *graph_name, *graph_doc_string;
    int64_t model_version;
};

struct graph {
    struct arena arena; /* Holds everything that the graph points to, */
    struct bulk bulk;   /* but for a model's large weights. */
    atomic_int references;
    struct hash hash; /* Graphs with one hash compute the same, and share their plans. */
    bool is_model;    /* False for a single op, which has no declarations. */
    struct block main;
    int slot_count;
    struct slot *slots;
    const struct declaration *inputs, *outputs; /* In step with main.inputs and main.outputs. */
    int property_count;
    const struct property *properties;
    struct model_header header;
};

/* An output that a request asks for. */
struct wanted_output {
    int position; /* Among the graph's outputs. */
    bool keep;    /* Leave it on the device, as a resident tensor. */
};

/* An empty graph with one reference, or NULL. */
struct graph *graph_create(void);
struct graph *graph_retain(struct graph *graph);
void graph_release(struct graph *graph);
/* On the host, in memory or on disk. */
size_t graph_bytes(const struct graph *graph);

/* The last step of building: fills in every slot's `block` and `last_use`. */
void graph_index_slots(struct graph *graph);

const struct attribute *node_attribute(const struct node *node, const char *name);
/* Whether any node has it, those of nested blocks included. */
bool block_has_attribute(const struct block *block, const char *name);

#endif
