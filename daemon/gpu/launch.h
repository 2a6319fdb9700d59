/* Binds a kernel's buffers and launches its groups. */
#ifndef TKD_GPU_LAUNCH_H
#define TKD_GPU_LAUNCH_H

#include "gpu/buffer.h"
#include "gpu/counter.h"
#include "plan/plan.h"

enum {
    MAX_GROUPS = 65535 /* Along one axis of one launch. */
};

struct launcher {
    struct gpu *gpu;
    unsigned textures[MAX_BINDINGS]; /* One on each unit, to look at buffers through. */
    struct buffer placeholder;       /* Bound where no real buffer is. */
    unsigned tickets;                /* The counter that deals items out. */
    unsigned rebinder; /* A program that only uses its bindings; 0 until it is needed. */
    uint64_t launches;
};

/* The part of a dispatch that one call runs. */
struct gpu_launch {
    int64_t first_group, groups, requests;
    struct location starts[MAX_BINDINGS];
    size_t bytes[MAX_BINDINGS];
};

/* What it makes goes with the context. */
bool launcher_open(struct launcher *launcher, struct gpu *gpu, struct error *error);
/* With the current program. Its results are not to be trusted until the counter is checked. */
void launcher_run(struct launcher *launcher, const struct dispatch *dispatch,
                  const struct gpu_launch *launch, struct group_counter *counter);
/* A destroyed buffer keeps its memory while it is bound. */
void launcher_unbind(struct launcher *launcher);
/* Mesa's drivers learn of that only at a dispatch, so this runs a trivial one. */
void launcher_apply_bindings(struct launcher *launcher);

#endif
