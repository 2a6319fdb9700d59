#include "server/models/registry.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/models/sequence.h"
#include "server/wire/arguments.h"

bool model_check_name(const char *name, struct error *error)
{
    size_t length = strlen(name);
    bool plain = length > 0 && length <= MAX_MODEL_NAME && name[0] != PRIVATE_MODEL_MARK;
    for (size_t i = 0; plain && i < length; i++)
        plain = !iscntrl((unsigned char)name[i]);
    return plain || error_set(error, STATUS_INVALID_ARGUMENT,
                              "a model's name must have 1 to %d bytes, no control characters and "
                              "no %c at the start, unlike \"%.300s\"",
                              MAX_MODEL_NAME, PRIVATE_MODEL_MARK, name);
}

static struct shared_graph *find_graph(const struct server *server, const struct graph *graph)
{
    struct shared_graph *shared;
    HASH_FIND(hh, server->graphs, &graph->hash, sizeof graph->hash, shared);
    return shared;
}

bool registry_has_graph(const struct server *server, const struct graph *graph)
{
    return find_graph(server, graph);
}

static struct shared_graph *share_graph(struct server *server, struct graph *graph)
{
    struct shared_graph *shared = find_graph(server, graph);
    if (shared) {
        shared->references++;
        return shared;
    }
    shared = malloc(sizeof *shared);
    if (!shared)
        return NULL;
    *shared = (struct shared_graph){.graph = graph, .references = 1};
    HASH_ADD_KEYPTR(hh, server->graphs, &graph->hash, sizeof graph->hash, shared);
    if (!HASH_ADDED(shared)) {
        free(shared);
        return NULL;
    }
    graph_retain(graph);
    return shared;
}

static void unshare_graph(struct server *server, struct shared_graph *shared)
{
    if (!shared || --shared->references > 0)
        return;
    HASH_DEL(server->graphs, shared);
    queue_forget(server->queue, shared->graph->hash);
    graph_release(shared->graph);
    free(shared);
}

size_t model_cost(const struct graph *graph)
{
    return sizeof(struct model) + graph_bytes(graph);
}

struct account *model_payer(struct connection *loader, const char *name)
{
    return name ? &loader->user->account : &loader->account;
}

/* An owner pays for the whole graph, so that what it may load does not depend on others. */
static bool charge(struct model *model, struct account *account, struct error *error)
{
    struct account *total = &model->server->account;
    size_t bytes = graph_bytes(model->shared->graph);
    size_t counted = model->shared->paying_models > 0 ? bytes : 0;
    budget_refund(total, BUDGET_MODELS, counted);
    if (!budget_take(account, BUDGET_MODELS, model_cost(model->shared->graph), error)) {
        budget_charge(total, BUDGET_MODELS, counted);
        return false;
    }
    model->account = account;
    model->shared->paying_models++;
    return true;
}

static void refund(struct model *model)
{
    size_t bytes = graph_bytes(model->shared->graph);
    if (--model->shared->paying_models > 0)
        budget_charge(&model->server->account, BUDGET_MODELS, bytes);
    budget_refund(model->account, BUDGET_MODELS, model_cost(model->shared->graph));
}

/* The hash is salted, so a name from before a restart does not find another model after it. */
static void make_up_name(struct model *model)
{
    uint64_t serial = ++model->server->last_private_model;
    snprintf(model->name, sizeof model->name, "%c%" PRIu64 "-%08" PRIx32, PRIVATE_MODEL_MARK,
             serial, (uint32_t)hash_bytes(&serial, sizeof serial).low);
}

static bool set_up(struct model *model, struct connection *loader, const char *name,
                   struct graph *graph, struct error *error)
{
    if (name)
        snprintf(model->name, sizeof model->name, "%s", name);
    else
        make_up_name(model);
    model->shared = share_graph(model->server, graph);
    if (!model->shared)
        return error_no_memory(error);
    model->kind = MODEL_SERVED;
    if (!loader)
        return true;
    model->kind = name ? MODEL_NAMED : MODEL_PRIVATE;
    model->owner = user_retain(model->server, loader->user->uid);
    return charge(model, model_payer(loader, name), error);
}

struct model *model_create(struct server *server, struct connection *loader, const char *name,
                           struct graph *graph, struct error *error)
{
    struct model *model = calloc(1, sizeof *model);
    if (!model) {
        error_no_memory(error);
        return NULL;
    }
    model->server = server;
    model->references = 1;
    model->seeded = block_has_attribute(&graph->main, "seed");
    if (set_up(model, loader, name, graph, error))
        return model;
    model_release(model);
    return NULL;
}

struct model *model_retain(struct model *model)
{
    model->references++;
    return model;
}

void model_release(struct model *model)
{
    if (!model || --model->references > 0)
        return;
    sequences_end_for_model(model);
    if (model->account)
        refund(model);
    unshare_graph(model->server, model->shared);
    user_release(model->server, model->owner);
    free(model);
}

void model_record_job(struct model *model, const struct job *job)
{
    model->plans_built += job->costs.plans_built;
    model->plan_hits += job->costs.plan_hits;
    model->shared->device_bytes = job->weight_bytes;
}

struct model *registry_get(const struct model *table, const char *name)
{
    struct model *model;
    HASH_FIND_STR(table, name, model);
    return model;
}

struct model *registry_find(const struct connection *connection, const msgpack_object *name,
                            struct error *error)
{
    if (!value_is(name, MSGPACK_OBJECT_STR)) {
        argument_refuse(name, "model", "a model's name", error);
        return NULL;
    }
    msgpack_object_str text = name->via.str;
    struct model *model = NULL;
    if (text.size > 0 && text.size <= MAX_MODEL_NAME) {
        const struct model *table =
            text.ptr[0] == PRIVATE_MODEL_MARK ? connection->models : connection->server->models;
        HASH_FIND(hh, table, text.ptr, text.size, model);
    }
    if (!model)
        error_set(error, STATUS_NOT_FOUND, "there is no model %s", value_quote(name).text);
    return model;
}

bool registry_put(struct model **table, struct model *model, struct error *error)
{
    struct model *replaced = registry_get(*table, model->name);
    HASH_ADD_STR(*table, name, model);
    if (!HASH_ADDED(model))
        return error_no_memory(error);
    model_retain(model);
    if (replaced)
        registry_remove(table, replaced);
    return true;
}

void registry_remove(struct model **table, struct model *model)
{
    HASH_DEL(*table, model);
    model_release(model);
}

void registry_clear(struct model **table)
{
    HASH_RELEASE_ALL(*table, model_release);
}
