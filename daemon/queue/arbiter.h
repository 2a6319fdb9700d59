/*
 * Who gives way when the jobs that have begun do not fit the device's memory together. A job waits
 * only for older ones, and takes memory only from younger ones. So no two wait for each other, the
 * oldest always gets on, and each becomes the oldest in time.
 */
#ifndef TKD_QUEUE_ARBITER_H
#define TKD_QUEUE_ARBITER_H

#include "queue/job.h"

/* The jobs that have begun and not finished. All zeros is empty. */
struct arbiter {
    struct job *jobs; /* The oldest first. */
    uint64_t last_arrival;
    size_t waiting;
};

/* For each job of a batch that begins. */
void arbiter_enter(struct arbiter *arbiter, struct job *job);
/* For any job that finishes. The younger ones that wait may try again. */
void arbiter_leave(struct arbiter *arbiter, struct job *job);
/* For a job in no batch: it is not to begin another until an older job has finished. */
void arbiter_wait(struct arbiter *arbiter, struct job *job);
/* The job that can get on in this one's turn: itself, or else the one that it waits for. */
struct job *arbiter_proxy(const struct arbiter *arbiter, struct job *job);

/*
 * Who must let go of its memory, now that `job` lacks this much: a younger job, or itself until an
 * older one has finished. NULL if all that the others hold would not be enough.
 */
struct job *arbiter_choose_victim(const struct arbiter *arbiter, struct job *job, size_t shortfall);

#endif
