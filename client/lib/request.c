#include "client/lib/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/size.h"

static const size_t item_sizes[] = {
    [ITEM_BOOL] = sizeof(bool),          [ITEM_INT] = sizeof(int64_t),
    [ITEM_FLOAT] = sizeof(double),       [ITEM_STRING] = sizeof(const char *),
    [ITEM_BYTES] = sizeof(struct iovec), [ITEM_TENSOR] = sizeof(tk_tensor),
    [ITEM_DESCRIPTOR] = sizeof(int),
};

#define REFUSE(request, ...) failure_set(&(request)->failure, TK_INVALID_ARGUMENT, __VA_ARGS__)

static void *copy(tk_request *request, const void *items, size_t count, size_t size)
{
    if (!items && count > 0) {
        REFUSE(request, "a name or value in the request is NULL");
        return NULL;
    }
    void *copied = arena_copy(&request->arena, items, count, size);
    if (!copied)
        failure_no_memory(&request->failure);
    return copied;
}

static const char *copy_string(tk_request *request, const char *text)
{
    return copy(request, text, text ? strlen(text) + 1 : 1, 1);
}

static const void *copy_items(tk_request *request, const struct request_entry *entry)
{
    size_t count = entry->rank > 0 ? entry->lengths[0] : 1;
    if (entry->rank > 1 && !size_multiply(count, entry->lengths[1], &count))
        count = SIZE_MAX; /* More than can be allocated. */
    void *items = copy(request, entry->items, count, item_sizes[entry->kind]);
    const char **strings = entry->kind == ITEM_STRING ? items : NULL;
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = copy_string(request, strings[i]);
    return items;
}

/* Appends a deep copy of the entry. */
static void add(tk_request *request, struct request_entries *list, struct request_entry entry)
{
    entry.name = copy_string(request, entry.name);
    if (entry.kind != ITEM_NIL)
        entry.items = copy_items(request, &entry);
    struct request_entry *added = copy(request, &entry, 1, sizeof entry);
    if (!added)
        return;
    *(list->last ? &list->last->next : &list->first) = added;
    list->last = added;
    list->count++;
}

static struct request_entry scalar(const char *name, enum item_kind kind, const void *item)
{
    return (struct request_entry){.name = name, .kind = kind, .items = item};
}

static void add_argument(tk_request *request, const char *name, enum item_kind kind,
                         const void *item)
{
    if (request)
        add(request, &request->arguments, scalar(name, kind, item));
}

tk_request *tk_method(const char *method)
{
    tk_request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->method = copy_string(request, method);
    request->target = "";
    if (method && strcmp(method, "op") == 0)
        request->kind = REQUEST_OP;
    if (method && strcmp(method, "infer") == 0)
        request->kind = REQUEST_INFER;
    return request;
}

static tk_request *new_run(const char *method, const char *key, const char *target)
{
    tk_request *request = tk_method(method);
    tk_arg_string(request, key, target);
    if (request)
        request->target = copy_string(request, target);
    return request;
}

tk_request *tk_op(const char *op)
{
    return new_run("op", "op", op);
}

tk_request *tk_infer(const char *model)
{
    return new_run("infer", "model", model);
}

static void add_bytes(tk_request *request, struct request_entries *list, const char *name,
                      const void *data, size_t bytes)
{
    if (!data && bytes > 0)
        REFUSE(request, "a file of %zu bytes has NULL for its data", bytes);
    if (bytes > UINT32_MAX)
        failure_set(&request->failure, TK_TOO_LARGE, "a file of %zu bytes is over 4 GiB", bytes);
    add(request, list, scalar(name, ITEM_BYTES, &(struct iovec){(void *)data, bytes}));
}

tk_request *tk_load(const char *name, const void *onnx, size_t bytes)
{
    tk_request *request = tk_method("model.load");
    if (name)
        tk_arg_string(request, "name", name);
    if (request)
        add_bytes(request, &request->arguments, "data", onnx, bytes);
    return request;
}

void tk_file(tk_request *request, const char *location, const void *data, size_t bytes)
{
    if (request)
        add_bytes(request, &request->files, location, data, bytes);
}

void tk_file_descriptor(tk_request *request, const char *location, int descriptor)
{
    if (request)
        add(request, &request->files, scalar(location, ITEM_DESCRIPTOR, &descriptor));
}

tk_request *tk_unload(const char *model)
{
    tk_request *request = tk_method("model.unload");
    tk_arg_string(request, "model", model);
    return request;
}

void tk_request_free(tk_request *request)
{
    if (request)
        arena_free(&request->arena);
    free(request);
}

/* Checks a caller's description of a tensor, and fills in `tensor`. */
static bool describe(tk_request *request, tk_dtype dtype, int rank, const int64_t *shape,
                     const void *data, struct wire_tensor *tensor)
{
    *tensor = (struct wire_tensor){
        .dtype = (enum dtype)dtype, .rank = rank, .size = tk_dtype_size(dtype), .data = data};
    if (tensor->size == 0)
        return REFUSE(request, "%d is not a tk_dtype", (int)dtype);
    if (rank < 0 || rank > MAX_RANK)
        return REFUSE(request, "a tensor's rank must be 0 to %d, not %d", MAX_RANK, rank);
    if (!shape && rank > 0)
        return REFUSE(request, "a tensor of rank %d has NULL for its shape", rank);
    bool overflow = false;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0)
            return REFUSE(request, "dimension %d of a tensor is %" PRId64, i, shape[i]);
        tensor->shape[i] = shape[i];
        overflow |= __builtin_mul_overflow(tensor->size, shape[i], &tensor->size);
    }
    if (overflow || tensor->size > PTRDIFF_MAX)
        return failure_set(&request->failure, TK_TOO_LARGE,
                           "a tensor's shape has more elements than memory could hold");
    tensor->size = dtype_bytes(tensor->dtype, wire_tensor_count(tensor));
    return data || tensor->size == 0 ||
           REFUSE(request, "a tensor of %zu bytes has NULL for its data", tensor->size);
}

