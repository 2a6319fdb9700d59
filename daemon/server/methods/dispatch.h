/* Checks a message's envelope and calls its method. */
#ifndef TKD_SERVER_METHODS_DISPATCH_H
#define TKD_SERVER_METHODS_DISPATCH_H

#include "server/wire/connection.h"

message_fn dispatch;

#endif
