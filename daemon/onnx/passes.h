/*
 * Takes a model through the loader's passes, in this order:
 *
 *   draft/decode.c   bytes to protobuf messages
 *   draft/resolve.c  messages to a draft, with names resolved and functions inlined
 *   draft/order.c    which nodes of the draft are needed, and in what order
 *   external.c       which files of external data those nodes need
 *   emit.c           the draft to a graph, with weights.c and attributes.c
 *
 * Weights and attributes are read last, so those that nothing needs cost and refuse nothing.
 */
#ifndef TKD_ONNX_PASSES_H
#define TKD_ONNX_PASSES_H

#include "onnx/draft/loader.h"

struct graph *load_model(const void *bytes, size_t size, struct source *source,
                         struct error *error);

#endif
