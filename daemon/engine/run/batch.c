#include "engine/run/batch.h"

#include <stdlib.h>
#include <string.h>

#include "engine/run/compute.h"
#include "engine/run/readback.h"
#include "engine/run/upload.h"

/* One slice may take a small batch from uploading to waiting. */
enum batch_phase {
    BATCH_PLANNED, /* It gets its weights, its first program and its memory. */
    BATCH_UPLOADING,
    BATCH_COMPUTING,
    BATCH_READING_BACK,
    BATCH_WAITING, /* For the fence of its last slice. */
};

struct batch {
    struct timeline *timeline;
    struct workspace space;
    struct slice_stream stream;
    enum batch_state state;
    enum batch_phase phase;
    struct upload upload;
    struct compute_cursor compute;
    struct readback readback;

    size_t first_row; /* Of its task's profile. */
    bool restarted;
    size_t shortfall;
    struct error shortage; /* That goes with it. */
    struct task *tasks[];
};

static void fail_all(struct task *const *tasks, size_t count, const struct error *error)
{
    for (size_t i = 0; i < count; i++)
        task_fail(tasks[i], error);
}

struct batch *batch_begin(struct timeline *timeline, struct task *const *tasks, size_t count)
{
    struct batch *batch = calloc(1, sizeof *batch + count * sizeof(struct task *));
    if (!batch) {
        struct error error;
        error_no_memory(&error);
        fail_all(tasks, count, &error);
        return NULL;
    }
    struct cached_plan *cached = tasks[0]->prepared;
    cached->references++;
    cached->batches++;
    memcpy(batch->tasks, tasks, count * sizeof(struct task *));
    batch->timeline = timeline;
    batch->space = (struct workspace){timeline->memory, cached, cached->plan, batch->tasks, count};
    batch->compute.dispatch = cached->plan->dispatches;
    batch->first_row = tasks[0]->profile_count;
    return batch;
}

static bool has_weights(struct batch *batch)
{
    return batch->phase > BATCH_PLANNED || weights_ready(&batch->space.cached->weights);
}

/* The dispatch whose program must be made before the batch can go on, or NULL. */
static const struct dispatch *uncompiled(struct batch *batch)
{
    const struct dispatch *next = has_weights(batch)
                                      ? batch->compute.dispatch
                                      : weights_next_dispatch(&batch->space.cached->weights);
    return next && !is_compiled(batch->timeline, next) ? next : NULL;
}

enum batch_wait batch_wait(struct batch *batch)
{
    if (batch->state != BATCH_UNDER_WAY || batch->stream.error.code != STATUS_OK)
        return WAIT_NONE;
    if (batch->phase == BATCH_WAITING)
        return batch->stream.in_flight > 0 ? WAIT_RESULTS : WAIT_NONE;
    struct cached_plan *cached = batch->space.cached;
    const struct dispatch *needed = uncompiled(batch);
    if (needed)
        return compile_must_wait(batch->timeline, &cached->compiling, needed) ? WAIT_COMPILER
                                                                              : WAIT_NONE;
    return weights_must_wait(&cached->weights) ? WAIT_WEIGHTS : WAIT_NONE;
}

bool batch_sets_up_next(struct batch *batch)
{
    return !has_weights(batch) || uncompiled(batch);
}

static bool allocate(struct batch *batch, struct error *error)
{
    if (!workspace_allocate(&batch->space, error) ||
        !readback_begin(&batch->readback, &batch->space, error))
        return false;
    if (batch->tasks[0]->profiled)
        task_add_profile_rows(batch->tasks[0], batch->space.plan->dispatches);
    batch->phase = BATCH_UPLOADING;
    return true;
}

static bool is_phase_done(const struct batch *batch)
{
    switch (batch->phase) {
    case BATCH_UPLOADING:
        return upload_is_done(&batch->upload, &batch->space);
    case BATCH_COMPUTING:
        return !batch->compute.dispatch;
    case BATCH_READING_BACK:
        return readback_is_sent(&batch->readback, &batch->space);
    default:
        return false;
    }
}

static bool add_some(struct batch *batch, struct slice *slice, struct error *error)
{
    if (batch->phase == BATCH_UPLOADING)
        return upload_some(&batch->upload, &batch->space, slice, error);
    if (batch->phase == BATCH_COMPUTING)
        return compute_some(&batch->compute, &batch->space, slice, error);
    return readback_some(&batch->readback, &batch->space, slice, error);
}

/* A launch that is timed for a profile has a slice to itself. */
static bool can_add_more(struct batch *batch, const struct slice *slice, enum batch_phase last)
{
    bool computes = last == BATCH_COMPUTING || batch->phase == BATCH_COMPUTING;
    if (batch->phase == BATCH_WAITING || (computes && batch->tasks[0]->profiled))
        return false;
    if (batch->phase == BATCH_READING_BACK)
        return !slice_is_full_for_results(slice);
    return !slice_is_full(slice) && !uncompiled(batch);
}

static bool fill_slice(struct batch *batch, struct slice *slice, struct error *error)
{
    enum batch_phase last;
    do {
        last = batch->phase;
        if (!add_some(batch, slice, error))
            return false;
        for (; is_phase_done(batch); batch->phase++)
            slice_barrier(slice);
    } while (can_add_more(batch, slice, last));
    return true;
}

