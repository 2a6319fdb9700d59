/* The method `tensor.free`: frees resident tensors. */
#include "server/methods/methods.h"

bool method_tensor_free(struct request *request, const msgpack_object *arguments,
                        struct error *error)
{
    struct resident_table *residents = &session_of(request->connection)->residents;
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
        if (!residents_find(residents, id, error))
            return false;
    }
    for (size_t i = 0; ids && i < count; i++)
        residents_remove(residents, ids[i].via.u64);
    request_reply_empty(request);
    return true;
}
