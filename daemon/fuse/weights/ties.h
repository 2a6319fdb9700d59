/* Stores a table once that is both looked up and multiplied by, as tied embeddings are. */
#ifndef TKD_FUSE_WEIGHTS_TIES_H
#define TKD_FUSE_WEIGHTS_TIES_H

#include "fuse/dataflow.h"

/* For a fresh survey, once operands are laid out. Returns whether the survey is now stale. */
bool tie_tables(struct dataflow *flow);

#endif
