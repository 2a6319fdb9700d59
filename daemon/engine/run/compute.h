/* Launches a plan's dispatches for a batch, in parts that suit a slice. */
#ifndef TKD_ENGINE_RUN_COMPUTE_H
#define TKD_ENGINE_RUN_COMPUTE_H

#include "engine/run/workspace.h"

/* What runs next, and from where. */
struct compute_cursor {
    const struct dispatch *dispatch; /* NULL at the end. */
    size_t index;                    /* Its place in the plan. */
    int64_t request, group;
};

/* Adds one launch of a compiled dispatch to a slice that is not full. */
bool compute_some(struct compute_cursor *cursor, const struct workspace *space, struct slice *slice,
                  struct error *error);

#endif
