#include "engine/run/readback.h"

#include <stdlib.h>

#include "ir/element.h"

enum {
    STATUS_EXPORT = -1,
    HOST_COPY_ELEMENTS = 1 << 17, /* Between two looks at the clock. */
};

struct request_results {
    uint32_t status[STATUS_WORDS];
    void *answer; /* If the plan pauses. */
};

static int export_count(const struct plan *plan)
{
    return plan->result_count + plan->carried_count;
}

static const struct export *export_at(const struct plan *plan, int index)
{
    return index < plan->result_count ? &plan->results[index]
                                      : &plan->carried[index - plan->result_count];
}

/* A carried tensor that is not in scratch memory simply stays the task's port. */
static bool is_kept(const struct workspace *space, int index)
{
    if (index < space->plan->result_count)
        return !space->plan->checkpoint && space->tasks[0]->wanted[index].keep;
    int region = export_at(space->plan, index)->region;
    return region != NO_REGION && workspace_in_scratch(space, region);
}

static struct resident **kept_at(const struct readback *readback, const struct plan *plan,
                                 size_t request, int index)
{
    return &readback->kept[request * (size_t)export_count(plan) + (size_t)index];
}

/* The donated tensor that an export is, once it has been updated in place; or NULL. */
static struct resident *updated_resident(const struct workspace *space, int index)
{
    const struct export *export = export_at(space->plan, index);
    if (export->region == NO_REGION || !space->plan->regions[export->region].updated)
        return NULL;
    const struct port *port = &space->tasks[0]->ports[export->port];
    const struct tensor *donated = port->in_place ? resident_tensor(port->held.resident) : NULL;
    return donated && donated->dtype == export->tensor.dtype &&
                   shape_equal(&donated->shape, &export->tensor.shape)
               ? port->held.resident
               : NULL;
}

static bool make_room_for_kept(const struct workspace *space, size_t *bytes, struct error *error)
{
    const struct plan *plan = space->plan;
    for (int i = 0; i < export_count(plan); i++)
        if (is_kept(space, i) && !updated_resident(space, i))
            *bytes += resident_size(space->memory, &export_at(plan, i)->tensor);
    size_t needed = *bytes + plan->request_bytes + space->cached->weights.bytes;
    if (needed > space->memory->limit)
        return error_set(error, STATUS_TOO_LARGE,
                         "with what it keeps, the request needs %zu MiB of device memory, past the "
                         "limit of %zu MiB",
                         needed / MIB, space->memory->limit / MIB);
    *bytes *= space->count;
    return memory_make_room(space->memory, *bytes, error);
}

static bool allocate(struct readback *readback, const struct workspace *space, struct error *error)
{
    const struct plan *plan = space->plan;
    readback->requests = calloc(space->count, sizeof *readback->requests);
    readback->kept =
        calloc(space->count * (size_t)export_count(plan) + 1, sizeof(struct resident *));
    if (!readback->requests || !readback->kept)
        return error_no_memory(error);
    if (!make_room_for_kept(space, &readback->kept_bytes, error))
        return false;
    for (int i = 0; i < export_count(plan); i++) {
        for (size_t request = 0; request < space->count && is_kept(space, i); request++) {
            struct resident **kept = kept_at(readback, plan, request, i);
            if (!(*kept = resident_retain(updated_resident(space, i))) &&
                !(*kept = resident_create(space->memory, &export_at(plan, i)->tensor, error)))
                return false;
        }
    }
    return true;
}

bool readback_begin(struct readback *readback, const struct workspace *space, struct error *error)
{
    readback->export = space->plan->status == NO_REGION ? 0 : STATUS_EXPORT;
    if (allocate(readback, space, error))
        return true;
    readback_discard(readback, space);
    return false;
}

void readback_discard(struct readback *readback, const struct workspace *space)
{
    for (size_t i = 0; readback->kept && i < space->count * (size_t)export_count(space->plan); i++)
        resident_release(readback->kept[i]);
    for (size_t i = 0; readback->requests && i < space->count; i++)
        free(readback->requests[i].answer);
    free(readback->kept);
    free(readback->requests);
    *readback = (struct readback){0};
}

