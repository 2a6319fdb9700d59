/* Turns a primitive into dispatches: cuts it until its views fit bindings, and binds them. */
#ifndef TKD_PLAN_DISPATCH_H
#define TKD_PLAN_DISPATCH_H

#include "plan/planner.h"

/* Adds them to the run, or to the weight that the primitive computes. */
void dispatch_prim(struct planner *planner, const struct prim *prim);

#endif
