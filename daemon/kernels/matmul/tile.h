/* What the matmul kernels share: how results are tiled. tile.glsl is the shaders' side. */
#ifndef TKD_KERNELS_MATMUL_TILE_H
#define TKD_KERNELS_MATMUL_TILE_H

#include "kernels/common/loops.h"

enum {
    /* In one group, since a slice of time cannot end within one. 64 × 64 results of depth 1,280. */
    MOST_GROUP_PRODUCTS = 5 << 20,
    DEEPEST_WIDE = 8192, /* A group of wide tiles then takes llvmpipe about a millisecond. */
    LOAD_ROWS = 6,       /* A tile's loads cost about as much as this many more rows. */
};

struct tile {
    int rows, vec4s;  /* That an invocation keeps. */
    int down, across; /* Invocations that work on one block of results, */
    int deep;         /* times those that split its depth. */
    int stage;        /* The steps of depth that a group holds in shared memory, if any. */
};

/* The variant that the device has for such a product. */
enum tiling tiling_for(const struct prim *prim, const struct device_limits *limits);
/* How many vec4s wide a tile of four rows can be without spilling. */
int vec4s_in_registers(const struct prim *prim, const struct device_limits *limits);
int wide_tile_vec4s(const struct prim *prim);
/* The tile of an invocation that works alone on a GPU. */
struct tile small_tile(const struct prim *prim, const struct device_limits *limits);

int64_t block_rows(struct tile tile);
int64_t block_columns(struct tile tile);
/* The blocks that span the result's rows, and its columns. */
int64_t row_blocks(const struct prim *prim, struct tile tile);
int64_t column_blocks(const struct prim *prim, struct tile tile);
/* The greatest depth at which a block stays within MOST_GROUP_PRODUCTS. */
int64_t deepest_block(struct tile tile);
/* Whether it gives the device enough invocations, or each so little to do that more gain nothing.
 */
bool tile_fills_device(const struct prim *prim, struct tile tile,
                       const struct device_limits *limits);

/* The largest tile, and then the fewest parts of the depth, that fill a GPU. */
struct tile split_tile(const struct prim *prim, const struct device_limits *limits);

/* On llvmpipe, has invocations take tiles first come, first served. */
void deal_tiles(struct launch *launch);
/* Blocks are taken row by row within stripes that are `stripe_blocks` wide. */
void launch_tiles(struct launch *launch, struct tile tile, int64_t stripe_blocks);
/* The same with a group for each block. */
void launch_blocks(struct launch *launch, struct tile tile);

#endif
