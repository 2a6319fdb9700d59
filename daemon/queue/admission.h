/*
 * Who gives way when the jobs that have begun do not fit the device's memory together. A job waits
 * only for older ones, and takes memory only from younger ones. So no two wait for each other, the
 * oldest always gets on, and each becomes the oldest in time.
 */
#ifndef TKD_QUEUE_ADMISSION_H
#define TKD_QUEUE_ADMISSION_H

#include "queue/job.h"

/* The jobs that have begun and not finished. All zeros is empty. */
struct crowd {
    struct job *jobs; /* The oldest first. */
    uint64_t last_arrival;
    size_t waiting;
};

/* For each job of a batch that begins. */
void crowd_enter(struct crowd *crowd, struct job *job);
/* For any job that finishes. The younger ones that wait may try again. */
void crowd_leave(struct crowd *crowd, struct job *job);
/* For a job in no batch: it is not to begin another until an older job has finished. */
void crowd_wait(struct crowd *crowd, struct job *job);
/* The job that can get on in this one's turn: itself, or else the one that it waits for. */
struct job *crowd_stand_in(const struct crowd *crowd, struct job *job);

/*
 * Who must let go of its memory, now that `job` lacks this much: a younger job, or itself until an
 * older one has finished. NULL if all that the others hold would not be enough.
 */
struct job *crowd_choose_yielder(const struct crowd *crowd, struct job *job, size_t shortfall);

#endif
