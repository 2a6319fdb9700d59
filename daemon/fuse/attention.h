/*
 * Finds a product, any maps, a softmax and a second product, and makes one primitive of them, which
 * stores no scores.
 */
#ifndef TKD_FUSE_ATTENTION_H
#define TKD_FUSE_ATTENTION_H

#include "fuse/dataflow.h"

/* Comes after fuse_rows(), and before other fusion. */
void fuse_attention(struct dataflow *flow);

#endif
