/* Where the regions of a batch's plan lie on the device. */
#ifndef TKD_ENGINE_RUN_WORKSPACE_H
#define TKD_ENGINE_RUN_WORKSPACE_H

#include "engine/cache/plans.h"
#include "engine/run/task.h"

struct workspace {
    struct timeline *timeline;
    struct cached_plan *cached;
    const struct plan *plan;
    struct task **tasks;
    size_t count;
    struct buffer scratch;
    struct buffer *wrapped; /* By region, those that lie in the request's own memory; or NULL. */
};

/* Where the first request's copy of a region is. */
struct location workspace_locate(const struct workspace *space, int id);
/* Puts what regions it can in the request's own memory, and lets go of that memory. */
void workspace_wrap(struct workspace *space);
void workspace_unwrap(struct workspace *space);
/* Clears the outputs that kernels wrote in place. */
void workspace_wipe(struct workspace *space);

#endif
