/*
 * Decides which tensors travel in shared memory. Memory is named in a request only once the daemon
 * has said that it mapped it, so whatever goes wrong here, the call still works through the socket.
 */
#include <utlist.h>

#include "client/lib/connection/client.h"
#include "proto/util/clock.h"
#include "proto/util/size.h"

/* Below this, the socket's two copies cost less than the bookkeeping. */
#define SMALLEST_SHARED (32 * KIB)
#define PAUSE_AFTER_REFUSAL_NS NS_PER_SECOND

void tk_set_shared_memory(tk_client *client, bool enabled)
{
    if (client)
        client->sharing = enabled;
}

void *tk_alloc(tk_client *client, size_t bytes)
{
    struct block *block = client ? pool_take(&client->pool, bytes) : NULL;
    if (!block)
        return NULL;
    block->callers = true;
    return block_data(block);
}

void tk_free(tk_client *client, void *memory)
{
    struct block *block = client ? pool_find(&client->pool, memory, 0) : NULL;
    if (!block || !block->callers)
        return;
    block->callers = false;
    block_release(block);
    client_settle(client);
}

static void offer(tk_client *client, struct segment *segment)
{
    segment->id = client_next_id(client); /* So that the answer's id finds the segment. */
    struct outgoing *message = client_tell(client, segment->id, "shm.register", "shm", segment->id);
    if (!message)
        return;
    message->descriptor = segment->descriptor;
    segment->state = SEGMENT_OFFERED;
}

void sharing_answer(tk_client *client, const struct reply_view *answer)
{
    struct segment *segment = client->pool.segments;
    while (segment && (segment->state != SEGMENT_OFFERED || (uint32_t)segment->id != answer->id))
        segment = segment->next;
    if (!segment)
        return;
    segment->state = answer->code == STATUS_OK ? SEGMENT_SHARED : SEGMENT_PRIVATE;
    if (answer->code != STATUS_OK)
        client->offers_resume = clock_ns() + PAUSE_AFTER_REFUSAL_NS;
}

void sharing_sweep(tk_client *client)
{
    struct segment *segment, *next;
    DL_FOREACH_SAFE(client->pool.segments, segment, next) {
        /* An offer that is still in the outbox borrows the descriptor. */
        if (segment->state == SEGMENT_OFFERED || !segment_is_spent(segment))
            continue;
        if (segment->state == SEGMENT_SHARED)
            client_tell(client, client_next_id(client), "shm.unregister", "shm", segment->id);
        pool_remove(&client->pool, segment);
    }
}

/* Whether the daemon has mapped the block's segment. If not, it is asked to. */
static bool is_shared(const tk_reply *reply, const struct block *block, bool may_wait)
{
    tk_client *client = reply->client;
    struct segment *segment = block->segment;
    if (segment->state == SEGMENT_PRIVATE && client->connection &&
        clock_ns() >= client->offers_resume) {
        sharing_sweep(client); /* What it replaces should not count against the budget. */
        offer(client, segment);
    }
    while (may_wait && segment->state == SEGMENT_OFFERED && clock_ns() < reply->deadline)
        client_advance(client, reply->deadline);
    return segment->state == SEGMENT_SHARED;
}

/* Passes on a reference to a block if the daemon can reach it, and otherwise gives it up. */
static struct block *if_shared(const tk_reply *reply, struct block *block, bool may_wait)
{
    if (block && is_shared(reply, block, may_wait))
        return block;
    block_release(block);
    return NULL;
}

static void stage_input(tk_reply *reply, struct wire_tensor *tensor, bool may_wait)
{
    struct pool *pool = &reply->client->pool;
    struct block *found = pool_find(pool, tensor->data, tensor->size);
    if (found)
        found->references++;
    else if (tensor->size < SMALLEST_SHARED)
        return;
    struct block *block = if_shared(reply, found ? found : pool_take(pool, tensor->size), may_wait);
    if (!block)
        return;
    const char *data = found ? tensor->data : memcpy(block_data(block), tensor->data, tensor->size);
    reply->inputs[reply->input_count++] = block;
    tensor->place = TENSOR_SHARED;
    tensor->id = block->segment->id;
    tensor->offset = (uint64_t)(data - block->segment->base);
}

