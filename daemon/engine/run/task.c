#include "engine/run/task.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/heap.h"
#include "engine/cache/plans.h"
#include "ir/element.h"

enum {
    ROOM_ALIGNMENT = 64,
    MAX_PROFILE_ROWS = 65536,
};

bool task_has_widened_input(const struct task *task)
{
    for (int i = 0; i < task->port_count; i++)
        if (task->ports[i].held.resident && !is_device_format(task->ports[i].held.tensor.dtype))
            return true;
    return false;
}

static struct hash first_key(const struct task *task)
{
    struct hash key = task->graph->hash;
    hash_add(&key, &task->variants, sizeof task->variants);
    hash_add_int(&key, task_has_widened_input(task));
    hash_add_int(&key, task->donates);
    for (int i = 0; i < task->port_count; i++) {
        const struct tensor *input = &task->ports[i].held.tensor;
        int64_t form[1 + MAX_RANK] = {input->dtype};
        memcpy(form + 1, input->shape.dims, (size_t)input->shape.rank * sizeof *form);
        hash_add(&key, form, (size_t)(1 + input->shape.rank) * sizeof *form);
    }
    for (int i = 0; i < task->output_count; i++)
        hash_add_int(&key, 2 * (int64_t)task->wanted[i].position + task->wanted[i].keep);
    return key;
}

struct task *task_create(const struct task_request *request, struct error *error)
{
    int inputs = request->graph->main.input_count;
    size_t outputs = (size_t)request->output_count;
    struct task *task = calloc(1, sizeof *task);
    if (!task || !(task->ports = calloc((size_t)inputs + 1, sizeof *task->ports)) ||
        !(task->wanted = calloc(outputs + 1, sizeof *task->wanted)) ||
        !(task->outputs = calloc(outputs + 1, sizeof *task->outputs))) {
        task_destroy(task);
        error_no_memory(error);
        return NULL;
    }
    task->graph = graph_retain(request->graph);
    for (; task->port_count < inputs; task->port_count++) {
        const struct task_tensor *input = &request->inputs[task->port_count];
        task->ports[task->port_count] = (struct port){*input, task->port_count};
        task->donates |= input->donated;
        resident_retain(input->resident);
    }
    for (; task->output_count < request->output_count; task->output_count++)
        task->wanted[task->output_count] = request->outputs[task->output_count];
    task->variants = request->variants;
    task->room = request->room;
    task->room_bytes = request->room ? request->room_bytes : 0;
    task->reservation = request->reservation;
    task->profiled = request->profile;
    task->number = request->number;
    task->key = first_key(task);
    return task;
}

bool task_owns_port(const struct task *task, int port)
{
    const struct task_tensor *held = &task->ports[port].held;
    return held->donated && resident_holders(held->resident) == (task->first_ports ? 2 : 1);
}

void ports_free(struct port *ports, int count)
{
    for (int i = 0; i < count; i++)
        resident_release(ports[i].held.resident);
    free(ports);
}

static void leave_segment(struct task *task)
{
    ports_free(task->ports, task->port_count);
    free((void *)task->answer.data);
    cached_plan_release(task->paused_by);
    cached_plan_release(task->prepared);
    task->ports = NULL;
    task->port_count = 0;
    task->answer.data = NULL;
    task->paused_by = task->prepared = NULL;
}

static void leave_graph(struct task *task)
{
    leave_segment(task);
    if (task->first_ports)
        ports_free(task->first_ports, task->graph->main.input_count);
    task->first_ports = NULL;
}

static bool is_in_room(const struct task *task, const void *data)
{
    return (uintptr_t)data - (uintptr_t)task->room < task->room_bytes;
}

static void drop_outputs(struct task *task)
{
    for (int i = 0; i < task->output_count; i++) {
        resident_release(task->outputs[i].resident);
        if (!is_in_room(task, task->outputs[i].tensor.data))
            heap_free_for_reuse((void *)task->outputs[i].tensor.data);
        task->outputs[i] = (struct task_tensor){.resident = NULL};
    }
}

void task_destroy(struct task *task)
{
    if (!task)
        return;
    leave_graph(task);
    drop_outputs(task);
    graph_release(task->graph);
    free(task->wanted);
    free(task->outputs);
    free(task->profile);
    free(task);
}

void task_fail(struct task *task, const struct error *error)
{
    if (task->error.code == STATUS_OK)
        task->error = *error;
    task->state = TASK_FAILED;
    leave_graph(task);
    drop_outputs(task);
}

void task_finish(struct task *task)
{
    task->state = TASK_DONE;
    leave_graph(task);
}

