/* Checks a message's envelope and calls its method. */
#ifndef TKD_SERVER_METHODS_DISPATCH_H
#define TKD_SERVER_METHODS_DISPATCH_H

#include "server/wire/request.h"

/* Takes the message's buffer. Returns false if the message cannot be answered, and should be. */
bool dispatch(struct connection *connection, struct incoming *message);

#endif
