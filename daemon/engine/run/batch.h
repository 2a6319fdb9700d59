/* Takes tasks that share a plan through its dispatches, a slice at a time. */
#ifndef TKD_ENGINE_RUN_BATCH_H
#define TKD_ENGINE_RUN_BATCH_H

#include "engine/run/task.h"

struct batch;
struct timeline;

/* As engine_begin_batch(). */
struct batch *batch_begin(struct timeline *timeline, struct task *const *tasks, size_t count);
/*
 * Compiles one program or runs a slice of a few milliseconds. Returns false when the batch is
 * over: each task is then done, failed, or ready under a new key.
 */
bool batch_step(struct batch *batch);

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
void batch_put_off(struct batch *batch);
/* Fails a batch for its shortfall. */
void batch_give_up(struct batch *batch);
/* Whether the next step compiles a program, and so says nothing of the plan's running time. */
bool batch_compiles_next(const struct batch *batch);
/* Frees a batch. If it was not over, its tasks fail with `cancelled`. */
void batch_end(struct batch *batch);

#endif