/* The elements of one request's export that have yet to be sent. */
struct export_rest {
    enum dtype dtype;
    int64_t count;
    struct location on_device; /* If it has no buffer, they are on the host. */
    const void *on_host;       /* From element `first` on. */
    int64_t first;
    enum dtype host_dtype;
};

static struct export_rest find_rest(const struct readback *readback, const struct workspace *space)
{
    const struct export *export = export_at(space->plan, readback->export);
    const struct tensor *tensor = &export->tensor;
    struct export_rest rest = {tensor->dtype, shape_count(&tensor->shape) - readback->done};
    rest.first = readback->done;
    if (export->region != NO_REGION) {
        rest.on_device = workspace_locate(space, export->region, readback->request);
    } else if (export->port != NO_PORT) {
        const struct task_tensor *held = &space->tasks[readback->request]->ports[export->port].held;
        rest.on_device.buffer = held->resident ? resident_buffer(held->resident) : 0;
        tensor = &held->tensor;
        rest.first += export->offset;
    }
    rest.on_device.offset += device_bytes(rest.dtype, export->offset + readback->done);
    rest.host_dtype = tensor->dtype;
    rest.on_host = rest.on_device.buffer ? NULL : tensor->data;
    return rest;
}

static int64_t count_within(const struct export_rest *rest, size_t bytes)
{
    return MIN(rest->count, (int64_t)(bytes / device_size(rest->dtype)));
}

/* Returns how many elements it sent, or 0 on failure. */
static int64_t send_to_device(const struct export_rest *rest, struct location to,
                              struct slice *slice, struct error *error)
{
    if (rest->on_device.buffer) {
        int64_t count = count_within(rest, slice_copy_room(slice));
        slice_copy(slice, to, rest->on_device, device_bytes(rest->dtype, count));
        return count;
    }
    int64_t count = count_within(rest, slice_write_room(slice));
    void *stored = slice_begin_write(slice, to, device_bytes(rest->dtype, count), error);
    if (!stored)
        return 0;
    elements_to_device(rest->host_dtype, rest->on_host, rest->first, count, stored);
    slice_end_write(slice);
    return count;
}

static int64_t copy_on_host(const struct export_rest *rest, void *to, int64_t first)
{
    int64_t count = MIN(rest->count, HOST_COPY_ELEMENTS);
    elements_copy(rest->dtype, to, first, rest->host_dtype, rest->on_host, rest->first, count);
    return count;
}

static char *host_memory(struct readback *readback, const struct workspace *space)
{
    const struct tensor *like = &export_at(space->plan, readback->export)->tensor;
    if (!space->plan->checkpoint)
        return task_output_memory(space->tasks[readback->request], readback->export, like);
    struct request_results *results = &readback->requests[readback->request];
    if (!results->answer)
        results->answer = malloc(tensor_bytes(like) + 1);
    return results->answer;
}

/* Returns how many elements it sent, or need not send. */
static int64_t send_to_host(struct readback *readback, const struct workspace *space,
                            const struct export_rest *rest, struct slice *slice)
{
    const struct export *export = export_at(space->plan, readback->export);
    char *data = host_memory(readback, space);
    if (!data)
        error_no_memory(&space->tasks[readback->request]->error);
    if (!data || rest->count == 0 ||
        (export->region != NO_REGION && export->offset == 0 &&
         workspace_wraps(space, export->region, data)))
        return rest->count;
    if (rest->on_host)
        return copy_on_host(rest, data, readback->done);
    int64_t count = count_within(rest, slice_read_room(slice));
    /* After a fault, a kernel may have left old memory in a result. */
    slice_read(slice, (struct download){rest->on_device, rest->dtype, count, data, readback->done,
                                        .unless = readback->requests[readback->request].status});
    return count;
}

static void next_request(struct readback *readback, const struct workspace *space)
{
    readback->done = 0;
    if (++readback->request < space->count)
        return;
    readback->request = 0;
    readback->export ++;
}

