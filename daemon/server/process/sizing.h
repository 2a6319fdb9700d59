/* Divides the machine's memory among the budgets that no flag sets. */
#ifndef TKD_SERVER_PROCESS_SIZING_H
#define TKD_SERVER_PROCESS_SIZING_H

#include "server/process/server.h"

/* Before the device is open: what the engine may take of RAM. */
void sizing_for_engine(struct server *server, struct engine_options *engine);
/* Once it is: the budgets on the host, out of what is left. */
void sizing_for_clients(struct server *server);

#endif
