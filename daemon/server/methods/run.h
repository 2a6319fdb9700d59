/* What `op` and `infer` have in common: a request's way to the GPU thread and back. */
#ifndef TKD_SERVER_METHODS_RUN_H
#define TKD_SERVER_METHODS_RUN_H

#include "server/models/registry.h"
#include "server/session/shm.h"
#include "server/wire/request.h"

/* A part of shared memory that a request holds. */
struct range {
    struct region *region;
    uint64_t offset, size;
    struct range *next;
};

/* Lives in its request's arena. The method fills in the graph, the inputs and the outputs. */
struct run {
    struct work work;
    struct request *request;
    struct model *model; /* Retained; NULL for an op. */
    struct graph *graph; /* Retained. */
    struct task_tensor *inputs;
    struct wanted_output *outputs;
    int output_count;

    struct range *shared_inputs;
    struct range room;
    bool profile;
    uint64_t number;      /* Among its connection's runs of the model: see sequence.h. */
    struct ration ration; /* Pays for the outputs until they are charged to the request. */
    struct job job;
    struct run *prev, *next; /* While parked. */
};

struct run *run_create(struct request *request, struct error *error);
/* Reads the options that both methods take, and queues the run. */
bool run_start(struct run *run, const msgpack_object *arguments, struct error *error);
/* Queues again the runs that came back because the client was not reading. */
void run_resume_parked(struct connection *connection);

/* Reads a tensor whose data is in the message, into memory that lasts as long as the request. */
bool run_read_literal(struct run *run, const msgpack_object *value, struct tensor *tensor,
                      struct error *error);
/* Reads a tensor whose data may be anywhere. */
bool run_read_input(struct run *run, const msgpack_object *value, struct task_tensor *input,
                    struct error *error);
bool run_read_room(struct run *run, const msgpack_object *value, struct error *error);

/* Answers the request with the outputs of its task, which is done. */
bool run_reply(struct run *run, struct error *error);

#endif
