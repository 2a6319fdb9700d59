/* The methods by which the daemon describes itself: `info` and `stats`. */
#include <unistd.h>

#include "device/family.h"
#include "ops/ops.h"
#include "proto/util/clock.h"
#include "server/methods/methods.h"
#include "server/models/registry.h"
#include "server/wire/input.h"

struct figure {
    const char *key;
    uint64_t value;
};

static void pack_figures(struct packer *packer, const struct figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pack_uint_entry(packer, figures[i].key, figures[i].value);
}

static void pack_limits(struct packer *packer, const struct session *session)
{
    const struct service *service = session->service;
    const struct connection_limits *wire = &session->connection.set->limits;
    const uint64_t *budgets = session->connection.account.limit;
    const struct figure limits[] = {
        {"max_message_bytes", wire->max_message},
        {"max_message_elements", MAX_MESSAGE_ELEMENTS},
        {"max_message_depth", FRAME_MAX_DEPTH},
        {"max_rank", MAX_RANK},
        {"max_tensor_elements", MAX_ELEMENTS},
        {"max_batch", service->max_batch},
        {"max_in_flight", wire->max_in_flight},
        {"max_backlog_bytes", wire->max_backlog},
        {"max_connections", service->accounts.total.limit[BUDGET_CONNECTIONS]},
        {"request_bytes", budgets[BUDGET_REQUESTS]},
        {"model_bytes", budgets[BUDGET_MODELS]},
        {"shm_bytes", budgets[BUDGET_SHM]},
        {"pool_bytes", service->accounts.pool.limit},
        {"resident_bytes", budgets[BUDGET_RESIDENTS]},
        {"device_bytes", queue_status(service->queue).engine.device_limit},
    };
    pack_map(packer, COUNT_OF(limits));
    pack_figures(packer, limits, COUNT_OF(limits));
}

static void pack_ops(struct packer *packer)
{
    size_t count = 0;
    while (ops_name(count))
        count++;
    pack_array(packer, count);
    for (size_t i = 0; i < count; i++)
        pack_string(packer, ops_name(i));
}

bool method_info(struct request *request, const msgpack_object *arguments, struct error *error)
{
    (void)arguments, (void)error;
    const struct session *session = session_of(request->connection);
    const struct device_info *device = queue_device(session->service->queue);
    struct packer reply = {0};
    pack_reply(&reply, request->id, 5);
    pack_uint_entry(&reply, "protocol", PROTOCOL_VERSION);
    pack_string_entry(&reply, "version", TKD_VERSION);
    pack_string(&reply, "device");
    pack_map(&reply, 4);
    pack_string_entry(&reply, "renderer", device->renderer);
    pack_bool_entry(&reply, "software", device->software);
    pack_string_entry(&reply, "gl_version", device->gl_version);
    pack_string_entry(&reply, "family", device->family->name);
    pack_string(&reply, "limits");
    pack_limits(&reply, session);
    pack_string(&reply, "ops");
    pack_ops(&reply);
    request_reply(request, &reply);
    return true;
}

enum {
    MEMORY_KEYS = 4
};

static void pack_memory(struct packer *packer, const struct account *account)
{
    pack_uint_entry(packer, "request_bytes", account->used[BUDGET_REQUESTS]);
    pack_uint_entry(packer, "model_bytes", account->used[BUDGET_MODELS]);
    pack_uint_entry(packer, "shm_bytes", account->used[BUDGET_SHM]);
    pack_uint_entry(packer, "resident_bytes", account->used[BUDGET_RESIDENTS]);
}

