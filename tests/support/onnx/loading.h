/* Calling the ONNX loader directly, and looking at the graphs it returns. */
#ifndef TKD_TESTS_LOADING_H
#define TKD_TESTS_LOADING_H

#include "onnx/onnx.h"
#include "support/onnx/model.h"
#include "support/suite.h"
#include "support/tensors.h"

/* A graph with the float32 input "x" and output "y", and these nodes, separated by semicolons. */
struct pb *sample_graph(const char *nodes);
/* A subgraph without inputs. */
struct pb *sample_branch(const char *nodes, const char *output);
/* Adds nodes without attributes to a graph or a function. */
void add_nodes(struct pb *parent, int field, const char *nodes);

/* The model must load. */
struct graph *load_ok(struct pb *model);
/* A block's nodes as in model_add_node(), each followed by its blocks in braces. */
const char *block_text(const struct graph *graph, const struct block *block);
/* The constant that the main block gives as its first output. */
struct tensor constant_output(const struct graph *graph);

/* "CODE: MESSAGE" of a load that must fail. */
const char *load_error(struct bytes file);
#define ASSERT_REFUSED(model, code, part)                \
    do {                                                 \
        const char *text = load_error(pb_encode(model)); \
        ASSERT_CONTAINS(text, code ": ");                \
        ASSERT_CONTAINS(text, part);                     \
    } while (0)

#endif
