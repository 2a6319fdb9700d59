/* The replies that a socket has yet to send. */
#ifndef TKD_SERVER_WIRE_OUTPUT_H
#define TKD_SERVER_WIRE_OUTPUT_H

#include <stdatomic.h>

#include "proto/pack.h"
#include "server/accounts/budget.h"

/* Holds the memory that a reply borrows. All zeros if it borrows none. */
struct reply_owner {
    void *object;
    void (*release)(void *object);
};

/* The first two fields are its maker's to set. */
struct output {
    struct account *account;
    uint64_t stall_bytes;

    struct queued_reply *replies;
    size_t sent;         /* Of the first reply. */
    size_t bytes;        /* Of them all. */
    bool blocked;        /* The socket is full. */
    atomic_bool stalled; /* Over `stall_bytes` are unread, so no more should be computed for now. */
};

/* Takes the packer's contents and the owner, unless it fails for want of memory. */
bool output_add(struct output *output, struct packer *packer, struct reply_owner owner);
/* Sends what the socket takes. Returns false if it is broken. */
bool output_send(struct output *output, int fd);
void output_free(struct output *output);

void reply_owner_release(struct reply_owner owner);

#endif
