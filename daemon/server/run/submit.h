/* Takes a run to the GPU thread and back. */
#ifndef TKD_SERVER_RUN_SUBMIT_H
#define TKD_SERVER_RUN_SUBMIT_H

#include "server/run/run.h"

struct graph_run *run_create(struct request *request, struct error *error);
/* Reads the options that both methods take, and queues the run. */
bool run_start(struct graph_run *run, const msgpack_object *arguments, struct error *error);
/* Queues again the runs that came back because the client was not reading. */
void run_resume_parked(struct connection *connection);

#endif
