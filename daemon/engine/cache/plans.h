/* Plans, with a quota for each model and one for all single ops. */
#ifndef TKD_ENGINE_CACHE_PLANS_H
#define TKD_ENGINE_CACHE_PLANS_H

#include "engine/cache/weights.h"

struct cached_plan {
    struct hash key;
    int references; /* The cache's, and those of tasks and batches. */
    int batches;    /* Under way. Without any, its weights may be dropped. */
    struct plan *plan;
    struct weight_set weights;

    struct plan_group *group;
    UT_hash_handle hh;
    struct cached_plan *prev, *next;
};

struct plan_cache {
    struct weight_cache *weights;
    size_t limit, bytes; /* Of the host's memory. */
    struct cached_plan *table;
    struct plan_group *groups; /* The stalest first. */
    uint64_t built, hits, count;
};

/* Finds or builds the plan with this key, and returns a reference to it. */
struct cached_plan *plans_get(struct plan_cache *cache, struct hash key,
                              const struct segment_start *start, const struct device_limits *limits,
                              struct error *error);
void plans_clear(struct plan_cache *cache);
void cached_plan_release(struct cached_plan *cached);
/* Drops the stalest plan that is not in use, or else the weights of one that no batch runs. */
bool plans_evict(struct plan_cache *cache);
/* For these two, a hash of zeros stands for all single ops. */
void plans_forget(struct plan_cache *cache, struct hash graph);
/* The device memory that the weights of a graph's plans take. */
size_t plans_graph_bytes(const struct plan_cache *cache, struct hash graph);

#endif
