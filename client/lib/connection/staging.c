#include "client/lib/connection/staging.h"

#include "client/lib/connection/exchange.h"
#include "client/lib/connection/sharing.h"
#include "proto/util/clock.h"

/* Below this, the socket's two copies cost less than the bookkeeping. */
#define SMALLEST_SHARED (32 * KIB)

void tk_set_shared_memory(tk_client *client, bool enabled)
{
    if (client)
        client->sharing = enabled;
}

void *tk_alloc(tk_client *client, size_t bytes)
{
    struct pool_block *block = client ? pool_alloc(&client->pool, bytes) : NULL;
    if (!block)
        return NULL;
    block->callers = true;
    return block_data(block);
}

void tk_free(tk_client *client, void *memory)
{
    struct pool_block *block = client ? pool_find(&client->pool, memory, 0) : NULL;
    if (!block || !block->callers)
        return;
    block->callers = false;
    block_release(block);
    client_settle(client);
}

/* Whether the daemon has mapped the block's segment. If not, it is asked to. */
static bool is_shared(const tk_reply *reply, const struct pool_block *block, bool may_wait)
{
    tk_client *client = reply->client;
    struct segment *segment = block->segment;
    if (segment->state == SEGMENT_PRIVATE && client->connection &&
        clock_ns() >= client->offers_resume) {
        sharing_sweep(client); /* What it replaces should not count against the budget. */
        sharing_offer(client, segment);
    }
    while (may_wait && segment->state == SEGMENT_OFFERED && clock_ns() < reply->deadline)
        client_advance(client, reply->deadline);
    return segment->state == SEGMENT_SHARED;
}

/* Passes on a reference to a block if the daemon can reach it, and otherwise gives it up. */
static struct pool_block *if_shared(const tk_reply *reply, struct pool_block *block, bool may_wait)
{
    if (block && is_shared(reply, block, may_wait))
        return block;
    block_release(block);
    return NULL;
}

static void stage_input(tk_reply *reply, struct wire_tensor *tensor, bool may_wait)
{
    struct pool *pool = &reply->client->pool;
    struct pool_block *found = pool_find(pool, tensor->data, tensor->size);
    if (found)
        found->references++;
    else if (tensor->size < SMALLEST_SHARED)
        return;
    struct pool_block *block =
        if_shared(reply, found ? found : pool_alloc(pool, tensor->size), may_wait);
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
    reply->inputs = ARENA_NEW(arena, struct pool_block *, request->inputs.count);
    if (!tensors || !reply->inputs)
        return;
    sending->inputs = tensors;
    for (const struct request_entry *input = request->inputs.first; input;
         input = input->next, tensors++) {
        if (input->kind != ITEM_TENSOR)
            continue;
        *tensors = ((const tk_tensor *)input->items)->wire;
        if (tensors->place == TENSOR_INLINE)
            stage_input(reply, tensors, may_wait);
    }
}

static size_t input_bytes(const tk_request *request)
{
    size_t total = 0;
    for (const struct request_entry *input = request->inputs.first; input; input = input->next) {
        if (input->kind == ITEM_TENSOR)
            total += tensor_footprint(((const tk_tensor *)input->items)->wire.size);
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
    struct pool_block *block = if_shared(reply, pool_alloc(&client->pool, bytes), may_wait);
    reply->room_block = block;
    if (block)
        reply->room = (struct room){block->segment->id, block->offset, bytes, block_data(block)};
}

void stage_tensors(tk_reply *reply, const tk_request *request, bool may_wait,
                   struct sending *sending)
{
    size_t bytes = input_bytes(request);
    if (bytes >= SMALLEST_SHARED || reply->client->pool.segments)
        stage_inputs(reply, request, may_wait, sending);
    if (!request->keep_all)
        stage_room(reply, request, bytes, may_wait);
    sending->room = reply->room;
}
