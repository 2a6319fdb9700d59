/* Chooses among the kernels. */
#ifndef TKD_KERNELS_TABLE_H
#define TKD_KERNELS_TABLE_H

#include "codegen/kernel.h"

/* The one that a primitive has been laid out for, or else the first that suits it, or NULL. */
const struct kernel *kernel_for(const struct prim *prim, const struct device_limits *limits);
/* Has each primitive's kernel, if it wants a layout, add what puts the operands in it. */
void lay_out_operands(struct lowering *lowering, const struct device_limits *limits);

#endif
