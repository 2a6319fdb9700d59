/*
 * Counts each connection's runs of each model that has seeded random nodes. Those draw by the run's
 * number, so a client's sequence goes on from run to run, and no other client can move it.
 */
#ifndef TKD_SERVER_MODELS_SEQUENCE_H
#define TKD_SERVER_MODELS_SEQUENCE_H

#include "server/models/registry.h"

/* Gives the run its number, from 0. It is always 0 if the model has no seed. */
bool sequence_take(struct connection *connection, struct model *model, uint64_t *number,
                   struct error *error);
/* Lets the next run have the number of one that failed, unless a later one has been taken. */
void sequence_give_back(struct connection *connection, const struct model *model, uint64_t number);

/* A count ends with its connection or its model, whichever goes first. */
void sequences_end_for_connection(struct connection *connection);
void sequences_end_for_model(struct model *model);

#endif
