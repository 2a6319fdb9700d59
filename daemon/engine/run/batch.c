/* Takes requests that share a plan through its dispatches, a slice at a time. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/internal.h"
#include "proto/util/clock.h"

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
    batch->cached->batches++;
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

static bool is_lean(const struct batch *batch)
{
    return batch->count == 1 && batch->tasks[0]->lean;
}

/* Whether a kept output, or a tensor that is carried past a pause, gets a buffer of its own. */
static bool is_kept(const struct batch *batch, int index)
{
    if (!batch->plan->checkpoint)
        return batch->tasks[0]->wanted[index].keep;
    int region = batch->plan->carried[index].region;
    return region != NO_REGION && batch_locate(batch, region).buffer == batch->scratch.name;
}

/* Once a batch has begun to deliver them, it is too late to wait. */
static bool make_room_for_kept(const struct batch *batch, struct error *error)
{
    const struct plan *plan = batch->plan;
    const struct export *exports = plan->checkpoint ? plan->carried : plan->results;
    int count = plan->checkpoint ? plan->carried_count : batch->tasks[0]->output_count;
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += is_kept(batch, i) ? resident_size(batch->engine, &exports[i].tensor) : 0;
    size_t needed = bytes + plan->request_bytes + batch->cached->weight_bytes;
    size_t limit = batch->engine->stats.device_limit;
    if (needed > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "with what it keeps, the request needs %zu MiB of device memory, past the "
                         "limit of %zu MiB",
                         needed / MIB, limit / MIB);
    return memory_make_room(batch->engine, bytes * batch->count, error);
}

static bool start_run(struct batch *batch, struct error *error)
{
    size_t bytes = batch->plan->request_bytes * batch->count;
    if (bytes > 0) {
        if (!batch->scratch.name &&
            !scratch_take(batch->engine, bytes, is_lean(batch), &batch->scratch, error))
            return false;
        batch_wrap(batch);
        if (!make_room_for_kept(batch, error) || !batch_upload(batch, error))
            return false;
    }
    batch->uploaded = true;
    return true;
}

static bool try_step(struct batch *batch, struct error *error)
{
    if (!weights_ready(batch->engine, batch->cached))
        return weights_step(batch->engine, batch->cached, error);
    if (needs_compiling(batch))
        return gpu_use_program(batch->engine->gpu, batch->dispatch, error);
    if ((!batch->uploaded && !start_run(batch, error)) || !run_slice(batch, error))
        return false;
    if (batch->dispatch)
        return true;
    batch->over = make_room_for_kept(batch, error);
    return batch->over && batch_download(batch, error);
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

static void fall_short(struct batch *batch, const struct error *error)
{
    batch->shortfall = batch->engine->shortfall;
    batch->shortage = *error;
    if (!is_lean(batch))
        batch_put_off(batch);
}

bool batch_step(struct batch *batch)
{
    struct error error;
    batch->shortfall = batch->engine->shortfall = 0;
    if (try_step(batch, &error))
        return !batch->over;
    if (batch->engine->shortfall > 0 && !batch->over) {
        fall_short(batch, &error);
    } else if (!restart(batch, &error)) {
        batch_wipe(batch);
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
    const struct cached_plan *cached = batch->cached;
    size_t bytes = batch->scratch.bytes + cached->weight_bytes + cached->making.buffer.bytes;
    for (int i = 0; i < cached->borrowed_count; i++)
        bytes += batch->plan->regions[cached->borrowed[i]].bytes;
    return bytes;
}

void batch_put_off(struct batch *batch)
{
    batch_wipe(batch);
    gpu_barrier();
    batch->tasks[0]->profile_count = batch->profile_start;
    for (size_t i = 0; i < batch->count; i++)
        batch->tasks[i]->lean = true;
    batch->over = batch->put_off = true;
}

void batch_give_up(struct batch *batch)
{
    batch_wipe(batch);
    abandon(batch, &batch->shortage);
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
    batch->cached->batches--;
    cache_release(batch->engine, batch->cached);
    free(batch);
}
