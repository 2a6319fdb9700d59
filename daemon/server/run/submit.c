#include "server/run/submit.h"

#include "base/log.h"
#include "graph/signature.h"
#include "server/run/inputs.h"
#include "server/run/reply.h"
#include "server/wire/arguments.h"

static void submit(struct graph_run *run)
{
    request_retain(run->request);
    queue_submit(run->session->service->queue, &run->job);
}

static void unpark(struct graph_run *run)
{
    DL_DELETE(run->session->parked, run);
    run->prev = NULL;
}

void run_resume_parked(struct connection *connection)
{
    const struct session *session = session_of(connection);
    while (session->parked) {
        struct graph_run *run = session->parked;
        unpark(run);
        submit(run);
    }
}

/* It stays 0 for a graph that has no seed. */
static bool take_number(struct graph_run *run, struct error *error)
{
    return !run->model || !run->model->seeded ||
           sequence_take(&run->session->sequences, &run->model->sequences, &run->number, error);
}

/* For failures that other clients can cause, which must not move this one's random numbers. */
static void give_back_number(const struct graph_run *run)
{
    if (run->model)
        sequence_give_back(&run->session->sequences, &run->model->sequences, run->number);
}

static void stop(struct work *work)
{
    struct graph_run *run = CONTAINER_OF(work, struct graph_run, work);
    give_back_number(run);
    if (run->prev)
        unpark(run);
    else
        queue_abandon(run->session->service->queue, &run->job);
}

static void dispose(struct work *work)
{
    struct graph_run *run = CONTAINER_OF(work, struct graph_run, work);
    if (run->job.task)
        task_destroy(run->job.task);
    for (const struct shm_range *range = run->shared_inputs; range; range = range->next)
        shm_release(range->region);
    shm_release(run->room.region);
    graph_release(run->graph);
    model_release(run->model);
}

struct graph_run *run_create(struct request *request, struct error *error)
{
    struct graph_run *run = request_alloc(request, 1, sizeof *run, error);
    if (run) {
        *run = (struct graph_run){.work = {stop, dispose},
                                  .request = request,
                                  .session = session_of(request->connection)};
        request->work = &run->work;
    }
    return run;
}

static void conclude(struct graph_run *run)
{
    struct error error;
    if (task_state(run->job.task) == TASK_FAILED)
        error = *task_error(run->job.task);
    else if (run_reply(run, &error))
        return;
    budget_explain(&run->request->connection->account, BUDGET_REQUESTS, &run->reservation, &error);
    if (run->model)
        error_wrap(&error, "model \"%s\"", run->model->name);
    if (error.code == STATUS_OVERLOADED || error.code == STATUS_UNAVAILABLE)
        give_back_number(run);
    if (error.code == STATUS_INTERNAL)
        log_error("%s", error.message);
    request_fail(run->request, &error);
}

static void on_return(struct job *job)
{
    struct graph_run *run = CONTAINER_OF(job, struct graph_run, job);
    struct request *request = run->request;
    reservation_return(&run->reservation);
    for (size_t i = 0; i < request->counted_in_count; i++)
        request->counted_in[i]->gpu_ns += job->costs.gpu_ns;
    if (run->model)
        model_record_job(run->model, job);
    if (!request->answered) {
        if (task_state(job->task) == TASK_READY)
            DL_APPEND(run->session->parked, run);
        else
            conclude(run);
        connection_mark_dirty(request->connection);
    }
    request_release(request);
}

static bool read_priority(const msgpack_object *value, enum priority *priority, struct error *error)
{
    if (!value || value_equals(value, "normal"))
        *priority = PRIORITY_NORMAL;
    else if (value_equals(value, "high"))
        *priority = PRIORITY_HIGH;
    else if (value_equals(value, "low"))
        *priority = PRIORITY_LOW;
    else
        return argument_refuse(value, "priority", "\"high\", \"normal\" or \"low\"", error);
    return true;
}

static bool read_timeout(const msgpack_object *value, double *timeout_ms, struct error *error)
{
    *timeout_ms = 0;
    return !value || (value_to_float(value, timeout_ms) && *timeout_ms >= 0) ||
           argument_refuse(value, "timeout_ms", "a number of 0 or more", error);
}

static bool keep_one(struct graph_run *run, const msgpack_object *item, struct error *error)
{
    int position;
    uint64_t number;
    if (!run->model) {
        if (!argument_uint(item, "an output's position", 0, (uint64_t)run->output_count - 1,
                           &number, error))
            return false;
        position = (int)number;
    } else if (item->type == MSGPACK_OBJECT_STR) {
        position = signature_output(run->graph, item->via.str.ptr, item->via.str.size, error);
    } else {
        return argument_refuse(item, "an output's name", "a string", error);
    }
    for (int i = 0; i < run->output_count; i++) {
        struct wanted_output *output = &run->outputs[i];
        if (output->position == position && !output->keep) {
            output->keep = true;
            return true;
        }
    }
    return position >= 0 &&
           error_set(error, STATUS_INVALID_ARGUMENT, "%s is repeated, or is not among outputs",
                     value_quote(item).text);
}

static bool read_keep(struct graph_run *run, const msgpack_object *value, struct error *error)
{
    if (value_is(value, MSGPACK_OBJECT_BOOLEAN)) {
        for (int i = 0; i < run->output_count; i++)
            run->outputs[i].keep = value->via.boolean;
    } else if (value_is(value, MSGPACK_OBJECT_ARRAY)) {
        for (uint32_t i = 0; i < value->via.array.size; i++)
            if (!keep_one(run, &value->via.array.ptr[i], error))
                return error_wrap(error, "keep");
    } else if (value) {
        return argument_refuse(value, "keep", "true or an array of outputs", error);
    }
    return true;
}

static struct task *create_task(struct graph_run *run, struct error *error)
{
    const struct shm_range *room = &run->room;
    struct task_request request = {
        .graph = run->graph,
        .inputs = run->inputs,
        .outputs = run->outputs,
        .output_count = run->output_count,
        .variants = *run->session->variants,
        .room = room->region ? room->region->bytes + room->offset : NULL,
        .room_bytes = room->size,
        .reservation = &run->reservation,
        .profile = run->profile,
        .number = run->number,
    };
    return task_create(&request, error);
}

bool run_start(struct graph_run *run, const msgpack_object *arguments, struct error *error)
{
    struct connection *connection = run->request->connection;
    enum priority priority = PRIORITY_NORMAL;
    double timeout_ms;
    if (!read_priority(value_get(arguments, "priority"), &priority, error) ||
        !read_timeout(value_get(arguments, "timeout_ms"), &timeout_ms, error) ||
        !argument_flag(value_get(arguments, "profile"), "profile", &run->profile, error) ||
        !read_keep(run, value_get(arguments, "keep"), error) ||
        !run_read_room(run, value_get(arguments, "room"), error) || !take_number(run, error))
        return false;
    run->reservation.pool = connection->account.pools[BUDGET_REQUESTS];
    run->reservation.most = connection->account.parent->limit[BUDGET_REQUESTS]; /* Its user's. */
    run->job = (struct job){
        .task = create_task(run, error),
        .graph = run->graph,
        .on_return = on_return,
        .stalled = &connection->output.stalled,
        .ticket = {priority, connection->user->uid, connection->id},
    };
    if (!run->job.task || !request_defer(run->request, timeout_ms, error)) {
        give_back_number(run);
        return false;
    }
    for (const struct donation *donation = run->donations; donation; donation = donation->next)
        residents_remove(&run->session->residents, donation->id);
    submit(run);
    return true;
}
