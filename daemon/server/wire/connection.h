/*
 * One client's socket and all that it owns. Events only mark a connection as dirty; it is written
 * to, paused or closed in connection_service(), so no caller finds it gone from under it.
 */
#ifndef TKD_SERVER_WIRE_CONNECTION_H
#define TKD_SERVER_WIRE_CONNECTION_H

#include "server/accounts/user.h"
#include "server/wire/input.h"
#include "server/wire/output.h"

enum connection_state {
    CONNECTION_OPEN,
    CONNECTION_HALF_CLOSED, /* No more requests will come; replies still go. */
    CONNECTION_ENDING,      /* Whatever the socket takes at once still goes. */
    CONNECTION_CLOSED,
};

struct connection {
    struct server *server;
    uint64_t id;
    enum connection_state state;
    bool sealed;       /* The daemon is stopping, and the client can send no more. */
    size_t references; /* One while it is open, and one for each request. */
    struct connection *prev, *next, *dirty_prev, *dirty_next, *throttled_prev, *throttled_next;

    int fd;
    uv_poll_t poll;
    int events; /* That `poll` waits for. */
    struct input input;
    struct output output;

    struct user *user;
    pid_t pid;
    char command[32];

    struct request *in_flight; /* By id. */
    struct graph_run *parked;  /* Requests that wait for the client to read its replies. */
    struct load *loads;        /* Of models. The first is being read. */
    struct model *models;      /* Private ones, by name. */
    struct sequence *sequences;
    struct shm_region *regions;
    struct kept *kept;
    uint64_t last_kept_id;
    const struct variants *variants; /* The daemon's, until it picks its own. */
    struct variants own_variants;

    struct account account;
    struct request_stats stats;
};

/* Takes the descriptor, and closes it if the client cannot be served. */
void connection_open(struct server *server, int fd);
void connection_release(struct connection *connection);

void connection_mark_dirty(struct connection *connection);
void connection_service(struct connection *connection);
/* Takes no more of its requests until its turn. Each turn of the loop wakes one such connection. */
void connection_throttle(struct connection *connection);
bool connection_is_throttled(const struct connection *connection);
/* Ends the connection, and answers its requests in flight with this error. */
void connection_hang_up(struct connection *connection, enum status code, const char *reason);
/* Ends a connection that can be told nothing more. */
void connection_break(struct connection *connection);

#endif
