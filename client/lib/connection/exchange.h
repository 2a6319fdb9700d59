/* Keeps a client's connection: opens it, moves its bytes, and ends the calls that are overdue. */
#ifndef TKCLIENT_EXCHANGE_H
#define TKCLIENT_EXCHANGE_H

#include "client/lib/connection/client.h"

/* Connects, unless the connection is still good. */
bool client_connect(tk_client *client, uint64_t deadline, struct failure *failure);
/* Sends what the socket takes. */
void client_send(tk_client *client);
/* Sends and receives what it can and ends overdue replies, having waited at most until `until`. */
void client_advance(tk_client *client, uint64_t until);
/* The last step of each public function that changes the client. */
void client_settle(tk_client *client);

#endif
