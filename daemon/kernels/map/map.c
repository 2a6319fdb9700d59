/* Any map. */
#include "kernels/common/loops.h"

static void launch_map(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    if (can_have_lanes(prim))
        launch->lane_dim = prim_last_dim(prim, ROLE_OUTER);
    launch->group_size = launch->limits->group_size;
    launch->items = outer_items(launch);
    launch->item_work = element_work(prim, ROOT_RESULT) * prim_size(prim) / launch->items;
    coarsen(launch);
}

const struct kernel map_kernel = {"map", PRIM_MAP, .launch = launch_map};
