/* What other families take from the ops that cut and join tensors. */
#ifndef TKD_OPS_TENSOR_MOVEMENT_H
#define TKD_OPS_TENSOR_MOVEMENT_H

#include "walk/call.h"

/* v_concat(), but a part that adds nothing along the axis may have any other dimensions. */
struct value *concatenate(const struct call *call, struct value *const *parts, int count, int axis);

#endif
