/* Decides which maps are computed where they are read, and which where their operand is made. */
#ifndef TKD_FUSE_FUSE_H
#define TKD_FUSE_FUSE_H

#include "fuse/dataflow.h"

void fuse_prims(struct dataflow *flow);
/* Has what computes a tensor find its peaks too. It comes last, since the flow does not show it. */
void fuse_peaks(struct dataflow *flow);

#endif
