/* What coded.glsl is told of a product's coding. */
#ifndef TKD_KERNELS_MATMUL_CODED_H
#define TKD_KERNELS_MATMUL_CODED_H

#include "codegen/launch.h"

/* Defines CODED in any case. */
void define_coding(struct launch *launch);

#endif
