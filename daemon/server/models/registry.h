/* The loaded models: their names, their owners, and the graphs that they share. */
#ifndef TKD_SERVER_MODELS_REGISTRY_H
#define TKD_SERVER_MODELS_REGISTRY_H

#include <uv.h>

#include "queue/queue.h"
#include "server/accounts/stats.h"
#include "server/accounts/user.h"
#include "server/models/sequence.h"

#define PRIVATE_MODEL_MARK '#'

enum {
    MAX_MODEL_NAME = 255
};

enum model_kind {
    MODEL_PRIVATE,
    MODEL_NAMED,
    MODEL_SERVED,
};

/* One for each graph hash that is loaded. */
struct shared_graph {
    struct graph *graph;
    UT_hash_handle hh;
    size_t references;
    size_t paying_models; /* Those of clients. The total is charged for only one of them. */
    size_t device_bytes;
};

struct registry {
    uv_loop_t *loop;
    struct queue *queue;
    struct accounts *accounts;
    struct model *models; /* Named and served. A private one is in a table of its connection's. */
    struct shared_graph *graphs;
    uint64_t last_private_model;
    size_t parsing; /* Models that workers are reading. */
};

/* What a model's loader says of it, for people to know it by. Either may be empty. */
struct model_origin {
    char file[MAX_MODEL_NAME + 1], program[64];
};

/* A table holds one reference, and so does each request, which therefore outlasts an unload. */
struct model {
    struct registry *registry;
    char name[MAX_MODEL_NAME + 1];
    struct model_origin origin;
    UT_hash_handle hh;
    size_t references;
    enum model_kind kind;
    struct shared_graph *shared;
    struct user *owner;      /* NULL for a served model. */
    struct account *account; /* Likewise. */
    struct request_stats stats;
    uint64_t plans_built, plan_hits;
    bool seeded; /* Has a node with a seed. */
    struct model_sequences sequences;
};

bool model_check_name(const char *name, struct error *error);

/*
 * Makes a model with one reference, in no table. It is served if there is no `owner` or `payer`,
 * and private if there is no `name`. It retains the graph, or an identical one that is already
 * loaded.
 */
struct model *model_create(struct registry *registry, struct user *owner, struct account *payer,
                           const char *name, struct graph *graph, struct error *error);
/* What a client's model of this graph costs. */
size_t model_cost(const struct graph *graph);
struct model *model_retain(struct model *model);
void model_release(struct model *model);
void model_record_job(struct model *model, const struct job *job);

/* Whether model_create() would share an identical graph, and not keep this one. */
bool registry_has_graph(const struct registry *registry, const struct graph *graph);
struct model *registry_get(const struct model *table, const char *name);
/* Retains the model, in place of any other of its name. */
bool registry_put(struct model **table, struct model *model, struct error *error);
void registry_remove(struct model **table, struct model *model);
void registry_clear(struct model **table);

#endif
