/* Turns what a connection receives into requests, no faster than its budgets allow. */
#ifndef TKD_SERVER_WIRE_INPUT_H
#define TKD_SERVER_WIRE_INPUT_H

#include "server/wire/connection.h"

#define MAX_MESSAGE_ELEMENTS (UINT64_C(1) << 24U)

bool input_is_wanted(const struct connection *connection);
/* Reads from the socket, and delivers what is complete. */
void input_receive(struct connection *connection);
/* Delivers the requests that have been read and now fit. Returns whether there were any. */
bool input_deliver(struct connection *connection);
/* Cuts off a client that has taken too long over a large message. */
void input_check_timeout(struct connection *connection);
/* The oldest descriptor that the client has sent, for the caller to close; or -1. */
int input_claim_descriptor(struct input *input);
void input_free(struct connection *connection);

#endif
