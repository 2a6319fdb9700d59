#include "client/lib/connection/reply.h"

#include <utlist.h>

#include "client/lib/connection/sharing.h"

static bool is_on_connection(const tk_reply *reply)
{
    return reply->connection && reply->connection == reply->client->connection;
}

static bool has_left(const tk_reply *reply)
{
    return reply->connection && (!reply->unsent || reply->unsent->started);
}

/* After this the stream neither points to the reply nor borrows from its request. */
static void let_go_of_message(tk_reply *reply)
{
    struct outgoing *message = reply->unsent;
    if (!message)
        return;
    reply->unsent = NULL;
    message->owner = NULL;
    if (message->started)
        stream_detach(&reply->client->stream, message); /* The rest must follow. */
    else
        stream_withdraw(&reply->client->stream, message);
}

static void finish(tk_reply *reply, tk_status status, const char *error, size_t error_length,
                   bool daemon_may_write)
{
    tk_client *client = reply->client;
    reply->status = status;
    if (client->refused == reply)
        client->refused = NULL;
    if (reply->connection)
        HASH_DELETE(hh, client->pending, reply);
    let_go_of_message(reply);
    sharing_finish(reply, daemon_may_write);
    if (status != TK_OK) {
        result_free(&reply->result);
        reply->error = arena_string(&reply->result.arena, error, error_length);
    }
    DL_APPEND(client->finished, reply);
}

void reply_fail(tk_reply *reply, const struct failure *failure)
{
    if (reply->client->refused == reply)
        failure = &reply->client->refusal;
    finish(reply, failure->status, failure->message, strlen(failure->message), has_left(reply));
}

static void send_cancel(tk_reply *reply)
{
    client_tell(reply->client, client_next_id(reply->client), "cancel", "id", reply->id);
}

void reply_abandon(tk_reply *reply, const struct failure *failure)
{
    if (has_left(reply))
        send_cancel(reply);
    reply_fail(reply, failure);
}

static void free_residents(tk_client *client, const tk_value *result)
{
    const tk_value *outputs = tk_get(result, "outputs");
    for (size_t i = 0; i < tk_length(outputs); i++) {
        const tk_value *id = tk_get(tk_at(outputs, i), "resident");
        if (id)
            client_tell(client, client_next_id(client), "tensor.free", "resident",
                        (uint64_t)tk_int(id));
    }
}

/* An answer that was too late for its caller may still have left tensors on the device. */
static void discard(tk_client *client, const struct reply_view *answer)
{
    if (!value_get(answer->result, "outputs"))
        return;
    struct result result = {0};
    if (result_copy(&result, answer->result, &client->stream.failure))
        free_residents(client, result.root);
    result_free(&result);
}

static void take_result(tk_reply *reply, const struct reply_view *answer)
{
    struct failure failure = {0};
    if (result_copy(&reply->result, answer->result, &failure) &&
        (!reply->has_outputs || result_find_outputs(&reply->result, answer->result, &reply->room,
                                                    reply->connection, &failure))) {
        finish(reply, TK_OK, NULL, 0, false);
        return;
    }
    reply_fail(reply, &failure);
    discard(reply->client, answer);
}

void reply_deliver(tk_client *client, const struct reply_view *answer)
{
    tk_reply *reply;
    HASH_FIND(hh, client->pending, &answer->id, sizeof answer->id, reply);
    if (!reply) {
        sharing_answer(client, answer);
        discard(client, answer);
    } else if (answer->code == STATUS_OK) {
        take_result(reply, answer);
    } else if (reply->unsent && reply->unsent->started) {
        client->refused = reply;
        client->refusal.status = TK_OK;
        failure_set(&client->refusal, (tk_status)answer->code, "%.*s",
                    (int)MIN(answer->message.size, sizeof client->refusal.message),
                    answer->message.ptr);
    } else {
        bool may_still_run = answer->code == STATUS_CANCELLED ||
                             answer->code == STATUS_DEADLINE_EXCEEDED ||
                             answer->code == STATUS_UNAVAILABLE;
        finish(reply, (tk_status)answer->code, answer->message.ptr, answer->message.size,
               may_still_run);
        if (answer->missing_files)
            reply->missing_files = result_keep(&reply->result, answer->missing_files);
    }
}

void reply_claim(tk_reply *reply)
{
    if (!reply || !reply->prev)
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot follow the list's links. */
    DL_DELETE(reply->client->finished, reply);
    reply->prev = NULL;
}

static const struct failure cancelled = {TK_CANCELLED, "the call was cancelled"};

void reply_cancel(tk_reply *reply)
{
    if (has_left(reply))
        send_cancel(reply);
    else
        reply_fail(reply, &cancelled);
}

void reply_destroy(tk_reply *reply)
{
    if (reply->status == TK_PENDING)
        reply_abandon(reply, &cancelled);
    reply_claim(reply);
    if (reply->has_outputs && is_on_connection(reply))
        free_residents(reply->client, reply->result.root);
    block_release(reply->room_block);
    result_free(&reply->result);
    free(reply);
}

tk_status tk_reply_status(const tk_reply *reply)
{
    return reply ? reply->status : TK_NO_MEMORY;
}

const char *tk_reply_error(const tk_reply *reply)
{
    tk_status status = tk_reply_status(reply);
    if (status == TK_OK || status == TK_PENDING)
        return "";
    if (!reply)
        return "out of memory";
    return reply->error ? reply->error : tk_status_name(status);
}

const tk_value *tk_missing_files(const tk_reply *reply)
{
    return reply ? reply->missing_files : NULL;
}

void *tk_reply_context(const tk_reply *reply)
{
    return reply ? reply->context : NULL;
}

const tk_value *tk_result(const tk_reply *reply)
{
    return reply ? reply->result.root : NULL;
}

size_t tk_output_count(const tk_reply *reply)
{
    return reply ? reply->result.output_count : 0;
}

const tk_tensor *tk_output(const tk_reply *reply, size_t index)
{
    return index < tk_output_count(reply) ? &reply->result.outputs[index] : NULL;
}

const tk_tensor *tk_output_named(const tk_reply *reply, const char *name)
{
    for (size_t i = 0; name && i < tk_output_count(reply); i++) {
        if (strcmp(reply->result.outputs[i].name, name) == 0)
            return &reply->result.outputs[i];
    }
    return NULL;
}
