/* Rows, but for long ones that lie across memory, which are better folded in stages. */
#include "kernels/fold/fold.h"
#include "lower/build.h"

enum {
    FEWEST_STEPS = 2, /* For each member of a cluster. */
    FEW_ROWS = 4096,  /* Fewer invocations leave most of a GPU idle. */
};

static bool is_long(const struct prim *prim)
{
    return prim_extent(prim, ROLE_SERIAL) > LONGEST_FOLD;
}

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    (void)limits;
    return !is_long(prim) || lines_lie_along_memory(prim);
}

static int cluster_size(const struct launch *launch, int64_t steps)
{
    const struct prim *prim = launch->prim;
    bool shares = launch->limits->variants.of[CHOICE_REDUCE] == FOLDING_SHARED &&
                  (lines_lie_along_memory(prim) || outer_items(launch) < FEW_ROWS);
    int most = is_long(prim) ? launch->limits->group_size : launch->limits->fold_group_size;
    int cluster = 1;
    while (shares ? cluster < most && INT64_C(2) * cluster * FEWEST_STEPS <= steps
                  : steps > (int64_t)cluster * LONGEST_FOLD)
        cluster *= 2;
    return cluster;
}

static void find_what_is_known(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    for (int i = 0; i < prim->expr_count; i++) {
        const struct expr *expr = &prim->exprs[i];
        int pass = expr->op == OP_FOLDED ? 2 : expr->op == OP_PRIOR;
        for (int arg = 0; arg < 3 && expr->args[arg] != NO_EXPR; arg++)
            pass = MAX(pass, launch->known_after[expr->args[arg]]);
        launch->known_after[i] = (uint8_t)(expr_is_same_along_row(prim, i) ? pass : 0);
    }
}

static void launch_row(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    if (suits_lanes(prim, prim->rank - 1))
        launch->lane_dim = prim->rank - 1;
    int64_t steps = prim_extent(prim, ROLE_SERIAL) / step_along(launch, prim->rank - 1);
    int cluster = cluster_size(launch, steps);
    launch->group_size = MAX(cluster, launch->limits->fold_group_size);
    launch->items = outer_items(launch) * cluster;
    int64_t each = element_work(prim, ROOT_PRIOR) + element_work(prim, ROOT_TERM) +
                   element_work(prim, ROOT_RESULT);
    launch->item_work = each * prim_size(prim) / launch->items;
    define_constant(launch, "CLUSTERED", cluster > 1);
    define_uniform(launch, "STEPS", steps);
    if (cluster > 1)
        define_uniform(launch, "CLUSTER_BITS", __builtin_ctz((unsigned)cluster));
    else
        coarsen(launch);
    find_what_is_known(launch);
}

const struct kernel row_kernel = {"row", PRIM_ROW, suits, launch_row};
