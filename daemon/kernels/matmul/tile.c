#include "kernels/matmul/tile.h"

#include "kernels/matmul/coded.h"
#include "proto/util/size.h"

enum {
    REGISTERS_FOR_FOUR_ROWS = 64,
    /* The flops of an invocation below which starting another costs more than it saves. */
    SMALL_SHARE = 2048,
    MOST_THIN_ROWS = 64,
    ROWS_IN_PASS = 4, /* Of the tiles whose parts are added up together. */
    WIDEST_BLOCK = 8, /* Of a split product, in vec4s: a line of the cache. */
    SMALLEST_GROUP = 64,
    USUAL_GROUP = 128,
};

enum tiling tiling_for(const struct prim *prim, const struct device_limits *limits)
{
    int thin = limits->variants.of[prim->convolves ? CHOICE_THIN_CONVOLUTION : CHOICE_THIN_MATMUL];
    if (thin != THIN_AS_OTHERS && prim_extent(prim, ROLE_ROW) <= MOST_THIN_ROWS)
        return (enum tiling)(thin - 1);
    return limits->variants.of[prim->convolves ? CHOICE_CONVOLUTION : CHOICE_MATMUL];
}

int vec4s_in_registers(const struct prim *prim, const struct device_limits *limits)
{
    (void)prim;
    return has_few_registers(limits) ? 1 : 2;
}

int wide_tile_vec4s(const struct prim *prim)
{
    return prim_extent(prim, ROLE_COLUMN) > 8 ? 4 : 2;
}

struct tile small_tile(const struct prim *prim, const struct device_limits *limits)
{
    int most = limits->registers < REGISTERS_FOR_FOUR_ROWS ? 3 : 4;
    if (most == 3 && prim->coding && dtype_is_float(prim->coding->fields[FIELD_CODES].dtype))
        most = 2; /* Widening floats takes a row's registers. */
    int rows = prim_extent(prim, ROLE_ROW) == 1 ? 1 : most;
    return (struct tile){rows, vec4s_in_registers(prim, limits), 1, 1, 1};
}

int64_t block_rows(struct tile tile)
{
    return (int64_t)tile.rows * tile.down;
}

int64_t block_columns(struct tile tile)
{
    return (int64_t)tile.vec4s * LANES * tile.across;
}

int64_t row_blocks(const struct prim *prim, struct tile tile)
{
    return divide_up(prim_extent(prim, ROLE_ROW), block_rows(tile));
}

int64_t column_blocks(const struct prim *prim, struct tile tile)
{
    return divide_up(prim_extent(prim, ROLE_COLUMN), block_columns(tile));
}

int64_t deepest_block(struct tile tile)
{
    return MOST_GROUP_PRODUCTS / (block_rows(tile) * block_columns(tile));
}

static int64_t invocations(const struct prim *prim, struct tile tile)
{
    return prim_extent(prim, ROLE_OUTER) * row_blocks(prim, tile) * column_blocks(prim, tile) *
           tile.down * tile.across * tile.deep;
}

bool tile_fills_device(const struct prim *prim, struct tile tile,
                       const struct device_limits *limits)
{
    int64_t each_result = 2 * prim_extent(prim, ROLE_SERIAL) + root_cost(prim, ROOT_RESULT);
    return invocations(prim, tile) >= limits->invocations ||
           each_result * tile.rows * tile.vec4s * LANES / tile.deep <= SMALL_SHARE;
}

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

struct tile split_tile(const struct prim *prim, const struct device_limits *limits)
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

/* The vec4s of a stage's operands, or of the parts of sums that later take their place. */
static int shared_vec4s(struct tile tile)
{
    int operands = (int)(block_rows(tile) + block_columns(tile)) * tile.stage / LANES;
    int parts = tile.down * tile.across * tile.deep * MIN(tile.rows, ROWS_IN_PASS);
    return MAX(operands, tile.deep > 1 ? parts : 0);
}

/* With the steps past the depth's end. */
static int64_t invocation_work(const struct prim *prim, struct tile tile)
{
    int64_t depth = round_up(prim_extent(prim, ROLE_SERIAL), MAX(tile.stage, LANES * tile.deep));
    int64_t each_column =
        2 * depth * (tile.rows + LOAD_ROWS) + tile.rows * element_work(prim, ROOT_RESULT);
    return each_column * tile.vec4s * LANES / tile.deep;
}

/* Defines a macro that applies another to each row of a tile from `first` on. */
static void define_rows(struct launch *launch, const char *name, int first, int rows)
{
    WRITE_HEAD(launch, "#define %s(F)", name);
    for (int row = first; row < rows; row++)
        WRITE_HEAD(launch, " F(%d)", row);
    WRITE_HEAD(launch, "\n");
}

/* With the width known, a GPU loads four steps of RIGHT from one address. */
static void define_panel(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    bool usual = (prim->panel & (prim->panel - 1)) == 0;
    if (usual && tiling_for(prim, launch->limits) != TILING_REGISTERS_WIDE)
        WRITE_HEAD(launch, "#define PANEL %d\n#define OVER_PANEL(n) int(uint(n) / uint(PANEL))\n",
                   (int)prim->panel);
    else
        define_divisor(launch, "PANEL", prim->panel);
}

/* llvmpipe gives each thread an equal share of the groups, however fast its core is. */
void deal_tiles(struct launch *launch)
{
    launch->deals_items = launch->limits->cores > 1;
    if (!launch->deals_items)
        return;
    launch->group_size = launch->limits->lanes;
    WRITE_HEAD(launch, "#define DEALS_ITEMS\n");
}

void launch_tiles(struct launch *launch, struct tile tile, int64_t stripe_blocks)
{
    const struct prim *prim = launch->prim;
    launch->lane_dim = prim_last_dim(prim, ROLE_COLUMN);
    launch->items = invocations(prim, tile);
    launch->item_work = invocation_work(prim, tile);
    define_uniform(launch, "RUNS", run_count(prim));
    define_divisor(launch, "RUN_LENGTH", run_length(prim));
    define_constant(launch, "TILE_ROWS", tile.rows);
    define_constant(launch, "TILE_VEC4S", tile.vec4s);
    define_rows(launch, "EACH_ROW", 0, tile.rows);
    define_rows(launch, "LATER_ROWS", 4, tile.rows);
    define_constant(launch, "DOWN", tile.down);
    define_constant(launch, "ACROSS", tile.across);
    define_constant(launch, "DEEP", tile.deep);
    define_constant(launch, "STAGE", tile.stage);
    define_constant(launch, "SHARED_VEC4S", shared_vec4s(tile));
    WRITE_HEAD(launch, "#define COLUMN at%d\n", launch->lane_dim);
    define_uniform(launch, "ROWS", prim_extent(prim, ROLE_ROW));
    define_uniform(launch, "COLUMNS", prim_extent(prim, ROLE_COLUMN));
    define_divisor(launch, "ROW_BLOCKS", row_blocks(prim, tile));
    define_divisor(launch, "STRIPE_BLOCKS", stripe_blocks);
    define_divisor(launch, "STRIPES", column_blocks(prim, tile) / stripe_blocks);
    define_constant(launch, "FEW_REGISTERS", has_few_registers(launch->limits));
    define_panel(launch);
    define_coding(launch);
}

void launch_blocks(struct launch *launch, struct tile tile)
{
    launch->group_size = tile.down * tile.across * tile.deep;
    launch_tiles(launch, tile, column_blocks(launch->prim, tile));
}
