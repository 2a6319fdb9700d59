/* Takes requests that share a plan through its dispatches, a slice at a time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/internal.h"

enum {
    FEWEST_GROUPS = 16, /* In a piece, however slow they are, so that all cores have some. */
    MAX_PROFILE_ROWS = 65536,
};

static void fail_all(struct task *const *tasks, size_t count, const struct error *error)
{
    for (size_t i = 0; i < count; i++)
        task_fail(tasks[i], error);
}

struct batch *batch_begin(struct engine *engine, struct task *const *tasks, size_t count)
{
    struct error error;
    struct batch *batch = calloc(1, sizeof *batch + count * sizeof(struct task *));
    if (!batch) {
        error_no_memory(&error);
        fail_all(tasks, count, &error);
        return NULL;
    }
    batch->engine = engine;
    batch->cached = tasks[0]->prepared;
    batch->cached->references++;
    batch->plan = batch->cached->plan;
    batch->dispatch = batch->plan->dispatches;
    batch->profile_start = tasks[0]->profile_count;
    for (; batch->count < count; batch->count++) {
        batch->tasks[batch->count] = tasks[batch->count];
        tasks[batch->count]->engine = engine;
    }
    return batch;
}

struct location batch_locate(const struct batch *batch, int id)
{
    const struct region *region = &batch->plan->regions[id];
    if (region->kind == REGION_WEIGHT)
        return (struct location){batch->cached->weights[id]->buffer.name};
    if (batch->wrapped && batch->wrapped[id].name)
        return (struct location){batch->wrapped[id].name, .wrapped = true};
    if (region->kind == REGION_PORT && batch->count == 1) {
        const struct resident *resident = batch->tasks[0]->ports[region->port].held.resident;
        if (resident)
            return (struct location){resident->buffer.name};
    }
    return (struct location){batch->scratch.name, region->offset * batch->count};
}

int64_t groups_in_piece(const struct dispatch *dispatch, int64_t first, int64_t work)
{
    int64_t left = dispatch->groups - first;
    int64_t wanted = round_up(work / dispatch->group_work + 1, FEWEST_GROUPS);
    return MIN(left < wanted + wanted / 2 ? left : wanted, MAX_GROUPS);
}

static size_t request_stride(const struct batch *batch, const struct binding *binding)
{
    const struct region *region = &batch->plan->regions[binding->region];
    return region->kind == REGION_WEIGHT ? 0 : region->bytes;
}

/* As many whole requests as the work allows and the bindings reach. */
static int64_t requests_in_piece(const struct batch *batch, int64_t work)
{
    const struct dispatch *dispatch = batch->dispatch;
    int64_t count = MIN((int64_t)batch->count - batch->request,
                        work / (dispatch->groups * dispatch->group_work));
    for (int i = 0; i < dispatch->binding_count; i++) {
        size_t stride = request_stride(batch, &dispatch->bindings[i]);
        size_t spare = batch->engine->limits->binding_bytes - dispatch->bindings[i].bytes;
        if (stride > 0)
            count = MIN(count, (int64_t)(spare / stride) + 1);
    }
    return MAX(count, 1);
}

static struct piece next_piece(const struct batch *batch, int64_t work)
{
    const struct dispatch *dispatch = batch->dispatch;
    struct piece piece = {batch->group, groups_in_piece(dispatch, batch->group, work), 1};
    if (piece.groups == dispatch->groups)
        piece.requests = requests_in_piece(batch, work);
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct binding *binding = &dispatch->bindings[i];
        size_t stride = request_stride(batch, binding);
        piece.starts[i] = batch_locate(batch, binding->region);
        piece.starts[i].offset += (size_t)batch->request * stride + binding->start;
        piece.bytes[i] = (size_t)(piece.requests - 1) * stride + binding->bytes;
    }
    return piece;
}

static bool at_start_of_dispatch(const struct batch *batch)
{
    return batch->request == 0 && batch->group == 0;
}

