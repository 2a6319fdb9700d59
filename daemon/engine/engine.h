/*
 * Runs requests on the device: plans them, keeps the caches, and takes a batch through one plan
 * a slice at a time. Which task runs when is the queue's decision. Everything here belongs to the
 * GPU thread, except where a comment says otherwise.
 */
#ifndef TKD_ENGINE_ENGINE_H
#define TKD_ENGINE_ENGINE_H

#include "device/device.h"
#include "graph/graph.h"
#include "proto/util/reservation.h"

struct engine_options {
    struct device_options device;
    size_t memory_limit; /* Of device memory; 0 for the default, which is most of a card's own, */
    size_t ram_limit;    /* or at most this on a device that has none. */
    size_t plan_bytes;   /* Of the host's memory, for the plans of all graphs. */
};

struct engine_stats {
    uint64_t programs_compiled, program_hits, programs_cached;
    uint64_t plans_built, plan_hits, plans_cached;
    uint64_t dispatches;
    uint64_t device_bytes, device_limit;
};

struct engine *engine_open(const struct engine_options *options, struct error *error);
/* Every batch and task must be gone. */
void engine_close(struct engine *engine);
const struct device_info *engine_device(const struct engine *engine);
struct engine_stats engine_stats(const struct engine *engine);
/* Whether the device was reset, or runs nothing. Every batch then fails with `unavailable`. */
bool engine_lost(const struct engine *engine);
/* For any thread: whether a shader is being compiled, which may rightly take minutes. */
bool engine_compiling(const struct engine *engine);
/* The device memory that the weights of the graph with this hash take. */
size_t engine_graph_bytes(const struct engine *engine, struct hash graph);
/* In place of a graph's hash. */
#define SINGLE_OPS ((struct hash){0})
/* Drops the plans of the graph with this hash, and with them its weights. */
void engine_forget(struct engine *engine, struct hash graph);
/*
 * Gives back the memory that is kept between batches: all of it if `idle`, and otherwise what is
 * far more than any batch has needed since the last call. Returns whether there was any.
 */
bool engine_trim(struct engine *engine, bool idle);

/*
 * A tensor that stays on the device between requests. These four are for any thread; the memory
 * goes back at the GPU thread's next engine_prepare() or engine_trim().
 */
struct resident;
struct resident *resident_retain(struct resident *resident);
void resident_release(struct resident *resident);
/* Its dtype and shape; `data` is NULL. */
const struct tensor *resident_tensor(const struct resident *resident);
size_t resident_bytes(const struct resident *resident);

/* A request's input or output. With `resident`, the tensor's `data` is NULL. */
struct task_tensor {
    struct tensor tensor;
    struct resident *resident;
};

struct task_request {
    struct graph *graph; /* Has passed ops_check_graph(). */
    /* In step with the graph's, and past shape_check(). Their data must outlive the task; it may
     * be shared memory that changes at any time. */
    const struct task_tensor *inputs;
    const struct wanted_output *outputs;
    int output_count;
    struct variants variants;
    /* Optional. Each output that still fits is written here, at a multiple of 64 bytes. */
    void *room;
    size_t room_bytes;
    struct reservation *reservation; /* Optional. Pays for the other outputs. */
    bool profile; /* Time each dispatch. Such a task shares a batch with no other. */
    /* Seeded random ops draw the same in tasks with one number, and unrelated values otherwise. */
    uint64_t number;
};

struct profile_row {
    char kernel[32];
    char nodes[160]; /* The nodes that the dispatch computes, cut short if need be. */
    uint64_t ns, flops, bytes;
};

/* One request's way through a graph. */
struct task;

enum task_state {
    TASK_READY, /* Waits for a batch: at first, and again whenever planning has paused. */
    TASK_DONE,
    TASK_FAILED,
};

/* Any thread. The task copies the request's arrays, and holds its graph and resident inputs. */
struct task *task_create(const struct task_request *request, struct error *error);
/* Any thread, unless the task has been prepared or in a batch and is still TASK_READY. */
void task_destroy(struct task *task);
/* Fails a task that is in no batch, and frees what it holds on the device. */
void task_fail(struct task *task, const struct error *error);

/* The device memory that a task has carried from its last batch. */
size_t task_held_bytes(const struct task *task);
/* Takes a ready task that is in no batch back to its start, which frees that memory. */
void task_rewind(struct task *task);

/* These five are for whichever thread holds the task. */
enum task_state task_state(const struct task *task);
/* Ready tasks with equal keys can share a batch. The key changes when a batch ends. */
struct hash task_key(const struct task *task);
const struct error *task_error(const struct task *task);
/* In step with the request's `outputs`. They live as long as the task. */
const struct task_tensor *task_outputs(const struct task *task);
const struct profile_row *task_profile(const struct task *task, size_t *count);

/*
 * Plans the next part of a ready task, and returns how many tasks with its key fit one batch in
 * the memory now free: at least 1, or 0 if the task has failed.
 */
size_t engine_prepare(struct engine *engine, struct task *task);

/*
 * Starts ready tasks of one key, the first of which has been prepared. Returns NULL, having
 * failed them all, if it cannot. Several batches may be under way, and their steps interleaved.
 */
struct batch *batch_begin(struct engine *engine, struct task *const *tasks, size_t count);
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
