/*
 * Runs requests on the device: plans them, keeps the caches, and takes a batch through one plan
 * a slice at a time. Which task runs when is the queue's decision. Everything here belongs to the
 * GPU thread, except where a comment says otherwise.
 */
#ifndef TKD_ENGINE_ENGINE_H
#define TKD_ENGINE_ENGINE_H

#include "device/device.h"
#include "engine/run/batch.h"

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
    uint64_t busy_ns; /* Of the device. */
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

/* Whether the device goes on working between steps. */
bool engine_is_pipelined(const struct engine *engine);
/* Takes note of what the device and the planning threads have finished. */
void engine_poll(struct engine *engine);
/* Whether batches should take steps. If not, the device has enough for now. */
bool engine_has_room(const struct engine *engine);
/* The number, from 1, of the slice that the device is working on; 0 if it has none. */
uint64_t engine_running_slice(const struct engine *engine);
/* Waits for that slice, for no longer than this. */
void engine_wait(struct engine *engine, uint64_t timeout_ns);
bool engine_is_planning(const struct engine *engine);

struct planning_costs {
    uint64_t plans_built, plan_hits;
    uint64_t elsewhere_ns; /* On other threads. */
};

/*
 * Plans the next part of a ready task, and adds to `costs`. Returns how many tasks with its key fit
 * one batch in the memory now free: at least 1, or 0 if it has failed or task_is_planning().
 */
size_t engine_prepare(struct engine *engine, struct task *task, struct planning_costs *costs);

/*
 * Starts ready tasks of one key, the first of which has been prepared. Returns NULL, having
 * failed them all, if it cannot. Several batches may be under way, and their steps interleaved.
 */
struct batch *engine_begin_batch(struct engine *engine, struct task *const *tasks, size_t count);

#endif
