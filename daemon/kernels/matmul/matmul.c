/* Any product, with tiles in registers: small ones on GPUs, and wide ones on llvmpipe. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"
#include "proto/util/size.h"

static bool is_wide(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) == TILING_REGISTERS_WIDE;
}

static int tile_vec4s(const struct prim *prim, const struct device_limits *limits)
{
    return is_wide(prim, limits) ? wide_tile_vec4s(prim) : vec4s_in_registers(prim, limits);
}

/*
 * Taller tiles load less for each product, but waste more past the last row. Each height is another
 * program, so products, whose rows often vary with a text's length, change height only once.
 */
static int wide_tile_rows(const struct prim *prim)
{
    static const int heights[] = {8, 16, 13, 10};
    int64_t rows = prim_extent(prim, ROLE_ROW), to_beat = INT64_MAX;
    int best = 1;
    if (rows > 1 && !prim->convolves)
        return rows < 64 ? 8 : 16;
    for (size_t i = 0; rows > 1 && i < COUNT_OF(heights); i++) {
        int64_t cost = divide_up(rows, heights[i]) * (heights[i] + LOAD_ROWS);
        if (cost < to_beat) {
            best = heights[i];
            to_beat = cost - cost / 16; /* Less is not worth a program. */
        }
    }
    return best;
}

static struct tile choose_tile(const struct prim *prim, const struct device_limits *limits)
{
    if (is_wide(prim, limits))
        return (struct tile){wide_tile_rows(prim), tile_vec4s(prim, limits), 1, 1, 1};
    struct tile tile = small_tile(prim, limits);
    if (!tile_fills_device(prim, tile, limits)) /* As its epilogue is long. */
        tile.rows = 1;
    return tile;
}

static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    if (!is_wide(prim, limits)) {
        pack_for_groups(lowering, prim);
        return;
    }
    pack_for_wide_tiles(lowering, prim, (int64_t)tile_vec4s(prim, limits) * LANES);
    chain_depth(lowering, prim, DEEPEST_WIDE);
}

/* llvmpipe goes through items in order, and so can keep a panel of a large right side in cache. */
static int64_t stripe_blocks(const struct launch *launch, struct tile tile)
{
    const struct prim *prim = launch->prim;
    int64_t blocks = column_blocks(prim, tile), in_panel = prim->panel / LANES / tile.vec4s;
    bool by_panel = is_wide(prim, launch->limits) && in_panel > 4 && blocks % in_panel == 0 &&
                    prim_extent(prim, ROLE_COLUMN) > prim_extent(prim, ROLE_ROW);
    return by_panel ? in_panel : blocks;
}

static void launch_matmul(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    const struct device_limits *limits = launch->limits;
    struct tile tile = choose_tile(prim, limits);
    launch->group_size = is_wide(prim, limits) ? 16 : 64;
    if (is_wide(prim, limits))
        deal_tiles(launch);
    launch_tiles(launch, tile, stripe_blocks(launch, tile));
}

const struct kernel matmul_kernel = {
    "matmul", PRIM_MATMUL, NULL, launch_matmul, "tile", lay_out, tile_vec4s,
};
