/* The layout in which the matmul kernels read both operands as aligned vec4s. */
#ifndef TKD_KERNELS_MATMUL_PACK_H
#define TKD_KERNELS_MATMUL_PACK_H

#include "codegen/kernel.h"

enum {
    LONGEST_CHUNK = 32 /* Of a coded depth: what matvec takes at once, and where a chain cuts. */
};

/* Pads the depth to a multiple of four, and packs RIGHT in panels of this many columns. */
void pack_operands(struct lowering *lowering, struct prim *prim, int64_t panel);
/* The same with panels that suit a GPU's groups. */
void pack_for_groups(struct lowering *lowering, struct prim *prim);
/* The same with the widest that tiles of this many columns fill exactly, so as to waste nothing. */
void pack_for_wide_tiles(struct lowering *lowering, struct prim *prim, int64_t width);
/*
 * Leaves a packed product no deeper than `deepest`. The rest of its depth goes to products before
 * it, each of which adds its sums to those of the last.
 */
void chain_depth(struct lowering *lowering, struct prim *prim, int64_t deepest);

#endif
