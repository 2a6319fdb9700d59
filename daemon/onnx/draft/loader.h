/* What the passes of the loader share: their memory, their errors, and the draft of the graph. */
#ifndef TKD_ONNX_DRAFT_LOADER_H
#define TKD_ONNX_DRAFT_LOADER_H

#include "onnx/draft/decode.h"

/* A list, with an item for each tensor. */
struct external_file {
    const char *location;
    const struct external_file *next;
};

/* Where external data comes from. */
struct source {
    /* Copies a range of a file, or without `data` only checks it. `location` has no "..". */
    bool (*read)(struct source *source, const char *location, size_t offset, size_t size,
                 void *data, struct error *error);
    /* Sparse tensors, functions and overlapping ranges can all make weights outgrow the files. */
    size_t weight_limit;
    struct reservation
        *reservation; /* Optional. Pays for the graph, and for the scratch of making it. */
    /* Optional. Is told of every file before any weight is read, and may refuse the model. */
    bool (*expect)(struct source *source, const struct external_file *files, struct error *error);
};

struct loader {
    struct decoded decoded;
    struct source *source;
    struct graph *graph;
    struct arena scratch; /* Holds the draft. */
    size_t value_count;   /* In the draft. */
    size_t weight_bytes;
    struct error *error;
};

/* A named tensor. */
struct draft_value {
    const char *name;
    const struct draft_block *block; /* Whose input or node gives it; NULL for a constant. */
    struct draft_node *producer;
    /* A constant has one of these three. */
    const Onnx__Tensor *initializer;
    const Onnx__SparseTensor *sparse_initializer;
    const Onnx__Attribute *attribute;
    int slot; /* NO_SLOT until it is emitted. */
    bool is_declared_output;
    bool files_listed; /* For external.c. */
};

struct draft_values {
    struct draft_value **items; /* NULL for an omitted one. */
    size_t count;
};

struct draft_attribute {
    const char *name;
    const Onnx__Attribute *value; /* In a function it may be the call's, under another name. */
    const struct scope *scope;    /* Where `value` was written. */
    struct draft_block *block;    /* If the value is a graph. */
};

struct draft_node {
    const char *name, *domain, *op;
    const char *call_name; /* Of the node that it was inlined from, or NULL. */
    int opset;
    struct draft_values inputs, outputs;
    struct draft_attribute *attributes;
    size_t attribute_count;
    struct draft_node *next; /* In its block. */

    /* For order.c. */
    enum {
        NODE_UNUSED,
        NODE_NEEDED,
        NODE_WAITING,
        NODE_PLACED
    } state;
    struct draft_read *reads; /* The values of its own block that it or its blocks read. */
    struct draft_node *below; /* On a stack. */
};

struct draft_block {
    int depth;
    struct draft_values inputs, outputs;
    struct draft_node *nodes, **end; /* As in the file, and after order_block() as they run. */
    size_t node_count;
    struct draft_read *outer_reads; /* For order.c. */
};

/* The main block's inputs and outputs come with what the file declares of them. */
struct draft_model {
    struct draft_block *main;
    const Onnx__ValueInfo **inputs, **outputs;
};

/* These set the loader's error when they return NULL or false. */
void *draft_alloc(struct loader *loader, size_t count, size_t size);
void *graph_alloc(struct loader *loader, size_t count, size_t size);
char *graph_string(struct loader *loader, const void *text, size_t length);
bool invalid_model(struct loader *loader, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts the node's name and op before the error. */
bool blame_node(struct loader *loader, const char *name, const char *op);

#endif
