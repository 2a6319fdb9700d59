/* Divides the machine's memory among the budgets that no flag sets. */
#ifndef TKD_SERVER_PROCESS_SIZING_H
#define TKD_SERVER_PROCESS_SIZING_H

#include "server/process/options.h"
#include "server/session/service.h"

/* What the daemon fits itself to. The two steps below take it as `memory`. */
uint64_t sizing_memory(const struct options *options);
/* Before the device is open: what the engine may take of RAM. */
void sizing_for_engine(const struct options *options, uint64_t memory,
                       struct engine_options *engine);
/* Once it is: the clients' budgets and limits, out of what is left. */
void sizing_for_clients(const struct options *options, uint64_t memory, struct service *service);

#endif
