/* Takes a graph's nodes through their lowering functions, pausing where one must read a value. */
#ifndef TKD_WALK_WALK_H
#define TKD_WALK_WALK_H

#include "walk/call.h"
#include "walk/segment.h"

/* Leaves the segment's primitives in `lowering`. */
struct segment_end lower_segment(struct lowering *lowering, const struct segment_start *start,
                                 op_finder *find_op);

#endif
