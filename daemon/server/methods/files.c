/* The methods that register and unregister files. */
#include "server/methods/methods.h"
#include "server/wire/errand.h"

struct registration {
    struct request *request;
    uint64_t id;
    bool measured;
    size_t size;
    struct error error;
};

static bool read_id(const msgpack_object *arguments, uint64_t *id, struct error *error)
{
    return argument_uint(value_get(arguments, "file"), "file", 0, UINT64_MAX, id, error);
}

static void measure(void *context)
{
    struct registration *file = context;
    file->measured = passed_file_measure(file->request->descriptor, &file->size, &file->error);
}

static void on_measured(void *context)
{
    struct registration *file = context;
    struct request *request = file->request;
    struct file_table *table = &session_of(request->connection)->files;
    /* If it has been answered, its connection has ended. */
    if (!request->answered && file->measured &&
        files_register(table, file->id, request->descriptor, file->size, &file->error)) {
        request->descriptor = -1;
        request_reply_empty(request);
    } else if (!request->answered) {
        request_fail(request, &file->error);
    }
    request_release(request);
}

bool method_file_register(struct request *request, const msgpack_object *arguments,
                          struct error *error)
{
    struct registration *file = arena_alloc(&request->arena, 1, sizeof *file);
    if (!file)
        return error_no_memory(error);
    if (!read_id(arguments, &file->id, error) || !request_defer(request, 0, error))
        return false;
    file->request = request;
    if (!errand_start(request->connection, measure, on_measured, file))
        return error_set(error, STATUS_OVERLOADED, "the daemon cannot start another thread");
    request_retain(request);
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
