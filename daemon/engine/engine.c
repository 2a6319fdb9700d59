#include "engine/engine.h"

#include <stdlib.h>

#include "device/family.h"
#include "engine/cache/plans.h"

/* Carried tensors are copied in and out of a batch, which pays only while they are small. */
#define LARGEST_STAGED_PORT MIB

struct engine {
    struct gpu gpu;
    struct launcher launcher;
    struct program_cache programs;
    struct memory memory;
    struct timeline timeline;
    struct weight_cache weights;
    struct plan_cache plans;
};

static size_t memory_limit(const struct engine_options *options, const struct device_info *device)
{
    if (options->memory_limit)
        return options->memory_limit;
    if (device->own_memory) /* The driver and a desktop need some too. */
        return device->own_memory - device->own_memory / 8;
    size_t cap = device->family->memory;
    return cap ? MIN(cap, options->ram_limit) : options->ram_limit;
}

static bool evict(void *plans)
{
    return plans_evict(plans);
}

static bool assemble(struct engine *engine, const struct engine_options *options,
                     struct error *error)
{
    engine->programs.launcher = &engine->launcher;
    engine->memory =
        (struct memory){&engine->launcher, memory_limit(options, &engine->gpu.info), .evict = evict,
                        .caches = &engine->plans, .releases = release_queue_create()};
    engine->weights.timeline = &engine->timeline;
    engine->plans = (struct plan_cache){&engine->weights, options->plan_bytes};
    return (engine->memory.releases || error_no_memory(error)) &&
           launcher_open(&engine->launcher, &engine->gpu, error) &&
           timeline_open(&engine->timeline, &engine->programs, &engine->memory, error);
}

struct engine *engine_open(const struct engine_options *options, struct error *error)
{
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_no_memory(error);
        return NULL;
    }
    if (!gpu_open(&engine->gpu, &options->device, error)) {
        free(engine);
        return NULL;
    }
    if (assemble(engine, options, error))
        return engine;
    engine_close(engine);
    return NULL;
}

void engine_close(struct engine *engine)
{
    timeline_drain(&engine->timeline);
    plans_clear(&engine->plans);
    memory_close(&engine->memory);
    programs_clear(&engine->programs);
    gpu_close(&engine->gpu);
    free(engine);
}

const struct device_info *engine_device(const struct engine *engine)
{
    return &engine->gpu.info;
}

bool engine_lost(const struct engine *engine)
{
    return engine->gpu.lost;
}

bool engine_compiling(const struct engine *engine)
{
    return atomic_load(&engine->programs.compiling) > 0;
}

struct engine_stats engine_stats(const struct engine *engine)
{
    return (struct engine_stats){
        .programs_compiled = engine->programs.compiled,
        .program_hits = engine->programs.hits,
        .programs_cached = engine->programs.count,
        .plans_built = engine->plans.built,
        .plan_hits = engine->plans.hits,
        .plans_cached = engine->plans.count,
        .dispatches = engine->launcher.launches,
        .busy_ns = engine->timeline.busy_ns,
        .device_bytes = engine->memory.used,
        .device_limit = engine->memory.limit,
    };
}

size_t engine_graph_bytes(const struct engine *engine, struct hash graph)
{
    return plans_graph_bytes(&engine->plans, graph);
}

void engine_forget(struct engine *engine, struct hash graph)
{
    plans_forget(&engine->plans, graph);
    memory_flush(&engine->memory);
}

bool engine_trim(struct engine *engine, bool idle)
{
    return memory_trim(&engine->memory, idle);
}

bool engine_is_pipelined(const struct engine *engine)
{
    return !engine->gpu.synchronous;
}

void engine_poll(struct engine *engine)
{
    timeline_poll(&engine->timeline, 0);
    plans_poll(&engine->plans);
}

bool engine_has_room(const struct engine *engine)
{
    return timeline_has_room(&engine->timeline);
}

uint64_t engine_running_slice(const struct engine *engine)
{
    const struct timeline *timeline = &engine->timeline;
    return timeline->retired < timeline->sent ? timeline->retired + 1 : 0;
}

