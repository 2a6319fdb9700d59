/* Products too thin to fill a GPU, or too deep for one invocation, unless their depth is split. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"
#include "proto/util/size.h"

enum {
    DEEPEST_UNSPLIT = 2048,
};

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
    chain_depth(lowering, prim, deepest_block(split_tile(prim, limits)));
}

static void launch_matmul_split(struct launch *launch)
{
    launch_blocks(launch, split_tile(launch->prim, launch->limits));
}

const struct kernel matmul_split_kernel = {
    "matmul_split", PRIM_MATMUL, suits, launch_matmul_split, "tile", lay_out, vec4s_in_registers,
};
