/*
 * Chooses how a kernel shares out its work. The choice rests on one request's shapes alone, so a
 * result is the same to the bit in any batch.
 */
#include <stdlib.h>

#include "lower/element.h"
#include "plan/kernel.h"
#include "proto/util/size.h"

enum {
    ACCESS_COST = 8, /* Of a load or a store, in additions. */
    LARGEST_UNROLLED_WINDOW = 5,
    COSTLIEST_STRIP_EPILOGUE = 64, /* Each result of a strip has its own copy. */
    LARGEST_TEAM = 32,
    FEW_ITEMS = 4096, /* Fewer invocations leave most of a GPU idle. */
    SHORTEST_STAGED_LINE = 16,
    MOST_TURNS = 128,
    TERMS_IN_TURNS = 256,
    GROUPS_BEFORE_TURNS = 64, /* Enough for every core. */
    IN_STEP_GROUP = 128,
    PAGE_ELEMENTS = 1024,
};

static void define_uniform(struct kernel *kernel, const char *name, int64_t value)
{
    WRITE_HEAD(kernel, "#define %s %s\n", name, uniform(kernel, value).text);
}

static int64_t extent_of(const struct prim *prim, int dim)
{
    return dim == NO_DIM ? 1 : prim->dims[dim].extent;
}

static int64_t element_work(const struct prim *prim, enum root root)
{
    return root_cost(prim, root) + (int64_t)ACCESS_COST * prim_bindings(prim);
}

/* The invocations that the outer dimensions need. */
static int64_t outer_items(const struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int64_t count = 1;
    for (int dim = 0; dim <= prim_last_dim(prim, ROLE_OUTER); dim++)
        count *= divide_up(prim->dims[dim].extent, step_along(kernel, dim));
    return count;
}

/* Starting an invocation costs llvmpipe as much as a short item does, so there each takes many. */
static void choose_turns(struct kernel *kernel)
{
    if (kernel->planner->limits->lanes == 0) {
        WRITE_HEAD(kernel, "#define TURNS 1\n");
        return;
    }
    kernel->group_size = kernel->planner->limits->lanes;
    int64_t spare = kernel->items / kernel->group_size / GROUPS_BEFORE_TURNS;
    int64_t short_enough =
        prim_loops(kernel->prim) ? 0 : TERMS_IN_TURNS / prim_extent(kernel->prim, ROLE_SERIAL);
    kernel->turns = (int)MIN(MIN(spare, short_enough) + 1, MOST_TURNS);
    define_uniform(kernel, "TURNS", kernel->turns);
}

/* Lanes repeat the code, which for float64 is long. The folds' kernels need GLSL's own vectors. */
static bool can_have_lanes(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (prim->exprs[i].dtype == DTYPE_FLOAT64)
            return false;
    return !prim_loops(prim) && (prim->kind == PRIM_MAP || !dtype_is_wide(prim->fold_dtype));
}

static void choose_map(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    if (can_have_lanes(prim))
        kernel->lane_dim = prim_last_dim(prim, ROLE_OUTER);
    kernel->name = "map";
    kernel->group_size = kernel->planner->limits->group_size;
    kernel->items = outer_items(kernel);
    kernel->item_work = element_work(prim, ROOT_RESULT) * prim_size(prim) / kernel->items;
    choose_turns(kernel);
}

/* Whether a root reads memory along a dimension with this stride, or with any if it is 0. */
static bool reads_along(const struct prim *prim, enum root root, int dim, int64_t stride)
{
    bool reached[MAX_EXPRS];
    prim_reach(prim, prim->roots[root], reached);
    for (int i = 0; i < prim->expr_count; i++) {
        int64_t own = prim->exprs[i].view.strides[dim];
        if (reached[i] && expr_reads(&prim->exprs[i]) && (stride ? own == stride : own != 0))
            return true;
    }
    return false;
}

static bool suits_lanes(const struct prim *prim, int dim)
{
    return can_have_lanes(prim) && extent_of(prim, dim) % LANES == 0 &&
           reads_along(prim, ROOT_TERM, dim, 1) && !reads_along(prim, ROOT_KEY, dim, 0);
}

