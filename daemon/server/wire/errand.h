/*
 * Any call on a descriptor that a client sent can block for ever, even close(): it may be a file on
 * a stalled mount. An errand makes such calls on a thread of its own, as a pool would fill up. Its
 * connection takes no requests meanwhile, which keeps them in order.
 */
#ifndef TKD_SERVER_WIRE_ERRAND_H
#define TKD_SERVER_WIRE_ERRAND_H

#include "server/wire/connection.h"

typedef void errand_fn(void *context);

/* Calls `run` on a new thread, and then `finish` on the loop. If it fails, it calls neither. */
bool errand_start(struct connection *connection, errand_fn *run, errand_fn *finish, void *context);

/* Closes descriptors that the client sent. */
void errand_close(struct connection *connection, const int *fds, size_t count);

#endif
