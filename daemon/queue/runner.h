/* The GPU thread's work: takes jobs through the engine, a step at a time, as the scheduler says. */
#ifndef TKD_QUEUE_RUNNER_H
#define TKD_QUEUE_RUNNER_H

#include "queue/arbiter.h"

struct runner {
    struct engine *engine;
    struct scheduler scheduler;
    struct arbiter arbiter;
    struct share *donor;  /* During a step in the turn of a job that waits: who pays for it. */
    struct job *blocked;  /* Those that wait for the device, its compiler or a planning thread. */
    bool awaits_compiler; /* One of them did, at the last step. */
    struct job *finished; /* For the caller to take. */
    uint64_t batches;
};

void runner_add(struct runner *runner, struct job *job);
/* Finishes a job now, or once nobody else needs the batch that it is in. */
void runner_abandon(struct runner *runner, struct job *job);
/* Plans, compiles, sends a slice or hands out results. Returns false if none could be done. */
bool runner_step(struct runner *runner);

#endif
