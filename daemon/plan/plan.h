/*
 * A plan is one segment of a graph, ready to run: a list of dispatches over regions of memory.
 * It is plain data, made without GL, and the same for any size of batch.
 */
#ifndef TKD_PLAN_PLAN_H
#define TKD_PLAN_PLAN_H

#include "codegen/shader.h"
#include "walk/segment.h"

enum {
    NO_REGION = -1,
    NO_PORT = -1,
    STATUS_WORDS = 2, /* The number of the first fault that a kernel met, and a value to show. */
};

enum region_kind {
    REGION_TEMPORARY,
    REGION_PORT,    /* Filled from the request before the first dispatch. */
    REGION_ENTROPY, /* Filled with the keys of `enum entropy`. */
    REGION_ZEROS,   /* Filled with zeros: the status, and peaks. */
    REGION_WEIGHT,  /* A buffer of its own, shared by all requests. */
};

/* A batch of n has n copies of each region but the weights, side by side from n * offset. */
struct region {
    enum region_kind kind;
    enum dtype dtype;
    int64_t count;
    size_t bytes, offset;
    int port;
    int packed_bits; /* As its storage's. */
    bool written;    /* By a dispatch. */
    bool updated;    /* A port that is written, but must not change for others who hold it. */
    bool exported;   /* Read after the last dispatch. */
    bool bound;      /* By a dispatch of the run; other weights only serve to compute those. */

    struct hash hash;          /* Weights with equal hashes are equal. */
    const void *data;          /* A weight is either this, */
    struct dispatch *computed; /* or what these write. */
};

struct dispatch {
    const struct shader *shader;
    int binding_count, uniform_count; /* Uniforms come in fours. */
    struct binding *bindings;         /* Each at the binding point of its position. */
    const int32_t *uniforms;
    int group_size;
    int64_t groups;     /* For one request. */
    int64_t group_work; /* Roughly the additions that one group is worth. */
    bool deals_items;   /* Invocations can take them first come, first served. */
    bool scatters;      /* Only then may it write what another dispatch has written. */
    bool barrier;       /* It must wait for the dispatches before it. */

    const char *nodes; /* These three are for profiles. */
    uint64_t flops, bytes;
    struct dispatch *next;
};

/* A tensor that leaves the segment: the host's `tensor.data`, or in a region or a port. */
struct export
{
    struct tensor tensor;
    int region, port;
    int64_t offset; /* In elements. */
};

struct plan {
    struct arena arena;
    struct graph *graph; /* Held, since weights and checkpoints point into it. */
    struct dispatch *dispatches;
    int region_count, result_count, carried_count, fault_count;
    struct region *regions;
    size_t request_bytes; /* Of device memory for each request, weights aside. */
    size_t updated_bytes; /* The end of that, which is not needed if all are updated in place. */
    bool scatters;        /* Where it writes depends on its data. */
    int status;           /* A region, if there are faults. */
    struct fault *faults;

    struct export *results; /* As in struct segment_end. */
    struct export *carried;
    const struct checkpoint *checkpoint;
};

void plan_free(struct plan *plan);

#endif
