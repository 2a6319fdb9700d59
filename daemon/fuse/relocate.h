/* Removes copies by having their source computed where they would put it. */
#ifndef TKD_FUSE_RELOCATE_H
#define TKD_FUSE_RELOCATE_H

#include "fuse/dataflow.h"

/* Comes after all fusion, since a storage may then be read before its last writer has run. */
void relocate_storages(struct dataflow *flow);

#endif
