/* The methods that register and unregister shared memory. */
#include "server/methods/methods.h"

static bool read_id(const msgpack_object *arguments, uint64_t *id, struct error *error)
{
    return argument_uint(value_get(arguments, "shm"), "shm", 0, UINT64_MAX, id, error);
}

bool method_shm_register(struct request *request, const msgpack_object *arguments,
                         struct error *error)
{
    uint64_t id;
    if (!read_id(arguments, &id, error))
        return false;
    const struct shm_region *region =
        shm_register(&session_of(request->connection)->shm, id, request->descriptor, error);
    if (!region)
        return false;
    struct packer reply = {0};
    pack_reply(&reply, request->id, 1);
    pack_uint_entry(&reply, "size", region->size);
    request_reply(request, &reply);
    return true;
}

bool method_shm_unregister(struct request *request, const msgpack_object *arguments,
                           struct error *error)
{
    uint64_t id;
    if (!read_id(arguments, &id, error) ||
        !shm_unregister(&session_of(request->connection)->shm, id, error))
        return false;
    request_reply_empty(request);
    return true;
}
