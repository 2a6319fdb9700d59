/* A segment's primitives in order, and who reads and writes each storage. */
#ifndef TKD_FUSE_DATAFLOW_H
#define TKD_FUSE_DATAFLOW_H

#include "device/device.h"
#include "walk/segment.h"

enum {
    NOT_PURE = -1,
    NO_ORIGIN = -1,
};

/* How the primitives that are left use a storage. */
struct usage {
    int writers, readers;
    int pins;      /* Readers that need it stored. */
    int writer;    /* The last, as a place in the flow's list. */
    int origin;    /* The last place that it follows from and that is no map, or NO_ORIGIN. */
    int64_t reads; /* Of elements; more than it has if it is read other than by plain loads. */
    bool exported;
    bool constant; /* The same for every request, and so computed once. */
    int pure_cost; /* Of computing an element without reading memory, or NOT_PURE. */
};

struct dataflow {
    struct lowering *lowering;
    const struct device_limits *limits;
    struct prim **prims; /* In order; NULL where one has gone. */
    int prim_count;
    struct usage *usage; /* By storage id. */
};

static inline struct usage *usage_of(const struct dataflow *flow, const struct view *view)
{
    return &flow->usage[view->storage->id];
}

/* Lists the primitives that the segment's end depends on, and finds what is constant. */
void survey_prims(struct dataflow *flow, const struct segment_end *end);
/* Adds a primitive's reads to the usage, or with a `sign` of -1 takes them out. */
void count_reads(struct dataflow *flow, const struct prim *prim, int sign);
/* Drops the primitive at a place if nothing needs its result any more. */
void drop_if_unread(struct dataflow *flow, int place);
/* Starts the lowering's list anew with the constant primitives, which leave the flow's. */
void restart_with_constants(struct dataflow *flow);

struct user_link {
    int place;
    struct user_link *next;
};

/* The primitives that read or write a storage, the last first. */
struct users {
    struct user_link *first;
    bool scattered;
    int tries; /* For a pass to count. */
};

/* By storage id. */
struct users *find_users(struct dataflow *flow);

#endif
