/* Plans a segment, by running the passes in order. */
#ifndef TKD_PLAN_PASSES_H
#define TKD_PLAN_PASSES_H

#include <stdio.h>

#include "plan/plan.h"

struct plan *plan_build(const struct segment_start *start, const struct device_limits *limits,
                        struct error *error);
/* The same, and prints the primitives as lowered and as fused, unless `trace` is NULL. */
struct plan *plan_trace(const struct segment_start *start, const struct device_limits *limits,
                        FILE *trace, struct error *error);

#endif
