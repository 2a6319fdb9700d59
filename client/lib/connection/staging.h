/*
 * Decides which tensors travel in shared memory. Memory is named in a request only once the daemon
 * has said that it mapped it, so whatever goes wrong here, the call still works through the socket.
 */
#ifndef TKCLIENT_STAGING_H
#define TKCLIENT_STAGING_H

#include "client/lib/connection/client.h"

/*
 * Moves large inputs to shared memory and sets aside room for the outputs, where it can. With
 * `may_wait` it waits for the daemon to map new memory, and so may find the connection lost.
 */
void stage_tensors(tk_reply *reply, const tk_request *request, bool may_wait,
                   struct sending *sending);

#endif
