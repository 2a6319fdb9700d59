#include "engine/submit/timeline.h"

#include "base/log.h"

enum {
    FEWEST_GROUPS = 16, /* In a launch, however slow they are, so that all cores have some. */
};

int64_t groups_in_launch(const struct dispatch *dispatch, int64_t first, int64_t work)
{
    int64_t left = dispatch->groups - first;
    int64_t wanted = round_up(work / dispatch->group_work + 1, FEWEST_GROUPS);
    return MIN(left < wanted + wanted / 2 ? left : wanted, MAX_GROUPS);
}

void timeline_end_slice(struct timeline *timeline)
{
    struct fence *before = timeline->in_flight;
    timeline->in_flight = fence_create();
    if (!before)
        return;
    fence_wait(before);
    fence_destroy(before);
}

bool timeline_confirm(struct timeline *timeline, struct group_counter *counter, struct error *error)
{
    uint64_t start = clock_ns();
    bool ran = counter_check(timeline->gpu, timeline->probe, counter, error);
    sizer_drained(&timeline->sizer, clock_ns() - start);
    if (!ran && memory_reclaim_all(timeline->memory, error))
        ran = counter_check(timeline->gpu, timeline->probe, counter, error);
    if (ran || error->code != STATUS_UNAVAILABLE)
        return ran;
    log_warning("%s", error->message);
    /* Dropped work seemed fast. */
    timeline->sizer.slice_work = MIN(timeline->sizer.slice_work, FIRST_SLICE_WORK);
    return false;
}
