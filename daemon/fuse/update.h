/* Updates inputs in place. */
#ifndef TKD_FUSE_UPDATE_H
#define TKD_FUSE_UPDATE_H

#include "fuse/dataflow.h"

/* The last pass, since the others take it that a port never changes. */
void update_ports(struct dataflow *flow);

#endif
