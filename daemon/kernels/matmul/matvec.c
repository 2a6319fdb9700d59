/* One row times a coded matrix, as when a language model writes a token. */
#include "kernels/matmul/pack.h"
#include "kernels/matmul/tile.h"

enum {
    FEWEST_CHUNKS = 4 /* For each part of a split depth, so that all have about as many. */
};

static bool is_wide(const struct prim *prim, const struct device_limits *limits)
{
    return tiling_for(prim, limits) == TILING_REGISTERS_WIDE;
}

static int word_steps(const struct prim *prim)
{
    return MAX(32 / prim->coding->fields[FIELD_CODES].bits, LANES);
}

/* The most steps that are sure to lie in one block. */
static int longest_chunk(const struct prim *prim)
{
    int64_t bits = LONGEST_CHUNK | prim_extent(prim, ROLE_SERIAL) | prim->coding->block;
    return (int)(bits & -bits);
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    (void)limits;
    return prim->coding && prim_extent(prim, ROLE_ROW) == 1 && run_count(prim) == 1 &&
           prim->exprs[prim->roots[ROOT_LEFT]].op == OP_LOAD &&
           longest_chunk(prim) >= word_steps(prim);
}

static int tile_vec4s(const struct prim *prim, const struct device_limits *limits)
{
    return is_wide(prim, limits) ? wide_tile_vec4s(prim) : 1;
}

/* As for more rows, so that a prompt's plan and a token's share their weights. */
static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    if (is_wide(prim, limits)) {
        pack_for_wide_tiles(lowering, prim, (int64_t)wide_tile_vec4s(prim) * LANES);
        chain_depth(lowering, prim, DEEPEST_WIDE);
    } else {
        pack_for_groups(lowering, prim);
        chain_depth(lowering, prim, deepest_block(split_tile(prim, limits)));
    }
}

static void launch_matvec(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int chunk = longest_chunk(prim);
    if (is_wide(prim, launch->limits)) {
        struct tile tile = {1, tile_vec4s(prim, launch->limits), 1, 1, 1};
        launch->group_size = 16;
        deal_tiles(launch);
        launch_tiles(launch, tile, column_blocks(prim, tile));
    } else {
        struct tile tile = split_tile(prim, launch->limits);
        while (chunk > word_steps(prim) && run_length(prim) / chunk / tile.deep < FEWEST_CHUNKS)
            chunk /= 2;
        launch_blocks(launch, tile);
    }
    define_uniform(launch, "CHUNK", chunk);
}

const struct kernel matvec_kernel = {
    "matvec", PRIM_MATMUL, suits, launch_matvec, "tile", lay_out, tile_vec4s,
};
