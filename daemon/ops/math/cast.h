/* Casts as ONNX defines them. */
#ifndef TKD_OPS_MATH_CAST_H
#define TKD_OPS_MATH_CAST_H

#include "walk/call.h"

/* v_cast(), but to a float8 as the node's `saturate` and `round_mode` say. */
struct value *cast_as_asked(const struct call *call, struct value *x, enum dtype dtype);

#endif