/* `command` stands in for the program of a model whose loader named none. */
static void pack_model_table(struct packer *packer, const struct model *table, const char *command)
{
    static const char *const kinds[] = {
        [MODEL_PRIVATE] = "private", [MODEL_NAMED] = "named", [MODEL_SERVED] = "served"};
    for (const struct model *model = table; model; model = model->hh.next) {
        const struct figure figures[] = {
            {"uid", model->owner ? model->owner->uid : geteuid()},
            {"host_bytes", graph_bytes(model->shared->graph)},
            {"device_bytes", model->shared->device_bytes},
            {"plans_built", model->plans_built},
            {"plan_hits", model->plan_hits},
        };
        pack_map(packer, 4 + COUNT_OF(figures) + REQUEST_STATS_KEYS);
        pack_string_entry(packer, "model", model->name);
        pack_string_entry(packer, "kind", kinds[model->kind]);
        pack_string_entry(packer, "file", model->origin.file);
        pack_string_entry(packer, "program",
                          model->origin.program[0] ? model->origin.program : command);
        pack_figures(packer, figures, COUNT_OF(figures));
        request_stats_pack(packer, &model->stats);
    }
}

static bool is_visible(const struct connection *connection, const struct connection *asker)
{
    return user_controls(asker->user, connection->user->uid);
}

static void pack_models(struct packer *packer, const struct model *shared,
                        const struct connection *asker)
{
    struct connection *connection;
    size_t count = HASH_COUNT(shared);
    DL_FOREACH(asker->set->all, connection)
        count += is_visible(connection, asker) ? HASH_COUNT(session_of(connection)->models) : 0;
    pack_array(packer, count);
    pack_model_table(packer, shared, "");
    DL_FOREACH(asker->set->all, connection)
        if (is_visible(connection, asker))
            pack_model_table(packer, session_of(connection)->models, connection->command);
}

static void pack_clients(struct packer *packer, const struct connection *asker)
{
    const struct connection *connection;
    size_t count = 0;
    DL_FOREACH(asker->set->all, connection)
        count += is_visible(connection, asker);
    pack_array(packer, count);
    DL_FOREACH(asker->set->all, connection) {
        if (!is_visible(connection, asker))
            continue;
        pack_map(packer, 5 + MEMORY_KEYS + REQUEST_STATS_KEYS);
        pack_uint_entry(packer, "id", connection->id);
        pack_uint_entry(packer, "pid", (uint64_t)connection->pid);
        pack_uint_entry(packer, "uid", connection->user->uid);
        pack_string_entry(packer, "command", connection->command);
        pack_bool_entry(packer, "self", connection == asker);
        pack_memory(packer, &connection->account);
        request_stats_pack(packer, &connection->stats);
    }
}

bool method_stats(struct request *request, const msgpack_object *arguments, struct error *error)
{
    (void)arguments, (void)error;
    const struct service *service = session_of(request->connection)->service;
    struct queue_status status = queue_status(service->queue);
    const struct figure figures[] = {
        {"uptime_ns", clock_ns() - service->started_ns},
        {"connections", service->accounts.total.used[BUDGET_CONNECTIONS]},
        {"batches", status.batches},
        {"dispatches", status.engine.dispatches},
        {"device_busy_ns", status.engine.busy_ns},
        {"programs_compiled", status.engine.programs_compiled},
        {"program_hits", status.engine.program_hits},
        {"programs_cached", status.engine.programs_cached},
        {"plans_built", status.engine.plans_built},
        {"plan_hits", status.engine.plan_hits},
        {"plans_cached", status.engine.plans_cached},
        {"device_bytes", status.engine.device_bytes},
        {"device_limit", status.engine.device_limit},
    };
    struct packer reply = {0};
    pack_reply(&reply, request->id, REQUEST_STATS_KEYS + COUNT_OF(figures) + MEMORY_KEYS + 2);
    request_stats_pack(&reply, &service->stats);
    pack_figures(&reply, figures, COUNT_OF(figures));
    pack_memory(&reply, &service->accounts.total);
    pack_string(&reply, "models");
    pack_models(&reply, service->registry.models, request->connection);
    pack_string(&reply, "clients");
    pack_clients(&reply, request->connection);
    request_reply(request, &reply);
    return true;
}