void engine_wait(struct engine *engine, uint64_t timeout_ns)
{
    timeline_poll(&engine->timeline, timeout_ns);
}

bool engine_is_planning(const struct engine *engine)
{
    return engine->plans.pending != NULL;
}

static struct cached_plan *build_plan(struct engine *engine, struct task *task)
{
    struct plan_request request = {task->key,
                                   {task->graph, task->wanted, task->output_count},
                                   task->paused_by,
                                   engine->gpu.info.limits};
    request.start.donates = task->donates;
    request.limits.variants = task->variants;
    request.limits.plain = task->plain;
    if (task->paused_by) {
        const struct plan *before = task->paused_by->plan;
        request.start.graph = before->graph; /* The copy that the checkpoint points into. */
        request.start.checkpoint = before->checkpoint;
        request.start.answer = &task->answer;
        return plans_build(&engine->plans, &request, &task->error);
    }
    struct tensor *inputs = calloc((size_t)task->port_count + 1, sizeof *inputs);
    if (!inputs) {
        error_no_memory(&task->error);
        return NULL;
    }
    for (int i = 0; i < task->port_count; i++)
        inputs[i] =
            (struct tensor){task->ports[i].held.tensor.dtype, task->ports[i].held.tensor.shape};
    request.start.inputs = inputs;
    request.start.widened_inputs = task_has_widened_input(task);
    struct cached_plan *cached = plans_build(&engine->plans, &request, &task->error);
    free(inputs);
    return cached;
}

static struct cached_plan *plan_for(struct engine *engine, struct task *task,
                                    struct planning_costs *costs)
{
    struct cached_plan *cached = plans_find(&engine->plans, task->key);
    if (cached)
        costs->plan_hits++;
    else if ((cached = build_plan(engine, task)))
        costs->plans_built++;
    return cached;
}

static bool check_size(const struct engine *engine, const struct cached_plan *cached,
                       struct error *error)
{
    size_t working = cached->plan->request_bytes, limit = engine->memory.limit;
    if (working > MAX_BUFFER_BYTES)
        return error_set(error, STATUS_TOO_LARGE,
                         "the request's tensors need %zu MiB at once, past the limit of %zu MiB",
                         working / MIB, MAX_BUFFER_BYTES / MIB);
    if (working + cached->weights.bytes > limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "the request needs %zu MiB of device memory, past the limit of %zu MiB",
                         (working + cached->weights.bytes) / MIB, limit / MIB);
    return true;
}

/* Only a lone request's resident tensors are bound where they lie. */
static bool is_better_alone(const struct task *task, const struct plan *plan)
{
    for (int i = 0; i < plan->region_count; i++) {
        const struct region *region = &plan->regions[i];
        if (region->updated ||
            (task->paused_by && region->kind == REGION_PORT && region->bytes > LARGEST_STAGED_PORT))
            return true;
    }
    return false;
}

size_t engine_prepare(struct engine *engine, struct task *task, struct planning_costs *costs)
{
    memory_collect(&engine->memory);
    if (!task->prepared)
        task->prepared = plan_for(engine, task, costs);
    if (task_is_planning(task))
        return 0;
    if (!task->prepared || !cached_plan_check(task->prepared, &task->error) ||
        !check_size(engine, task->prepared, &task->error)) {
        task_fail(task, &task->error);
        return 0;
    }
    costs->elsewhere_ns += task->prepared->planning_ns;
    task->prepared->planning_ns = 0;
    const struct plan *plan = task->prepared->plan;
    if (task->profiled || task->low_memory || is_better_alone(task, plan))
        return 1;
    /* Half, so that an urgent batch can start while this one is under way. */
    size_t room = MIN(memory_available(&engine->memory), MAX_BUFFER_BYTES) / 2;
    if (!weights_ready(&task->prepared->weights))
        room -= MIN(room, task->prepared->weights.bytes);
    return MIN(MAX(room / MAX(plan->request_bytes, 1), 1), MAX_GROUPS);
}

struct batch *engine_begin_batch(struct engine *engine, struct task *const *tasks, size_t count)
{
    return batch_begin(&engine->timeline, tasks, count);
}
