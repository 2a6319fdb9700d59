/* A task on its way through the queue. */
#ifndef TKD_QUEUE_JOB_H
#define TKD_QUEUE_JOB_H

#include <stdatomic.h>

#include "engine/engine.h"
#include "queue/scheduler.h"

struct job_costs {
    uint64_t compute_ns; /* Of its planning, and of the batches that it was in. */
    uint64_t gpu_ns;     /* Its part of what the GPU thread and the device spent. */
    size_t batch_size;   /* The largest of them; 0 if it never began. */
    uint64_t plans_built, plan_hits;
};

/* A batch under way. */
struct active_batch {
    struct gang gang;
    struct batch *batch;
    size_t wanted;       /* Jobs that have not been abandoned. */
    uint64_t arrival;    /* The earliest of its jobs'. */
    uint64_t running_ns; /* Without planning and compiling. */
    struct task *tasks[];
};

/* From queue_submit() until it comes back, a job and its task belong to the GPU thread. */
struct job {
    /* The submitter sets these, and the ticket's priority, user and connection. */
    struct task *task;
    const struct graph *graph;
    void (*on_return)(struct job *job);
    /* Optional. While it is true, the job comes back untouched and TASK_READY rather than begin. */
    const atomic_bool *stalled;
    struct scheduler_ticket ticket;

    struct job_costs costs;
    size_t weight_bytes; /* What its model holds on the device. */
    uint64_t finished_ns;

    /* The queue's own. */
    bool scheduled, unwanted; /* GPU thread only. */
    bool abandoned, returned; /* Under the queue's lock. */
    struct job *prev, *next;
    struct job *abandoned_prev, *abandoned_next;

    /* The GPU thread's. */
    struct active_batch *active; /* While its batch is under way. */
    uint64_t arrival; /* Its number among those that have begun; 0 before its first batch. */
    bool waits;       /* For memory. */
    struct job *arbiter_prev, *arbiter_next;
    struct job *blocked_prev, *blocked_next; /* While its ticket is blocked. */
};

#endif
