/* Products that fill the device with blocks of results, on GPUs whose shared memory is fast. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"
#include "proto/util/size.h"

enum {
    FETCH_COST = 12,   /* Of bringing an operand into shared memory, in products. */
    PART_COST = 8,     /* Of adding a part of the depth to the others. */
    LARGE_RESULT = 128 /* Elements for each invocation that fills the device. */
};

/* Larger blocks read less for each product; smaller ones split the depth, to launch more. */
// clang-format off
static const struct tile tiles[] = {
    /* rows vec4s down across deep stage */
    {8,     2,    8,   16,    1,   16}, /* 64 × 128, for shared-wide alone. */
    {8,     1,    8,   16,    1,   16}, /* 64 × 64 */
    {8,     1,    16,  8,     1,   16}, /* 128 × 32 */
    {8,     1,    8,   8,     2,   16}, /* 64 × 32 */
    {8,     1,    4,   8,     4,   32}, /* 32 × 32 */
    {8,     1,    4,   8,     8,   64},
};
// clang-format on

static const struct tile *const smallest = &tiles[COUNT_OF(tiles) - 1];

static bool is_offered(const struct prim *prim, struct tile tile,
                       const struct device_limits *limits)
{
    return tile.down * tile.across * tile.deep <= limits->group_size &&
           (tile.vec4s == 1 || tiling_for(prim, limits) == TILING_SHARED_WIDE);
}

/* One core of the host runs a whole group, and is slow at barriers and shared memory. */
static int64_t deepest_staged(struct tile tile, const struct device_limits *limits)
{
    return deepest_block(tile) / (limits->cores > 0 ? 4 : 1);
}

/* For one matrix, with what is wasted past its edges. */
static int64_t tile_cost(const struct prim *prim, struct tile tile)
{
    int64_t rows = block_rows(tile), columns = block_columns(tile);
    int64_t depth = round_up(prim_extent(prim, ROLE_SERIAL), tile.stage);
    int64_t block = (rows * columns + FETCH_COST * (rows + columns)) * depth +
                    PART_COST * rows * columns * (tile.deep - 1);
    return row_blocks(prim, tile) * column_blocks(prim, tile) * block;
}

/* The cheapest that fills the device and can go this deep, or NULL. */
static const struct tile *best_tile(const struct prim *prim, int64_t depth,
                                    const struct device_limits *limits)
{
    const struct tile *best = NULL;
    for (const struct tile *tile = tiles; tile <= smallest; tile++)
        if (is_offered(prim, *tile, limits) && depth <= deepest_staged(*tile, limits) &&
            tile_fills_device(prim, *tile, limits) &&
            (!best || tile_cost(prim, *tile) < tile_cost(prim, *best)))
            best = tile;
    return best;
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) < TILING_REGISTERS && prim_extent(prim, ROLE_ROW) >= 16 &&
           prim_extent(prim, ROLE_COLUMN) > 16 && best_tile(prim, 0, limits);
}

/* A large product keeps its large blocks. Another takes smaller ones before more dispatches. */
static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    int64_t results = prim_size(prim) / prim_extent(prim, ROLE_SERIAL);
    bool large = results >= (int64_t)LARGE_RESULT * limits->invocations;
    struct tile tile = large ? *best_tile(prim, 0, limits) : *smallest;
    pack_for_groups(lowering, prim);
    chain_depth(lowering, prim, deepest_staged(tile, limits));
}

/* Since the kernel was chosen, an epilogue or a cut may have left no tile that fills the device. */
static void launch_matmul_shared(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    const struct tile *tile = best_tile(prim, prim_extent(prim, ROLE_SERIAL), launch->limits);
    if (!tile)
        tile = is_offered(prim, *smallest, launch->limits) ? smallest : smallest - 1;
    launch_blocks(launch, *tile);
}

const struct kernel matmul_shared_kernel = {
    "matmul_shared", PRIM_MATMUL, suits, launch_matmul_shared, "tile", lay_out, vec4s_in_registers,
};
