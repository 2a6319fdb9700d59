#include "server/models/registry.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

static struct shared_graph *find_graph(const struct registry *registry, const struct graph *graph)
{
    struct shared_graph *shared;
    HASH_FIND(hh, registry->graphs, &graph->hash, sizeof graph->hash, shared);
    return shared;
}

bool registry_has_graph(const struct registry *registry, const struct graph *graph)
{
    return find_graph(registry, graph);
}

static struct shared_graph *share_graph(struct registry *registry, struct graph *graph)
{
    struct shared_graph *shared = find_graph(registry, graph);
    if (shared) {
        shared->references++;
        return shared;
    }
    shared = malloc(sizeof *shared);
    if (!shared)
        return NULL;
    *shared = (struct shared_graph){.graph = graph, .references = 1};
    HASH_ADD_KEYPTR(hh, registry->graphs, &graph->hash, sizeof graph->hash, shared);
    if (!HASH_ADDED(shared)) {
        free(shared);
        return NULL;
    }
    graph_retain(graph);
    return shared;
}

static void unshare_graph(struct registry *registry, struct shared_graph *shared)
{
    if (!shared || --shared->references > 0)
        return;
    HASH_DEL(registry->graphs, shared);
    queue_forget(registry->queue, shared->graph->hash);
    graph_release(shared->graph);
    free(shared);
}

size_t model_cost(const struct graph *graph)
{
    return sizeof(struct model) + graph_bytes(graph);
}

/* An owner pays for the whole graph, so that what it may load does not depend on others. */
static bool charge(struct model *model, struct account *account, struct error *error)
{
    struct account *total = &model->registry->accounts->total;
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
        budget_charge(&model->registry->accounts->total, BUDGET_MODELS, bytes);
    budget_refund(model->account, BUDGET_MODELS, model_cost(model->shared->graph));
}

/* The hash is salted, so a name from before a restart does not find another model after it. */
static void make_up_name(struct model *model)
{
    uint64_t serial = ++model->registry->last_private_model;
    snprintf(model->name, sizeof model->name, "%c%" PRIu64 "-%08" PRIx32, PRIVATE_MODEL_MARK,
             serial, (uint32_t)hash_bytes(&serial, sizeof serial).low);
}

static bool set_up(struct model *model, struct user *owner, struct account *payer, const char *name,
                   struct graph *graph, struct error *error)
{
    if (name)
        snprintf(model->name, sizeof model->name, "%s", name);
    else
        make_up_name(model);
    model->shared = share_graph(model->registry, graph);
    if (!model->shared)
        return error_no_memory(error);
    model->kind = MODEL_SERVED;
    if (!owner)
        return true;
    model->kind = name ? MODEL_NAMED : MODEL_PRIVATE;
    model->owner = user_retain(owner->accounts, owner->uid);
    return charge(model, payer, error);
}

struct model *model_create(struct registry *registry, struct user *owner, struct account *payer,
                           const char *name, struct graph *graph, struct error *error)
{
    struct model *model = calloc(1, sizeof *model);
    if (!model) {
        error_no_memory(error);
        return NULL;
    }
    model->registry = registry;
    model->references = 1;
    model->seeded = block_has_attribute(&graph->main, "seed");
    if (set_up(model, owner, payer, name, graph, error))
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
    sequences_end_for_model(&model->sequences);
    if (model->account)
        refund(model);
    unshare_graph(model->registry, model->shared);
    user_release(model->owner);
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
