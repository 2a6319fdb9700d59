/* Attention whose heads are no wider than a group can cover. */
#include "kernels/common/loops.h"
#include "lower/build.h"
#include "proto/util/size.h"

enum {
    TILE_KEYS = 4, /* Keys that an invocation scores at a time. */
    REGISTERS_FOR_FOUR_ROWS = 96,
    WIDEST_HEAD = 256,
    MOST_KEYS = 32768,     /* An invocation's loops turn about once for each. */
    COSTLIEST_SCORE = 120, /* Each of a tile's rows has its own copy. */
    SMALLEST_GROUP = 64,
    LARGEST_GROUP = 128,
    LONGEST_UNSPLIT = 1 << 17,
    ENOUGH_ITEMS = 8192,
    /* On llvmpipe the matmul kernel is faster, until the scores take too much memory. But it
     * cannot stop at a cache's filled length. */
    MOST_STORED_SCORES = 1 << 25,
};

static int64_t depth_of(const struct prim *prim)
{
    return prim->exprs[prim->roots[ROOT_KEYS]].view.span;
}

static int64_t head_width(const struct prim *prim)
{
    return MAX(depth_of(prim), prim_extent(prim, ROLE_COLUMN));
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    int64_t scores = prim_size(prim) / prim_extent(prim, ROLE_COLUMN);
    return prim->rank <= MAX_RANK && head_width(prim) <= WIDEST_HEAD &&
           prim_extent(prim, ROLE_SERIAL) <= MOST_KEYS &&
           root_cost(prim, ROOT_TERM) <= COSTLIEST_SCORE &&
           (limits->variants.of[CHOICE_MATMUL] != TILING_REGISTERS_WIDE ||
            scores > MOST_STORED_SCORES || prim->roots[ROOT_FILLED] != NO_EXPR);
}

/* Has a factor lie in aligned vec4s along one dimension, or with NO_DIM along its span. */
static void align(struct lowering *lowering, struct prim *prim, enum root root, int along)
{
    struct expr *load = &prim->exprs[prim->roots[root]];
    struct view *view = &load->view;
    struct value x = {lowering, load->dtype, .view = {view->storage, view->offset}};
    int dims[MAX_RANK], rank = 0;
    for (int dim = 0; dim < prim->rank; dim++) {
        if (dim == along || view->strides[dim] == 0)
            continue;
        dims[rank] = dim;
        x.shape.dims[rank] = prim->dims[dim].extent;
        x.view.strides[rank++] = view->strides[dim];
    }
    x.shape.dims[rank] = along == NO_DIM ? view->span : prim->dims[along].extent;
    x.view.strides[rank] = along == NO_DIM ? view->step : view->strides[along];
    x.shape.rank = rank + 1;

    const struct value *aligned = value_in_vec4s(&x);
    *view = (struct view){aligned->view.storage, aligned->view.offset};
    for (int i = 0; i < rank; i++)
        view->strides[dims[i]] = aligned->view.strides[i];
    if (along == NO_DIM)
        view->span = aligned->shape.dims[rank];
    *(along == NO_DIM ? &view->step : &view->strides[along]) = 1;
}

static void lay_out(struct lowering *lowering, struct prim *prim,
                    const struct device_limits *limits)
{
    (void)limits;
    align(lowering, prim, ROOT_LEFT, NO_DIM);
    align(lowering, prim, ROOT_KEYS, NO_DIM);
    align(lowering, prim, ROOT_RIGHT, prim_last_dim(prim, ROLE_COLUMN));
    prim->panel = WIDEST_HEAD; /* So that the columns are never cut. */
}

static int one_epilogue(const struct prim *prim, const struct device_limits *limits)
{
    (void)prim;
    (void)limits;
    return 1;
}

/* From one key to the next, in vec4s. */
static int64_t pitch_of(const struct prim *prim, enum root root)
{
    return prim->exprs[prim->roots[root]].view.strides[prim->rank - 1] / LANES;
}

static void launch_attention(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int64_t rows = prim_extent(prim, ROLE_ROW), keys = prim_extent(prim, ROLE_SERIAL);
    int tile_rows = rows > 2 && launch->limits->registers >= REGISTERS_FOR_FOUR_ROWS ? 4 : 2;
    int64_t tiles = prim_extent(prim, ROLE_OUTER) * divide_up(rows, tile_rows);
    int cluster = 4, splits = 1;
    while ((int64_t)cluster * LANES < head_width(prim))
        cluster *= 2;
    bool on_host = launch->limits->lanes > 0; /* Whose few cores gain nothing from larger groups. */
    /* A slice cannot end within a group, so a long one shares out its keys too. */
    bool is_long = keys * head_width(prim) > LONGEST_UNSPLIT;
    while (!on_host && cluster * splits < LARGEST_GROUP &&
           (is_long || tiles * cluster * splits < ENOUGH_ITEMS) &&
           (int64_t)cluster * splits * TILE_KEYS < keys)
        splits *= 2;
    int64_t rounds = divide_up(keys, (int64_t)cluster * splits * TILE_KEYS);

    launch->lane_dim = prim_last_dim(prim, ROLE_COLUMN);
    launch->group_size = MAX(cluster * splits, on_host ? launch->limits->lanes : SMALLEST_GROUP);
    launch->items = tiles * cluster * splits;
    launch->item_work =
        rounds * tile_rows * TILE_KEYS *
        (6 * depth_of(prim) + (int64_t)6 * LANES * cluster + element_work(prim, ROOT_TERM));
    WRITE_HEAD(launch, "#define COLUMN at%d\n#define KEY at%d\n", launch->lane_dim, prim->rank - 1);
    define_constant(launch, "TILE_ROWS", tile_rows);
    define_constant(launch, "CLUSTER", cluster);
    define_constant(launch, "STOPS_EARLY", prim->roots[ROOT_FILLED] != NO_EXPR);
    define_constant(launch, "MASKED_ROWS_ARE_ZERO", prim->undefined_rows != ROWS_STAY_NAN);
    define_constant(launch, "NAN_ROWS_ARE_ZERO", prim->undefined_rows == ROWS_ZERO);
    define_uniform(launch, "SPLIT_BITS", __builtin_ctz((unsigned)splits));
    define_uniform(launch, "ROWS", rows);
    define_uniform(launch, "ROW_TILES", divide_up(rows, tile_rows));
    define_uniform(launch, "COLUMNS", prim_extent(prim, ROLE_COLUMN));
    define_uniform(launch, "KEYS", keys);
    define_uniform(launch, "DEPTH_VEC4S", depth_of(prim) / LANES);
    define_uniform(launch, "KEY_PITCH", pitch_of(prim, ROOT_KEYS));
    define_uniform(launch, "VALUE_PITCH", pitch_of(prim, ROOT_RIGHT));
}

const struct kernel attention_kernel = {
    "attention", PRIM_ATTENTION, suits, launch_attention, NULL, lay_out, one_epilogue,
};
