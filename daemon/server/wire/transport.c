#include "server/wire/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "server/wire/input.h"
#include "server/wire/linger.h"
#include "server/wire/request.h"

/* As much as the kernel allows of this: a large reply then takes fewer turns of the loop. */
#define SEND_BUFFER_BYTES (4 << 20)

enum {
    ACCEPTS_AT_ONCE = 64
};

static void on_events(uv_poll_t *handle, int status, int events)
{
    struct connection *connection = CONTAINER_OF(handle, struct connection, poll);
    /* The protocol has no urgent data, but libuv reports a hang-up as every event asked for. That
     * tells a client that has gone from one that has half-closed, even while it is not read. */
    if (status < 0 || (events & UV_PRIORITIZED))
        connection_break(connection);
    else if (events & UV_READABLE)
        input_receive(connection);
    if (events & UV_WRITABLE)
        connection->output.blocked = false;
    connection_mark_dirty(connection);
}

static void read_command(struct connection *connection)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", connection->pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t length = read(fd, connection->command, sizeof connection->command - 1);
    if (length > 0)
        connection->command[length - 1] = '\0';
    close(fd);
}

static bool admit(struct transport *transport, struct connection *connection, struct error *error)
{
    struct ucred peer;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return error_set(error, STATUS_INTERNAL, "its user is unknown");
    connection->pid = peer.pid;
    connection->user = user_retain(transport->accounts, peer.uid);
    if (!connection->user)
        return error_no_memory(error);
    account_open(&connection->account, &connection->user->account);
    if (!budget_check(&connection->account, BUDGET_CONNECTIONS, 1, error))
        return false;
    int failure = uv_poll_init(connection->set->loop, &connection->poll, connection->fd);
    return !failure || error_set(error, STATUS_INTERNAL, "%s", uv_strerror(failure));
}

static void open_connection(struct transport *transport, int fd)
{
    struct connection *connection = calloc(1, transport->handler->connection_size);
    if (!connection) {
        close_without_lingering(fd);
        return;
    }
    connection->set = &transport->connections;
    connection->fd = fd;
    connection->references = 1;
    struct error error;
    if (!admit(transport, connection, &error)) {
        log_warning("turned away process %d: %s", connection->pid, error.message);
        close_without_lingering(fd);
        connection_release(connection);
        return;
    }
    budget_charge(&connection->account, BUDGET_CONNECTIONS, 1);
    connection->has_place = true;
    connection->id = ++transport->last_id;
    connection->output.account = &connection->account;
    /* Well before the budget, past which outputs are thrown away. */
    connection->output.stall_bytes =
        MIN(connection->set->limits.max_backlog, connection->account.limit[BUDGET_REQUESTS] / 4);
    read_command(connection);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    DL_APPEND(connection->set->all, connection);
    transport->handler->on_open(connection);
    connection_mark_dirty(connection);
}

static void hang_up(struct connection *connection, enum status code, const char *reason)
{
    while (connection->in_flight)
        request_abort(connection->in_flight, code, reason);
    connection_break(connection);
}

static bool is_idle(const struct connection *connection)
{
    return !connection->in_flight && !connection->output.replies;
}

/*
 * A stopping daemon lets each client go as soon as it can. Closing would lose a request that is
 * sent just then. This way it is either read and served, or cannot be sent and so is safe to take
 * to the next daemon.
 */
static void seal(struct connection *connection)
{
    connection->sealed = true;
    shutdown(connection->fd, SHUT_RD);
}

static bool is_over(const struct connection *connection)
{
    return connection->state == CONNECTION_ENDING ||
           (connection->state != CONNECTION_OPEN && is_idle(connection));
}

static void on_closed(uv_handle_t *handle)
{
    connection_release(CONTAINER_OF(handle, struct connection, poll));
}

static void close_connection(struct transport *transport, struct connection *connection)
{
    connection->state = CONNECTION_CLOSED;
    hang_up(connection, STATUS_CANCELLED, "the connection was closed");
    if (connection_is_throttled(connection))
        connection_unthrottle(connection);
    input_free(connection);
    output_free(&connection->output);
    transport->handler->on_close(connection);
    DL_DELETE(connection->set->all, connection);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close_without_lingering(connection->fd);
    connection_give_up_place(connection);
}

static void watch(struct connection *connection)
{
    int events = UV_PRIORITIZED | (input_is_wanted(connection) ? UV_READABLE : 0) |
                 (connection->output.blocked ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_events);
    connection->events = events;
}

static void flush_connection(struct transport *transport, struct connection *connection)
{
    /* Sending makes room for the requests that were held back, and those may have replies. */
    do
        connection_flush(connection);
    while (input_deliver(connection));
    if (!connection->output.stalled)
        transport->handler->on_writable(connection);
    if (connection->set->draining && is_idle(connection))
        seal(connection);

    DL_DELETE2(connection->set->dirty, connection, dirty_prev, dirty_next);
    connection->dirty_prev = NULL;
    if (is_over(connection))
        close_connection(transport, connection);
    else
        watch(connection);
}

void transport_flush(struct transport *transport)
{
    while (transport->connections.dirty)
        flush_connection(transport, transport->connections.dirty);
}

void transport_accept(struct transport *transport)
{
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(transport->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            open_connection(transport, fd);
            continue;
        }
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            log_warning("new clients must wait: %s", strerror(errno));
            uv_poll_stop(&transport->arrivals);
        }
        break;
    }
}

static void on_arrival(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    transport_accept(CONTAINER_OF(handle, struct transport, arrivals));
}

void transport_listen(struct transport *transport)
{
    uv_poll_start(&transport->arrivals, UV_READABLE, on_arrival);
}

void transport_stop_listening(struct transport *transport)
{
    if (transport->listener.fd >= 0)
        uv_close((uv_handle_t *)&transport->arrivals, NULL);
    listener_close(&transport->listener);
}

void transport_tick(struct transport *transport)
{
    message_pool_age(&transport->connections.buffers);
    struct connection *connection;
    DL_FOREACH(transport->connections.all, connection)
        input_check_timeout(connection);
}

void transport_drain(struct transport *transport)
{
    struct connection *connection;
    DL_FOREACH(transport->connections.all, connection)
        input_receive(connection);
    transport->connections.draining = true;
}

void transport_hang_up(struct transport *transport, enum status code, const char *reason)
{
    transport->connections.draining = false;
    struct connection *connection;
    DL_FOREACH(transport->connections.all, connection)
        hang_up(connection, code, reason);
}

bool transport_open(struct transport *transport, uv_loop_t *loop, const char *path,
                    struct accounts *accounts, const struct transport_handler *handler,
                    struct error *error)
{
    *transport = (struct transport){
        .connections = {.loop = loop, .on_message = handler->on_message},
        .handler = handler,
        .accounts = accounts,
    };
    if (!listener_open(&transport->listener, path, error))
        return false;
    uv_idle_init(loop, &transport->connections.unthrottler);
    int failure = uv_poll_init(loop, &transport->arrivals, transport->listener.fd);
    return !failure || error_set(error, STATUS_INTERNAL, "cannot start: %s", uv_strerror(failure));
}

void transport_close(struct transport *transport)
{
    if (!transport->handler)
        return;
    listener_close(&transport->listener);
    message_pool_free(&transport->connections.buffers);
}
