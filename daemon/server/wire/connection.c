#include "server/wire/connection.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "server/methods/run.h"
#include "server/models/registry.h"
#include "server/models/sequence.h"
#include "server/session/residents.h"
#include "server/session/shm.h"
#include "server/wire/request.h"

/* As much as the kernel allows of this: a large reply then takes fewer turns of the loop. */
#define SEND_BUFFER_BYTES (4 << 20)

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

static bool admit(struct connection *connection, struct error *error)
{
    struct server *server = connection->server;
    struct ucred peer;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return error_set(error, STATUS_INTERNAL, "its user is unknown");
    connection->pid = peer.pid;
    connection->user = user_retain(server, peer.uid);
    if (!connection->user)
        return error_no_memory(error);
    account_open(&connection->account, &connection->user->account);
    if (!budget_check(&connection->account, BUDGET_CONNECTIONS, 1, error))
        return false;
    int failure = uv_poll_init(&server->loop, &connection->poll, connection->fd);
    return !failure || error_set(error, STATUS_INTERNAL, "%s", uv_strerror(failure));
}

void connection_open(struct server *server, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    connection->server = server;
    connection->fd = fd;
    connection->variants = &server->variants;
    connection->references = 1;
    struct error error;
    if (!admit(connection, &error)) {
        log_warning("turned away process %d: %s", connection->pid, error.message);
        close(fd);
        connection_release(connection);
        return;
    }
    budget_charge(&connection->account, BUDGET_CONNECTIONS, 1);
    connection->id = ++server->last_connection_id;
    read_command(connection);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    DL_APPEND(server->connections, connection);
    server->idle_ticks = 0;
    connection_mark_dirty(connection);
}

void connection_release(struct connection *connection)
{
    if (--connection->references > 0)
        return;
    user_release(connection->server, connection->user);
    free(connection);
}

void connection_mark_dirty(struct connection *connection)
{
    if (!connection->dirty_prev && connection->state != CONNECTION_CLOSED)
        DL_APPEND2(connection->server->dirty, connection, dirty_prev, dirty_next);
}

bool connection_is_throttled(const struct connection *connection)
{
    return connection->throttled_prev;
}

static void unthrottle(struct connection *connection)
{
    struct server *server = connection->server;
    DL_DELETE2(server->throttled, connection, throttled_prev, throttled_next);
    connection->throttled_prev = NULL;
    if (!server->throttled)
        uv_idle_stop(&server->unthrottler);
}

static void on_unthrottle(uv_idle_t *handle)
{
    struct connection *connection = CONTAINER_OF(handle, struct server, unthrottler)->throttled;
    unthrottle(connection);
    connection_mark_dirty(connection);
}

void connection_throttle(struct connection *connection)
{
    DL_APPEND2(connection->server->throttled, connection, throttled_prev, throttled_next);
    uv_idle_start(&connection->server->unthrottler, on_unthrottle);
}

void connection_break(struct connection *connection)
{
    connection->state = MAX(connection->state, CONNECTION_ENDING);
    connection_mark_dirty(connection);
}

void connection_hang_up(struct connection *connection, enum status code, const char *reason)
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

static void close_connection(struct connection *connection)
{
    connection->state = CONNECTION_CLOSED;
    connection_hang_up(connection, STATUS_CANCELLED, "the connection was closed");
    if (connection_is_throttled(connection))
        unthrottle(connection);
    input_free(connection);
    output_free(connection);
    sequences_end_for_connection(connection);
    registry_clear(&connection->models);
    shm_clear(connection);
    kept_clear(connection);
    budget_refund(&connection->account, BUDGET_CONNECTIONS, 1);
    DL_DELETE(connection->server->connections, connection);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->fd);
}

static void watch(struct connection *connection)
{
    int events = UV_PRIORITIZED | (input_is_wanted(connection) ? UV_READABLE : 0) |
                 (connection->output.blocked ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_events);
    connection->events = events;
}

void connection_service(struct connection *connection)
{
    /* Sending makes room for the requests that were held back, and those may have replies. */
    do
        output_send(connection);
    while (input_deliver(connection));
    if (!connection->output.stalled)
        run_resume_parked(connection);
    if (connection->server->phase == PHASE_DRAINING && is_idle(connection))
        seal(connection);

    DL_DELETE2(connection->server->dirty, connection, dirty_prev, dirty_next);
    connection->dirty_prev = NULL;
    if (is_over(connection))
        close_connection(connection);
    else
        watch(connection);
}