static bool has_failed(const struct task *task)
{
    return task->error.code != STATUS_OK;
}

static bool send_export(struct readback *readback, const struct workspace *space,
                        struct slice *slice, struct error *error)
{
    struct export_rest rest = find_rest(readback, space);
    struct resident *kept = *kept_at(readback, space->plan, readback->request, readback->export);
    int64_t sent = rest.count;
    if (kept && rest.count > 0 && resident_buffer(kept) != rest.on_device.buffer) {
        struct location to = {resident_buffer(kept), device_bytes(rest.dtype, readback->done)};
        if ((sent = send_to_device(&rest, to, slice, error)) == 0)
            return false;
    } else if (!kept && readback->export < space->plan->result_count &&
               !has_failed(space->tasks[readback->request])) {
        sent = send_to_host(readback, space, &rest, slice);
    }
    readback->done += sent;
    if (sent == rest.count)
        next_request(readback, space);
    return true;
}

bool readback_is_sent(const struct readback *readback, const struct workspace *space)
{
    return readback->export == export_count(space->plan);
}

bool readback_some(struct readback *readback, const struct workspace *space, struct slice *slice,
                   struct error *error)
{
    if (readback->export != STATUS_EXPORT)
        return readback_is_sent(readback, space) || send_export(readback, space, slice, error);
    struct location status = workspace_locate(space, space->plan->status, readback->request);
    slice_read(slice, (struct download){status, DTYPE_UINT32, STATUS_WORDS,
                                        readback->requests[readback->request].status});
    next_request(readback, space);
    return true;
}

static void report_fault(const struct plan *plan, const uint32_t *status, struct task *task)
{
    if (status[0] > (uint32_t)plan->fault_count) {
        error_set(&task->error, STATUS_INTERNAL, "the device reports a fault that no kernel has");
        return;
    }
    const struct fault *fault = &plan->faults[status[0] - 1];
    if (fault->wants_plain)
        task_turn_plain(task);
    else
        error_set(&task->error, STATUS_INVALID_ARGUMENT, "%s%d%s", fault->before,
                  (int32_t)status[1], fault->after);
}

static struct task_tensor take_kept(struct resident **kept)
{
    struct task_tensor taken = {*resident_tensor(*kept), *kept};
    *kept = NULL;
    return taken;
}

static void deliver_outputs(struct readback *readback, const struct workspace *space,
                            size_t request)
{
    struct task *task = space->tasks[request];
    for (int i = 0; i < task->output_count; i++)
        if (task->wanted[i].keep)
            task->outputs[i] = take_kept(kept_at(readback, space->plan, request, i));
    task_finish(task);
}

static void deliver_answer(struct readback *readback, const struct workspace *space, size_t request)
{
    const struct plan *plan = space->plan;
    struct task *task = space->tasks[request];
    struct port *ports = calloc((size_t)plan->carried_count + 1, sizeof *ports);
    if (!ports) {
        error_no_memory(&task->error);
        return;
    }
    for (int i = 0; i < plan->carried_count; i++) {
        struct resident **kept = kept_at(readback, plan, request, plan->result_count + i);
        if (*kept) {
            ports[i] = (struct port){take_kept(kept), -1};
        } else {
            ports[i] = task->ports[plan->carried[i].port];
            resident_retain(ports[i].held.resident);
        }
    }
    struct tensor answer = plan->results[0].tensor;
    answer.data = readback->requests[request].answer;
    readback->requests[request].answer = NULL;
    task_pause(task, space->cached, ports, answer);
}

void readback_deliver(struct readback *readback, const struct workspace *space)
{
    for (size_t i = 0; i < space->count; i++) {
        struct task *task = space->tasks[i];
        const uint32_t *status = readback->requests[i].status;
        if (!has_failed(task) && status[0] != 0)
            report_fault(space->plan, status, task);
        else if (!has_failed(task))
            (space->plan->checkpoint ? deliver_answer : deliver_outputs)(readback, space, i);
        if (has_failed(task))
            task_fail(task, &task->error);
    }
}