size_t task_held_bytes(const struct task *task)
{
    size_t bytes = 0;
    for (int i = 0; i < task->port_count; i++)
        if (task->ports[i].input < 0)
            bytes += resident_bytes(task->ports[i].held.resident);
    return bytes;
}

void task_rewind(struct task *task)
{
    if (!task->first_ports)
        return;
    leave_segment(task);
    drop_outputs(task); /* The next time, they may have other shapes. */
    reservation_return(task->reservation);
    task->room_used = 0;
    task->plain = false;
    task->ports = task->first_ports;
    task->port_count = task->graph->main.input_count;
    task->first_ports = NULL;
    task->profile_count = task->pauses = 0;
    task->key = first_key(task);
}

void task_pause(struct task *task, struct cached_plan *plan, struct port *ports,
                struct tensor answer)
{
    plan->references++;
    if (!task->first_ports) {
        task->first_ports = task->ports;
        task->ports = NULL;
        task->port_count = 0;
    }
    leave_segment(task);
    task->paused_by = plan;
    task->pauses++;
    task->ports = ports;
    task->port_count = plan->plan->carried_count;
    task->answer = answer;
    task->key = checkpoint_hash(plan->plan->checkpoint);
    hash_add(&task->key, &task->variants, sizeof task->variants);
    hash_add_int(&task->key, task->donates);
    hash_add(&task->key, answer.data, tensor_bytes(&answer));
    if (task->plain)
        task_turn_plain(task);
}

void task_turn_plain(struct task *task)
{
    cached_plan_release(task->prepared);
    task->prepared = NULL;
    task->plain = true;
    hash_add_string(&task->key, "plain");
}

void task_add_profile_rows(struct task *task, const struct dispatch *dispatches)
{
    size_t count = task->profile_count;
    for (const struct dispatch *at = dispatches; at && count < MAX_PROFILE_ROWS; at = at->next)
        count++;
    struct profile_row *rows = reallocarray(task->profile, count + 1, sizeof *rows);
    if (!rows)
        return;
    task->profile = rows;
    for (const struct dispatch *at = dispatches; task->profile_count < count; at = at->next) {
        struct profile_row *row = &rows[task->profile_count++];
        *row = (struct profile_row){.flops = at->flops,
                                    .bytes = at->bytes,
                                    .groups = (uint64_t)at->groups,
                                    .group_size = (uint64_t)at->group_size};
        (void)snprintf(row->kernel, sizeof row->kernel, "%s", at->shader->kernel);
        (void)snprintf(row->nodes, sizeof row->nodes, "%s", at->nodes);
    }
}

/* SplitMix64's finaliser, a bijection. The caches' hashes would differ after a restart. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

void task_entropy(struct task *task, uint32_t *words)
{
    uint64_t keys[ENTROPY_KINDS] = {[ENTROPY_RUN] = scramble(task->number)};
    keys[ENTROPY_SEGMENT] = scramble(keys[ENTROPY_RUN] + task->pauses);
    if (getentropy(&keys[ENTROPY_FRESH], sizeof *keys) != 0)
        error_set(&task->error, STATUS_INTERNAL, "the system gives no entropy");
    memcpy(words, keys, sizeof keys);
}

static void *take_memory(struct task *task, size_t bytes)
{
    size_t start = (size_t)round_up((int64_t)task->room_used, ROOM_ALIGNMENT);
    if (bytes == 0 || start + bytes > task->room_bytes)
        return reservation_take(task->reservation, bytes) ? malloc(MAX(bytes, 1)) : NULL;
    task->room_used = start + bytes;
    return task->room + start;
}

void *task_output_memory(struct task *task, int output, const struct tensor *like)
{
    struct tensor *tensor = &task->outputs[output].tensor;
    if (!tensor->data)
        *tensor = (struct tensor){like->dtype, like->shape, take_memory(task, tensor_bytes(like))};
    return (void *)tensor->data;
}

bool task_is_planning(const struct task *task)
{
    return task->prepared && task->prepared->pending;
}

enum task_state task_state(const struct task *task)
{
    return task->state;
}

struct hash task_key(const struct task *task)
{
    struct hash key = task->key;
    if (task->profiled)
        hash_add_int(&key, (int64_t)(intptr_t)task);
    return key;
}

const struct error *task_error(const struct task *task)
{
    return &task->error;
}

const struct task_tensor *task_outputs(const struct task *task)
{
    return task->outputs;
}

const struct profile_row *task_profile(const struct task *task, size_t *count)
{
    *count = task->profile_count;
    return task->profile;
}
