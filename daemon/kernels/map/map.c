/* Any map. */
#include "kernels/common/loops.h"

enum {
    COSTLIEST_IN_FEW_REGISTERS = 128
};

/* Compilers interleave the lanes' code. A long map, which wide loads help little, then spills. */
static bool lanes_fit(const struct prim *prim, const struct device_limits *limits)
{
    return !has_few_registers(limits) || root_cost(prim, ROOT_RESULT) <= COSTLIEST_IN_FEW_REGISTERS;
}

static void launch_map(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    if (can_have_lanes(prim) && lanes_fit(prim, launch->limits))
        launch->lane_dim = prim_last_dim(prim, ROLE_OUTER);
    launch->group_size = launch->limits->group_size;
    launch->items = outer_items(launch);
    launch->item_work = element_work(prim, ROOT_RESULT) * prim_size(prim) / launch->items;
    coarsen(launch);
}

const struct kernel map_kernel = {"map", PRIM_MAP, .launch = launch_map};
