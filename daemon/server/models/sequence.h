/*
 * Counts each connection's runs of each model that has seeded random nodes. Those draw by the run's
 * number, so a client's sequence goes on from run to run, and no other client can move it.
 */
#ifndef TKD_SERVER_MODELS_SEQUENCE_H
#define TKD_SERVER_MODELS_SEQUENCE_H

#include "server/accounts/budget.h"

/* Each count belongs to one of each of these. */
struct client_sequences {
    struct account *account; /* Pays for them. */
    struct sequence *list;
};

struct model_sequences {
    struct sequence *table; /* By client. */
};

/* Gives the run its number, from 0. */
bool sequence_take(struct client_sequences *client, struct model_sequences *model, uint64_t *number,
                   struct error *error);
/* Lets the next run have the number of one that failed, unless a later one has been taken. */
void sequence_give_back(const struct client_sequences *client, const struct model_sequences *model,
                        uint64_t number);

/* A count ends with its connection or its model, whichever goes first. */
void sequences_end_for_client(struct client_sequences *client);
void sequences_end_for_model(struct model_sequences *model);

#endif