/* A profile that runs out of rows or memory ends early. */
static struct profile_row *profile_row(struct batch *batch)
{
    struct task *task = batch->tasks[0];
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

static void advance(struct batch *batch, const struct piece *piece)
{
    batch->group += piece->groups;
    if (batch->group < batch->dispatch->groups)
        return;
    batch->group = 0;
    batch->request += piece->requests;
    if (batch->request < (int64_t)batch->count)
        return;
    batch->request = 0;
    batch->dispatch = batch->dispatch->next;
}

/* Returns the work that it did. */
static int64_t run_piece(struct batch *batch, int64_t work)
{
    struct piece piece = next_piece(batch, work);
    const struct dispatch *dispatch = batch->dispatch;
    if (dispatch->barrier && at_start_of_dispatch(batch))
        gpu_barrier();
    struct profile_row *row = profile_row(batch);
    uint64_t start = row ? (gpu_finish(), clock_ns()) : 0;
    gpu_run(batch->engine->gpu, dispatch, &piece, &batch->tally);
    if (row) {
        gpu_finish();
        row->ns += clock_ns() - start;
    }
    advance(batch, &piece);
    return piece.groups * piece.requests * dispatch->group_work;
}

static bool needs_compiling(const struct batch *batch)
{
    return batch->dispatch && !gpu_has_program(batch->engine->gpu, batch->dispatch->shader);
}

static bool run_slice(struct batch *batch, struct error *error)
{
    struct gpu *gpu = batch->engine->gpu;
    struct pace *pace = &batch->engine->pace;
    uint64_t start = clock_ns();
    int64_t work = 0;
    while (batch->dispatch && !needs_compiling(batch)) {
        if (work >= pace->slice_work || clock_ns() - start >= SLICE_NS) {
            gpu_end_slice(gpu);
            pace_slice_ended(pace, work, clock_ns() - start);
            return gpu_check(gpu, error);
        }
        if (!gpu_use_program(gpu, batch->dispatch, error))
            return false;
        work += run_piece(batch, pace->slice_work);
    }
    pace->in_flight = batch->dispatch ? 0 : pace->in_flight + work; /* Compiling drains it. */
    return gpu_check(gpu, error);
}

static bool start_run(struct batch *batch, struct error *error)
{
    size_t bytes = batch->plan->request_bytes * batch->count;
    batch->uploaded = true;
    if (bytes == 0)
        return true;
    if (!batch->scratch.name && !scratch_take(batch->engine, bytes, &batch->scratch, error))
        return false;
    batch_wrap(batch);
    return batch_upload(batch, error);
}

static bool try_step(struct batch *batch, struct error *error)
{
    if (!weights_ready(batch->engine, batch->cached))
        return weights_step(batch->engine, batch->cached, error);
    if (needs_compiling(batch))
        return gpu_use_program(batch->engine->gpu, batch->dispatch, error);
    if ((!batch->uploaded && !start_run(batch, error)) || !run_slice(batch, error))
        return false;
    batch->over = !batch->dispatch;
    return !batch->over || batch_download(batch, error);
}

static void abandon(struct batch *batch, const struct error *error)
{
    batch_unwrap(batch); /* Before the tasks free their outputs. */
    fail_all(batch->tasks, batch->count, error);
    gpu_barrier(); /* Before the next batch uploads to what this one was writing. */
    batch->over = true;
}

/* A driver may find that it is out of memory only as it compiles or dispatches. */
static bool restart(struct batch *batch, const struct error *error)
{
    if (batch->over || batch->restarted || !memory_reclaim_all(batch->engine, error))
        return false;
    gpu_barrier();
    tally_destroy(&batch->tally);
    batch->tasks[0]->profile_count = batch->profile_start;
    batch->dispatch = batch->plan->dispatches;
    batch->request = batch->group = 0;
    batch->uploaded = false;
    batch->restarted = true;
    return true;
}

bool batch_step(struct batch *batch)
{
    struct error error;
    if (!try_step(batch, &error) && !restart(batch, &error)) {
        batch_wipe(batch);
        abandon(batch, &error);
    }
    return !batch->over;
}

bool batch_compiles_next(const struct batch *batch)
{
    return !weights_ready(batch->engine, batch->cached) || needs_compiling(batch);
}

void batch_end(struct batch *batch)
{
    if (!batch->over) {
        struct error error;
        error_set(&error, STATUS_CANCELLED, "the request was cancelled");
        abandon(batch, &error);
    }
    batch_unwrap(batch);
    tally_destroy(&batch->tally);
    spare_give(batch->engine, &batch->scratch);
    cache_release(batch->engine, batch->cached);
    free(batch);
}
