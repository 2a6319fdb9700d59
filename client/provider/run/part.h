/* Some nodes of a session, fused into one that runs as a private model of the daemon. */
#ifndef TKD_PROVIDER_RUN_PART_H
#define TKD_PROVIDER_RUN_PART_H

#include "client/provider/run/link.h"

/* Exports the graph and loads it. `*info` is for part_free(), even if that fails. */
OrtStatus *part_compile(struct link *link, const OrtGraph *graph, const OrtNode *fused,
                        OrtNodeComputeInfo **info);
void part_free(OrtNodeComputeInfo *info);

#endif
