/* Registers shared memory with the daemon, and takes it back when calls are done with it. */
#ifndef TKCLIENT_SHARING_H
#define TKCLIENT_SHARING_H

#include "client/lib/connection/client.h"
#include "proto/util/size.h"

/* What a tensor takes of a room. */
static inline size_t tensor_footprint(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, TENSOR_ALIGNMENT);
}

/* Asks the daemon to map a private segment. */
void sharing_offer(tk_client *client, struct segment *segment);
/* Takes the answer to a request of the library's own, which may be the offer of a segment. */
void sharing_answer(tk_client *client, const struct reply_view *answer);
/* Gives back all that a finished reply's outputs do not occupy. */
void sharing_finish(tk_reply *reply, bool daemon_may_write);
/* Drops the segments that are no longer needed. */
void sharing_sweep(tk_client *client);

#endif
