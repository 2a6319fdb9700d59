#include "server/wire/connection.h"

#include <stdlib.h>

void connection_release(struct connection *connection)
{
    if (--connection->references > 0)
        return;
    user_release(connection->user);
    free(connection);
}

void connection_give_up_place(struct connection *connection)
{
    if (!connection->has_place || connection->state != CONNECTION_CLOSED || connection->errands > 0)
        return;
    connection->has_place = false;
    budget_refund(&connection->account, BUDGET_CONNECTIONS, 1);
}

void connection_mark_dirty(struct connection *connection)
{
    if (!connection->dirty_prev && connection->state != CONNECTION_CLOSED)
        DL_APPEND2(connection->set->dirty, connection, dirty_prev, dirty_next);
}

bool connection_is_throttled(const struct connection *connection)
{
    return connection->throttled_prev;
}

void connection_unthrottle(struct connection *connection)
{
    struct connection_set *set = connection->set;
    DL_DELETE2(set->throttled, connection, throttled_prev, throttled_next);
    connection->throttled_prev = NULL;
    if (!set->throttled)
        uv_idle_stop(&set->unthrottler);
}

static void on_unthrottle(uv_idle_t *handle)
{
    struct connection *connection =
        CONTAINER_OF(handle, struct connection_set, unthrottler)->throttled;
    connection_unthrottle(connection);
    connection_mark_dirty(connection);
}

void connection_throttle(struct connection *connection)
{
    DL_APPEND2(connection->set->throttled, connection, throttled_prev, throttled_next);
    uv_idle_start(&connection->set->unthrottler, on_unthrottle);
}

void connection_break(struct connection *connection)
{
    connection->state = MAX(connection->state, CONNECTION_ENDING);
    connection_mark_dirty(connection);
}

void connection_reply(struct connection *connection, struct packer *reply, struct reply_owner owner)
{
    if (!reply->failed && connection->state < CONNECTION_ENDING &&
        output_add(&connection->output, reply, owner)) {
        connection_mark_dirty(connection);
        return;
    }
    packer_free(reply);
    reply_owner_release(owner);
    connection_break(connection); /* Or the client would wait for ever. */
}

void connection_flush(struct connection *connection)
{
    if (!output_send(&connection->output, connection->fd))
        connection_break(connection);
}
