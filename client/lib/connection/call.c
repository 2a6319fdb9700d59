/* Starts calls, waits for them, and gives them up. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/lib/connection/exchange.h"
#include "client/lib/connection/reply.h"
#include "client/lib/connection/staging.h"
#include "proto/util/clock.h"

static bool check_inputs(const tk_client *client, const tk_request *request,
                         struct failure *failure)
{
    size_t position = 0;
    for (const struct request_entry *input = request->inputs.first; input; input = input->next) {
        const tk_tensor *tensor = input->items;
        /* On another connection the same id may well be another tensor. */
        if (tensor && tensor->wire.place == TENSOR_RESIDENT &&
            tensor->connection != client->connection)
            return failure_set(failure, TK_NOT_FOUND,
                               "input %zu is a resident tensor of another or a lost connection",
                               position);
        if (tensor && tensor->wire.place != TENSOR_RESIDENT && tensor->wire.size > UINT32_MAX)
            return failure_set(failure, TK_TOO_LARGE,
                               "input %zu has %zu bytes, which is over 4 GiB", position,
                               tensor->wire.size);
        position++;
    }
    return true;
}

/* The message has a descriptor of its own, since it may wait in the outbox past its request. */
static bool register_file(tk_client *client, const struct request_entry *file, uint64_t id,
                          struct failure *failure)
{
    int descriptor = fcntl(*(const int *)file->items, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0 && errno == EBADF)
        return failure_set(failure, TK_INVALID_ARGUMENT, "the descriptor of \"%s\" is not open",
                           file->name);
    if (descriptor < 0)
        return failure_set(failure, TK_OVERLOADED, "there are too many open files to pass \"%s\"",
                           file->name);
    struct outgoing *message =
        client_tell(client, client_next_id(client), "file.register", "file", id);
    if (!message) {
        close(descriptor);
        return failure_no_memory(failure);
    }
    message->descriptor = descriptor;
    message->owns_descriptor = true;
    return true;
}

static bool register_files(tk_client *client, const tk_request *request, uint64_t id,
                           struct failure *failure)
{
    for (const struct request_entry *file = request->files.first; file; file = file->next, id++)
        if (file->kind == ITEM_DESCRIPTOR && !register_file(client, file, id, failure))
            return false;
    return true;
}

/* A load keeps its files, so this need not wait for its reply. */
static void unregister_files(tk_client *client, const tk_request *request, uint64_t id)
{
    for (const struct request_entry *file = request->files.first; file; file = file->next, id++)
        if (file->kind == ITEM_DESCRIPTOR)
            client_tell(client, client_next_id(client), "file.unregister", "file", id);
}

static bool enqueue(tk_reply *reply, const tk_request *request, struct sending *sending)
{
    tk_client *client = reply->client;
    reply->id = sending->id = (uint32_t)client_next_id(client);
    struct packer packer = {0};
    request_encode(request, sending, &packer);
    reply->unsent = stream_queue(&client->stream, &packer);
    if (!reply->unsent)
        return false;
    reply->unsent->owner = &reply->unsent;
    HASH_ADD(hh, client->pending, id, sizeof reply->id, reply);
    if (!HASH_ADDED(reply))
        return false;
    reply->connection = client->connection;
    client->earliest = MIN(client->earliest, reply->deadline);
    return true;
}

static bool send_request(tk_reply *reply, const tk_request *request, bool may_wait,
                         struct failure *failure)
{
    tk_client *client = reply->client;
    if (!request)
        return failure_no_memory(failure);
    reply->has_outputs = request->kind != REQUEST_OTHER;
    *failure = request->failure;
    if (failure->status == TK_OK && reply->has_outputs && request->priority == TK_PRIORITY_DEFAULT)
        *failure = client->bad_priority;
    if (failure->status != TK_OK)
        return false;

