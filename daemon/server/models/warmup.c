#include "server/models/warmup.h"

/* Its share of the GPU is apart from every client's. */
#define WARMUP_USER UINT64_MAX

static void on_return(struct job *job)
{
    struct warmup *warmup = CONTAINER_OF(job, struct warmup, job);
    bool failed = task_state(job->task) == TASK_FAILED;
    struct error error = failed ? *task_error(job->task) : (struct error){0};
    model_record_job(warmup->model, job);
    task_destroy(job->task);
    arena_free(&warmup->arena);
    warmup->done(warmup, failed ? &error : NULL);
}

/* Free dimensions are taken to be 1. */
static bool make_input(const struct declaration *declared, struct tensor *tensor,
                       struct arena *arena, struct error *error)
{
    *tensor = (struct tensor){declared->dtype, declared->shape};
    for (int i = 0; i < tensor->shape.rank; i++)
        if (tensor->shape.dims[i] == FREE_DIM)
            tensor->shape.dims[i] = 1;
    if (!shape_check(&tensor->shape, error))
        return false;
    tensor->data = arena_alloc(arena, tensor_bytes(tensor), 1);
    return tensor->data || error_no_memory(error);
}

static struct task *make_task(struct graph *graph, struct variants variants, struct arena *arena,
                              struct error *error)
{
    const struct block *block = &graph->main;
    struct task_tensor *inputs = ARENA_NEW(arena, struct task_tensor, (size_t)block->input_count);
    struct wanted_output *outputs =
        ARENA_NEW(arena, struct wanted_output, (size_t)block->output_count);
    if (!inputs || !outputs) {
        error_no_memory(error);
        return NULL;
    }
    for (int i = 0; i < block->input_count; i++)
        if (!make_input(&graph->inputs[i], &inputs[i].tensor, arena, error))
            return NULL;
    for (int i = 0; i < block->output_count; i++)
        outputs[i].position = i;
    return task_create(
        &(struct task_request){graph, inputs, outputs, block->output_count, variants}, error);
}

bool warmup_start(struct warmup *warmup, struct variants variants, struct error *error)
{
    struct graph *graph = warmup->model->shared->graph;
    warmup->job = (struct job){
        .task = make_task(graph, variants, &warmup->arena, error),
        .graph = graph,
        .on_return = on_return,
        .ticket = {PRIORITY_NORMAL, WARMUP_USER},
    };
    if (warmup->job.task)
        queue_submit(warmup->model->registry->queue, &warmup->job);
    else
        arena_free(&warmup->arena);
    return warmup->job.task != NULL;
}

void warmup_cancel(struct warmup *warmup)
{
    queue_abandon(warmup->model->registry->queue, &warmup->job);
}
