/* What other families take from the ops that cut and join tensors. */
#ifndef TKD_OPS_MOVEMENT_H
#define TKD_OPS_MOVEMENT_H

#include "ops/call.h"

/* v_concat(), but a part that adds nothing along the axis may have any other dimensions. */
struct value *concatenate(const struct call *call, struct value *const *parts, int count, int axis);

#endif
