/*
 * The slices that the device has been sent and has not finished, each with its fence. The device
 * runs them in order, and the host prepares the next meanwhile. A synchronous device has finished
 * each by the time that it ends.
 */
#ifndef TKD_ENGINE_SUBMIT_TIMELINE_H
#define TKD_ENGINE_SUBMIT_TIMELINE_H

#include "engine/memory/memory.h"
#include "engine/submit/slice.h"
#include "gpu/fence.h"

enum {
    MAX_IN_FLIGHT = 4
};

/* The slices of one owner, which build on each other. All zeros is one that has sent none. */
struct slice_stream {
    int in_flight;
    uint64_t unbilled_ns; /* The device's time for them, beyond the host's for sending them. */
    struct error error;   /* The first failure. No later slice delivers anything. */
};

/* What is to be done about a slice's time. */
struct slice_timing {
    bool compiles;      /* It says nothing of the device. */
    uint64_t *total_ns; /* Optional. The time is measured with care, and added here. */
};

struct submission {
    struct slice slice;
    struct slice_stream *stream; /* NULL once that has been abandoned. */
    struct slice_timing timing;
    struct fence *fence;
    unsigned timer;
    uint64_t sent_ns;
    bool refused; /* It failed as it was made, which explains any missing groups. */
};

struct timeline {
    struct encoder encoder;
    struct memory *memory;
    struct submission ring[MAX_IN_FLIGHT];
    uint64_t sent, retired;                   /* How many, so far. */
    uint64_t busy_ns;                         /* The device's time for the retired ones. */
    uint64_t seen_busy_ns;                    /* When the device was last seen at work. */
    uint64_t ended_after_ns, ended_before_ns; /* The last retired one ended between these. */
};

bool timeline_open(struct timeline *timeline, struct program_cache *programs, struct memory *memory,
                   struct error *error);
/* Whether the device should be sent more. More than it needs would only delay urgent work. */
bool timeline_has_room(const struct timeline *timeline);
/* One is open at a time. This waits if MAX_IN_FLIGHT are in flight. */
struct slice *timeline_begin(struct timeline *timeline, struct slice_stream *stream,
                             struct slice_timing timing);
/* `failure` is NULL, or says why the slice could not be filled, which fails its stream. */
void timeline_end(struct timeline *timeline, const struct error *failure);
/* Retires the slices that have finished, waiting up to `timeout_ns` for the first. */
void timeline_poll(struct timeline *timeline, uint64_t timeout_ns);
void timeline_drain(struct timeline *timeline);
/* Has its slices deliver nothing, and leaves it as new but for the time that it owes. */
void timeline_abandon(struct timeline *timeline, struct slice_stream *stream);

/* Whether all its slices that have retired ran. */
bool stream_check(const struct slice_stream *stream, struct error *error);

#endif
