#include "engine/cache/planning.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "plan/passes.h"
#include "proto/util/clock.h"

struct planning {
    struct arena arena;
    struct segment_start start;
    struct tensor answer;
    struct device_limits limits;
    pthread_t thread;
    bool started, has_thread;

    atomic_bool done; /* Until then, the rest is the thread's. */
    struct plan *plan;
    struct error error;
    uint64_t ns;
};

static bool copy_start(struct planning *planning, const struct segment_start *start)
{
    struct arena *arena = &planning->arena;
    struct segment_start *copy = &planning->start;
    *copy = *start;
    copy->graph = graph_retain(start->graph);
    copy->outputs =
        arena_copy(arena, start->outputs, (size_t)start->output_count, sizeof *start->outputs);
    if (!start->checkpoint) {
        copy->inputs = arena_copy(arena, start->inputs, (size_t)start->graph->main.input_count,
                                  sizeof *start->inputs);
        return copy->outputs && copy->inputs;
    }
    planning->answer = *start->answer;
    planning->answer.data = arena_copy(arena, start->answer->data, tensor_bytes(start->answer), 1);
    copy->answer = &planning->answer;
    return copy->outputs && planning->answer.data;
}

static void destroy(struct planning *planning)
{
    graph_release(planning->start.graph);
    arena_free(&planning->arena);
    free(planning);
}

struct planning *planning_create(const struct segment_start *start,
                                 const struct device_limits *limits)
{
    struct planning *planning = calloc(1, sizeof *planning);
    if (!planning)
        return NULL;
    planning->limits = *limits;
    if (copy_start(planning, start))
        return planning;
    destroy(planning);
    return NULL;
}

static void build(struct planning *planning)
{
    uint64_t start = clock_ns();
    planning->plan = plan_build(&planning->start, &planning->limits, &planning->error);
    planning->ns = clock_ns() - start;
    atomic_store(&planning->done, true);
}

static void *planning_thread(void *planning)
{
    pthread_setname_np(pthread_self(), "tkd-plan");
    build(planning);
    return NULL;
}

void planning_start(struct planning *planning)
{
    planning->started = true;
    planning->has_thread = pthread_create(&planning->thread, NULL, planning_thread, planning) == 0;
    if (!planning->has_thread)
        build(planning);
}

bool planning_has_started(const struct planning *planning)
{
    return planning->started;
}

bool planning_is_done(const struct planning *planning)
{
    return atomic_load(&planning->done);
}

struct plan *planning_end(struct planning *planning, uint64_t *ns, struct error *error)
{
    if (planning->has_thread)
        pthread_join(planning->thread, NULL);
    struct plan *plan = planning->plan;
    *ns = planning->ns;
    *error = planning->error;
    destroy(planning);
    return plan;
}
