/* The layout in which the matmul kernels read both operands as aligned vec4s. */
#ifndef TKD_KERNELS_MATMUL_PACK_H
#define TKD_KERNELS_MATMUL_PACK_H

#include "codegen/kernel.h"

/* Pads the depth to a multiple of four, and packs RIGHT in panels of this many columns. */
void pack_operands(struct lowering *lowering, struct prim *prim, int64_t panel);
/* The same with panels that suit a GPU's groups. */
void pack_for_groups(struct lowering *lowering, struct prim *prim);
/*
 * Leaves a packed product no deeper than `deepest`. The rest of its depth goes to products before
 * it, each of which adds its sums to those of the last.
 */
void chain_depth(struct lowering *lowering, struct prim *prim, int64_t deepest);

#endif
