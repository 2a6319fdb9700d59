/*
 * Keeps the nodes that a block's outputs need, and puts each after those it reads from. A sorted
 * file keeps its order. Chains of nodes can be long, so only nested blocks are walked by recursion.
 */
#ifndef TKD_ONNX_DRAFT_ORDER_H
#define TKD_ONNX_DRAFT_ORDER_H

#include "onnx/draft/loader.h"

bool order_block(struct loader *loader, struct draft_block *block);

#endif
