/* Any reduction. */
#include "kernels/fold/fold.h"

enum {
    LARGEST_UNROLLED_WINDOW = 5,
    LARGEST_CLUSTER = 32,
    FEW_ITEMS = 4096, /* Fewer invocations leave most of a GPU idle. */
};

/* The sides of a small window are structure: a model has few, and their loops unroll. */
static bool is_small_window(const struct prim *prim)
{
    return run_count(prim) > 1 && MAX(run_count(prim), run_length(prim)) <= LARGEST_UNROLLED_WINDOW;
}

/* A power of two, whose members have at least two steps each. */
static int cluster_size(const struct launch *launch, int64_t steps)
{
    int cluster = 1;
    if (lines_lie_along_memory(launch->prim) || outer_items(launch) < FEW_ITEMS)
        while (cluster < LARGEST_CLUSTER && INT64_C(4) * cluster <= steps)
            cluster *= 2;
    return cluster;
}

static void launch_reduce(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    bool along_run = suits_lanes(prim, inner), window = is_small_window(prim);
    bool clustered = launch->limits->variants.of[CHOICE_REDUCE] == FOLDING_SHARED && !window;
    begin_fold(launch);
    if (along_run)
        launch->lane_dim = inner;
    launch->items = outer_items(launch);
    define_constant(launch, "LANES_ALONG_RUN", along_run);
    define_constant(launch, "CLUSTERED", clustered);
    if (clustered) {
        int cluster = cluster_size(launch, run_length(prim) / (along_run ? LANES : 1));
        launch->items *= cluster;
        define_uniform(launch, "CLUSTER_BITS", __builtin_ctz((unsigned)cluster));
    } else {
        coarsen(launch);
    }
    end_fold(launch, window && launch->limits->lanes > 0); /* A GPU would spill. */
}

const struct kernel reduce_kernel = {"reduce", PRIM_REDUCE, .launch = launch_reduce};
