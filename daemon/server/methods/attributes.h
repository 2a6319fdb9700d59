/* An `op` request's attributes. */
#ifndef TKD_SERVER_METHODS_ATTRIBUTES_H
#define TKD_SERVER_METHODS_ATTRIBUTES_H

#include "server/run/run.h"

/* Copies `map`, which may be absent, into the run's graph, and folds it into the graph's hash. */
bool attributes_read(struct graph_run *run, const msgpack_object *map, struct node *node,
                     struct error *error);

#endif