static void send_slice(struct batch *batch)
{
    const struct task *task = batch->tasks[0];
    size_t row = batch->first_row + batch->compute.index;
    struct slice_timing timing = {0};
    if (batch->phase == BATCH_COMPUTING && row < task->profile_count)
        timing.total_ns = &task->profile[row].ns;
    struct slice *slice = timeline_begin(batch->timeline, &batch->stream, timing);
    struct error error;
    timeline_end(batch->timeline, fill_slice(batch, slice, &error) ? NULL : &error);
}

static bool try_step(struct batch *batch, struct error *error)
{
    struct cached_plan *cached = batch->space.cached;
    if (!stream_check(&batch->stream, error))
        return false;
    const struct dispatch *needed = uncompiled(batch);
    if (needed)
        return compile_step(batch->timeline, &cached->compiling, needed, &batch->stream, error);
    if (!has_weights(batch))
        return weights_step(&cached->weights, error);
    if (batch->phase == BATCH_PLANNED && !allocate(batch, error))
        return false;
    if (batch->phase != BATCH_WAITING)
        send_slice(batch);
    if (!stream_check(&batch->stream, error))
        return false;
    if (batch->phase == BATCH_WAITING && batch->stream.in_flight == 0) {
        readback_deliver(&batch->readback, &batch->space);
        batch->state = BATCH_OVER;
    }
    return true;
}

/* Its slices may still be running, but whoever has its memory next comes after them. */
static void undo(struct batch *batch)
{
    timeline_abandon(batch->timeline, &batch->stream);
    readback_discard(&batch->readback, &batch->space);
    workspace_wipe(&batch->space);
    workspace_unwrap(&batch->space); /* Before the tasks free their outputs. */
    batch->tasks[0]->profile_count = batch->first_row;
}

static void fail(struct batch *batch, const struct error *error)
{
    undo(batch);
    fail_all(batch->tasks, batch->space.count, error);
    batch->state = BATCH_OVER;
}

/* Then it cannot begin again: nothing has proved that its writes went where they should. */
static bool has_overwritten(const struct batch *batch)
{
    return batch->space.overwrites && batch->phase >= BATCH_COMPUTING;
}

/* A driver may find that it is out of memory only as it compiles, maps or dispatches. */
static bool restart(struct batch *batch, const struct error *error)
{
    if (batch->restarted || has_overwritten(batch) ||
        !memory_reclaim_all(batch->space.memory, error))
        return false;
    undo(batch);
    batch->phase = BATCH_PLANNED;
    batch->upload = (struct upload){0};
    batch->compute = (struct compute_cursor){batch->space.plan->dispatches};
    batch->restarted = true;
    return true;
}

static void fall_short(struct batch *batch, const struct error *error)
{
    batch->shortfall = batch->space.memory->shortfall;
    batch->shortage = *error;
    if (batch->space.count > 1 || !batch->tasks[0]->low_memory)
        batch_put_off(batch);
}

bool batch_step(struct batch *batch)
{
    struct error error;
    batch->shortfall = batch->space.memory->shortfall = 0;
    if (try_step(batch, &error))
        return batch->state == BATCH_UNDER_WAY;
    if (batch->space.memory->shortfall > 0)
        fall_short(batch, &error);
    else if (!restart(batch, &error))
        fail(batch, &error);
    return batch->state == BATCH_UNDER_WAY;
}

uint64_t batch_take_device_ns(struct batch *batch)
{
    struct slice_stream *weights = &batch->space.cached->weights.stream;
    uint64_t ns = batch->stream.unbilled_ns + weights->unbilled_ns;
    batch->stream.unbilled_ns = weights->unbilled_ns = 0;
    return ns;
}

enum batch_state batch_state(const struct batch *batch)
{
    return batch->state;
}

size_t batch_shortfall(const struct batch *batch)
{
    return batch->state == BATCH_UNDER_WAY ? batch->shortfall : 0;
}

size_t batch_held_bytes(const struct batch *batch)
{
    return batch->space.scratch.bytes + batch->readback.kept_bytes +
           weights_held_bytes(&batch->space.cached->weights);
}

void batch_put_off(struct batch *batch)
{
    if (has_overwritten(batch)) {
        struct error error;
        error_set(&error, STATUS_OVERLOADED,
                  "device memory ran short while the donated tensors were being updated");
        fail(batch, &error);
        return;
    }
    undo(batch);
    for (size_t i = 0; i < batch->space.count; i++)
        batch->tasks[i]->low_memory = true;
    batch->state = BATCH_PUT_OFF;
}

void batch_give_up(struct batch *batch)
{
    fail(batch, &batch->shortage);
}

void batch_cancel(struct batch *batch)
{
    if (batch->state != BATCH_UNDER_WAY)
        return;
    struct error error;
    error_set(&error, STATUS_CANCELLED, "the request was cancelled");
    fail(batch, &error);
}

void batch_end(struct batch *batch)
{
    batch_cancel(batch);
    readback_discard(&batch->readback, &batch->space);
    workspace_unwrap(&batch->space);
    pool_give(batch->space.memory, &batch->space.scratch);
    batch->space.cached->batches--;
    cached_plan_release(batch->space.cached);
    free(batch);
}
