#include "server/run/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "proto/tensor.h"
#include "server/wire/arguments.h"

static bool check_keys(const msgpack_object *value, struct error *error)
{
    return !value_is(value, MSGPACK_OBJECT_MAP) ||
           argument_check_keys(
               value, KEYS("dtype", "shape", "data", "shm", "offset", "resident", "donate"),
               "tensor key", error);
}

static bool pass_on(const struct tensor_fault *fault, struct error *error)
{
    return error_set(error, fault->code, "%s", fault->message);
}

static bool convert(struct graph_run *run, const struct wire_tensor *wire, struct tensor *tensor,
                    struct error *error)
{
    struct tensor_fault fault;
    void *data = request_alloc(run->request, wire->size, 1, error);
    tensor->data = data;
    return data && (tensor_convert_values(wire, data, &fault) || pass_on(&fault, error));
}

/* Leaves `data` NULL if it is not in the message. */
static bool decode(struct graph_run *run, const msgpack_object *value, struct wire_tensor *wire,
                   struct tensor *tensor, struct error *error)
{
    struct tensor_fault fault;
    if (!tensor_decode(value, wire, &fault))
        return pass_on(&fault, error);
    *tensor = (struct tensor){wire->dtype, {wire->rank}, wire->data};
    memcpy(tensor->shape.dims, wire->shape, sizeof wire->shape);
    return shape_check(&tensor->shape, error) &&
           (wire->place != TENSOR_LISTED || convert(run, wire, tensor, error));
}

bool run_read_literal(struct graph_run *run, const msgpack_object *value, struct tensor *tensor,
                      struct error *error)
{
    struct wire_tensor wire;
    if (!check_keys(value, error) || !decode(run, value, &wire, tensor, error))
        return false;
    return wire.place == TENSOR_INLINE || wire.place == TENSOR_LISTED ||
           error_set(error, STATUS_INVALID_ARGUMENT, "this tensor's data must be in the message");
}

static bool read_shared(struct graph_run *run, const struct wire_tensor *wire,
                        struct tensor *tensor, struct error *error)
{
    struct shm_range *range = request_alloc(run->request, 1, sizeof *range, error);
    if (!range)
        return false;
    struct shm_region *region =
        shm_retain_range(&run->session->shm, wire->id, wire->offset, wire->size, error);
    if (!region)
        return false;
    *range = (struct shm_range){region, wire->offset, wire->size};
    LL_PREPEND(run->shared_inputs, range);
    tensor->data = region->bytes + wire->offset;
    return true;
}

static bool note_donation(struct graph_run *run, uint64_t id, struct error *error)
{
    struct donation *donation = request_alloc(run->request, 1, sizeof *donation, error);
    if (!donation)
        return false;
    donation->id = id;
    LL_PREPEND(run->donations, donation);
    return true;
}

static bool read_resident(struct graph_run *run, const msgpack_object *value,
                          struct task_tensor *input, struct error *error)
{
    uint64_t id;
    if (!argument_uint(value_get(value, "resident"), "resident", 0, UINT64_MAX, &id, error))
        return false;
    input->resident = residents_find(&run->session->residents, id, error);
    if (!input->resident || (input->donated && !note_donation(run, id, error)))
        return false;
    const struct tensor *actual = resident_tensor(input->resident);
    input->tensor = *actual;
    if (!value_get(value, "dtype") && !value_get(value, "shape") && !value_get(value, "data") &&
        !value_get(value, "shm") && !value_get(value, "offset"))
        return true;
    struct wire_tensor wire;
    struct tensor claimed = {0};
    if (!decode(run, value, &wire, &claimed, error))
        return false;
    return (claimed.dtype == actual->dtype && shape_equal(&claimed.shape, &actual->shape)) ||
           error_set(error, STATUS_INVALID_ARGUMENT,
                     "resident tensor %" PRIu64 " is %s %s, not %s %s", id,
                     dtype_name(actual->dtype), shape_text(&actual->shape).text,
                     dtype_name(claimed.dtype), shape_text(&claimed.shape).text);
}

bool run_read_input(struct graph_run *run, const msgpack_object *value, struct task_tensor *input,
                    struct error *error)
{
    if (!check_keys(value, error) ||
        !argument_flag(value_get(value, "donate"), "donate", &input->donated, error))
        return false;
    if (value_get(value, "resident"))
        return read_resident(run, value, input, error);
    if (input->donated)
        return error_set(error, STATUS_INVALID_ARGUMENT, "only a resident tensor can be donated");
    struct wire_tensor wire;
    return decode(run, value, &wire, &input->tensor, error) &&
           (wire.place != TENSOR_SHARED || read_shared(run, &wire, &input->tensor, error));
}

static bool overlap(const struct shm_range *a, const struct shm_range *b)
{
    return a->region == b->region &&
           MAX(a->offset, b->offset) < MIN(a->offset + a->size, b->offset + b->size);
}

static bool read_room(struct graph_run *run, const msgpack_object *value, struct error *error)
{
    struct shm_range *room = &run->room;
    const msgpack_object *offset = value_get(value, "offset");
    uint64_t id;
    if (!argument_check_keys(value, KEYS("shm", "offset", "size"), "key", error) ||
        !argument_uint(value_get(value, "shm"), "shm", 0, UINT64_MAX, &id, error) ||
        !argument_uint(value_get(value, "size"), "size", 0, UINT64_MAX, &room->size, error) ||
        (offset && !argument_uint(offset, "offset", 0, UINT64_MAX, &room->offset, error)))
        return false;
    room->region = shm_retain_range(&run->session->shm, id, room->offset, room->size, error);
    if (!room->region)
        return false;
    for (const struct shm_range *input = run->shared_inputs; input; input = input->next)
        if (overlap(room, input))
            return error_set(error, STATUS_INVALID_ARGUMENT,
                             "it overlaps the input at offset %" PRIu64, input->offset);
    return true;
}

bool run_read_room(struct graph_run *run, const msgpack_object *value, struct error *error)
{
    return !value || (argument_map(value, "room", error) &&
                      (read_room(run, value, error) || error_wrap(error, "room")));
}
