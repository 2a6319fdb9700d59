/* What the matmul kernels share: how results are tiled. tile.glsl is the shaders' side. */
#ifndef TKD_KERNELS_MATMUL_TILE_H
#define TKD_KERNELS_MATMUL_TILE_H

#include "kernels/common/loops.h"

struct tile {
    int rows, vec4s;  /* That an invocation keeps. */
    int down, across; /* Invocations that work on one block of results, */
    int deep;         /* times those that split its depth. */
};

/* The variant that the device has for such a product. */
enum tiling tiling_for(const struct prim *prim, const struct device_limits *limits);
/* How many vec4s wide a tile of four rows can be without spilling. */
int vec4s_in_registers(const struct prim *prim, const struct device_limits *limits);
/* The blocks that span the result's columns. */
int64_t column_blocks(const struct prim *prim, struct tile tile);
/* Blocks are taken row by row within stripes that are `stripe_blocks` wide. */
void launch_tiles(struct launch *launch, struct tile tile, int64_t stripe_blocks);

#endif
