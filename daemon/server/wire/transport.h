/*
 * Takes each connection from accept to close. It knows no method: what messages mean, and what a
 * client owns, are its handler's business.
 */
#ifndef TKD_SERVER_WIRE_TRANSPORT_H
#define TKD_SERVER_WIRE_TRANSPORT_H

#include "server/wire/connection.h"
#include "server/wire/listener.h"

struct transport_handler {
    /* Of the handler's struct for a client. It begins with the connection, and starts as zeros. */
    size_t connection_size;
    void (*on_open)(struct connection *connection);
    message_fn *on_message;
    /* The client's unread replies are few enough for more to be computed. */
    void (*on_writable)(struct connection *connection);
    /* Its requests have been answered, though some may not have been freed. */
    void (*on_close)(struct connection *connection);
};

struct transport {
    struct connection_set connections;
    const struct transport_handler *handler;
    struct accounts *accounts;
    struct listener listener;
    uv_poll_t arrivals;
    uint64_t last_id;
};

/* Clients wait in the backlog until transport_listen(). Set `connections.limits` before that. */
bool transport_open(struct transport *transport, uv_loop_t *loop, const char *path,
                    struct accounts *accounts, const struct transport_handler *handler,
                    struct error *error);
/* After the loop has closed its handles. The transport may be all zeros, or have failed to open. */
void transport_close(struct transport *transport);

/* Accepts clients as they come. It must be called again after accepting has failed. */
void transport_listen(struct transport *transport);
/* Accepts those that wait now. */
void transport_accept(struct transport *transport);
void transport_stop_listening(struct transport *transport);

/* Before the loop sleeps: writes to, pauses or closes each dirty connection. */
void transport_flush(struct transport *transport);
/* About once a second: frees stale buffers, and cuts off clients that send too slowly. */
void transport_tick(struct transport *transport);

/* Reads what clients have already sent, and from then on lets each go as it falls idle. */
void transport_drain(struct transport *transport);
/* Ends every connection, and answers the requests in flight with this error. */
void transport_hang_up(struct transport *transport, enum status code, const char *reason);

#endif
