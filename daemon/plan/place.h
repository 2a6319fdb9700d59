/* Lets regions whose lives do not overlap share memory, and orders dispatches that conflict. */
#ifndef TKD_PLAN_PLACE_H
#define TKD_PLAN_PLACE_H

#include "plan/planner.h"

void place_regions(struct planner *planner);
void place_barriers(struct plan *plan);

#endif
