#include "server/wire/output.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "proto/util/table.h"

enum {
    PIECES_AT_ONCE = 256
};

struct queued_reply {
    struct packer packer;
    struct reply_owner owner;
    struct queued_reply *prev, *next;
};

void reply_owner_release(struct reply_owner owner)
{
    if (owner.release)
        owner.release(owner.object);
}

/* Borrowed memory is charged to its owner. */
static size_t cost(const struct queued_reply *reply)
{
    return sizeof *reply + reply->packer.capacity;
}

static void set_bytes(struct output *output, size_t bytes)
{
    output->bytes = bytes;
    atomic_store_explicit(&output->stalled, bytes > output->stall_bytes, memory_order_relaxed);
}

bool output_add(struct output *output, struct packer *packer, struct reply_owner owner)
{
    struct queued_reply *reply = malloc(sizeof *reply);
    if (!reply)
        return false;
    *reply = (struct queued_reply){*packer, owner};
    DL_APPEND(output->replies, reply);
    set_bytes(output, output->bytes + packer_size(packer));
    budget_charge(output->account, BUDGET_REQUESTS, cost(reply));
    *packer = (struct packer){0};
    return true;
}

static void drop_first(struct output *output)
{
    struct queued_reply *reply = output->replies;
    DL_DELETE(output->replies, reply);
    set_bytes(output, output->bytes - packer_size(&reply->packer));
    budget_refund(output->account, BUDGET_REQUESTS, cost(reply));
    packer_free(&reply->packer);
    reply_owner_release(reply->owner);
    free(reply);
}

static ssize_t send_some(const struct output *output, int fd)
{
    struct iovec pieces[PIECES_AT_ONCE];
    struct msghdr message = {.msg_iov = pieces};
    size_t skip = output->sent;
    for (const struct queued_reply *reply = output->replies;
         reply && message.msg_iovlen < PIECES_AT_ONCE; reply = reply->next, skip = 0)
        message.msg_iovlen += packer_pieces(&reply->packer, skip, pieces + message.msg_iovlen,
                                            PIECES_AT_ONCE - message.msg_iovlen);
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

bool output_send(struct output *output, int fd)
{
    while (output->replies && !output->blocked) {
        ssize_t sent = send_some(output, fd);
        if (sent < 0) {
            output->blocked = true;
            return errno == EAGAIN;
        }
        output->sent += (size_t)sent;
        while (output->replies && output->sent >= packer_size(&output->replies->packer)) {
            output->sent -= packer_size(&output->replies->packer);
            drop_first(output);
        }
    }
    return true;
}

void output_free(struct output *output)
{
    while (output->replies)
        drop_first(output);
}
