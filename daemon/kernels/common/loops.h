/* What kernels ask of a primitive's loops, and how they share them out. */
#ifndef TKD_KERNELS_COMMON_LOOPS_H
#define TKD_KERNELS_COMMON_LOOPS_H

#include "codegen/kernel.h"

/* Roughly in additions: one evaluation of a root, with the loads and the store. */
int64_t element_work(const struct prim *prim, enum root root);
/* Whether four elements may be computed side by side. */
bool can_have_lanes(const struct prim *prim);
/* Whether a root reads memory along a dimension with this stride, or with any if it is 0. */
bool reads_along(const struct prim *prim, enum root root, int dim, int64_t stride);
/* Defines COARSENING for FOR_EACH_ITEM, once the items are counted. */
void coarsen(struct launch *launch);

/* The serial dimensions are walked as runs along the last of them. */
int64_t run_length(const struct prim *prim);
int64_t run_count(const struct prim *prim);
/* Defines INNER, RUN_LENGTH and RUNS; the last two as constants if their loops are to `unroll`. */
void define_runs(struct launch *launch, bool unroll);

bool has_few_registers(const struct device_limits *limits);

#endif
