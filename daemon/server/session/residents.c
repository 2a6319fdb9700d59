#include "server/session/residents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/util/size.h"
#include "server/methods/methods.h"

struct kept {
    uint64_t id;
    UT_hash_handle hh;
    struct resident *resident;
};

/* Even an empty tensor takes a buffer object, so their number must be bounded too. */
static size_t cost(const struct resident *resident)
{
    return MAX(resident_bytes(resident), 4 * KIB);
}

bool kept_add(struct connection *connection, struct resident *resident, struct error *error)
{
    if (!budget_check(&connection->account, BUDGET_RESIDENTS, cost(resident), error))
        return false;
    struct kept *kept = malloc(sizeof *kept);
    if (!kept)
        return error_no_memory(error);
    *kept = (struct kept){.id = ++connection->last_kept_id};
    HASH_ADD(hh, connection->kept, id, sizeof kept->id, kept);
    if (!HASH_ADDED(kept)) {
        free(kept);
        return error_no_memory(error);
    }
    kept->resident = resident_retain(resident);
    budget_charge(&connection->account, BUDGET_RESIDENTS, cost(resident));
    return true;
}

static struct kept *find(const struct connection *connection, uint64_t id)
{
    struct kept *kept;
    HASH_FIND(hh, connection->kept, &id, sizeof id, kept);
    return kept;
}

struct resident *kept_find(const struct connection *connection, uint64_t id, struct error *error)
{
    const struct kept *kept = find(connection, id);
    if (kept)
        return kept->resident;
    error_set(error, STATUS_NOT_FOUND, "this connection has no resident tensor %" PRIu64, id);
    return NULL;
}

static void drop(struct connection *connection, struct kept *kept)
{
    if (!kept)
        return;
    HASH_DEL(connection->kept, kept);
    budget_refund(&connection->account, BUDGET_RESIDENTS, cost(kept->resident));
    resident_release(kept->resident);
    free(kept);
    queue_tidy(connection->server->queue);
}

void kept_undo(struct connection *connection, uint64_t last_id)
{
    for (uint64_t id = connection->last_kept_id; id > last_id; id--)
        drop(connection, find(connection, id));
}

void kept_clear(struct connection *connection)
{
    struct kept *kept, *next;
    HASH_ITER(hh, connection->kept, kept, next)
        drop(connection, kept);
}

bool method_tensor_free(struct request *request, const msgpack_object *arguments,
                        struct error *error)
{
    struct connection *connection = request->connection;
    const msgpack_object *ids = value_get(arguments, "resident");
    size_t count = 1;
    if (value_is(ids, MSGPACK_OBJECT_ARRAY)) {
        count = ids->via.array.size;
        ids = ids->via.array.ptr;
    }
    /* All or none. */
    for (size_t i = 0; i < count; i++) {
        uint64_t id;
        if (!value_to_uint(ids ? &ids[i] : NULL, &id))
            return argument_refuse(ids ? &ids[i] : NULL, "resident", "an id or an array of ids",
                                   error);
        if (!kept_find(connection, id, error))
            return false;
    }
    for (size_t i = 0; ids && i < count; i++)
        drop(connection, find(connection, ids[i].via.u64));
    request_reply_empty(request);
    return true;
}
