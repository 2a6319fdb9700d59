/*
 * Softmax and the norms fold each row once or twice, and then map it with what they found. This
 * makes one primitive of that, whether an op lowered it or a model spells it out node by node.
 */
#ifndef TKD_FUSE_ROWS_H
#define TKD_FUSE_ROWS_H

#include "fuse/dataflow.h"

/* Comes before other fusion, while each primitive does one thing. */
void fuse_rows(struct dataflow *flow);

#endif
