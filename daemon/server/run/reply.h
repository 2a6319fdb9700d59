/* Makes the reply to an `op` or `infer` whose task is done. */
#ifndef TKD_SERVER_RUN_REPLY_H
#define TKD_SERVER_RUN_REPLY_H

#include "server/run/run.h"

/* Answers the request with the outputs of its task, which is done. */
bool run_reply(struct graph_run *run, struct error *error);

#endif