static bool is_small_window(const struct prim *prim)
{
    int64_t length = extent_of(prim, prim_last_dim(prim, ROLE_SERIAL));
    int64_t runs = prim_extent(prim, ROLE_SERIAL) / length;
    return prim->kind == PRIM_REDUCE && runs > 1 && MAX(runs, length) <= LARGEST_UNROLLED_WINDOW;
}

/* The serial dimensions are walked as RUNS runs along the last of them. */
static void define_runs(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    WRITE_HEAD(kernel, "#define INNER at%d\n", inner == NO_DIM ? prim->rank : inner);
    int64_t length = extent_of(prim, inner), runs = prim_extent(prim, ROLE_SERIAL) / length;
    /* The sides of a small window are structure: a model has few, and their loops unroll. */
    if (is_small_window(prim)) {
        WRITE_HEAD(kernel, "#define RUN_LENGTH %d\n#define RUNS %d\n", (int)length, (int)runs);
        return;
    }
    define_uniform(kernel, "RUN_LENGTH", length);
    define_uniform(kernel, "RUNS", runs);
}

static bool folds_together(const struct kernel *kernel, enum choice choice)
{
    return kernel->planner->limits->variants.of[choice] == FOLDING_SHARED;
}

/* Whether an invocation that walked its line alone would read apart from its neighbours. */
static bool lines_lie_along_memory(const struct prim *prim)
{
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    return inner != NO_DIM &&
           (reads_along(prim, ROOT_TERM, inner, 1) || reads_along(prim, ROOT_TERM, inner, -1));
}

/* A power of two, whose members have at least two steps each. */
static int team_size(const struct kernel *kernel, int64_t steps)
{
    int team = 1;
    if (lines_lie_along_memory(kernel->prim) || outer_items(kernel) < FEW_ITEMS)
        while (team < LARGEST_TEAM && INT64_C(4) * team <= steps)
            team *= 2;
    return team;
}

/* Compilers load a strip's inputs and weights all at once. They may have half of the registers. */
static bool strip_fits(const struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int64_t taps = prim_extent(prim, ROLE_SERIAL);
    int64_t runs = taps / extent_of(prim, prim_last_dim(prim, ROLE_SERIAL));
    return LANES * (2 * taps + (STRIP - 1) * runs) <= kernel->planner->limits->registers / 2;
}

/* Neighbouring windows share their weights, and often most of their input. */
static void choose_strip(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int dim = prim_last_dim(prim, ROLE_OUTER) - 1;
    if (dim < 0 || kernel->lane_dim != dim + 1 || prim->dims[dim].extent < STRIP ||
        root_cost(prim, ROOT_RESULT) > COSTLIEST_STRIP_EPILOGUE || !strip_fits(kernel))
        return;
    kernel->strip_dim = dim;
    WRITE_HEAD(kernel, "#define ALONG_STRIP at%d\n", dim);
    define_uniform(kernel, "LAST_STRIP", prim->dims[dim].extent - STRIP);
}

static void choose_reduce(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    bool along_run = suits_lanes(prim, inner);
    bool teams = folds_together(kernel, CHOICE_REDUCE) && !is_small_window(prim);
    if (along_run)
        kernel->lane_dim = inner;
    if (is_small_window(prim))
        choose_strip(kernel);
    kernel->name = "reduce";
    kernel->items = outer_items(kernel);
    WRITE_HEAD(kernel, "#define LANES_ALONG_RUN %d\n#define TEAMS %d\n", along_run, teams);
    if (!teams) {
        choose_turns(kernel);
        return;
    }
    int team = team_size(kernel, extent_of(prim, inner) / (along_run ? LANES : 1));
    kernel->items *= team;
    define_uniform(kernel, "TEAM_BITS", __builtin_ctz((unsigned)team));
}

