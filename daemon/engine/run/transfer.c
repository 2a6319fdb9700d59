#include "engine/run/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "ir/element.h"

#define WORD sizeof(uint32_t)

static bool has_failed(const struct task *task)
{
    return task->error.code != STATUS_OK;
}

static struct location own_copy(const struct workspace *space, int id, size_t request)
{
    struct location at = workspace_locate(space, id);
    at.offset += request * space->plan->regions[id].bytes;
    return at;
}

static uint32_t *map_region(struct workspace *space, int id, bool overwrite, struct error *error)
{
    return memory_map(space->timeline->memory, workspace_locate(space, id),
                      space->plan->regions[id].bytes * space->count, overwrite, error);
}

static void upload_port(const struct task *task, const struct region *region, uint32_t *words)
{
    const struct task_tensor *held = &task->ports[region->port].held;
    if (!held->resident)
        elements_to_device(held->tensor.dtype, held->tensor.data, region->count, words);
}

static bool fill_from_host(struct workspace *space, int id, struct error *error)
{
    const struct region *region = &space->plan->regions[id];
    uint32_t *words = map_region(space, id, true, error);
    if (!words)
        return false;
    for (size_t i = 0; i < space->count; i++, words += region->bytes / WORD) {
        if (region->kind == REGION_PORT)
            upload_port(space->tasks[i], region, words);
        else if (region->kind == REGION_STATUS)
            memset(words, 0, region->bytes);
        else
            task_entropy(space->tasks[i], words);
    }
    buffer_unmap();
    return true;
}

static bool is_bound_in_place(const struct workspace *space, int id)
{
    return workspace_locate(space, id).buffer != space->scratch.name;
}

bool upload_inputs(struct workspace *space, struct error *error)
{
    for (int id = 0; id < space->plan->region_count; id++) {
        const struct region *region = &space->plan->regions[id];
        if (region->kind == REGION_TEMPORARY || region->kind == REGION_WEIGHT ||
            is_bound_in_place(space, id))
            continue;
        if (!fill_from_host(space, id, error))
            return false;
        for (size_t i = 0; region->kind == REGION_PORT && i < space->count; i++) {
            const struct resident *resident = space->tasks[i]->ports[region->port].held.resident;
            if (resident)
                buffer_copy(own_copy(space, id, i), (struct location){resident_buffer(resident)},
                            region->bytes);
        }
    }
    return true;
}

static void report_fault(const struct fault *fault, int32_t value, struct task *task)
{
    if (fault->wants_plain)
        task_turn_plain(task);
    else
        error_set(&task->error, STATUS_INVALID_ARGUMENT, "%s%d%s", fault->before, value,
                  fault->after);
}

static bool collect_faults(struct workspace *space, struct error *error)
{
    const struct plan *plan = space->plan;
    if (plan->status == NO_REGION)
        return true;
    const uint32_t *words = map_region(space, plan->status, false, error);
    if (!words)
        return false;
    for (size_t i = 0; i < space->count; i++, words += plan->regions[plan->status].bytes / WORD)
        if (words[0] - 1 < (uint32_t)plan->fault_count && !has_failed(space->tasks[i]))
            report_fault(&plan->faults[words[0] - 1], (int32_t)words[1], space->tasks[i]);
    buffer_unmap();
    return true;
}

/* Where one request's export starts, if it is on the device. */
static struct location locate_export(const struct workspace *space, const struct export *export,
                                     size_t request)
{
    struct location at = {0};
    if (export->region != NO_REGION)
        at = own_copy(space, export->region, request);
    else if (export->port != NO_PORT && space->tasks[request]->ports[export->port].held.resident)
        at.buffer = resident_buffer(space->tasks[request]->ports[export->port].held.resident);
    at.offset += device_bytes(export->tensor.dtype, export->offset);
    return at;
}