    reply->timeout_ms = request->timeout_ms ? request->timeout_ms : client->timeout_ms;
    if (reply->timeout_ms)
        reply->deadline = clock_ns() + reply->timeout_ms * NS_PER_MS;
    if (!client_connect(client, reply->deadline, failure) ||
        !check_inputs(client, request, failure))
        return false;
    struct sending sending = {
        .first_file = client->issued << 32, /* No other sending has the same. */
        .priority = request->priority ? request->priority : client->priority,
        .timeout_ms = reply->timeout_ms,
    };
    if (reply->has_outputs && client->sharing)
        stage_tensors(reply, request, may_wait, &sending);
    reply->turned_away = !client->connection;
    if (reply->turned_away)
        return failure_set(failure, TK_UNAVAILABLE,
                           "the connection to the daemon was lost before the request was sent");
    bool queued = register_files(client, request, sending.first_file, failure) &&
                  (enqueue(reply, request, &sending) || failure_no_memory(failure));
    unregister_files(client, request, sending.first_file);
    if (!queued)
        return false;
    client_send(client);
    reply->turned_away = reply->unsent && client->stream.failure.status == TK_UNAVAILABLE;
    return true;
}

static tk_reply *start_once(tk_client *client, const tk_request *request, bool may_wait)
{
    tk_reply *reply = client ? malloc(sizeof *reply) : NULL;
    if (!reply)
        return NULL;
    *reply = (tk_reply){.client = client, .status = TK_PENDING, .deadline = NO_DEADLINE};
    client->references++;
    struct failure failure = {0};
    if (!send_request(reply, request, may_wait, &failure))
        reply_fail(reply, &failure);
    return reply;
}

/* The reply's message still borrows the request's data. */
static tk_reply *start(tk_client *client, const tk_request *request, bool may_wait)
{
    tk_reply *reply = start_once(client, request, may_wait);
    if (!reply || !reply->turned_away)
        return reply;
    tk_reply_free(reply); /* It cannot have run, so the next daemon may have it. */
    return start_once(client, request, may_wait);
}

tk_reply *tk_call(tk_client *client, const tk_request *request)
{
    tk_reply *reply = start(client, request, true);
    tk_wait(reply, -1);
    return reply;
}

tk_reply *tk_submit(tk_client *client, const tk_request *request, void *context)
{
    tk_reply *reply = start(client, request, false);
    if (!reply)
        return NULL;
    reply->context = context;
    if (reply->unsent)
        stream_detach(&client->stream, reply->unsent);
    client_settle(client);
    return reply;
}

/* For client_advance(), to which 0 means not waiting at all. */
static uint64_t time_limit(int timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms < 0 ? NO_DEADLINE : 0;
    return clock_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

tk_reply *tk_collect(tk_client *client, int timeout_ms)
{
    if (!client)
        return NULL;
    uint64_t until = time_limit(timeout_ms);
    /* Even with nothing pending, there may be a hang-up to take off tk_fd(). */
    while (!client->finished) {
        client_advance(client, client->pending ? until : 0);
        if (!client->pending || clock_ns() >= until)
            break;
    }
    tk_reply *reply = client->finished;
    reply_claim(reply);
    client_settle(client);
    return reply;
}

tk_status tk_wait(tk_reply *reply, int timeout_ms)
{
    if (!reply)
        return TK_NO_MEMORY;
    uint64_t until = time_limit(timeout_ms);
    while (reply->status == TK_PENDING) {
        client_advance(reply->client, until);
        if (clock_ns() >= until)
            break;
    }
    reply_claim(reply);
    client_settle(reply->client);
    return reply->status;
}

void tk_cancel(tk_reply *reply)
{
    if (tk_reply_status(reply) != TK_PENDING)
        return;
    reply_cancel(reply);
    client_settle(reply->client);
}

void tk_reply_free(tk_reply *reply)
{
    if (!reply)
        return;
    tk_client *client = reply->client;
    reply_destroy(reply);
    client_settle(client);
    client_release(client);
}
