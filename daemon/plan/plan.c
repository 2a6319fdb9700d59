#include "plan/plan.h"

#include <stdlib.h>

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    graph_release(plan->graph);
    arena_free(&plan->arena);
    free(plan);
}
