/* Builds a large plan on a thread of its own, which it can since planning needs no GL. */
#ifndef TKD_ENGINE_CACHE_PLANNING_H
#define TKD_ENGINE_CACHE_PLANNING_H

#include "plan/plan.h"

struct planning;

/* Copies what `start` points to, but for its checkpoint. NULL without memory. */
struct planning *planning_create(const struct segment_start *start,
                                 const struct device_limits *limits);
void planning_start(struct planning *planning);
bool planning_has_started(const struct planning *planning);
bool planning_is_done(const struct planning *planning);
/* Waits for one that has started, and frees it. Returns its plan or NULL, and the time it took. */
struct plan *planning_end(struct planning *planning, uint64_t *ns, struct error *error);

#endif
