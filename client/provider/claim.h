/* Groups the nodes that tkd can run into parts, and claims those that are worth a trip. */
#ifndef TKD_PROVIDER_CLAIM_H
#define TKD_PROVIDER_CLAIM_H

#include "client/provider/run/link.h"

OrtStatus *claim_parts(struct link *link, const OrtLogger *logger, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *claims);
/* Claims one that no provider has, without asking the daemon. */
OrtStatus *claim_any_node(const OrtGraph *graph, OrtEpGraphSupportInfo *claims);

#endif
