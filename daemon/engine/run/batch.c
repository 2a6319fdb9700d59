#include "engine/run/batch.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/run/transfer.h"
#include "proto/util/clock.h"

enum {
    MAX_PROFILE_ROWS = 65536,
};

struct batch {
    struct workspace space;
    struct group_counter counter;
    size_t profile_start; /* The rows that its task had before it. */
    bool uploaded, over, restarted, put_off;
    size_t shortfall;
    struct error shortage; /* That goes with it. */

    const struct dispatch *dispatch; /* What runs next, */
    int64_t request, group;          /* and from where. */
    struct task *members[];
};

static void fail_all(struct task *const *tasks, size_t count, const struct error *error)
{
    for (size_t i = 0; i < count; i++)
        task_fail(tasks[i], error);
}

struct batch *batch_begin(struct timeline *timeline, struct task *const *tasks, size_t count)
{
    struct error error;
    struct batch *batch = calloc(1, sizeof *batch + count * sizeof(struct task *));
    if (!batch) {
        error_no_memory(&error);
        fail_all(tasks, count, &error);
        return NULL;
    }
    batch->space.timeline = timeline;
    batch->space.tasks = batch->members;
    batch->space.cached = tasks[0]->prepared;
    batch->space.cached->references++;
    batch->space.cached->batches++;
    batch->space.plan = batch->space.cached->plan;
    batch->dispatch = batch->space.plan->dispatches;
    batch->profile_start = tasks[0]->profile_count;
    for (; batch->space.count < count; batch->space.count++)
        batch->space.tasks[batch->space.count] = tasks[batch->space.count];
    return batch;
}

static size_t request_stride(const struct batch *batch, const struct binding *binding)
{
    const struct region *region = &batch->space.plan->regions[binding->region];
    return region->kind == REGION_WEIGHT ? 0 : region->bytes;
}

/* As many whole requests as the work allows and the bindings reach. */
static int64_t requests_in_launch(const struct batch *batch, int64_t work)
{
    const struct dispatch *dispatch = batch->dispatch;
    int64_t count = MIN((int64_t)batch->space.count - batch->request,
                        work / (dispatch->groups * dispatch->group_work));
    for (int i = 0; i < dispatch->binding_count; i++) {
        size_t stride = request_stride(batch, &dispatch->bindings[i]);
        size_t reach =
            batch->space.timeline->gpu->info.limits.binding_bytes - dispatch->bindings[i].bytes;
        if (stride > 0)
            count = MIN(count, (int64_t)(reach / stride) + 1);
    }
    return MAX(count, 1);
}

static struct gpu_launch next_launch(const struct batch *batch, int64_t work)
{
    const struct dispatch *dispatch = batch->dispatch;
    struct gpu_launch launch = {batch->group, groups_in_launch(dispatch, batch->group, work), 1};
    if (launch.groups == dispatch->groups)
        launch.requests = requests_in_launch(batch, work);
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        size_t stride = request_stride(batch, binding);
        launch.starts[i] = workspace_locate(&batch->space, binding->region);
        launch.starts[i].offset += (size_t)batch->request * stride + binding->start;
        launch.bytes[i] = (size_t)(launch.requests - 1) * stride + binding->bytes;
    }
    return launch;
}

static bool at_start_of_dispatch(const struct batch *batch)
{
    return batch->request == 0 && batch->group == 0;
}

/* A profile that runs out of rows or memory ends early. */
static struct profile_row *profile_row(struct batch *batch)
{
    struct task *task = batch->space.tasks[0];
    const struct dispatch *dispatch = batch->dispatch;
    if (!task->profiled || task->profile_count == MAX_PROFILE_ROWS)
        return NULL;
    if (!at_start_of_dispatch(batch))
        return task->profile_count ? &task->profile[task->profile_count - 1] : NULL;
    struct profile_row *rows = reallocarray(task->profile, task->profile_count + 1, sizeof *rows);
    if (!rows)
        return NULL;
    task->profile = rows;
    struct profile_row *row = &rows[task->profile_count++];
    *row = (struct profile_row){.flops = dispatch->flops, .bytes = dispatch->bytes};
    (void)snprintf(row->kernel, sizeof row->kernel, "%s", dispatch->shader->kernel);
    (void)snprintf(row->nodes, sizeof row->nodes, "%s", dispatch->nodes);
    return row;
}

