#include "server/run/reply.h"

#include <string.h>

#include "proto/tensor.h"

static bool is_in_room(const struct shm_range *room, const void *data)
{
    return room->region &&
           (uintptr_t)data - (uintptr_t)(room->region->bytes + room->offset) < room->size;
}

static bool place_output(struct graph_run *run, const struct task_tensor *output,
                         struct wire_tensor *wire, struct error *error)
{
    struct resident_table *residents = &run->session->residents;
    const struct tensor *tensor = &output->tensor;
    *wire = (struct wire_tensor){tensor->dtype, tensor->shape.rank, .size = tensor_bytes(tensor),
                                 .data = tensor->data};
    memcpy(wire->shape, tensor->shape.dims, sizeof wire->shape);
    if (output->resident) {
        if (!residents_add(residents, output->resident, error))
            return false;
        wire->place = TENSOR_RESIDENT;
        wire->id = residents->last_id;
    } else if (is_in_room(&run->room, tensor->data)) {
        wire->place = TENSOR_SHARED;
        wire->id = run->room.region->id;
        wire->offset = (uint64_t)((const char *)tensor->data - run->room.region->bytes);
    } else if (wire->size > UINT32_MAX) {
        return error_set(error, STATUS_TOO_LARGE,
                         "%zu bytes are more than a bin can hold; offer room in shared memory",
                         wire->size);
    } else {
        return request_reserve(run->request, wire->size, error);
    }
    return true;
}

static bool pack_outputs(struct packer *reply, struct graph_run *run, struct error *error)
{
    const struct task_tensor *outputs = task_outputs(run->job.task);
    pack_string(reply, "outputs");
    if (run->model)
        pack_map(reply, (size_t)run->output_count);
    else
        pack_array(reply, (size_t)run->output_count);
    for (int i = 0; i < run->output_count; i++) {
        const char *name = run->model ? run->graph->outputs[run->outputs[i].position].name : NULL;
        struct wire_tensor wire;
        if (!place_output(run, &outputs[i], &wire, error))
            return name ? error_wrap(error, "output \"%s\"", name)
                        : error_wrap(error, "output %d", i);
        if (name)
            pack_string(reply, name);
        pack_tensor(reply, &wire);
    }
    return true;
}

static void pack_profile(struct packer *reply, const struct task *task)
{
    size_t count;
    const struct profile_row *rows = task_profile(task, &count);
    pack_string(reply, "profile");
    pack_array(reply, count);
    for (size_t i = 0; i < count; i++) {
        pack_map(reply, 7);
        pack_string_entry(reply, "kernel", rows[i].kernel);
        pack_string_entry(reply, "nodes", rows[i].nodes);
        pack_uint_entry(reply, "ns", rows[i].ns);
        pack_uint_entry(reply, "flops", rows[i].flops);
        pack_uint_entry(reply, "bytes", rows[i].bytes);
        pack_uint_entry(reply, "groups", rows[i].groups);
        pack_uint_entry(reply, "group_size", rows[i].group_size);
    }
}

static void report_timings(struct packer *reply, const struct graph_run *run)
{
    const struct request *request = run->request;
    const struct job_costs *costs = &run->job.costs;
    /* The host and the device work at once, and one plan may have been begun for another request.
     */
    uint64_t total_ns = run->job.finished_ns - request->received_ns;
    uint64_t compute_ns = MIN(costs->compute_ns, total_ns), queue_ns = total_ns - compute_ns;
    pack_uint_entry(reply, "queue_ns", queue_ns);
    pack_uint_entry(reply, "compute_ns", compute_ns);
    pack_uint_entry(reply, "batch_size", costs->batch_size);
    for (size_t i = 0; i < request->counted_in_count; i++) {
        histogram_add(&request->counted_in[i]->queue_ns, queue_ns);
        histogram_add(&request->counted_in[i]->compute_ns, compute_ns);
        histogram_add(&request->counted_in[i]->batch_size, costs->batch_size);
    }
}

bool run_reply(struct graph_run *run, struct error *error)
{
    struct resident_table *residents = &run->session->residents;
    uint64_t last_id = residents->last_id;
    struct packer reply = {0};
    pack_reply(&reply, run->request->id, run->profile ? 5 : 4);
    if (pack_outputs(&reply, run, error)) {
        if (run->profile)
            pack_profile(&reply, run->job.task);
        report_timings(&reply, run);
        if (!reply.failed) {
            request_reply(run->request, &reply);
            return true;
        }
        error_no_memory(error);
    }
    residents_undo(residents, last_id);
    packer_free(&reply);
    return false;
}
