#include "client/lib/connection/exchange.h"

#include <errno.h>
#include <stdatomic.h>

#include "client/lib/connection/reply.h"
#include "client/lib/connection/sharing.h"
#include "proto/util/clock.h"

static void disconnect(tk_client *client, struct failure cause)
{
    watch_forget(&client->watch, &client->stream);
    stream_close(&client->stream);
    client->connection = 0;
    client->offers_resume = 0;
    for (struct segment *segment = client->pool.segments; segment; segment = segment->next)
        segment->state = SEGMENT_PRIVATE;
    while (client->pending)
        reply_fail(client->pending, &cause);
}

void tk_close(tk_client *client)
{
    if (!client)
        return;
    watch_close(&client->watch);
    disconnect(client, (struct failure){TK_CANCELLED, "the client was closed"});
    client_release(client);
}

int tk_fd(tk_client *client)
{
    if (!client) {
        errno = ENOMEM;
        return -1;
    }
    if (!client->watch.open && !watch_open(&client->watch))
        return -1;
    client_settle(client);
    return client->watch.epoll;
}

static bool take_message(tk_client *client, struct iovec bytes)
{
    struct failure *failure = &client->stream.failure;
    msgpack_unpacked message;
    struct reply_view answer;
    bool taken = false;
    if (!value_unpack(bytes.iov_base, bytes.iov_len, &message)) {
        failure_no_memory(failure);
    } else if (!reply_decode(&message.data, &answer)) {
        failure_set(failure, TK_BAD_REPLY, "what %s sent is not a reply from tkd", client->path);
    } else if (answer.id >= client->issued) {
        failure_set(failure, TK_BAD_REPLY, "the daemon answered request %u, which was never sent",
                    answer.id);
    } else {
        reply_deliver(client, &answer);
        taken = true;
    }
    msgpack_unpacked_destroy(&message);
    return taken;
}

void client_send(tk_client *client)
{
    stream_send(&client->stream);
    if (client->refused && !client->refused->unsent)
        reply_fail(client->refused, &client->refusal);
}

static void exchange(tk_client *client)
{
    if (!client->connection)
        return;
    client_send(client);
    struct iovec message;
    while (stream_receive(&client->stream, &message) && take_message(client, message))
        ;
    if (client->stream.failure.status != TK_OK)
        disconnect(client, client->stream.failure);
}

bool client_connect(tk_client *client, uint64_t deadline, struct failure *failure)
{
    static atomic_ulong connections;

    /* A daemon that has gone since the last call should be noticed before anything is sent to it.
     * A caller in the midst of collecting has only just looked, and a failed send is tried again.
     */
    if (!client->finished || client->stream.failure.status != TK_OK)
        exchange(client);
    if (client->connection)
        return true;
    client->path = client_find_socket(client);
    if (!stream_connect(&client->stream, client->path, deadline, failure))
        return false;
    client->connection = atomic_fetch_add(&connections, 1) + 1;
    return true;
}

static void expire(tk_client *client)
{
    uint64_t now = clock_ns();
    if (now < client->earliest)
        return;
    client->earliest = NO_DEADLINE;
    tk_reply *reply, *next;
    HASH_ITER(hh, client->pending, reply, next) {
        if (reply->deadline > now) {
            client->earliest = MIN(client->earliest, reply->deadline);
            continue;
        }
        struct failure failure = {0};
        failure_set(&failure, TK_DEADLINE_EXCEEDED, "the daemon did not answer within %u ms",
                    reply->timeout_ms);
        reply_abandon(reply, &failure);
    }
}

void client_advance(tk_client *client, uint64_t until)
{
    if (until > 0 && client->connection && client->stream.failure.status == TK_OK)
        stream_wait(&client->stream, MIN(until, client->earliest));
    exchange(client);
    expire(client);
}

static uint64_t wake_time(const tk_client *client)
{
    bool due = client->finished || client->stream.failure.status != TK_OK;
    return due ? 0 : client->earliest;
}

void client_settle(tk_client *client)
{
    if (!client->pending)
        client->earliest = NO_DEADLINE;
    sharing_sweep(client);
    client_send(client);
    if (!watch_update(&client->watch, &client->stream, wake_time(client))) {
        stream_out_of_memory(&client->stream);
        watch_update(&client->watch, &client->stream, wake_time(client));
    }
}
