/*
 * The state of one client's socket. Events only mark a connection as dirty; the transport writes
 * to, pauses or closes it before the loop sleeps, so no caller finds it gone from under it.
 */
#ifndef TKD_SERVER_WIRE_CONNECTION_H
#define TKD_SERVER_WIRE_CONNECTION_H

#include <uv.h>

#include "proto/frame.h"
#include "proto/util/macros.h"
#include "server/accounts/stats.h"
#include "server/accounts/user.h"
#include "server/wire/message_buffer.h"
#include "server/wire/output.h"

struct connection;

/* Takes the message's buffer. Returns false if the message cannot be answered, and should be. */
typedef bool message_fn(struct connection *connection, struct incoming *message);

struct connection_limits {
    uint64_t max_message, max_in_flight, max_backlog;
    uint64_t receive_timeout_ns; /* 0 for none. */
};

/* The open connections, and what they share. */
struct connection_set {
    uv_loop_t *loop;
    struct connection_limits limits;
    message_fn *on_message;
    bool draining; /* Accepted work goes on, and each connection ends as it falls idle. */
    struct connection *all;
    struct connection *dirty;     /* Those that need attention before the loop sleeps. */
    struct connection *throttled; /* Those that have had their share of it, the earliest first. */
    uv_idle_t unthrottler;
    struct message_pool buffers;
    size_t errands; /* Under way, for closed connections too. */
};

enum connection_state {
    CONNECTION_OPEN,
    CONNECTION_HALF_CLOSED, /* No more requests will come; replies still go. */
    CONNECTION_ENDING,      /* Whatever the socket takes at once still goes. */
    CONNECTION_CLOSED,
};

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

struct connection {
    struct connection_set *set;
    uint64_t id;
    enum connection_state state;
    bool sealed;       /* The daemon is stopping, and the client can send no more. */
    bool has_place;    /* It counts against --max-connections. */
    size_t references; /* One while it is open, and one for each request and errand. */
    size_t errands;
    struct connection *prev, *next, *dirty_prev, *dirty_next, *throttled_prev, *throttled_next;

    int fd;
    uv_poll_t poll;
    int events; /* That `poll` waits for. */
    struct input input;
    struct output output;
    struct request *in_flight; /* By id. */

    struct user *user;
    pid_t pid;
    char command[32];
    struct account account;
    struct request_stats stats;
};

void connection_release(struct connection *connection);
/* Does so once it is closed and its errands are over, so that its user cannot pile them up. */
void connection_give_up_place(struct connection *connection);
void connection_mark_dirty(struct connection *connection);

/* Takes no more of its requests until its turn. Each turn of the loop wakes one such connection. */
void connection_throttle(struct connection *connection);
void connection_unthrottle(struct connection *connection);
bool connection_is_throttled(const struct connection *connection);

/* Queues a reply. Takes the packer's contents and the owner. */
void connection_reply(struct connection *connection, struct packer *reply,
                      struct reply_owner owner);
/* Sends as much of the replies as the socket takes. */
void connection_flush(struct connection *connection);
/* Ends a connection that can be told nothing more. */
void connection_break(struct connection *connection);

#endif