static bool read_export(struct workspace *space, const struct export *export, size_t request,
                        void *data)
{
    struct task *task = space->tasks[request];
    int64_t count = shape_count(&export->tensor.shape);
    struct location at = locate_export(space, export, request);
    if (!data)
        return error_no_memory(&task->error);
    if (at.buffer) {
        const uint32_t *words =
            memory_map(space->timeline->memory, at, device_bytes(export->tensor.dtype, count),
                       false, &task->error);
        if (!words)
            return false;
        if (words != data) /* Else it was computed in place. */
            elements_from_device(export->tensor.dtype, words, count, data);
        buffer_unmap();
    } else if (export->port != NO_PORT) { /* Straight from the request. */
        const struct tensor *input = &task->ports[export->port].held.tensor;
        for (int64_t i = 0; i < count; i++)
            element_write(export->tensor.dtype, data, i,
                          element_read(input->dtype, input->data, export->offset + i));
    } else if (count > 0) {
        memcpy(data, export->tensor.data, tensor_bytes(&export->tensor));
    }
    return true;
}

/* For an export that is a part of the request's own input. */
static bool upload_export(struct workspace *space, const struct export *export, size_t request,
                          struct location to)
{
    struct task *task = space->tasks[request];
    const struct tensor *input = &task->ports[export->port].held.tensor;
    const char *data =
        (const char *)input->data + (size_t) export->offset * dtype_size(input->dtype);
    int64_t count = shape_count(&export->tensor.shape);
    uint32_t *words = memory_map(space->timeline->memory, to, device_bytes(input->dtype, count),
                                 true, &task->error);
    if (!words)
        return false;
    elements_to_device(input->dtype, data, count, words);
    buffer_unmap();
    return true;
}

static bool keep_export(struct workspace *space, const struct export *export, size_t request,
                        struct task_tensor *kept)
{
    struct resident *resident =
        resident_create(space->timeline->memory, &export->tensor, &space->tasks[request]->error);
    if (!resident)
        return false;
    *kept = (struct task_tensor){*resident_tensor(resident), resident};
    struct location to = {resident_buffer(resident)}, from = locate_export(space, export, request);
    size_t bytes = device_bytes(export->tensor.dtype, shape_count(&export->tensor.shape));
    if (bytes == 0)
        return true;
    if (!from.buffer)
        return upload_export(space, export, request, to);
    buffer_copy(to, from, bytes);
    return true;
}

static bool deliver_outputs(struct workspace *space, size_t request)
{
    struct task *task = space->tasks[request];
    for (int i = 0; i < task->output_count; i++) {
        const struct export *export = &space->plan->results[i];
        if (task->wanted[i].keep) {
            if (!keep_export(space, export, request, &task->outputs[i]))
                return false;
            continue;
        }
        if (!read_export(space, export, request, task_output_memory(task, i, &export->tensor)))
            return false;
    }
    task_finish(task);
    return true;
}

static bool carry(struct workspace *space, const struct export *export, size_t request,
                  struct port *port)
{
    if (export->region != NO_REGION && !is_bound_in_place(space, export->region)) {
        port->input = -1;
        return keep_export(space, export, request, &port->held);
    }
    *port = space->tasks[request]->ports[export->port];
    resident_retain(port->held.resident);
    return true;
}

static bool deliver_answer(struct workspace *space, size_t request)
{
    const struct plan *plan = space->plan;
    struct task *task = space->tasks[request];
    struct tensor answer = plan->results[0].tensor;
    void *data = malloc(tensor_bytes(&answer) + 1);
    struct port *ports = calloc((size_t)plan->carried_count + 1, sizeof *ports);
    if (!ports) {
        free(data);
        return error_no_memory(&task->error);
    }
    bool ok = read_export(space, &plan->results[0], request, data);
    for (int i = 0; ok && i < plan->carried_count; i++)
        ok = carry(space, &plan->carried[i], request, &ports[i]);
    if (!ok) {
        ports_free(ports, plan->carried_count);
        free(data);
        return false;
    }
    answer.data = data;
    task_pause(task, space->cached, ports, answer);
    return true;
}

bool deliver_results(struct workspace *space, struct error *error)
{
    if (!collect_faults(space, error))
        return false;
    for (size_t i = 0; i < space->count; i++) {
        struct task *task = space->tasks[i];
        if (!hash_equal(task->key, space->cached->key)) /* A fault sent it to another plan. */
            continue;
        if (has_failed(task) ||
            !(space->plan->checkpoint ? deliver_answer : deliver_outputs)(space, i))
            task_fail(task, &task->error);
    }
    return gpu_check(space->timeline->gpu, error);
}
