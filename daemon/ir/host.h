/* Runs the tiny primitives of shape arithmetic while planning. */
#ifndef TKD_IR_HOST_H
#define TKD_IR_HOST_H

#include "ir/lowering.h"

/* For a map or a reduction of known values. */
void prim_run_on_host(struct lowering *lowering, const struct prim *prim);

#endif
