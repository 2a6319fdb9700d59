/* What the passes share that turn a segment's fused primitives into a plan. */
#ifndef TKD_PLAN_PLANNER_H
#define TKD_PLAN_PLANNER_H

#include "codegen/launch.h"
#include "fuse/dataflow.h"
#include "plan/plan.h"

struct planner {
    struct lowering *lowering;
    const struct device_limits *limits;
    struct plan *plan;
    struct dataflow flow;
    struct codegen codegen;
    int *regions; /* By storage id: its region plus 1, or 0. */
    int cut_count;
    struct dispatch **last_link; /* Where the run's next dispatch goes. */
};

#endif
