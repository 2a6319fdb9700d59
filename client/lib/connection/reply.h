/* The end of a call: by an answer, a failure, or its caller's giving up. */
#ifndef TKCLIENT_REPLY_H
#define TKCLIENT_REPLY_H

#include "client/lib/connection/client.h"

/* Finishes a reply, pending or not yet sent, without the daemon's answer. */
void reply_fail(tk_reply *reply, const struct failure *failure);
/* Likewise, and has the daemon stop the work. */
void reply_abandon(tk_reply *reply, const struct failure *failure);
/* Takes a reply, if it is there, off the list for tk_collect(). */
void reply_claim(tk_reply *reply);
/* Finishes the reply that a message answers, or cleans up after one that nobody waits for. */
void reply_deliver(tk_client *client, const struct reply_view *answer);
/* Has the daemon stop a pending call, or fails one that has not been sent. */
void reply_cancel(tk_reply *reply);
/* Frees a reply and all that it holds, but for its reference to the client. */
void reply_destroy(tk_reply *reply);

#endif
