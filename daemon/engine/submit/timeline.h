/* Sends work to the device in slices, and keeps it no more than one ahead. */
#ifndef TKD_ENGINE_SUBMIT_TIMELINE_H
#define TKD_ENGINE_SUBMIT_TIMELINE_H

#include "engine/memory/memory.h"
#include "engine/submit/slice_size.h"
#include "gpu/fence.h"
#include "gpu/program.h"

struct timeline {
    struct gpu *gpu;
    struct launcher *launcher;
    struct program_cache *programs;
    struct memory *memory;
    unsigned probe;
    struct slice_sizer sizer;
    struct fence *in_flight; /* The end of the last slice. */
};

/* How many of the groups from `first` on make about `work`. */
int64_t groups_in_launch(const struct dispatch *dispatch, int64_t first, int64_t work);
/* Sends the work so far on its way, and waits for the slice before it. */
void timeline_end_slice(struct timeline *timeline);
/* Whether all the work on the counter ran. Nothing that it wrote may be used before. */
bool timeline_confirm(struct timeline *timeline, struct group_counter *counter,
                      struct error *error);

#endif
