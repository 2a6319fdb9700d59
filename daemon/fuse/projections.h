/* Merges products of one input by constant matrices, such as attention's Q, K and V. */
#ifndef TKD_FUSE_PROJECTIONS_H
#define TKD_FUSE_PROJECTIONS_H

#include "fuse/dataflow.h"

/* For a fresh survey, before operands are laid out. The survey is stale afterwards. */
void merge_projections(struct dataflow *flow);

#endif
