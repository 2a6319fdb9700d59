/* The replies that a connection has yet to send. */
#ifndef TKD_SERVER_WIRE_OUTPUT_H
#define TKD_SERVER_WIRE_OUTPUT_H

#include <stdatomic.h>

#include "proto/pack.h"

struct connection;
struct request;

struct output {
    struct reply *replies;
    size_t sent;         /* Of the first reply. */
    size_t bytes;        /* Of them all. */
    bool blocked;        /* The socket is full. */
    atomic_bool stalled; /* So much is unread that no more should be computed for now. */
};

/* Takes the packer's contents. `owner`, whose memory they borrow, is held until they are sent. */
void output_add(struct connection *connection, struct packer *packer, struct request *owner);
void output_send(struct connection *connection);
void output_free(struct connection *connection);

#endif
