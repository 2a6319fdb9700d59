#include "kernels/matmul/tile.h"

#include "proto/util/size.h"

enum {
    /* A tile of 4 × 8 has 32 sums and 36 operands, and addresses for them. */
    REGISTERS_FOR_TWO_VEC4S = 96
};

enum tiling tiling_for(const struct prim *prim, const struct device_limits *limits)
{
    return limits->variants.of[prim->convolves ? CHOICE_CONVOLUTION : CHOICE_MATMUL];
}

int vec4s_in_registers(const struct prim *prim, const struct device_limits *limits)
{
    (void)prim;
    return limits->registers < REGISTERS_FOR_TWO_VEC4S ? 1 : 2;
}

int64_t column_blocks(const struct prim *prim, struct tile tile)
{
    return divide_up(prim_extent(prim, ROLE_COLUMN), (int64_t)tile.vec4s * LANES * tile.across);
}

/* Defines a macro that applies another to each row of a tile from `first` on. */
static void define_rows(struct launch *launch, const char *name, int first, int rows)
{
    WRITE_HEAD(launch, "#define %s(F)", name);
    for (int row = first; row < rows; row++)
        WRITE_HEAD(launch, " F(%d)", row);
    WRITE_HEAD(launch, "\n");
}

void launch_tiles(struct launch *launch, struct tile tile, int64_t stripe_blocks)
{
    const struct prim *prim = launch->prim;
    int64_t rows = prim_extent(prim, ROLE_ROW), depth = prim_extent(prim, ROLE_SERIAL);
    int64_t row_blocks = divide_up(rows, (int64_t)tile.rows * tile.down);
    launch->lane_dim = prim_last_dim(prim, ROLE_COLUMN);
    launch->items = prim_extent(prim, ROLE_OUTER) * row_blocks * column_blocks(prim, tile) *
                    tile.down * tile.across * tile.deep;
    launch->item_work =
        (2 * depth * (tile.rows + 6) / tile.deep + tile.rows * element_work(prim, ROOT_RESULT)) *
        tile.vec4s * LANES;
    define_runs(launch, false);
    define_constant(launch, "TILE_ROWS", tile.rows);
    define_constant(launch, "TILE_VEC4S", tile.vec4s);
    define_rows(launch, "EACH_ROW", 0, tile.rows);
    define_rows(launch, "LATER_ROWS", 4, tile.rows);
    define_constant(launch, "DOWN", tile.down);
    define_constant(launch, "ACROSS", tile.across);
    define_constant(launch, "DEEP", tile.deep);
    WRITE_HEAD(launch, "#define COLUMN at%d\n", launch->lane_dim);
    define_uniform(launch, "ROWS", rows);
    define_uniform(launch, "COLUMNS", prim_extent(prim, ROLE_COLUMN));
    define_uniform(launch, "ROW_BLOCKS", row_blocks);
    define_uniform(launch, "STRIPE_BLOCKS", stripe_blocks);
    define_uniform(launch, "STRIPES", column_blocks(prim, tile) / stripe_blocks);
    define_uniform(launch, "PANEL", prim->panel);
}
