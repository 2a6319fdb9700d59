/*
 * Where the device computes in the host's memory, a lone request's large tensors need no copying:
 * kernels read its inputs and write its outputs where they lie.
 *
 * A client can change shared memory meanwhile. That spoils only its own results, since addresses
 * are clamped, unless it makes a scatter skip elements and so show what scratch memory held before.
 * Plans that scatter therefore work on copies.
 */
#include "engine/run/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "engine/memory/in_place.h"

struct location workspace_locate(const struct workspace *space, int id)
{
    const struct region *region = &space->plan->regions[id];
    if (region->kind == REGION_WEIGHT)
        return (struct location){space->cached->weights.of[id]->buffer.name};
    if (space->wrapped && space->wrapped[id].name)
        return (struct location){space->wrapped[id].name, .wrapped = true};
    if (region->kind == REGION_PORT && space->count == 1) {
        const struct resident *resident = space->tasks[0]->ports[region->port].held.resident;
        if (resident)
            return (struct location){resident_buffer(resident)};
    }
    return (struct location){space->scratch.name, region->offset * space->count};
}

static void wrap(struct workspace *space, int id, const struct tensor *tensor)
{
    const struct region *region = &space->plan->regions[id];
    if (!can_wrap(&space->timeline->gpu->info.limits, region, tensor->dtype, tensor->data) ||
        shape_count(&tensor->shape) != region->count)
        return;
    if (!space->wrapped)
        space->wrapped = calloc((size_t)space->plan->region_count, sizeof *space->wrapped);
    if (space->wrapped && !space->wrapped[id].name)
        space->wrapped[id] = buffer_wrap(tensor->data, region->bytes);
}

static void wrap_inputs(struct workspace *space)
{
    for (int id = 0; id < space->plan->region_count; id++) {
        const struct region *region = &space->plan->regions[id];
        if (region->kind != REGION_PORT)
            continue;
        const struct task_tensor *input = &space->tasks[0]->ports[region->port].held;
        if (!input->resident)
            wrap(space, id, &input->tensor);
    }
}

static void wrap_outputs(struct workspace *space)
{
    struct task *task = space->tasks[0];
    for (int i = 0; i < task->output_count; i++) {
        const struct export *export = &space->plan->results[i];
        if (task->wanted[i].keep)
            continue;
        task_output_memory(task, i, &export->tensor);
        if (export->region != NO_REGION &&
            space->plan->regions[export->region].kind == REGION_TEMPORARY)
            wrap(space, export->region, &task->outputs[i].tensor);
    }
}

void workspace_wrap(struct workspace *space)
{
    if (!space->timeline->gpu->info.limits.host_memory || space->count > 1 || space->plan->scatters)
        return;
    wrap_inputs(space);
    if (!space->plan->checkpoint)
        wrap_outputs(space);
}

/* After a lost dispatch they may show what scratch memory held before. */
void workspace_wipe(struct workspace *space)
{
    struct task *task = space->tasks[0];
    if (!space->wrapped || task->room_used == 0)
        return;
    gpu_finish();
    memset(task->room, 0, task->room_used);
}

void workspace_unwrap(struct workspace *space)
{
    if (!space->wrapped)
        return;
    gpu_finish();
    for (int id = 0; id < space->plan->region_count; id++)
        if (space->wrapped[id].name)
            buffer_destroy(&space->wrapped[id]);
    free(space->wrapped);
    space->wrapped = NULL;
}
