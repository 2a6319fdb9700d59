/* The table of supported ops, as the rest of the daemon sees it. Safe from any thread. */
#ifndef TKD_OPS_OPS_H
#define TKD_OPS_OPS_H

#include "walk/call.h"

enum {
    NEWEST_OPSET = 27,
};

/*
 * Checks every node's op, opset, number of inputs and attribute names. All ops that are not
 * supported are named in one `unsupported` error.
 */
bool ops_check_graph(const struct graph *graph, struct error *error);

op_finder ops_find;
/* The name of each op in turn, then NULL. Outside ONNX's domain it is "DOMAIN.NAME". */
const char *ops_name(size_t index);

#endif
