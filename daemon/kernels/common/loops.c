#include "kernels/common/loops.h"

enum {
    /* A matmul's tile of 4 × 8 has 32 sums and 36 operands, and addresses for them. */
    AMPLE_REGISTERS = 96,
    MOST_COARSENING = 128,
    COARSENED_TERMS = 256,
    GROUPS_BEFORE_COARSENING = 64, /* Enough for every core. */
};

bool has_few_registers(const struct device_limits *limits)
{
    return limits->registers < AMPLE_REGISTERS;
}

int64_t element_work(const struct prim *prim, enum root root)
{
    return root_cost(prim, root) + (int64_t)ACCESS_COST * prim_bindings(prim);
}

/* Lanes repeat the code, which for float64 is long. The folds' kernels need GLSL's own vectors. */
bool can_have_lanes(const struct prim *prim)
{
    for (int i = 0; i < prim->expr_count; i++)
        if (prim->exprs[i].dtype == DTYPE_FLOAT64)
            return false;
    return !prim_loops(prim) && (prim->kind == PRIM_MAP || !dtype_is_wide(prim->fold_dtype));
}

bool reads_along(const struct prim *prim, enum root root, int dim, int64_t stride)
{
    bool reached[MAX_EXPRS];
    prim_reach(prim, prim->roots[root], reached);
    for (int i = 0; i < prim->expr_count; i++) {
        int64_t own = prim->exprs[i].view.strides[dim];
        if (!reached[i] || !expr_reads(&prim->exprs[i]))
            continue;
        if (stride ? own == stride && prim->exprs[i].view.storage->source != SOURCE_INDEX
                   : own != 0)
            return true;
    }
    return false;
}

/* Starting an invocation costs llvmpipe as much as a short item does, so there each takes many. */
void coarsen(struct launch *launch)
{
    if (launch->limits->lanes == 0) {
        define_constant(launch, "COARSENING", 1);
        return;
    }
    launch->group_size = launch->limits->lanes;
    int64_t spare = launch->items / launch->group_size / GROUPS_BEFORE_COARSENING;
    int64_t short_enough =
        prim_loops(launch->prim) ? 0 : COARSENED_TERMS / prim_extent(launch->prim, ROLE_SERIAL);
    launch->coarsening = (int)MIN(MIN(spare, short_enough) + 1, MOST_COARSENING);
    define_uniform(launch, "COARSENING", launch->coarsening);
}

int64_t run_length(const struct prim *prim)
{
    return dim_extent(prim, prim_last_dim(prim, ROLE_SERIAL));
}

int64_t run_count(const struct prim *prim)
{
    return prim_extent(prim, ROLE_SERIAL) / run_length(prim);
}

void define_runs(struct launch *launch, bool unroll)
{
    const struct prim *prim = launch->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    WRITE_HEAD(launch, "#define INNER at%d\n", inner == NO_DIM ? prim->rank : inner);
    if (unroll) {
        define_constant(launch, "RUN_LENGTH", (int)run_length(prim));
        define_constant(launch, "RUNS", (int)run_count(prim));
    } else {
        define_uniform(launch, "RUN_LENGTH", run_length(prim));
        define_uniform(launch, "RUNS", run_count(prim));
    }
}
