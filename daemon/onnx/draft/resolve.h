/* Drafts the model's blocks: ties each name to the value it means, and inlines functions. */
#ifndef TKD_ONNX_DRAFT_RESOLVE_H
#define TKD_ONNX_DRAFT_RESOLVE_H

#include "onnx/draft/loader.h"

bool resolve_model(struct loader *loader, struct draft_model *draft);

#endif
