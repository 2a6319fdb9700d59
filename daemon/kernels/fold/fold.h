/* What the kernels of reductions and scans share. */
#ifndef TKD_KERNELS_FOLD_FOLD_H
#define TKD_KERNELS_FOLD_FOLD_H

#include "kernels/common/loops.h"

/* Whether terms can be read four at a time along a dimension. */
bool suits_lanes(const struct prim *prim, int dim);
/* Whether an invocation that walked its line alone would read apart from its neighbours. */
bool lines_lie_along_memory(const struct prim *prim);
/* Whether that holds for a scan of 32 bits, without keys, whose lanes are not neighbouring lines.
 */
bool scans_along_memory(const struct prim *prim);

/* Sets the group's size, and lanes along the last outer dimension if they suit. */
void begin_fold(struct launch *launch);
/* Sets `item_work`, once the items are counted. `unroll` is as for define_runs(). */
void end_fold(struct launch *launch, bool unroll);

#endif