/*
 * llvmpipe runs a few invocations to their end before it starts the next, which on lines that cross
 * a page at each step defeats the processor's caches. Large groups need to be enough for all cores.
 */
static bool gains_from_keeping_in_step(const struct kernel *kernel, int inner)
{
    const struct device_limits *limits = kernel->planner->limits;
    return limits->cores > 0 && kernel->items >= (int64_t)limits->cores * IN_STEP_GROUP &&
           inner != NO_DIM && llabs(kernel->prim->out.strides[inner]) >= PAGE_ELEMENTS / 2;
}

static void choose_scan(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    bool keyed = prim->roots[ROOT_KEY] != NO_EXPR;
    bool along_memory = !keyed && kernel->lane_dim == NO_DIM && can_have_lanes(prim) &&
                        lines_lie_along_memory(prim);
    bool staged = along_memory && folds_together(kernel, CHOICE_SCAN) &&
                  extent_of(prim, inner) >= SHORTEST_STAGED_LINE;
    bool along_run = along_memory && !staged && extent_of(prim, inner) % LANES == 0;
    if (along_run)
        kernel->lane_dim = inner;
    kernel->name = staged ? "scan_shared" : "scan";
    kernel->items = outer_items(kernel);
    bool in_step = !staged && gains_from_keeping_in_step(kernel, inner);
    if (in_step)
        kernel->group_size = IN_STEP_GROUP;
    WRITE_HEAD(kernel, "#define EXCLUSIVE %d\n#define KEYED %d\n", prim->exclusive, keyed);
    WRITE_HEAD(kernel, "#define LANES_ALONG_RUN %d\n#define IN_STEP %d\n", along_run, in_step);
}

static void choose_fold(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    int outer = prim_last_dim(prim, ROLE_OUTER);
    if (suits_lanes(prim, outer))
        kernel->lane_dim = outer;
    kernel->group_size = kernel->planner->limits->fold_group_size;
    if (prim->kind == PRIM_REDUCE)
        choose_reduce(kernel);
    else
        choose_scan(kernel);
    kernel->item_work = element_work(prim, ROOT_TERM) * prim_size(prim) / kernel->items;
    define_runs(kernel);
}

/* How a matmul's results are shared out. */
struct tiles {
    const char *name;
    int group_size;
    int rows, quads;  /* That an invocation keeps. */
    int down, across; /* Invocations that work on one block of results, */
    int deep;         /* times those that split its depth. */
};

static struct tiles register_tiles(const struct prim *prim, int64_t rows)
{
    int group_size = prim->tiling == TILING_REGISTERS_WIDE ? 16 : 64;
    int tile_rows = rows == 1 ? 1 : prim->tile_rows, quads = (int)prim->tile_columns / LANES;
    return (struct tiles){"matmul", group_size, tile_rows, quads, 1, 1, 1};
}

/* Defines a macro that applies another to each row of a tile from `first` on. */
static void define_rows(struct kernel *kernel, const char *name, int first, int rows)
{
    WRITE_HEAD(kernel, "#define %s(F)", name);
    for (int row = first; row < rows; row++)
        WRITE_HEAD(kernel, " F(%d)", row);
    WRITE_HEAD(kernel, "\n");
}

/* llvmpipe goes through items in order, and so can keep a panel of a large right side in cache. */
static int64_t blocks_in_stripe(const struct prim *prim, int64_t column_blocks)
{
    int64_t in_panel = prim->panel / prim->tile_columns;
    bool by_panel = prim->tiling == TILING_REGISTERS_WIDE && column_blocks % in_panel == 0 &&
                    in_panel > 4 && prim_extent(prim, ROLE_COLUMN) > prim_extent(prim, ROLE_ROW);
    return by_panel ? in_panel : column_blocks;
}

