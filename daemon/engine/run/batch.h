/* Takes tasks that share a plan through its dispatches, a slice at a time. */
#ifndef TKD_ENGINE_RUN_BATCH_H
#define TKD_ENGINE_RUN_BATCH_H

#include "engine/run/task.h"

struct batch;
struct timeline;

/* As engine_begin_batch(). */
struct batch *batch_begin(struct timeline *timeline, struct task *const *tasks, size_t count);
/*
 * Takes a program a stage further, sends a slice, or hands out the results. Returns false when the
 * batch is over: each task is then done, failed, or ready under a new key.
 */
bool batch_step(struct batch *batch);

/* What must happen before a step can do anything. engine_poll() takes note of it. */
enum batch_wait {
    WAIT_NONE,
    WAIT_COMPILER,
    WAIT_WEIGHTS,
    WAIT_RESULTS, /* All its slices have been sent. */
};

enum batch_wait batch_wait(struct batch *batch);
/* The device's time for it since the last call, as far as that has not passed within its steps. */
uint64_t batch_take_device_ns(struct batch *batch);

enum batch_state {
    BATCH_UNDER_WAY,
    BATCH_OVER,
    BATCH_PUT_OFF, /* Over too, but its tasks are as they were before it. */
};

enum batch_state batch_state(const struct batch *batch);
/*
 * The device memory that the last step lacked, or 0. It may be taken again once others have let go
 * of that much. Only a batch of one that takes the least it can is left so: any other puts itself
 * off, and its tasks then run that way.
 */
size_t batch_shortfall(const struct batch *batch);
/* At most what would become free if the batch ended. */
size_t batch_held_bytes(const struct batch *batch);
/* Fails it instead if it has begun to overwrite a donated tensor. */
void batch_put_off(struct batch *batch);
/* Fails a batch for its shortfall. */
void batch_give_up(struct batch *batch);
/* Fails a batch's tasks with `cancelled`, unless it is over. */
void batch_cancel(struct batch *batch);
/* Whether the next step is for programs or weights, and so no part of the plan's running time. */
bool batch_sets_up_next(struct batch *batch);
/* Cancels and frees it. */
void batch_end(struct batch *batch);

#endif
