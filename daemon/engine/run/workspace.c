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

size_t workspace_stride(const struct workspace *space, int id)
{
    const struct region *region = &space->plan->regions[id];
    return region->kind == REGION_WEIGHT ? 0 : region->bytes;
}

struct location workspace_locate(const struct workspace *space, int id, size_t request)
{
    const struct region *region = &space->plan->regions[id];
    if (region->kind == REGION_WEIGHT)
        return (struct location){space->cached->weights.of[id]->buffer.name};
    if (space->wrapped && space->wrapped[id].data)
        return (struct location){space->wrapped[id].buffer.name, .wrapped = true};
    if (region->kind == REGION_PORT && space->count == 1) {
        const struct port *port = &space->tasks[0]->ports[region->port];
        if (port->held.resident && (!region->updated || port->in_place))
            return (struct location){resident_buffer(port->held.resident)};
    }
    return (struct location){space->scratch.name,
                             region->offset * space->count + request * region->bytes};
}

bool workspace_in_scratch(const struct workspace *space, int id)
{
    return workspace_locate(space, id, 0).buffer == space->scratch.name;
}

bool workspace_wraps(const struct workspace *space, int id, const void *data)
{
    return space->wrapped && space->wrapped[id].data == data;
}

static void wrap(struct workspace *space, int id, const struct tensor *tensor)
{
    const struct region *region = &space->plan->regions[id];
    if (!can_wrap(&space->memory->launcher->gpu->info.limits, region, tensor->dtype,
                  tensor->data) ||
        shape_count(&tensor->shape) != region->count)
        return;
    if (!space->wrapped)
        space->wrapped = calloc((size_t)space->plan->region_count, sizeof *space->wrapped);
    if (space->wrapped && !space->wrapped[id].data)
        space->wrapped[id] =
            (struct wrapped_region){buffer_wrap(tensor->data, region->bytes), tensor->data};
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

/*
 * Returns whether no updated port needs a copy. A task that pauses may be taken back to its start,
 * so only its last segment overwrites.
 */
static bool claim_donated(struct workspace *space)
{
    bool all = true;
    struct task *task = space->tasks[0];
    for (int id = 0; id < space->plan->region_count; id++) {
        const struct region *region = &space->plan->regions[id];
        if (!region->updated)
            continue;
        struct port *port = &task->ports[region->port];
        port->in_place =
            space->count == 1 && !space->plan->checkpoint && task_owns_port(task, region->port);
        space->overwrites |= port->in_place;
        all &= port->in_place;
    }
    return all;
}

bool workspace_allocate(struct workspace *space, struct error *error)
{
    struct gpu *gpu = space->memory->launcher->gpu;
    size_t bytes = space->plan->request_bytes * space->count;
    if (claim_donated(space))
        bytes -= space->plan->updated_bytes;
    bool exact = space->count == 1 && space->tasks[0]->low_memory;
    if (bytes > 0 && !space->scratch.name &&
        !scratch_take(space->memory, bytes, exact, &space->scratch, error))
        return false;
    if (bytes == 0 || !gpu->info.limits.host_memory || space->count > 1 || space->plan->scatters)
        return true;
    wrap_inputs(space);
    if (!space->plan->checkpoint)
        wrap_outputs(space);
    return !space->wrapped || gpu_check(gpu, error);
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
        if (space->wrapped[id].data)
            buffer_destroy(&space->wrapped[id].buffer);
    free(space->wrapped);
    space->wrapped = NULL;
}
