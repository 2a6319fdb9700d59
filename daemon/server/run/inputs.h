/* Finds a request's tensors: in its message, in shared memory or on the device. */
#ifndef TKD_SERVER_RUN_INPUTS_H
#define TKD_SERVER_RUN_INPUTS_H

#include "server/run/run.h"

/* Reads a tensor whose data is in the message, into memory that lasts as long as the request. */
bool run_read_literal(struct graph_run *run, const msgpack_object *value, struct tensor *tensor,
                      struct error *error);
/* Reads a tensor whose data may be anywhere. */
bool run_read_input(struct graph_run *run, const msgpack_object *value, struct task_tensor *input,
                    struct error *error);
bool run_read_room(struct graph_run *run, const msgpack_object *value, struct error *error);

#endif
