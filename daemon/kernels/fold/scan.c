/* Any scan. */
#include <stdlib.h>

#include "kernels/fold/fold.h"

enum {
    LOCKSTEP_GROUP = 128,
    PAGE_ELEMENTS = 1024,
};

/*
 * llvmpipe runs a few invocations to their end before it starts the next, which on lines that cross
 * a page at each step defeats the processor's caches. Large groups need to be enough for all cores.
 */
static bool gains_from_lockstep(const struct launch *launch, int inner)
{
    const struct device_limits *limits = launch->limits;
    return limits->cores > 0 && launch->items >= (int64_t)limits->cores * LOCKSTEP_GROUP &&
           inner != NO_DIM && llabs(launch->prim->out.strides[inner]) >= PAGE_ELEMENTS / 2;
}

static void launch_scan(struct launch *launch)
{
    const struct prim *prim = launch->prim;
    int inner = prim_last_dim(prim, ROLE_SERIAL);
    bool along_run = scans_along_memory(prim) && run_length(prim) % LANES == 0;
    begin_fold(launch);
    if (along_run)
        launch->lane_dim = inner;
    launch->items = outer_items(launch);
    bool lockstep = gains_from_lockstep(launch, inner);
    if (lockstep)
        launch->group_size = LOCKSTEP_GROUP;
    define_constant(launch, "EXCLUSIVE", prim->exclusive);
    define_constant(launch, "KEYED", prim->roots[ROOT_KEY] != NO_EXPR);
    define_constant(launch, "LANES_ALONG_RUN", along_run);
    define_constant(launch, "LOCKSTEP", lockstep);
    end_fold(launch, false);
}

const struct kernel scan_kernel = {"scan", PRIM_SCAN, .launch = launch_scan};
