/* Deep products of a few rows, on GPUs. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) != TILING_REGISTERS_WIDE && prim_extent(prim, ROLE_ROW) <= 4 &&
           prim->exprs[prim->roots[ROOT_LEFT]].op == OP_LOAD && run_count(prim) == 1 &&
           run_length(prim) > 128 - LANES;
}

static void launch_matvec(struct launch *launch)
{
    struct tile tile = {.rows = 1, .vec4s = 1, .down = 1, .across = 16, .deep = 8};
    launch->group_size = tile.across * tile.deep;
    launch_tiles(launch, tile, column_blocks(launch->prim, tile));
}

const struct kernel matvec_kernel = {
    "matvec", PRIM_MATMUL, suits, launch_matvec, "tile", pack_for_groups, vec4s_in_registers,
};
