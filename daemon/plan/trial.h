/* Finds out whether a model can be planned, before any request gives its shapes. For any thread. */
#ifndef TKD_PLAN_TRIAL_H
#define TKD_PLAN_TRIAL_H

#include "graph/graph.h"
#include "proto/util/error.h"

/*
 * Checks the ops, and lowers the graph up to its first pause if its inputs have ranks. False only
 * for a fault that does not depend on the size of a free dimension.
 */
bool plan_trial(struct graph *graph, struct error *error);

#endif
