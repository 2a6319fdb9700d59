/* Gives a region to each storage that a dispatch binds or that leaves the segment. */
#ifndef TKD_PLAN_REGION_H
#define TKD_PLAN_REGION_H

#include "plan/planner.h"

int region_for(struct planner *planner, const struct storage *storage);
int status_region(struct planner *planner);
struct export export_value(struct planner *planner, const struct value *value);
struct export export_storage(struct planner *planner, const struct storage *storage);

#endif
