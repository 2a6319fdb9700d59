/* What other families use of the reductions. */
#ifndef TKD_OPS_MATH_REDUCE_H
#define TKD_OPS_MATH_REDUCE_H

#include "lower/value.h"

/* Where x is what OP_MIN or OP_MAX folded it to. A NaN beats every number. */
struct value *is_extreme(struct value *x, struct value *extreme);
/* The int32 position of the first or last OP_MIN or OP_MAX along an axis, which stays. */
struct value *arg_extreme(enum scalar_op op, struct value *x, int axis, bool last);

#endif
