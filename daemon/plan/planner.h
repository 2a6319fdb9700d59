/* The passes that turn a segment's primitives into a plan, and what they share. */
#ifndef TKD_PLAN_PLANNER_H
#define TKD_PLAN_PLANNER_H

#include "plan/plan.h"

enum {
    MAX_EXPRS = 96,     /* In one kernel. */
    MAX_UNIFORMS = 508, /* Every driver offers 512 words, and the piece takes a quad. */
    NOT_PURE = -1,
};

/* How the primitives that are left use a storage. */
struct usage {
    int writers, readers;
    int writer;    /* The last, as a place in the planner's list. */
    int64_t reads; /* Of elements; more than it has if it is read other than by plain loads. */
    bool exported;
    bool constant; /* The same for every request, and so computed once. */
    int pure_cost; /* Of computing an element without reading memory, or NOT_PURE. */
    int region;
};

struct text {
    char *bytes;
    int length, capacity;
};

struct planner {
    struct lowering *lowering;
    const struct device_limits *limits;
    struct plan *plan;
    struct prim **prims; /* In order; NULL where one has gone. */
    int prim_count;
    struct usage *usage; /* By storage id. */

    int cut_count;
    struct dispatch **last_link; /* Where the run's next dispatch goes. */
    struct known_shader *shaders;
    struct text head, body; /* Room to write shaders in. */
};

static inline struct usage *usage_of(const struct planner *planner, const struct view *view)
{
    return &planner->usage[view->storage->id];
}

/* usage.c */
/* Lists the primitives that the segment's end depends on, and finds what is constant. */
void survey_prims(struct planner *planner, const struct segment_end *end);
/* Adds a primitive's reads to the usage, or with a `sign` of -1 takes them out. */
void count_reads(struct planner *planner, const struct prim *prim, int sign);
/* Drops the primitive at a place if nothing needs its result any more. */
void drop_if_unread(struct planner *planner, int place);
bool prim_has_faults(const struct prim *prim);
/* Whether one of its expressions does. */
bool prim_loops(const struct prim *prim);
int prim_bindings(const struct prim *prim);
/* Of one evaluation of a root's arithmetic. */
int root_cost(const struct prim *prim, enum root root);

/* compose.c: these rewrite `prim`, which has room for MAX_EXPRS. On false it is spoilt. */
/* Computes what one of its loads would read, from the map that writes it. */
bool compose_producer(struct prim *prim, int load, const struct prim *producer);
/* Applies the map that alone reads its result, by `load`, and writes that map's result instead. */
bool compose_consumer(struct prim *prim, struct prim *consumer, int load);

/* fuse.c */
void fuse_prims(struct planner *planner);

/* dispatch.c */
/* Adds a primitive's dispatches to the run, or to the weight that it computes. */
void dispatch_prim(struct planner *planner, const struct prim *prim);

/* region.c */
int region_for(struct planner *planner, const struct storage *storage);
int status_region(struct planner *planner);
struct export export_value(struct planner *planner, const struct value *value);
struct export export_storage(struct planner *planner, const struct storage *storage);

/* place.c */
void place_regions(struct planner *planner);
void place_barriers(struct plan *plan);

#endif
