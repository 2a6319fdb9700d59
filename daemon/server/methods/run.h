/* What `op` and `infer` have in common: a request's way to the GPU thread and back. */
#ifndef TKD_SERVER_METHODS_RUN_H
#define TKD_SERVER_METHODS_RUN_H

#include "server/models/registry.h"
#include "server/session/shm.h"
#include "server/wire/request.h"

/* A part of shared memory that a request holds. */
struct shm_range {
    struct shm_region *region;
    uint64_t offset, size;
    struct shm_range *next;
};

/* Lives in its request's arena. The method fills in the graph, the inputs and the outputs. */
struct graph_run {
    struct work work;
    struct request *request;
    struct model *model; /* Retained; NULL for an op. */
    struct graph *graph; /* Retained. */
    struct task_tensor *inputs;
    struct wanted_output *outputs;
    int output_count;

    struct shm_range *shared_inputs;
    struct shm_range room;
    bool profile;
    uint64_t number; /* Among its connection's runs of the model: see sequence.h. */
    struct reservation
        reservation; /* Pays for the outputs until they are charged to the request. */
    struct job job;
    struct graph_run *prev, *next; /* While parked. */
};

struct graph_run *run_create(struct request *request, struct error *error);
/* Reads the options that both methods take, and queues the run. */
bool run_start(struct graph_run *run, const msgpack_object *arguments, struct error *error);
/* Queues again the runs that came back because the client was not reading. */
void run_resume_parked(struct connection *connection);

/* Reads a tensor whose data is in the message, into memory that lasts as long as the request. */
bool run_read_literal(struct graph_run *run, const msgpack_object *value, struct tensor *tensor,
                      struct error *error);
/* Reads a tensor whose data may be anywhere. */
bool run_read_input(struct graph_run *run, const msgpack_object *value, struct task_tensor *input,
                    struct error *error);
bool run_read_room(struct graph_run *run, const msgpack_object *value, struct error *error);

/* Answers the request with the outputs of its task, which is done. */
bool run_reply(struct graph_run *run, struct error *error);

#endif