static void add_input(tk_request *request, const char *name, const tk_tensor *tensor)
{
    if (request->kind == REQUEST_OTHER)
        REFUSE(request, "only ops and inferences have inputs");
    else if (request->kind == REQUEST_OP && name)
        REFUSE(request, "an op's inputs have no names: pass NULL, not \"%s\"", name);
    else if (request->kind == REQUEST_INFER && !name)
        REFUSE(request, "a model's input %zu needs its name", request->inputs.count);
    else
        add(request, &request->inputs,
            scalar(name ? name : "", tensor ? ITEM_TENSOR : ITEM_NIL, tensor));
}

void tk_input(tk_request *request, const char *name, tk_dtype dtype, int rank, const int64_t *shape,
              const void *data)
{
    tk_tensor tensor = {0};
    if (request && describe(request, dtype, rank, shape, data, &tensor.wire))
        add_input(request, name, &tensor);
}

void tk_input_from(tk_request *request, const char *name, const tk_tensor *output)
{
    if (!request)
        return;
    if (!output)
        REFUSE(request, "input %zu is an output that does not exist", request->inputs.count);
    else if (output->wire.place == TENSOR_RESIDENT)
        add_input(request, name, output);
    else
        tk_input(request, name, tk_tensor_dtype(output), output->wire.rank, output->wire.shape,
                 output->wire.data);
}

void tk_input_donate(tk_request *request, const char *name, const tk_tensor *output)
{
    if (!request || !output || output->wire.place != TENSOR_RESIDENT) {
        tk_input_from(request, name, output);
        return;
    }
    tk_tensor donated = *output;
    donated.wire.donate = true;
    add_input(request, name, &donated);
}

void tk_input_omitted(tk_request *request)
{
    if (request)
        add_input(request, NULL, NULL);
}

void tk_want(tk_request *request, const char *output)
{
    if (request)
        add(request, &request->wanted, scalar("", ITEM_STRING, &output));
}

void tk_keep(tk_request *request, const char *output)
{
    if (request && output)
        add(request, &request->kept, scalar("", ITEM_STRING, &output));
    else if (request)
        request->keep_all = true;
}

static void add_attribute(tk_request *request, struct request_entry entry)
{
    if (request)
        add(request, &request->attributes, entry);
}

static struct request_entry list(const char *name, enum item_kind kind, const void *items,
                                 size_t count)
{
    return (struct request_entry){
        .name = name, .kind = kind, .rank = 1, .lengths = {count}, .items = items};
}

void tk_attr_bool(tk_request *request, const char *name, bool value)
{
    add_attribute(request, scalar(name, ITEM_BOOL, &value));
}

void tk_attr_int(tk_request *request, const char *name, int64_t value)
{
    add_attribute(request, scalar(name, ITEM_INT, &value));
}

void tk_attr_float(tk_request *request, const char *name, double value)
{
    add_attribute(request, scalar(name, ITEM_FLOAT, &value));
}

void tk_attr_string(tk_request *request, const char *name, const char *value)
{
    add_attribute(request, scalar(name, ITEM_STRING, &value));
}

void tk_attr_ints(tk_request *request, const char *name, const int64_t *values, size_t count)
{
    add_attribute(request, list(name, ITEM_INT, values, count));
}

void tk_attr_floats(tk_request *request, const char *name, const double *values, size_t count)
{
    add_attribute(request, list(name, ITEM_FLOAT, values, count));
}

void tk_attr_strings(tk_request *request, const char *name, const char *const *values, size_t count)
{
    add_attribute(request, list(name, ITEM_STRING, values, count));
}

void tk_attr_int_rows(tk_request *request, const char *name, const int64_t *values, size_t rows,
                      size_t columns)
{
    struct request_entry entry = list(name, ITEM_INT, values, rows);
    entry.lengths[entry.rank++] = columns;
    add_attribute(request, entry);
}

void tk_attr_tensor(tk_request *request, const char *name, tk_dtype dtype, int rank,
                    const int64_t *shape, const void *data)
{
    tk_tensor tensor = {0};
    if (!request || !describe(request, dtype, rank, shape, data, &tensor.wire))
        return;
    tensor.wire.data = copy(request, data, tensor.wire.size, 1);
    add_attribute(request, scalar(name, ITEM_TENSOR, &tensor));
}

void tk_arg_bool(tk_request *request, const char *name, bool value)
{
    add_argument(request, name, ITEM_BOOL, &value);
}

void tk_arg_int(tk_request *request, const char *name, int64_t value)
{
    add_argument(request, name, ITEM_INT, &value);
}

void tk_arg_string(tk_request *request, const char *name, const char *value)
{
    add_argument(request, name, ITEM_STRING, &value);
}

void tk_request_priority(tk_request *request, tk_priority priority)
{
    if (request && (unsigned)priority > TK_PRIORITY_LOW)
        REFUSE(request, "%d is not a tk_priority", (int)priority);
    else if (request)
        request->priority = priority;
}

void tk_request_timeout(tk_request *request, uint32_t milliseconds)
{
    if (request)
        request->timeout_ms = milliseconds;
}
