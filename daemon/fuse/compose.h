/* Joins two primitives. These rewrite `prim`, which has room for MAX_EXPRS. On false it is spoilt.
 */
#ifndef TKD_FUSE_COMPOSE_H
#define TKD_FUSE_COMPOSE_H

#include "ir/prim.h"

/* Computes what one of its loads would read, from the map that writes it. */
bool compose_producer(struct prim *prim, int load, const struct prim *producer);
/* Applies the map that alone reads its result, by `load`, and writes that map's result instead. */
bool compose_consumer(struct prim *prim, struct prim *consumer, int load);
/* Makes one of prim's views of what `copy` reads a view of what it writes. */
bool compose_copy(struct prim *prim, struct view *view, const struct prim *copy);
/* Whether a view of `prim` takes all of its storage, in order. */
bool walks_in_order(const struct prim *prim, const struct view *view);

/* Puts the dimensions in the order of a view's strides. They must all be of one role. */
void order_dims_by(struct prim *prim, const struct view *view);

#endif
