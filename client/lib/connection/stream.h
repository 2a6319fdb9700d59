/* One connection: whole messages out and in. Only stream_connect() and stream_wait() block. */
#ifndef TKCLIENT_STREAM_H
#define TKCLIENT_STREAM_H

#include "client/lib/failure.h"
#include "proto/frame.h"
#include "proto/pack.h"

#define NO_DEADLINE UINT64_MAX

struct outgoing {
    struct outgoing *prev, *next;
    struct outgoing **owner; /* If not NULL, is cleared when this is freed. */
    struct packer packer;
    size_t sent;
    bool started;
    int descriptor; /* Goes with the first byte, unless -1. */
    bool owns_descriptor;
};

struct stream {
    int socket;             /* -1 while not connected. */
    struct failure failure; /* Once set, nothing more is sent, and the stream is to be closed. */
    struct outgoing *outbox;
    char *inbox;
    size_t start, end, capacity; /* The unread bytes of the inbox are from `start` to `end`. */
    struct frame frame;
};

/* Deadlines are in clock_ns() time. Connecting waits only if the daemon's backlog is full. */
bool stream_connect(struct stream *stream, const char *path, uint64_t deadline,
                    struct failure *failure);
void stream_close(struct stream *stream);
/* Returns at the deadline, on a signal, or when there may be something to send or receive. */
void stream_wait(const struct stream *stream, uint64_t deadline);

/* Takes the packer's contents. Returns NULL, having freed them, if memory ran out. */
struct outgoing *stream_queue(struct stream *stream, struct packer *packer);
/* Takes back a message that has not `started`. */
void stream_withdraw(struct stream *stream, struct outgoing *message);
/* Copies what a message still borrows. Failing that, it fails the stream and frees the message. */
void stream_detach(struct stream *stream, struct outgoing *message);
/* Sends as much as the socket takes. */
void stream_send(struct stream *stream);
/* Marks the stream as failed for want of memory. */
void stream_out_of_memory(struct stream *stream);

/* The next whole message, which is valid until the next call. False if there is none just now. */
bool stream_receive(struct stream *stream, struct iovec *message);

#endif