static void advance(struct batch *batch, const struct gpu_launch *launch)
{
    batch->group += launch->groups;
    if (batch->group < batch->dispatch->groups)
        return;
    batch->group = 0;
    batch->request += launch->requests;
    if (batch->request < (int64_t)batch->space.count)
        return;
    batch->request = 0;
    batch->dispatch = batch->dispatch->next;
}

/* Returns the work that it did. */
static int64_t run_launch(struct batch *batch, int64_t work)
{
    struct gpu_launch launch = next_launch(batch, work);
    const struct dispatch *dispatch = batch->dispatch;
    if (dispatch->barrier && at_start_of_dispatch(batch))
        gpu_barrier();
    struct profile_row *row = profile_row(batch);
    uint64_t start = row ? (gpu_finish(), clock_ns()) : 0;
    launcher_run(batch->space.timeline->launcher, dispatch, &launch, &batch->counter);
    if (row) {
        gpu_finish();
        row->ns += clock_ns() - start;
    }
    advance(batch, &launch);
    return launch.groups * launch.requests * dispatch->group_work;
}

static bool needs_compiling(const struct batch *batch)
{
    return batch->dispatch &&
           !program_is_ready(batch->space.timeline->programs, batch->dispatch->shader);
}

static bool run_slice(struct batch *batch, struct error *error)
{
    struct slice_sizer *sizer = &batch->space.timeline->sizer;
    uint64_t start = clock_ns();
    int64_t work = 0;
    while (batch->dispatch && !needs_compiling(batch)) {
        if (work >= sizer->slice_work || clock_ns() - start >= SLICE_NS) {
            timeline_end_slice(batch->space.timeline);
            sizer_slice_ended(sizer, work, clock_ns() - start);
            return gpu_check(batch->space.timeline->gpu, error);
        }
        if (!program_use(batch->space.timeline->programs, batch->dispatch, error))
            return false;
        work += run_launch(batch, sizer->slice_work);
    }
    sizer->in_flight = batch->dispatch ? 0 : sizer->in_flight + work; /* Compiling drains it. */
    return gpu_check(batch->space.timeline->gpu, error);
}

static bool is_low_on_memory(const struct batch *batch)
{
    return batch->space.count == 1 && batch->space.tasks[0]->low_memory;
}

/* Whether a kept output, or a tensor that is carried past a pause, gets a buffer of its own. */
static bool is_kept(const struct batch *batch, int index)
{
    if (!batch->space.plan->checkpoint)
        return batch->space.tasks[0]->wanted[index].keep;
    int region = batch->space.plan->carried[index].region;
    return region != NO_REGION &&
           workspace_locate(&batch->space, region).buffer == batch->space.scratch.name;
}

/* Once a batch has begun to deliver them, it is too late to wait. */
static bool make_room_for_kept(const struct batch *batch, struct error *error)
{
    const struct plan *plan = batch->space.plan;
    const struct export *exports = plan->checkpoint ? plan->carried : plan->results;
    int count = plan->checkpoint ? plan->carried_count : batch->space.tasks[0]->output_count;
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += is_kept(batch, i)
                     ? resident_size(batch->space.timeline->memory, &exports[i].tensor)
                     : 0;
    size_t needed = bytes + plan->request_bytes + batch->space.cached->weights.bytes;
    size_t limit = batch->space.timeline->memory->limit;
    if (needed > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "with what it keeps, the request needs %zu MiB of device memory, past the "
                         "limit of %zu MiB",
                         needed / MIB, limit / MIB);
    return memory_make_room(batch->space.timeline->memory, bytes * batch->space.count, error);
}

