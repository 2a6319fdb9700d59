#include "server/methods/dispatch.h"

#include <inttypes.h>

#include "server/methods/methods.h"
#include "server/wire/input.h"

static bool method_ping(struct request *request, const msgpack_object *arguments,
                        struct error *error)
{
    (void)arguments, (void)error;
    request_reply_empty(request);
    return true;
}

static bool method_cancel(struct request *request, const msgpack_object *arguments,
                          struct error *error)
{
    uint64_t id;
    if (!argument_uint(value_get(arguments, "id"), "id", 0, UINT32_MAX, &id, error))
        return false;
    struct request *target = request_find(request->connection, (uint32_t)id);
    if (target)
        request_abort(target, STATUS_CANCELLED, "the request was cancelled");
    request_reply_empty(request);
    return true;
}

struct method {
    const char *name;
    method_fn *call;
    const char *const *keys;
    bool starts_work; /* And so is refused once the daemon is stopping. */
    bool computes;    /* And so is counted in the statistics. */
    bool takes_descriptor;
};

#define RUN_KEYS "priority", "timeout_ms", "room", "keep", "profile"

static const struct method methods[] = {
    {"op", method_op, KEYS("op", "inputs", "attrs", "opset", "num_outputs", RUN_KEYS),
     .starts_work = true, .computes = true},
    {"infer", method_infer, KEYS("model", "inputs", "outputs", RUN_KEYS), .starts_work = true,
     .computes = true},
    {"ping", method_ping, KEYS(NULL)},
    {"cancel", method_cancel, KEYS("id")},
    {"info", method_info, KEYS(NULL)},
    {"stats", method_stats, KEYS(NULL)},
    {"model.load", method_model_load,
     KEYS("data", "name", "files", "describe_only", "file", "program"), .starts_work = true},
    {"model.check", method_model_check, KEYS("files"), .starts_work = true},
    {"model.unload", method_model_unload, KEYS("model")},
    {"model.list", method_model_list, KEYS(NULL)},
    {"reload", method_reload, KEYS(NULL), .starts_work = true},
    {"tune", method_tune, KEYS(CHOICE_NAMES, "remember")},
    {"shm.register", method_shm_register, KEYS("shm"), .takes_descriptor = true},
    {"shm.unregister", method_shm_unregister, KEYS("shm")},
    {"file.register", method_file_register, KEYS("file"), .takes_descriptor = true},
    {"file.unregister", method_file_unregister, KEYS("file")},
    {"tensor.free", method_tensor_free, KEYS("resident")},
};

static const struct method *find_method(const msgpack_object *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (value_equals(name, methods[i].name))
            return &methods[i];
    if (value_is(name, MSGPACK_OBJECT_STR))
        error_set(error, STATUS_NOT_FOUND, "there is no method %s", value_quote(name).text);
    else
        argument_refuse(name, "the method", "a string", error);
    return NULL;
}

static const msgpack_object *find_arguments(const msgpack_object *parameters, struct error *error)
{
    static const msgpack_object none = {MSGPACK_OBJECT_MAP};
    if (parameters->type == MSGPACK_OBJECT_ARRAY && parameters->via.array.size <= 1) {
        const msgpack_object *first = parameters->via.array.ptr;
        if (parameters->via.array.size == 0 || first->type == MSGPACK_OBJECT_NIL)
            return &none;
        if (first->type == MSGPACK_OBJECT_MAP)
            return first;
    }
    error_set(error, STATUS_INVALID_ARGUMENT,
              "a request's last element must be an array that holds one map of arguments");
    return NULL;
}

static bool call(struct request *request, const msgpack_object_array *parts, struct error *error)
{
    struct connection *connection = request->connection;
    if (parts->size != 4)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "a request is [0, id, method, [arguments]], but this has %" PRIu32
                         " elements",
                         parts->size);
    const struct method *method = find_method(&parts->ptr[2], error);
    if (!method)
        return false;
    if (method->takes_descriptor)
        request->descriptor = input_claim_descriptor(&connection->input);
    if (method->computes) {
        request_count_in(request, &session_of(connection)->service->stats);
        request_count_in(request, &connection->stats);
    }
    if (request_find(connection, request->id))
        return error_set(error, STATUS_INVALID_ARGUMENT, "id %" PRIu32 " is still in flight",
                         request->id);
    if (method->starts_work && connection->set->draining && !connection->sealed)
        return error_set(error, STATUS_UNAVAILABLE, "the daemon is stopping");
    const msgpack_object *arguments = find_arguments(&parts->ptr[3], error);
    return arguments && argument_check_keys(arguments, method->keys, "argument", error) &&
           method->call(request, arguments, error);
}

static bool unpack_and_call(struct request *request, const struct incoming *message,
                            struct error *error)
{
    /* Small calls go through on a spent budget, since they are how a client frees it. */
    if (request->buffer.bytes && !budget_check(&request->connection->account, BUDGET_REQUESTS,
                                               message->elements * sizeof(msgpack_object), error))
        return false;
    msgpack_unpacked unpacked;
    bool done = value_unpack(request->message, message->size, &unpacked)
                    ? call(request, &unpacked.data.via.array, error)
                    : error_no_memory(error);
    msgpack_unpacked_destroy(&unpacked);
    return done;
}

bool dispatch(struct connection *connection, struct incoming *message)
{
    uint32_t id;
    if (!frame_request_id(message->bytes, message->size, &id)) {
        bool ignorable = frame_is_notification(message->bytes, message->size);
        message_buffer_free(&message->buffer);
        return ignorable;
    }
    struct request *request = request_create(connection, id, message);
    if (!request)
        return false;
    struct error error;
    if (!unpack_and_call(request, message, &error))
        request_fail(request, &error);
    request_release(request);
    return true;
}
