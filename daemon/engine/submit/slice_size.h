/*
 * Sizes slices. Work is only an estimate, so the amount for one follows what slices have lately
 * taken. A GPU runs a slice while the next is sent, and llvmpipe as it is sent; this suits both.
 */
#ifndef TKD_ENGINE_SUBMIT_SLICE_SIZE_H
#define TKD_ENGINE_SUBMIT_SLICE_SIZE_H

#include "proto/util/clock.h"
#include "proto/util/macros.h"

#define SLICE_NS (5 * NS_PER_MS)
#define FIRST_SLICE_WORK 50000000

struct pace {
    int64_t slice_work;
    int64_t in_flight; /* Sent since the device was last known to be idle or a slice behind. */
};

static inline double pace_fitting(int64_t work, uint64_t elapsed)
{
    return (double)work * (double)SLICE_NS / (double)MAX(elapsed, 1);
}

/* After sending a whole slice, and waiting for the one before. With none before, the time may be
 * that of sending alone, and can only show a slice to be too long. */
static inline void pace_slice_ended(struct pace *pace, int64_t work, uint64_t elapsed)
{
    double before = (double)pace->slice_work;
    double fitting = pace->in_flight ? pace_fitting(MIN(work, pace->in_flight), elapsed)
                                     : MIN(pace_fitting(work, elapsed), before);
    pace->slice_work = (int64_t)((before + MIN(fitting, 3 * before)) / 2) + 1;
    pace->in_flight = work;
}

/* After waiting for all that was in flight. */
static inline void pace_drained(struct pace *pace, uint64_t waited)
{
    if (pace->in_flight && waited > 2 * SLICE_NS)
        pace->slice_work =
            MIN(pace->slice_work, (int64_t)pace_fitting(pace->in_flight, waited) + 1);
    pace->in_flight = 0;
}

#endif
