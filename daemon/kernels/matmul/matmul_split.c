/* Products too thin to fill a GPU, or too deep for one invocation, unless their depth is split. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"
#include "proto/util/size.h"

enum {
    DEEPEST_UNSPLIT = 2048,
    WIDEST_BLOCK = 8, /* In vec4s: a line of the cache. */
    SMALLEST_GROUP = 64,
    USUAL_GROUP = 128,
};

static int power_of_two_for(int64_t count, int most)
{
    int power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

/* Arranges invocations that keep such a tile, and split its depth this far, in a group. */
static struct tile in_group(const struct prim *prim, struct tile tile, int deep,
                            const struct device_limits *limits)
{
    tile.deep = deep;
    tile.across = power_of_two_for(column_blocks(prim, tile),
                                   MIN(WIDEST_BLOCK / tile.vec4s, limits->group_size / deep));
    tile.down = power_of_two_for(row_blocks(prim, tile), USUAL_GROUP / deep / tile.across);
    return tile;
}

static bool will_do(const struct prim *prim, struct tile tile, const struct device_limits *limits)
{
    return tile.down * tile.across * tile.deep >= SMALLEST_GROUP &&
           (tile.down == 1 || prim_extent(prim, ROLE_SERIAL) <= deepest_block(tile)) &&
           tile_fills_device(prim, tile, limits);
}

/* The largest tile, and then the fewest parts, that will do. */
static struct tile choose_tile(const struct prim *prim, const struct device_limits *limits)
{
    struct tile alone = small_tile(prim, limits), tile = alone;
    if (alone.rows < 4)
        alone.vec4s = 1;
    else if (has_few_registers(limits) && prim->exprs[prim->roots[ROOT_LEFT]].op == OP_PADDED)
        alone.rows = 3;
    for (; alone.rows > 0; alone.rows /= 2, alone.vec4s = 1)
        for (int deep = 2; deep <= limits->group_size; deep *= 2)
            if (will_do(prim, tile = in_group(prim, alone, deep, limits), limits))
                return tile;
    return tile;
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) != TILING_REGISTERS_WIDE &&
           (prim_extent(prim, ROLE_SERIAL) > DEEPEST_UNSPLIT ||
            !tile_fills_device(prim, small_tile(prim, limits), limits));
}

static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    pack_for_groups(lowering, prim);
    chain_depth(lowering, prim, deepest_block(choose_tile(prim, limits)));
}

static void launch_matmul_split(struct launch *launch)
{
    launch_blocks(launch, choose_tile(launch->prim, launch->limits));
}

const struct kernel matmul_split_kernel = {
    "matmul_split", PRIM_MATMUL, suits, launch_matmul_split, "tile", lay_out, vec4s_in_registers,
};
