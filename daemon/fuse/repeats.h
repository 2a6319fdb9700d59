/* Drops small maps that repeat an earlier one, as each layer's lookup of its positions does. */
#ifndef TKD_FUSE_REPEATS_H
#define TKD_FUSE_REPEATS_H

#include "fuse/dataflow.h"

/* After fusion, which a result with more readers would hinder. */
void merge_repeats(struct dataflow *flow);
/* Before it, for those of any size that must be stored anyway, as the operands of products must. */
void merge_repeated_factors(struct dataflow *flow);

#endif
