/* Plans, with a quota for each model and one for all single ops. */
#ifndef TKD_ENGINE_CACHE_PLANS_H
#define TKD_ENGINE_CACHE_PLANS_H

#include "engine/cache/weights.h"
#include "engine/submit/compile.h"

struct cached_plan {
    struct hash key;
    int references;    /* The cache's, and those of tasks and batches. */
    int batches;       /* Under way. Without any, its weights may be dropped. */
    struct plan *plan; /* NULL while it is pending, and if that has failed. */
    struct weight_set weights;
    struct compile_cursor compiling;

    struct planning *pending;
    struct cached_plan *paused_by; /* Held meanwhile, for its checkpoint. */
    struct hash owner;             /* Its graph's hash, or zeros for a single op. */
    bool forgotten;                /* It is not to be kept. */
    uint64_t planning_ns;          /* On another thread, until somebody has been told. */
    struct error *failure;         /* NULL also if memory ran out. */

    struct plan_group *group;
    UT_hash_handle hh;
    struct cached_plan *prev, *next;
};

struct plan_cache {
    struct weight_cache *weights;
    size_t limit, bytes; /* Of the host's memory. */
    struct cached_plan *table;
    struct plan_group *groups;   /* The stalest first. */
    struct cached_plan *pending; /* The oldest first. */
    uint64_t built, hits, count;
};

/* What a plan is made from. */
struct plan_request {
    struct hash key;
    struct segment_start start;
    struct cached_plan *paused_by; /* Whose checkpoint that starts at. */
    struct device_limits limits;
};

/* These two return a reference. The plan may be pending. */
struct cached_plan *plans_find(struct plan_cache *cache, struct hash key);
struct cached_plan *plans_build(struct plan_cache *cache, const struct plan_request *request,
                                struct error *error);
/* Takes in the pending plans that are done, and starts others. */
void plans_poll(struct plan_cache *cache);
/* For one that is no longer pending: whether it has its plan. */
bool cached_plan_check(const struct cached_plan *cached, struct error *error);
void plans_clear(struct plan_cache *cache);
void cached_plan_release(struct cached_plan *cached);
/* Drops the stalest plan that is not in use, or else the weights of one that no batch runs. */
bool plans_evict(struct plan_cache *cache);
/* For these two, a hash of zeros stands for all single ops. */
void plans_forget(struct plan_cache *cache, struct hash graph);
/* The device memory that the weights of a graph's plans take. */
size_t plans_graph_bytes(const struct plan_cache *cache, struct hash graph);

#endif
