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

struct slice_sizer {
    int64_t slice_work;
    int64_t in_flight; /* Sent since the device was last known to be idle or a slice behind. */
};

static inline double work_in_slice(int64_t work, uint64_t elapsed)
{
    return (double)work * (double)SLICE_NS / (double)MAX(elapsed, 1);
}

/* After sending a whole slice, and waiting for the one before. With none before, the time may be
 * that of sending alone, and can only show a slice to be too long. */
static inline void sizer_slice_ended(struct slice_sizer *sizer, int64_t work, uint64_t elapsed)
{
    double before = (double)sizer->slice_work;
    double fitting = sizer->in_flight ? work_in_slice(MIN(work, sizer->in_flight), elapsed)
                                      : MIN(work_in_slice(work, elapsed), before);
    sizer->slice_work = (int64_t)((before + MIN(fitting, 3 * before)) / 2) + 1;
    sizer->in_flight = work;
}

/* After waiting for all that was in flight. */
static inline void sizer_drained(struct slice_sizer *sizer, uint64_t waited)
{
    if (sizer->in_flight && waited > 2 * SLICE_NS)
        sizer->slice_work =
            MIN(sizer->slice_work, (int64_t)work_in_slice(sizer->in_flight, waited) + 1);
    sizer->in_flight = 0;
}

#endif
