/* The methods that register and unregister files. */
#include "server/methods/methods.h"

static bool read_id(const msgpack_object *arguments, uint64_t *id, struct error *error)
{
    return argument_uint(value_get(arguments, "file"), "file", 0, UINT64_MAX, id, error);
}

bool method_file_register(struct request *request, const msgpack_object *arguments,
                          struct error *error)
{
    uint64_t id;
    if (!read_id(arguments, &id, error) ||
        !files_register(&session_of(request->connection)->files, id, request->descriptor, error))
        return false;
    request->descriptor = -1;
    request_reply_empty(request);
    return true;
}

bool method_file_unregister(struct request *request, const msgpack_object *arguments,
                            struct error *error)
{
    uint64_t id;
    if (!read_id(arguments, &id, error) ||
        !files_unregister(&session_of(request->connection)->files, id, error))
        return false;
    request_reply_empty(request);
    return true;
}
