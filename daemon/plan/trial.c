#include "plan/trial.h"

#include <string.h>

#include "ops/ops.h"
#include "proto/util/size.h"
#include "walk/walk.h"

#define TRIAL_MEMORY (32 * MIB)

static void lower_with(struct lowering *lowering, struct graph *graph, int64_t free_dim)
{
    const struct block *main = &graph->main;
    struct tensor *inputs = LOWER_NEW(lowering, struct tensor, main->input_count);
    struct wanted_output *outputs = LOWER_NEW(lowering, struct wanted_output, main->output_count);
    for (int i = 0; i < main->input_count; i++) {
        inputs[i] = (struct tensor){graph->inputs[i].dtype, graph->inputs[i].shape};
        for (int axis = 0; axis < inputs[i].shape.rank; axis++)
            if (inputs[i].shape.dims[axis] == FREE_DIM)
                inputs[i].shape.dims[axis] = free_dim;
        if (!graph->inputs[i].has_shape || !shape_check(&inputs[i].shape, lowering->error))
            return;
    }
    for (int i = 0; i < main->output_count; i++)
        outputs[i].position = i;
    lower_segment(lowering, &(struct segment_start){graph, outputs, main->output_count, inputs},
                  ops_find);
}

static bool try_lowering(struct lowering *lowering, struct graph *graph, int64_t free_dim)
{
    if (setjmp(*lowering->escape))
        return false;
    lower_with(lowering, graph, free_dim);
    return true;
}

static bool is_unsupported(struct graph *graph, int64_t free_dim, struct error *error)
{
    jmp_buf escape;
    struct arena kept = {.limit = TRIAL_MEMORY};
    struct lowering lowering = {.arena.limit = TRIAL_MEMORY,
                                .escape = &escape,
                                .kept = &kept,
                                .options.operand_bytes = 128 * MIB,
                                .error = error};
    bool lowered = try_lowering(&lowering, graph, free_dim);
    arena_free(&lowering.arena);
    arena_free(&kept);
    return !lowered && error->code == STATUS_UNSUPPORTED;
}

bool plan_trial(struct graph *graph, struct error *error)
{
    if (!ops_check_graph(graph, error))
        return false;
    /* A guessed size can cause a refusal by itself, but not the same one as another guess. */
    struct error other;
    return !is_unsupported(graph, 1, error) || !is_unsupported(graph, 16, &other) ||
           strcmp(error->message, other.message) != 0;
}
