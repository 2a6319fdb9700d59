/* Products that fill a block, on GPUs whose shared memory is fast. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) < TILING_REGISTERS && prim_extent(prim, ROLE_ROW) >= 16 &&
           prim_extent(prim, ROLE_COLUMN) > 16;
}

static struct tile choose_tile(const struct prim *prim, const struct device_limits *limits)
{
    int64_t columns = prim_extent(prim, ROLE_COLUMN);
    if (columns <= 32)
        return (struct tile){.rows = 4, .vec4s = 1, .down = 16, .across = 8, .deep = 1};
    int vec4s = tiling_for(prim, limits) == TILING_SHARED_WIDE && columns > 64 ? 2 : 1;
    return (struct tile){.rows = 8, .vec4s = vec4s, .down = 8, .across = 16, .deep = 1};
}

static void launch_matmul_shared(struct launch *launch)
{
    struct tile tile = choose_tile(launch->prim, launch->limits);
    launch->group_size = tile.down * tile.across;
    launch_tiles(launch, tile, column_blocks(launch->prim, tile));
}

const struct kernel matmul_shared_kernel = {
    "matmul_shared", PRIM_MATMUL,        suits, launch_matmul_shared, "tile",
    pack_for_groups, vec4s_in_registers,
};
