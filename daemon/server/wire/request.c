#include "server/wire/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/clock.h"
#include "proto/util/size.h"
#include "server/wire/errand.h"

/* Allows for its task, its one-node graph and the like, which are not counted one by one. */
#define OVERHEAD_BYTES (4 * KIB)
#define LONGEST_TIMEOUT_MS 1e12

struct request *request_create(struct connection *connection, uint32_t id, struct incoming *message)
{
    size_t copied = message->buffer.bytes ? 0 : message->size;
    struct request *request = malloc(sizeof *request + copied);
    if (!request) {
        message_buffer_free(&message->buffer);
        return NULL;
    }
    *request = (struct request){
        .connection = connection,
        .id = id,
        .references = 1,
        .received_ns = clock_ns(),
        .descriptor = -1,
        .charged = OVERHEAD_BYTES + copied + message->buffer.capacity,
        .message = copied ? request->copy : message->bytes,
        .buffer = message->buffer,
    };
    memcpy(request->copy, message->bytes, copied);
    connection->references++;
    budget_charge(&connection->account, BUDGET_REQUESTS, request->charged);
    return request;
}

struct request *request_retain(struct request *request)
{
    request->references++;
    return request;
}

void request_release(struct request *request)
{
    if (!request || --request->references > 0)
        return;
    struct connection *connection = request->connection;
    if (request->work && request->work->dispose)
        request->work->dispose(request->work);
    if (request->descriptor >= 0)
        errand_close(connection, &request->descriptor, 1);
    arena_free(&request->arena);
    message_pool_give(&connection->set->buffers, &request->buffer);
    budget_refund(&connection->account, BUDGET_REQUESTS, request->charged);
    free(request);
    connection_mark_dirty(connection);
    connection_release(connection);
}

bool request_reserve(struct request *request, uint64_t bytes, struct error *error)
{
    if (!budget_take(&request->connection->account, BUDGET_REQUESTS, bytes, error))
        return false;
    request->charged += bytes;
    return true;
}

void *request_alloc(struct request *request, size_t count, size_t size, struct error *error)
{
    size_t bytes;
    if (!request_reserve(request, size_multiply(count, size, &bytes) ? bytes : SIZE_MAX, error))
        return NULL;
    void *memory = arena_alloc(&request->arena, count, size);
    if (!memory)
        error_no_memory(error);
    return memory;
}

void request_count_in(struct request *request, struct request_stats *stats)
{
    request->counted_in[request->counted_in_count++] = stats;
    stats->in_flight++;
}

static void on_deadline(uv_timer_t *timer)
{
    request_abort(timer->data, STATUS_DEADLINE_EXCEEDED,
                  "timeout_ms passed before the request was done");
}

static bool start_deadline(struct request *request, double timeout_ms)
{
    request->deadline = malloc(sizeof *request->deadline);
    if (!request->deadline)
        return false;
    uv_loop_t *loop = request->connection->set->loop;
    uv_update_time(loop);
    /* The loop's clock drops fractions of a millisecond, and a deadline must not come early. */
    double due_ms = ceil((double)request->received_ns / NS_PER_MS + timeout_ms);
    double left_ms = fmin(fmax(due_ms - (double)uv_now(loop), 0), LONGEST_TIMEOUT_MS);
    uv_timer_init(loop, request->deadline);
    request->deadline->data = request;
    uv_timer_start(request->deadline, on_deadline, (uint64_t)left_ms, 0);
    return true;
}

bool request_defer(struct request *request, double timeout_ms, struct error *error)
{
    HASH_ADD(hh, request->connection->in_flight, id, sizeof request->id, request);
    if (!HASH_ADDED(request))
        return error_no_memory(error);
    request_retain(request)->in_flight = true;
    return timeout_ms == 0 || start_deadline(request, timeout_ms) || error_no_memory(error);
}

struct request *request_find(const struct connection *connection, uint32_t id)
{
    struct request *request;
    HASH_FIND(hh, connection->in_flight, &id, sizeof id, request);
    return request;
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

static void release_owner(void *request)
{
    request_release(request);
}

static void answer(struct request *request, enum status code, struct packer *reply)
{
    if (request->answered) {
        packer_free(reply);
        return;
    }
    request->answered = true;
    struct reply_owner owner = {0};
    if (reply->borrowed)
        owner = (struct reply_owner){request_retain(request), release_owner};
    connection_reply(request->connection, reply, owner);
    for (size_t i = 0; i < request->counted_in_count; i++) {
        request->counted_in[i]->in_flight--;
        request->counted_in[i]->answers[code]++;
    }
    if (request->deadline)
        uv_close((uv_handle_t *)request->deadline, free_timer);
    if (request->in_flight) {
        HASH_DEL(request->connection->in_flight, request);
        request_release(request);
    }
}

void request_reply(struct request *request, struct packer *reply)
{
    if (reply->failed) {
        struct error error;
        error_no_memory(&error);
        packer_free(reply);
        request_fail(request, &error);
    } else {
        answer(request, STATUS_OK, reply);
    }
}

void request_reply_empty(struct request *request)
{
    struct packer reply = {0};
    pack_reply(&reply, request->id, 0);
    request_reply(request, &reply);
}

static void answer_with_error(struct request *request, enum status code, const char *message)
{
    struct packer reply = {0};
    pack_error_reply(&reply, request->id, code, message);
    answer(request, code, &reply);
}

void request_fail(struct request *request, const struct error *error)
{
    answer_with_error(request, error->code, error->message);
}

void request_fail_missing(struct request *request, const struct error *error,
                          const char *const *files, size_t count)
{
    struct packer reply = {0};
    pack_missing_files_reply(&reply, request->id, error->code, error->message, files, count);
    if (!reply.failed) {
        answer(request, error->code, &reply);
        return;
    }
    packer_free(&reply);
    request_fail(request, error);
}

void request_abort(struct request *request, enum status code, const char *reason)
{
    if (request->work && request->work->stop)
        request->work->stop(request->work);
    answer_with_error(request, code, reason);
}
