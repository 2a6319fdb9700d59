#include "kernels/fold/fold.h"

bool suits_lanes(const struct prim *prim, int dim)
{
    int64_t extent = dim_extent(prim, dim);
    bool fills = extent % LANES == 0 || (extent > LANES && prim->dims[dim].role == ROLE_OUTER);
    return fills && can_have_lanes(prim) && reads_along(prim, ROOT_TERM, dim, 1) &&
           !reads_along(prim, ROOT_KEY, dim, 0);
}

bool lines_lie_along_memory(const struct prim *prim)
{
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    return inner != NO_DIM &&
           (reads_along(prim, ROOT_TERM, inner, 1) || reads_along(prim, ROOT_TERM, inner, -1));
}

bool scans_along_memory(const struct prim *prim)
{
    return prim->roots[ROOT_KEY] == NO_EXPR &&
           !suits_lanes(prim, prim_last_dim(prim, ROLE_OUTER)) && can_have_lanes(prim) &&
           lines_lie_along_memory(prim);
}

void begin_fold(struct launch *launch)
{
    int outer = prim_last_dim(launch->prim, ROLE_OUTER);
    if (suits_lanes(launch->prim, outer))
        launch->lane_dim = outer;
    launch->group_size = launch->limits->fold_group_size;
}

void end_fold(struct launch *launch, bool unroll)
{
    const struct prim *prim = launch->prim;
    launch->item_work = element_work(prim, ROOT_TERM) * prim_size(prim) / launch->items;
    define_runs(launch, unroll);
}
