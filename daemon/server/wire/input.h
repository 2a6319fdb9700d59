/* Turns what a connection receives into requests, no faster than its budgets allow. */
#ifndef TKD_SERVER_WIRE_INPUT_H
#define TKD_SERVER_WIRE_INPUT_H

#include "proto/frame.h"
#include "proto/util/error.h"
#include "server/wire/message_buffer.h"

#define MAX_MESSAGE_ELEMENTS (UINT64_C(1) << 24U)

struct connection;

/*
 * Bytes arrive in `chunk`, from which each request copies its own. A message that outgrows it
 * moves to `large`, which its request then takes whole. An idle connection has neither.
 */
struct input {
    char *chunk;
    struct message_buffer large;
    size_t start, end;
    struct frame frame;
    uint64_t large_since_ns;
    bool skipping; /* The message has been refused, and is dropped as it comes. */
    /* If not 0, the message cannot grow until the connection holds less than this. */
    uint64_t waits_below;
    size_t answered;    /* Bytes of replies given at once, since the buffer was last empty. */
    int descriptors[8]; /* Received and not yet claimed, oldest first. */
    size_t descriptor_count;
};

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
