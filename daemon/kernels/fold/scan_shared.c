/* Scans along memory, on devices that gain from coalesced loads. */
#include "kernels/fold/fold.h"

enum {
    SHORTEST_LINE = 16
};

static bool suits(const struct prim *prim, const struct device_limits *limits)
{
    return limits->variants.of[CHOICE_SCAN] == FOLDING_SHARED && scans_along_memory(prim) &&
           run_length(prim) >= SHORTEST_LINE;
}

static void launch_scan(struct launch *launch)
{
    begin_fold(launch);
    launch->items = outer_items(launch);
    define_constant(launch, "EXCLUSIVE", launch->prim->exclusive);
    end_fold(launch, false);
}

const struct kernel scan_shared_kernel = {"scan_shared", PRIM_SCAN, suits, launch_scan};
