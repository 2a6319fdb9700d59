/* Copies what is needed of an ordered draft into the graph. */
#ifndef TKD_ONNX_EMIT_H
#define TKD_ONNX_EMIT_H

#include "onnx/draft/loader.h"

bool emit_graph(struct loader *loader, const struct draft_model *draft);

#endif
