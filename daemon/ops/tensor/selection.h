/* What the ops that pick elements by their values share. */
#ifndef TKD_OPS_TENSOR_SELECTION_H
#define TKD_OPS_TENSOR_SELECTION_H

#include "walk/call.h"

/* How many elements of a bool mask are true along its last axis, which stays with size 1. */
struct value *count_true(struct value *mask);
/*
 * Moves the `items` at which `mask` is true, in order, to the start of the last axis, which gets
 * `size` places. Those left over hold `fill`. The items broadcast to the mask.
 */
struct value *compact(struct value *items, struct value *mask, int64_t size, double fill);
/* The int32 positions of the first `count` true elements along the last axis, then -1. */
struct value *true_positions(struct value *mask, int64_t count);
/* x at `positions` along the last axis. */
struct value *take_along(struct value *x, struct value *positions);

#endif
