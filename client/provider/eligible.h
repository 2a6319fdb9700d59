/* Which nodes of a graph the daemon can run. It is asked about each as a model of one node. */
#ifndef TKD_PROVIDER_ELIGIBLE_H
#define TKD_PROVIDER_ELIGIBLE_H

#include "client/provider/onnx/outline.h"
#include "client/provider/run/link.h"

/* A graph that ONNX Runtime offers. */
struct offer {
    struct link *link;
    const OrtLogger *logger; /* Is told why a node stays behind. */
    const OrtGraph *graph;
    struct arena arena;
    struct outline_graph outline;
    bool *eligible; /* For each node. */
};

/* Fills in `eligible`. */
OrtStatus *find_eligible(struct offer *offer);

#endif
