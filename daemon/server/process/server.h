/* The daemon's life from start to exit: puts the parts together, and runs their loop. */
#ifndef TKD_SERVER_PROCESS_SERVER_H
#define TKD_SERVER_PROCESS_SERVER_H

#include "server/process/options.h"

/* Serves until told to stop, and returns the exit status. */
int server_run(const struct options *options);

#endif
