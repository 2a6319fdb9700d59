/* What `op` and `infer` have in common: one run of a graph, for one request. */
#ifndef TKD_SERVER_RUN_RUN_H
#define TKD_SERVER_RUN_RUN_H

#include "server/session/session.h"
#include "server/wire/request.h"

/* A part of shared memory that a request holds. */
struct shm_range {
    struct shm_region *region;
    uint64_t offset, size;
    struct shm_range *next;
};

/* A resident tensor whose id ends when the request is accepted. */
struct donation {
    uint64_t id;
    struct donation *next;
};

/* Lives in its request's arena. The method fills in the graph, the inputs and the outputs. */
struct graph_run {
    struct work work;
    struct request *request;
    struct session *session;
    struct model *model; /* Retained; NULL for an op. */
    struct graph *graph; /* Retained. */
    struct task_tensor *inputs;
    struct wanted_output *outputs;
    int output_count;

    struct shm_range *shared_inputs;
    struct donation *donations;
    struct shm_range room;
    bool profile;
    uint64_t number; /* Among its connection's runs of the model: see models/sequence.h. */
    struct reservation
        reservation; /* Pays for the outputs until they are charged to the request. */
    struct job job;
    struct graph_run *prev, *next; /* While parked. */
};

#endif
