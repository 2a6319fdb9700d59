/* Matrix products as ONNX defines them, which the quantised ops share. */
#ifndef TKD_OPS_MATH_LINEAR_H
#define TKD_OPS_MATH_LINEAR_H

#include "walk/call.h"

/* NumPy's matmul: a vector is a row on the left and a column on the right. */
struct value *matrix_product(const struct call *call, struct value *a, struct value *b);
/* Of two matrices, after the attributes transA and transB. */
struct value *gemm_product(const struct call *call, struct value *a, struct value *b);

#endif
