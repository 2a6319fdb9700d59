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
    if (!is_wide(prim, limits))
        return vec4s_in_registers(prim, limits);
    return prim_extent(prim, ROLE_COLUMN) > 8 ? 4 : 2;
}

/*
 * Taller tiles load less for each product, but waste more past the last row. Each height is another
 * program, so there are few: 13 is for the 7 × 7 maps that most networks for pictures end in.
 */
static int tile_rows(const struct prim *prim, const struct device_limits *limits)
{
    int64_t rows = prim_extent(prim, ROLE_ROW);
    if (rows == 1)
        return 1;
    if (!is_wide(prim, limits))
        return 4;
    if (prim->convolves && rows > 48 && rows <= 52)
        return 13;
    return rows < 64 ? 8 : 16;
}

/* Wide tiles get the widest panel that they fill exactly, so that weights take no more memory. */
static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    if (!is_wide(prim, limits)) {
        pack_for_groups(lowering, prim, limits);
        return;
    }
    int64_t width = (int64_t)tile_vec4s(prim, limits) * LANES, panel = WIDEST_PANEL;
    while (round_up(prim_extent(prim, ROLE_COLUMN), width) % panel != 0)
        panel -= width;
    pack_operands(lowering, prim, panel);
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
    struct tile tile = {tile_rows(prim, limits), tile_vec4s(prim, limits), 1, 1, 1};
    launch->group_size = is_wide(prim, limits) ? 16 : 64;
    /* llvmpipe gives each thread an equal share of the groups, however fast its core is. */
    launch->deals_items = limits->cores > 1 && is_wide(prim, limits);
    if (launch->deals_items) {
        launch->group_size = limits->lanes;
        WRITE_HEAD(launch, "#define DEALS_ITEMS\n");
    }
    launch_tiles(launch, tile, stripe_blocks(launch, tile));
}

const struct kernel matmul_kernel = {
    "matmul", PRIM_MATMUL, NULL, launch_matmul, "tile", lay_out, tile_vec4s,
};
