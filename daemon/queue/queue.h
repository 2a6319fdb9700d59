/* The GPU thread, and the mailboxes between it and the one thread that calls these functions. */
#ifndef TKD_QUEUE_QUEUE_H
#define TKD_QUEUE_QUEUE_H

#include "queue/job.h"

struct queue_options {
    struct engine_options engine;
    struct scheduler_options scheduler;
    /* Called on the GPU thread when queue_collect() has something to do. */
    void (*notify)(void *context);
    void *context;
};

/* As of the GPU thread's last step. */
struct queue_status {
    struct engine_stats engine;
    uint64_t batches;
    bool lost;
    /* The number of the step now under way, from 1; 0 between steps. All the steps during which the
     * device works on one slice count as one. */
    uint64_t step;
    bool compiling; /* Whether the driver's compiler is being waited for, at this moment. */
};

/* Returns once the device is open. */
struct queue *queue_open(const struct queue_options *options, struct error *error);
/* Whether the device finishes, within this time, the slices that cancelled jobs have left it. */
bool queue_drain(struct queue *queue, uint64_t timeout_ns);
/* Every job must have come back. */
void queue_close(struct queue *queue);
const struct device_info *queue_device(const struct queue *queue);
struct queue_status queue_status(struct queue *queue);
/* Has the status count from now on. */
void queue_zero_counts(struct queue *queue);

/* Jobs gather until queue_flush(), so that many cost one wake-up and arrive as one batch. */
void queue_submit(struct queue *queue, struct job *job);
void queue_flush(struct queue *queue);
/* Has a submitted job come back as soon as it can. */
void queue_abandon(struct queue *queue, struct job *job);
/* Calls `on_return` for each job that has come back. */
void queue_collect(struct queue *queue);
/* The jobs that have been submitted and not collected. */
size_t queue_length(const struct queue *queue);

/* Drops the plans and weights of a graph that no job uses any more. */
void queue_forget(struct queue *queue, struct hash graph);
/* Says that resident tensors were released, so that even an idle device frees them. */
void queue_tidy(struct queue *queue);

#endif
