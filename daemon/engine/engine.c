#include <stdlib.h>

#include "base/log.h"
#include "device/family.h"
#include "engine/internal.h"

/* Carried tensors are copied in and out of a batch, which pays only while they are small. */
#define LARGEST_STAGED_PORT MIB

static size_t memory_limit(const struct engine_options *options, const struct device_info *device)
{
    if (options->memory_limit)
        return options->memory_limit;
    if (device->own_memory) /* The driver and a desktop need some too. */
        return device->own_memory - device->own_memory / 8;
    size_t cap = device->family->memory;
    return cap ? MIN(cap, options->ram_limit) : options->ram_limit;
}

struct engine *engine_open(const struct engine_options *options, struct error *error)
{
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine || !(engine->bin = bin_create())) {
        free(engine);
        error_no_memory(error);
        return NULL;
    }
    engine->gpu = gpu_open(&options->device, error);
    if (!engine->gpu) {
        bin_close(engine);
        free(engine);
        return NULL;
    }
    engine->limits = &gpu_info(engine->gpu)->limits;
    engine->stats.device_limit = memory_limit(options, gpu_info(engine->gpu));
    engine->plan_limit = options->plan_bytes;
    engine->pace.slice_work = FIRST_SLICE_WORK;
    return engine;
}

void engine_close(struct engine *engine)
{
    cache_clear(engine);
    spares_drop(engine);
    bin_close(engine);
    gpu_close(engine->gpu);
    free(engine);
}

const struct device_info *engine_device(const struct engine *engine)
{
    return gpu_info(engine->gpu);
}

bool engine_lost(const struct engine *engine)
{
    return gpu_lost(engine->gpu);
}

bool engine_compiling(const struct engine *engine)
{
    return gpu_compiling(engine->gpu);
}

bool engine_confirm(struct engine *engine, struct tally *tally, struct error *error)
{
    uint64_t start = clock_ns();
    bool ran = tally_check(engine->gpu, tally, error);
    pace_drained(&engine->pace, clock_ns() - start);
    if (!ran && memory_reclaim_all(engine, error))
        ran = tally_check(engine->gpu, tally, error);
    if (ran || error->code != STATUS_UNAVAILABLE)
        return ran;
    log_warning("%s", error->message);
    /* Dropped work seemed fast. */
    engine->pace.slice_work = MIN(engine->pace.slice_work, FIRST_SLICE_WORK);
    return false;
}

struct engine_stats engine_stats(const struct engine *engine)
{
    struct gpu_stats gpu = gpu_stats(engine->gpu);
    struct engine_stats stats = engine->stats;
    stats.programs_compiled = gpu.programs_compiled;
    stats.program_hits = gpu.program_hits;
    stats.programs_cached = gpu.programs_cached;
    stats.dispatches = gpu.dispatches;
    return stats;
}

bool engine_trim(struct engine *engine, bool idle)
{
    bin_empty(engine);
    bool dropped = spares_drop_above(engine, idle ? 0 : 2 * engine->largest_need);
    engine->largest_need = 0;
    memory_settle(engine);
    return dropped;
}

static struct cached_plan *plan_for(struct engine *engine, struct task *task)
{
    struct segment_start start = {task->graph, task->wanted, task->output_count};
    if (task->paused_by) {
        start.graph = task->paused_by->plan->graph; /* The copy that the checkpoint points into. */
        start.checkpoint = task->paused_by->plan->checkpoint;
        start.answer = &task->answer;
        return cache_get(engine, task, &start);
    }
    struct tensor *inputs = calloc((size_t)task->port_count + 1, sizeof *inputs);
    if (!inputs) {
        error_no_memory(&task->error);
        return NULL;
    }
    for (int i = 0; i < task->port_count; i++)
        inputs[i] =
            (struct tensor){task->ports[i].held.tensor.dtype, task->ports[i].held.tensor.shape};
    start.inputs = inputs;
    struct cached_plan *cached = cache_get(engine, task, &start);
    free(inputs);
    return cached;
}

static bool check_size(const struct engine *engine, const struct cached_plan *cached,
                       struct error *error)
{
    size_t working = cached->plan->request_bytes, limit = engine->stats.device_limit;
    if (working > MAX_BUFFER_BYTES)
        return error_set(error, STATUS_TOO_LARGE,
                         "the request's tensors need %zu MiB at once, past the limit of %zu MiB",
                         working / MIB, MAX_BUFFER_BYTES / MIB);
    if (working + cached->weight_bytes > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "the request needs %zu MiB of device memory, past the limit of %zu MiB",
                         (working + cached->weight_bytes) / MIB, limit / MIB);
    return true;
}

static bool carries_much(const struct plan *plan)
{
    for (int i = 0; i < plan->region_count; i++)
        if (plan->regions[i].kind == REGION_PORT && plan->regions[i].bytes > LARGEST_STAGED_PORT)
            return true;
    return false;
}

size_t engine_prepare(struct engine *engine, struct task *task)
{
    bin_empty(engine);
    task->engine = engine;
    if (!task->prepared)
        task->prepared = plan_for(engine, task);
    if (!task->prepared || !check_size(engine, task->prepared, &task->error)) {
        task_fail(task, &task->error);
        return 0;
    }
    const struct plan *plan = task->prepared->plan;
    if (task->profiled || task->lean || (task->paused_by && carries_much(plan)))
        return 1;
    /* Half, so that an urgent batch can start while this one is under way. */
    size_t room = MIN(memory_free_for_scratch(engine), MAX_BUFFER_BYTES) / 2;
    if (!weights_ready(engine, task->prepared))
        room -= MIN(room, task->prepared->weight_bytes);
    return MIN(MAX(room / MAX(plan->request_bytes, 1), 1), MAX_GROUPS);
}
