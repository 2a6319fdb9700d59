/* Where the regions of a batch's plan lie on the device. */
#ifndef TKD_ENGINE_RUN_WORKSPACE_H
#define TKD_ENGINE_RUN_WORKSPACE_H

#include "engine/cache/plans.h"
#include "engine/run/task.h"

struct workspace {
    struct memory *memory;
    struct cached_plan *cached;
    const struct plan *plan;
    struct task **tasks;
    size_t count;
    bool overwrites; /* A donated tensor. */
    struct buffer scratch;
    struct wrapped_region {
        struct buffer buffer;
        const void *data;
    } * wrapped; /* By region, those that lie in the request's own memory; or NULL. */
};

/* From one request's copy of a region to the next one's. */
size_t workspace_stride(const struct workspace *space, int id);
struct location workspace_locate(const struct workspace *space, int id, size_t request);
bool workspace_in_scratch(const struct workspace *space, int id);
/* Whether the region is that very memory of the host's. */
bool workspace_wraps(const struct workspace *space, int id, const void *data);

/* Takes scratch memory, and puts what regions it can in the request's own. It may be repeated. */
bool workspace_allocate(struct workspace *space, struct error *error);
/* Lets go of the request's memory. */
void workspace_unwrap(struct workspace *space);
/* Clears the outputs that kernels wrote in place. */
void workspace_wipe(struct workspace *space);

#endif
