#include "server/wire/output.h"

#include <errno.h>
#include <stdlib.h>

#include "server/wire/connection.h"
#include "server/wire/request.h"

enum {
    PIECES_AT_ONCE = 256
};

struct reply {
    struct packer packer;
    struct request *owner;
    struct reply *prev, *next;
};

/* Borrowed memory is charged to its owner. */
static size_t cost(const struct reply *reply)
{
    return sizeof *reply + reply->packer.capacity;
}

static void set_bytes(struct connection *connection, size_t bytes)
{
    /* Stop well before the budget, past which outputs are thrown away. */
    uint64_t most =
        MIN(connection->server->max_backlog, connection->account.limit[BUDGET_REQUESTS] / 4);
    connection->output.bytes = bytes;
    atomic_store_explicit(&connection->output.stalled, bytes > most, memory_order_relaxed);
}

void output_add(struct connection *connection, struct packer *packer, struct request *owner)
{
    bool deliverable = !packer->failed && connection->state < CONNECTION_ENDING;
    struct reply *reply = deliverable ? malloc(sizeof *reply) : NULL;
    if (!reply) {
        packer_free(packer);
        connection_break(connection); /* Or the client would wait for ever. */
        return;
    }
    *reply = (struct reply){*packer, packer->borrowed ? request_retain(owner) : NULL};
    DL_APPEND(connection->output.replies, reply);
    set_bytes(connection, connection->output.bytes + packer_size(packer));
    budget_charge(&connection->account, BUDGET_REQUESTS, cost(reply));
    *packer = (struct packer){0};
    connection_mark_dirty(connection);
}

static void drop_first(struct connection *connection)
{
    struct reply *reply = connection->output.replies;
    DL_DELETE(connection->output.replies, reply);
    set_bytes(connection, connection->output.bytes - packer_size(&reply->packer));
    budget_refund(&connection->account, BUDGET_REQUESTS, cost(reply));
    packer_free(&reply->packer);
    request_release(reply->owner);
    free(reply);
}

static ssize_t send_some(const struct connection *connection)
{
    struct iovec pieces[PIECES_AT_ONCE];
    struct msghdr message = {.msg_iov = pieces};
    size_t skip = connection->output.sent;
    for (const struct reply *reply = connection->output.replies;
         reply && message.msg_iovlen < PIECES_AT_ONCE; reply = reply->next, skip = 0)
        message.msg_iovlen += packer_pieces(&reply->packer, skip, pieces + message.msg_iovlen,
                                            PIECES_AT_ONCE - message.msg_iovlen);
    return sendmsg(connection->fd, &message, MSG_NOSIGNAL);
}

void output_send(struct connection *connection)
{
    struct output *output = &connection->output;
    while (output->replies && !output->blocked) {
        ssize_t sent = send_some(connection);
        if (sent < 0) {
            output->blocked = true;
            if (errno != EAGAIN)
                connection_break(connection);
            return;
        }
        output->sent += (size_t)sent;
        while (output->replies && output->sent >= packer_size(&output->replies->packer)) {
            output->sent -= packer_size(&output->replies->packer);
            drop_first(connection);
        }
    }
}

void output_free(struct connection *connection)
{
    while (connection->output.replies)
        drop_first(connection);
}
