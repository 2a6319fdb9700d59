/*
 * How four lanes reach memory in one access, whatever the extent of their dimension.
 *
 * Where rows start on a vec4, the last load of each takes a whole one, and ignores what is past the
 * end. Where they do not, the last four lanes step back to end with the row, and so write some
 * results twice. Then every access is of four words in a row, which GPU compilers join.
 */
#ifndef TKD_CODEGEN_LANES_H
#define TKD_CODEGEN_LANES_H

#include "codegen/launch.h"

bool lanes_step_back(const struct launch *launch, int dim);
/* Whether some lanes of the last step along `lane_dim` are past its end. */
bool lanes_overhang(const struct launch *launch);
/* Whether a view's four lanes can be one uvec4. */
bool lanes_are_a_vec4(const struct launch *launch, const struct view *view, enum access access);

#endif
