/* `model.check`: says which of some small models the daemon would refuse, and loads none. */
#include <stdio.h>

#include "onnx/onnx.h"
#include "plan/trial.h"
#include "server/methods/methods.h"

struct checked_file {
    const char *name;
    msgpack_object_bin onnx;
    char refusal[256]; /* Empty if there is none. */
};

struct check {
    struct work work;
    uv_work_t job;
    struct request *request;
    struct checked_file *candidates;
    size_t count;
    struct reservation reservation;
    atomic_bool stopped;
    struct error failure; /* Of the check itself. */
};

static void judge(struct check *check, struct checked_file *candidate)
{
    struct error error;
    struct onnx_missing missing;
    struct graph *graph = onnx_load_within(&check->reservation, candidate->onnx.ptr,
                                           candidate->onnx.size, NULL, 0, &missing, &error);
    bool accepted = graph && plan_trial(graph, &error);
    graph_release(graph);
    arena_free(&missing.arena);
    reservation_return(&check->reservation);
    if (!accepted && error.code == STATUS_OVERLOADED)
        check->failure = error;
    else if (!accepted)
        (void)snprintf(candidate->refusal, sizeof candidate->refusal, "%.255s", error.message);
}

static void judge_all(uv_work_t *job)
{
    struct check *check = CONTAINER_OF(job, struct check, job);
    for (size_t i = 0; i < check->count && !check->stopped && !check->failure.code; i++)
        judge(check, &check->candidates[i]);
}

static void reply_refusals(struct check *check)
{
    size_t count = 0;
    for (size_t i = 0; i < check->count; i++)
        count += check->candidates[i].refusal[0] != '\0';
    struct packer reply = {0};
    pack_reply(&reply, check->request->id, 1);
    pack_string(&reply, "refused");
    pack_map(&reply, count);
    for (size_t i = 0; i < check->count; i++)
        if (check->candidates[i].refusal[0])
            pack_string_entry(&reply, check->candidates[i].name, check->candidates[i].refusal);
    request_reply(check->request, &reply);
}

static void on_judged(uv_work_t *job, int status)
{
    (void)status;
    struct check *check = CONTAINER_OF(job, struct check, job);
    struct session *session = session_of(check->request->connection);
    session->checking = false;
    session->service->registry.parsing--;
    if (check->failure.code)
        request_fail(check->request, &check->failure);
    else
        reply_refusals(check);
    request_release(check->request);
}

static void stop_check(struct work *work)
{
    CONTAINER_OF(work, struct check, work)->stopped = true;
}

static bool read_candidates(struct check *check, const msgpack_object *files, struct error *error)
{
    if (!argument_map(files, "files", error))
        return false;
    check->count = files->via.map.size;
    check->candidates =
        request_alloc(check->request, check->count, sizeof *check->candidates, error);
    for (size_t i = 0; check->candidates && i < check->count; i++) {
        const msgpack_object_kv *entry = &files->via.map.ptr[i];
        struct checked_file *candidate = &check->candidates[i];
        candidate->name = argument_string(&entry->key, "a name", &check->request->arena, error);
        if (!candidate->name)
            return false;
        if (entry->val.type != MSGPACK_OBJECT_BIN)
            return argument_refuse(&entry->val, value_quote(&entry->key).text, "a bin", error);
        candidate->onnx = entry->val.via.bin;
    }
    return check->candidates;
}

bool method_model_check(struct request *request, const msgpack_object *arguments,
                        struct error *error)
{
    struct session *session = session_of(request->connection);
    if (session->checking) /* Or one connection could take every worker. */
        return error_set(error, STATUS_OVERLOADED, "this connection has a check under way");
    struct check *check = request_alloc(request, 1, sizeof *check, error);
    if (!check)
        return false;
    check->work.stop = stop_check;
    check->request = request;
    check->reservation.pool = request->connection->account.pools[BUDGET_REQUESTS];
    if (!read_candidates(check, value_get(arguments, "files"), error) ||
        !request_defer(request, 0, error))
        return false;
    request_retain(request)->work = &check->work;
    session->checking = true;
    session->service->registry.parsing++;
    uv_queue_work(session->service->registry.loop, &check->job, judge_all, on_judged);
    return true;
}
