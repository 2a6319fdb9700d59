/*
 * Where the device computes in the host's memory, a lone request's large tensors need no copying:
 * kernels read its inputs and write its outputs where they lie.
 *
 * A client can change shared memory meanwhile. That spoils only its own results, since addresses
 * are clamped, unless it makes a scatter skip elements and so show what scratch memory held before.
 * Plans that scatter therefore work on copies.
 */
#include <stdlib.h>
#include <string.h>

#include "engine/internal.h"

#define SMALLEST_IN_PLACE (64 * KIB) /* Less is sooner copied than wrapped. */

/* A region is padded to the alignment, which from an aligned start never leaves the page. */
bool can_wrap(const struct engine *engine, const struct region *region, enum dtype dtype,
              const void *data)
{
    return engine->limits->host_memory && data &&
           (uintptr_t)data % engine->limits->alignment == 0 && region->bytes >= SMALLEST_IN_PLACE &&
           is_device_format(dtype);
}

static void wrap(struct batch *batch, int id, const struct tensor *tensor)
{
    const struct region *region = &batch->plan->regions[id];
    if (!can_wrap(batch->engine, region, tensor->dtype, tensor->data) ||
        shape_count(&tensor->shape) != region->count)
        return;
    if (!batch->wrapped)
        batch->wrapped = calloc((size_t)batch->plan->region_count, sizeof *batch->wrapped);
    if (batch->wrapped && !batch->wrapped[id].name)
        batch->wrapped[id] = buffer_wrap(tensor->data, region->bytes);
}

static void wrap_inputs(struct batch *batch)
{
    for (int id = 0; id < batch->plan->region_count; id++) {
        const struct region *region = &batch->plan->regions[id];
        if (region->kind != REGION_PORT)
            continue;
        const struct task_tensor *input = &batch->tasks[0]->ports[region->port].held;
        if (!input->resident)
            wrap(batch, id, &input->tensor);
    }
}

static void wrap_outputs(struct batch *batch)
{
    struct task *task = batch->tasks[0];
    for (int i = 0; i < task->output_count; i++) {
        const struct export *export = &batch->plan->results[i];
        if (task->wanted[i].keep)
            continue;
        task_output_memory(task, i, &export->tensor);
        if (export->region != NO_REGION &&
            batch->plan->regions[export->region].kind == REGION_TEMPORARY)
            wrap(batch, export->region, &task->outputs[i].tensor);
    }
}

void batch_wrap(struct batch *batch)
{
    if (!batch->engine->limits->host_memory || batch->count > 1 || batch->plan->scatters)
        return;
    wrap_inputs(batch);
    if (!batch->plan->checkpoint)
        wrap_outputs(batch);
}

/* After a lost dispatch they may show what scratch memory held before. */
void batch_wipe(struct batch *batch)
{
    struct task *task = batch->tasks[0];
    if (!batch->wrapped || task->room_used == 0)
        return;
    gpu_finish();
    memset(task->room, 0, task->room_used);
}

void batch_unwrap(struct batch *batch)
{
    if (!batch->wrapped)
        return;
    gpu_finish();
    for (int id = 0; id < batch->plan->region_count; id++)
        if (batch->wrapped[id].name)
            buffer_destroy(&batch->wrapped[id]);
    free(batch->wrapped);
    batch->wrapped = NULL;
}