static bool start_run(struct batch *batch, struct error *error)
{
    size_t bytes = batch->space.plan->request_bytes * batch->space.count;
    if (bytes > 0) {
        if (!batch->space.scratch.name &&
            !scratch_take(batch->space.timeline->memory, bytes, is_low_on_memory(batch),
                          &batch->space.scratch, error))
            return false;
        workspace_wrap(&batch->space);
        if (!make_room_for_kept(batch, error) || !upload_inputs(&batch->space, error))
            return false;
    }
    batch->uploaded = true;
    return true;
}

static bool try_step(struct batch *batch, struct error *error)
{
    if (!weights_ready(&batch->space.cached->weights))
        return weights_step(&batch->space.cached->weights, error);
    if (needs_compiling(batch))
        return program_use(batch->space.timeline->programs, batch->dispatch, error);
    if ((!batch->uploaded && !start_run(batch, error)) || !run_slice(batch, error))
        return false;
    if (batch->dispatch)
        return true;
    batch->over = make_room_for_kept(batch, error);
    return batch->over && timeline_confirm(batch->space.timeline, &batch->counter, error) &&
           deliver_results(&batch->space, error);
}

static void abandon(struct batch *batch, const struct error *error)
{
    workspace_unwrap(&batch->space); /* Before the tasks free their outputs. */
    fail_all(batch->space.tasks, batch->space.count, error);
    gpu_barrier(); /* Before the next batch uploads to what this one was writing. */
    batch->over = true;
}

/* A driver may find that it is out of memory only as it compiles or dispatches. */
static bool restart(struct batch *batch, const struct error *error)
{
    if (batch->over || batch->restarted ||
        !memory_reclaim_all(batch->space.timeline->memory, error))
        return false;
    gpu_barrier();
    counter_destroy(&batch->counter);
    batch->space.tasks[0]->profile_count = batch->profile_start;
    batch->dispatch = batch->space.plan->dispatches;
    batch->request = batch->group = 0;
    batch->uploaded = false;
    batch->restarted = true;
    return true;
}

static void fall_short(struct batch *batch, const struct error *error)
{
    batch->shortfall = batch->space.timeline->memory->shortfall;
    batch->shortage = *error;
    if (!is_low_on_memory(batch))
        batch_put_off(batch);
}

bool batch_step(struct batch *batch)
{
    struct error error;
    batch->shortfall = batch->space.timeline->memory->shortfall = 0;
    if (try_step(batch, &error))
        return !batch->over;
    if (batch->space.timeline->memory->shortfall > 0 && !batch->over) {
        fall_short(batch, &error);
    } else if (!restart(batch, &error)) {
        workspace_wipe(&batch->space);
        abandon(batch, &error);
    }
    return !batch->over;
}

enum batch_state batch_state(const struct batch *batch)
{
    if (batch->put_off)
        return BATCH_PUT_OFF;
    return batch->over ? BATCH_OVER : BATCH_UNDER_WAY;
}

size_t batch_shortfall(const struct batch *batch)
{
    return batch->over ? 0 : batch->shortfall;
}

size_t batch_held_bytes(const struct batch *batch)
{
    return batch->space.scratch.bytes + weights_held_bytes(&batch->space.cached->weights);
}

void batch_put_off(struct batch *batch)
{
    workspace_wipe(&batch->space);
    gpu_barrier();
    batch->space.tasks[0]->profile_count = batch->profile_start;
    for (size_t i = 0; i < batch->space.count; i++)
        batch->space.tasks[i]->low_memory = true;
    batch->over = batch->put_off = true;
}

void batch_give_up(struct batch *batch)
{
    workspace_wipe(&batch->space);
    abandon(batch, &batch->shortage);
}

bool batch_compiles_next(const struct batch *batch)
{
    return !weights_ready(&batch->space.cached->weights) || needs_compiling(batch);
}

void batch_end(struct batch *batch)
{
    if (!batch->over) {
        struct error error;
        error_set(&error, STATUS_CANCELLED, "the request was cancelled");
        abandon(batch, &error);
    }
    workspace_unwrap(&batch->space);
    counter_destroy(&batch->counter);
    pool_give(batch->space.timeline->memory, &batch->space.scratch);
    batch->space.cached->batches--;
    cached_plan_release(batch->space.cached);
    free(batch);
}
