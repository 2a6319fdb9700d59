/* Between real numbers and the small integers that stand for them. */
#ifndef TKD_OPS_QUANTIZED_QUANTIZE_H
#define TKD_OPS_QUANTIZED_QUANTIZE_H

#include "walk/call.h"

/* In these, `scale` and `zero` broadcast to x, and a `zero` of NULL is 0. */

/* x - zero, in int32. */
struct value *without_zero(struct value *x, struct value *zero);
/* (x - zero) * scale, in float32. */
struct value *dequantize(struct value *x, struct value *scale, struct value *zero);
/* round(x / scale) + zero, saturated. */
struct value *quantize(struct value *x, struct value *scale, struct value *zero, enum dtype dtype);

/* Each of `length` positions of an axis takes the number of its block. */
struct value *repeat_blocks(struct value *blocks, int axis, int64_t size, int64_t length);

struct quantized {
    struct value *y, *scale, *zero;
};

/* To uint8, with the scalar scale and zero that span x's range and 0. */
struct quantized quantize_to_fit(struct value *x);

#endif
