/* Constants on the device, shared by content among plans. */
#ifndef TKD_ENGINE_CACHE_WEIGHTS_H
#define TKD_ENGINE_CACHE_WEIGHTS_H

#include "engine/submit/timeline.h"
#include "proto/util/table.h"

struct weight {
    struct hash hash;
    int references;
    struct buffer buffer;
    bool counted; /* For plans_graph_bytes(). */
    UT_hash_handle hh;
};

struct weight_cache {
    struct timeline *timeline;
    struct weight *table;
    uint64_t changes; /* How often a plan has taken or let go of one. */
};

/* A weight under way, while it has a buffer. */
struct weight_build {
    int region;
    struct buffer buffer;
    const struct dispatch *dispatch;
    int64_t done; /* Groups of that dispatch, or elements of an upload. */
    struct group_counter counter;
};

/* The weights that one plan holds. */
struct weight_set {
    struct weight_cache *cache;
    const struct plan *plan;
    size_t bytes;       /* That its run binds. */
    struct weight **of; /* By region. */
    int next;           /* The regions before this one have theirs. */
    int *borrowed;      /* Regions whose weights are held only to compute another. */
    int borrowed_count;
    struct weight_build build;
};

/* Returns false without memory. Either way, weights_destroy() undoes it. */
bool weights_init(struct weight_set *set, struct weight_cache *cache, const struct plan *plan);
void weights_destroy(struct weight_set *set);
/* Takes those that are on the device already, and returns whether that was all. */
bool weights_ready(struct weight_set *set);
/* Uploads or computes a slice of one, or compiles a program for that. */
bool weights_step(struct weight_set *set, struct error *error);
/* Lets go of all. They can be built again. */
void weights_release(struct weight_set *set);
/* At most what that would free. */
size_t weights_held_bytes(const struct weight_set *set);

#endif
