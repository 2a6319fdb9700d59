/* Constants on the device, shared by content among plans. */
#ifndef TKD_ENGINE_CACHE_WEIGHTS_H
#define TKD_ENGINE_CACHE_WEIGHTS_H

#include "engine/submit/timeline.h"
#include "proto/util/table.h"

enum {
    MAX_UNPROVED_WEIGHTS = 64
};

struct weight {
    struct hash hash;
    int references;
    struct buffer buffer;
    bool shared;  /* It is proved to be whole, and in the cache's table. */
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
    struct slice_stream stream;
    int unproved[MAX_UNPROVED_WEIGHTS], unproved_count; /* Regions whose slices are in flight. */
};

/* Returns false without memory, and leaves the set all zeros. */
bool weights_init(struct weight_set *set, struct weight_cache *cache, const struct plan *plan);
void weights_destroy(struct weight_set *set);
/* Takes those that are on the device already, and returns whether that was all. */
bool weights_ready(struct weight_set *set);
/* Whether the next step needs the device to finish the last. */
bool weights_must_wait(const struct weight_set *set);
/* The dispatch that the next step starts with, or NULL. The step needs it compiled. */
const struct dispatch *weights_next_dispatch(const struct weight_set *set);
/* Uploads or computes a slice of them. */
bool weights_step(struct weight_set *set, struct error *error);
/* Lets go of all. They can be built again. */
void weights_release(struct weight_set *set);
/* At most what that would free. */
size_t weights_held_bytes(const struct weight_set *set);

#endif
