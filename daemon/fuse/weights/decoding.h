/* Has products and lookups decode narrow weights as they read them, so that none is stored wide. */
#ifndef TKD_FUSE_WEIGHTS_DECODING_H
#define TKD_FUSE_WEIGHTS_DECODING_H

#include "fuse/dataflow.h"

/* For a fresh survey, before operands are laid out. The survey is stale afterwards. */
void fuse_decoding(struct dataflow *flow);

#endif
