/* Folds of windows that overlap along a row: pools and depthwise convolutions of any size. */
#include "kernels/fold/fold.h"

enum {
    USUAL_STRIP = 4,
    REGISTERS_FOR_FOUR_VEC4S = 96, /* As many totals and inputs, a weight, and their addresses. */
    LONG_RUN = 8,
    LONGEST_LINE = 32, /* Mesa unrolls no longer loop. */
};

/* A term is `input`, or that times a `weight` that is the same for all of a strip. */
struct slide {
    int input, weight;
    int dim;        /* One step along which moves the input as far as */
    int64_t stride; /* this many along a run. */
};

/* The stride by which all that an expression reads slides along `dim`, or 0. */
static int64_t stride_along(const struct prim *prim, int input, int dim)
{
    bool reached[MAX_EXPRS];
    prim_reach(prim, input, reached);
    int64_t stride = 0;
    for (int i = 0; i < prim->expr_count; i++) {
        const int64_t *strides = prim->exprs[i].view.strides;
        int64_t tap = strides[prim->rank - 1];
        if (!reached[i] || !expr_reads(&prim->exprs[i]) || (tap == 0 && strides[dim] == 0))
            continue;
        if (stride == 0 && tap != 0)
            stride = strides[dim] / tap;
        if (stride < 1 || strides[dim] != stride * tap)
            return 0;
    }
    return stride;
}

static bool find_slide(const struct prim *prim, struct slide *slide)
{
    const struct expr *term = &prim->exprs[prim->roots[ROOT_TERM]];
    *slide = (struct slide){prim->roots[ROOT_TERM], NO_EXPR};
    if (prim->fold == OP_ADD && term->op == OP_MUL && term->args[0] != term->args[1] &&
        expr_reads(&prim->exprs[term->args[0]]) && prim->exprs[term->args[1]].op == OP_LOAD)
        *slide = (struct slide){term->args[0], term->args[1]};
    for (slide->dim = prim_last_dim(prim, ROLE_OUTER); slide->dim >= 0; slide->dim--) {
        slide->stride = stride_along(prim, slide->input, slide->dim);
        if (slide->stride > 0 && slide->stride < run_length(prim) &&
            prim->dims[slide->dim].extent >= USUAL_STRIP &&
            (slide->weight == NO_EXPR || prim->exprs[slide->weight].view.strides[slide->dim] == 0))
            return true;
    }
    return false;
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    (void)limits;
    struct slide slide;
    return can_have_lanes(prim) && run_length(prim) > 1 && find_slide(prim, &slide);
}

/* Longer strips load less for each result, but a GPU needs its registers and many invocations. */
static int strip_length(const struct launch *launch, int64_t extent)
{
    bool on_host = launch->limits->lanes > 0, scalar = launch->lane_dim == NO_DIM;
    if (!scalar && launch->limits->registers < REGISTERS_FOR_FOUR_VEC4S)
        return 2;
    if (!on_host)
        return scalar && extent >= 8 ? 8 : USUAL_STRIP;
    if (run_length(launch->prim) >= LONG_RUN && extent >= 64)
        return 16;
    if (extent % 7 == 0 && extent % 8 != 0) /* Most networks for pictures end in 7 × 7 maps. */
        return 7;
    return extent % 8 == 0 || extent >= 32 ? 8 : USUAL_STRIP;
}

/* A run's inputs, weights and totals may have half of the registers. */
static bool fits_registers(const struct launch *launch, int64_t line)
{
    int64_t run = run_length(launch->prim), width = launch->lane_dim == NO_DIM ? 1 : LANES;
    return line <= LONGEST_LINE &&
           width * (line + run + launch->strip) <= launch->limits->registers / 2;
}

static void define_size(struct launch *launch, const char *name, int64_t size, bool unroll)
{
    if (unroll)
        define_constant(launch, name, (int)size);
    else
        define_uniform(launch, name, size);
}

static void launch_window(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    struct slide slide;
    find_slide(prim, &slide);
    begin_fold(launch);
    /* A GPU would load ragged lanes one by one, and does better with a longer strip. */
    if (launch->lane_dim == slide.dim ||
        (launch->limits->lanes == 0 && dim_extent(prim, launch->lane_dim) % LANES != 0))
        launch->lane_dim = NO_DIM;
    int64_t extent = prim->dims[slide.dim].extent;
    launch->strip_dim = slide.dim;
    launch->strip = strip_length(launch, extent);
    launch->parts[launch->part_count++] = slide.input;
    if (slide.weight != NO_EXPR)
        launch->parts[launch->part_count++] = slide.weight;
    launch->items = outer_items(launch);
    launch->item_work = element_work(prim, ROOT_TERM) * prim_size(prim) / launch->items;
    coarsen(launch);

    int64_t line = (launch->strip - 1) * slide.stride + run_length(prim);
    bool unroll = fits_registers(launch, line);
    if (unroll)
        define_constant(launch, "LINE", (int)line);
    WRITE_HEAD(launch, "#define ALONG_STRIP at%d\n#define INNER at%d\n", slide.dim, prim->rank - 1);
    define_constant(launch, "STRIP", launch->strip);
    define_constant(launch, "WEIGHTED", slide.weight != NO_EXPR);
    define_constant(launch, "BY_RANK", prim->fold == OP_MAX && dtype_is_float(prim->fold_dtype));
    define_size(launch, "RUN_LENGTH", run_length(prim), unroll);
    define_size(launch, "STRIDE", slide.stride, unroll);
    define_uniform(launch, "RUNS", run_count(prim));
    define_uniform(launch, "LAST_STRIP", extent - launch->strip);
}

const struct kernel window_kernel = {"window", PRIM_REDUCE, suits, launch_window};