static void stage_inputs(tk_reply *reply, const tk_request *request, bool may_wait,
                         struct sending *sending)
{
    struct arena *arena = &reply->result.arena;
    struct wire_tensor *tensors = ARENA_NEW(arena, struct wire_tensor, request->inputs.count);
    reply->inputs = ARENA_NEW(arena, struct block *, request->inputs.count);
    if (!tensors || !reply->inputs)
        return;
    sending->inputs = tensors;
    for (const struct entry *input = request->inputs.first; input; input = input->next, tensors++) {
        if (input->kind != ITEM_TENSOR)
            continue;
        *tensors = ((const tk_tensor *)input->items)->wire;
        if (tensors->place == TENSOR_INLINE)
            stage_input(reply, tensors, may_wait);
    }
}

static size_t padded(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, TENSOR_ALIGNMENT);
}

static size_t input_bytes(const tk_request *request)
{
    size_t total = 0;
    for (const struct entry *input = request->inputs.first; input; input = input->next) {
        if (input->kind == ITEM_TENSOR)
            total += padded(((const tk_tensor *)input->items)->wire.size);
    }
    return total;
}

/* Requests are alike if they run the same op or model on inputs of about the same size. */
static uint32_t forecast_key(const tk_request *request, size_t bytes)
{
    unsigned hash;
    HASH_VALUE(request->target, strlen(request->target), hash);
    return hash + (unsigned)__builtin_clzll(bytes | 1U);
}

static void stage_room(tk_reply *reply, const tk_request *request, size_t bytes, bool may_wait)
{
    tk_client *client = reply->client;
    reply->forecast_key = forecast_key(request, bytes);
    const struct forecast *forecast = &client->forecasts[reply->forecast_key % FORECAST_COUNT];
    if (forecast->key == reply->forecast_key)
        bytes = forecast->bytes;
    if (bytes < SMALLEST_SHARED)
        return;
    struct block *block = if_shared(reply, pool_take(&client->pool, bytes), may_wait);
    reply->room_block = block;
    if (block)
        reply->room = (struct room){block->segment->id, block->offset, bytes, block_data(block)};
}

void sharing_stage(tk_reply *reply, const tk_request *request, bool may_wait,
                   struct sending *sending)
{
    size_t bytes = input_bytes(request);
    if (bytes >= SMALLEST_SHARED || reply->client->pool.segments)
        stage_inputs(reply, request, may_wait, sending);
    if (!request->keep_all)
        stage_room(reply, request, bytes, may_wait);
    sending->room = reply->room;
}

/* A forecast rises at once and falls slowly, since spare room costs less than a miss. */
static void record_need(tk_client *client, uint32_t key, size_t needed)
{
    struct forecast *forecast = &client->forecasts[key % FORECAST_COUNT];
    size_t earlier = forecast->key == key ? forecast->bytes - forecast->bytes / 16 : 0;
    *forecast = (struct forecast){key, MAX(needed, earlier)};
}

void sharing_finish(tk_reply *reply, bool daemon_may_write)
{
    while (reply->input_count > 0)
        block_release(reply->inputs[--reply->input_count]);

    size_t needed = 0, occupied = 0;
    for (size_t i = 0; i < reply->result.output_count; i++) {
        const struct wire_tensor *output = &reply->result.outputs[i].wire;
        if (output->place != TENSOR_RESIDENT)
            needed += padded(output->size);
        if (output->place == TENSOR_SHARED)
            occupied = MAX(occupied, (size_t)(output->offset - reply->room.offset) + output->size);
    }
    if (reply->status == TK_OK && reply->forecast_key)
        record_need(reply->client, reply->forecast_key, needed);

    struct block *room = reply->room_block;
    if (!room)
        return;
    room->segment->retired |= daemon_may_write;
    room->size = occupied;
    if (occupied == 0) {
        block_release(room);
        reply->room_block = NULL;
    }
}
