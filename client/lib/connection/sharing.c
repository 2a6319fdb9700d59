#include "client/lib/connection/sharing.h"

#include <utlist.h>

#include "proto/util/clock.h"

#define PAUSE_AFTER_REFUSAL_NS NS_PER_SECOND

void sharing_offer(tk_client *client, struct segment *segment)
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
            needed += tensor_footprint(output->size);
        if (output->place == TENSOR_SHARED)
            occupied = MAX(occupied, (size_t)(output->offset - reply->room.offset) + output->size);
    }
    if (reply->status == TK_OK && reply->forecast_key)
        record_need(reply->client, reply->forecast_key, needed);

    struct pool_block *room = reply->room_block;
    if (!room)
        return;
    room->segment->retired |= daemon_may_write;
    room->size = occupied;
    if (occupied == 0) {
        block_release(room);
        reply->room_block = NULL;
    }
}
