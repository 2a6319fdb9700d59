#include "client/lib/connection/client.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "proto/util/clock.h"

#define SYSTEM_SOCKET "/run/tkd/tkd.sock"

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static void read_priority(tk_client *client)
{
    const char *name = setting("TKD_PRIORITY");
    if (!name)
        return;
    for (tk_priority priority = TK_PRIORITY_HIGH; priority <= TK_PRIORITY_LOW; priority++) {
        if (strcasecmp(name, priority_name(priority)) == 0)
            client->priority = priority;
    }
    if (client->priority == TK_PRIORITY_DEFAULT)
        failure_set(&client->bad_priority, TK_INVALID_ARGUMENT,
                    "TKD_PRIORITY must be high, normal or low, not \"%s\"", name);
}

static bool read_paths(tk_client *client, const char *socket_path)
{
    const char *chosen = socket_path ? socket_path : setting("TKD_SOCKET");
    if (chosen)
        return (client->chosen_path = strdup(chosen)) != NULL;
    const char *runtime = setting("XDG_RUNTIME_DIR");
    return !runtime || asprintf(&client->user_path, "%s/tkd/tkd.sock", runtime) >= 0;
}

static const char *find_socket(const tk_client *client)
{
    if (client->chosen_path)
        return client->chosen_path;
    bool user_has_one = client->user_path && access(client->user_path, F_OK) == 0;
    return user_has_one ? client->user_path : SYSTEM_SOCKET;
}

tk_client *tk_open(const char *socket_path)
{
    tk_client *client = calloc(1, sizeof *client);
    if (!client || !read_paths(client, socket_path)) {
        free(client);
        return NULL;
    }
    client->references = 1;
    client->path = find_socket(client);
    client->stream.socket = -1;
    client->earliest = NO_DEADLINE;
    client->sharing = true;
    read_priority(client);
    return client;
}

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

void client_release(tk_client *client)
{
    if (--client->references > 0)
        return;
    while (client->pool.segments)
        pool_remove(&client->pool, client->pool.segments);
    free(client->chosen_path);
    free(client->user_path);
    free(client);
}

const char *tk_socket_path(const tk_client *client)
{
    return client ? client->path : "";
}

void tk_set_timeout(tk_client *client, uint32_t milliseconds)
{
    if (client)
        client->timeout_ms = milliseconds;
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

uint64_t client_next_id(tk_client *client)
{
    for (;;) {
        uint64_t number = client->issued++;
        uint32_t id = (uint32_t)number;
        tk_reply *holder;
        HASH_FIND(hh, client->pending, &id, sizeof id, holder);
        if (!holder)
            return number;
    }
}

struct outgoing *client_tell(tk_client *client, uint64_t id, const char *method, const char *key,
                             uint64_t value)
{
    struct packer packer = {0};
    pack_request(&packer, (uint32_t)id, method, 1);
    pack_uint_entry(&packer, key, value);
    struct outgoing *message = stream_queue(&client->stream, &packer);
    if (!message)
        stream_starve(&client->stream); /* Hanging up frees whatever this would have. */
    return message;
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
    client->path = find_socket(client);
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
        stream_starve(&client->stream);
        watch_update(&client->watch, &client->stream, wake_time(client));
    }
}