static struct tiles choose_tiles(const struct prim *prim)
{
    int64_t rows = prim_extent(prim, ROLE_ROW), columns = prim_extent(prim, ROLE_COLUMN);
    int64_t depth = prim_extent(prim, ROLE_SERIAL);
    bool one_run = depth == extent_of(prim, prim_last_dim(prim, ROLE_SERIAL));
    if (prim->tiling != TILING_REGISTERS_WIDE && rows <= 4 && depth >= 128 && one_run)
        return (struct tiles){"matvec", 128, 1, 1, 1, 16, 8};
    if (prim->tiling >= TILING_REGISTERS || rows < 16 || columns <= 16)
        return register_tiles(prim, rows);
    if (columns <= 32)
        return (struct tiles){"matmul_shared", 128, 4, 1, 16, 8, 1};
    int quads = prim->tiling == TILING_SHARED_WIDE && columns > 64 ? 2 : 1;
    return (struct tiles){"matmul_shared", 128, 8, quads, 8, 16, 1};
}

/* llvmpipe gives each thread an equal share of the groups, however fast its core is. */
static void choose_dealing(struct kernel *kernel)
{
    const struct device_limits *limits = kernel->planner->limits;
    kernel->deals_items = limits->cores > 1 && kernel->prim->tiling == TILING_REGISTERS_WIDE;
    if (!kernel->deals_items)
        return;
    kernel->group_size = limits->lanes;
    WRITE_HEAD(kernel, "#define DEALS_ITEMS\n");
}

static void choose_matmul(struct kernel *kernel)
{
    const struct prim *prim = kernel->prim;
    struct tiles tiles = choose_tiles(prim);
    int64_t rows = prim_extent(prim, ROLE_ROW), columns = prim_extent(prim, ROLE_COLUMN);
    int64_t tile_columns = (int64_t)tiles.quads * LANES, depth = prim_extent(prim, ROLE_SERIAL);
    int64_t row_blocks = divide_up(rows, (int64_t)tiles.rows * tiles.down);
    int64_t column_blocks = divide_up(columns, tile_columns * tiles.across);
    kernel->name = tiles.name;
    kernel->lane_dim = prim_last_dim(prim, ROLE_COLUMN);
    kernel->group_size = tiles.group_size;
    choose_dealing(kernel);
    kernel->items = prim_extent(prim, ROLE_OUTER) * row_blocks * column_blocks * tiles.down *
                    tiles.across * tiles.deep;
    kernel->item_work = tile_columns * (2 * depth * (tiles.rows + 6) / tiles.deep +
                                        tiles.rows * element_work(prim, ROOT_RESULT));
    define_runs(kernel);
    WRITE_HEAD(kernel, "#define TILE_ROWS %d\n#define TILE_QUADS %d\n", tiles.rows, tiles.quads);
    define_rows(kernel, "EACH_ROW", 0, tiles.rows);
    define_rows(kernel, "LATER_ROWS", 4, tiles.rows);
    WRITE_HEAD(kernel, "#define DOWN %d\n#define ACROSS %d\n#define DEEP %d\n", tiles.down,
               tiles.across, tiles.deep);
    WRITE_HEAD(kernel, "#define COLUMN at%d\n", kernel->lane_dim);
    define_uniform(kernel, "ROWS", rows);
    define_uniform(kernel, "COLUMNS", columns);
    define_uniform(kernel, "ROW_BLOCKS", row_blocks);
    int64_t stripe_blocks = blocks_in_stripe(prim, column_blocks);
    define_uniform(kernel, "STRIPE_BLOCKS", stripe_blocks);
    define_uniform(kernel, "STRIPES", column_blocks / stripe_blocks);
    define_uniform(kernel, "PANEL", prim->panel);
}

void choose_variant(struct kernel *kernel)
{
    kernel->lane_dim = kernel->strip_dim = NO_DIM;
    kernel->turns = 1;
    if (kernel->prim->kind == PRIM_MAP)
        choose_map(kernel);
    else if (kernel->prim->kind == PRIM_MATMUL)
        choose_matmul(kernel);
    else
        choose_fold(kernel);
    WRITE_HEAD(kernel, "#define GROUP_SIZE %d\n", kernel->group_size);
    define_uniform(kernel, "ITEMS", kernel->items);
    define_uniform(kernel, "ZERO", 0);
}
