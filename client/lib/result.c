#include "client/lib/result.h"

#include <string.h>

static bool copy_value(struct arena *arena, const msgpack_object *from, tk_value *to);

static bool copy_bytes(struct arena *arena, tk_kind kind, const char *bytes, uint32_t size,
                       tk_value *to)
{
    *to = (tk_value){.kind = kind, .length = size, .bytes = arena_string(arena, bytes, size)};
    return to->bytes != NULL;
}

static bool copy_array(struct arena *arena, const msgpack_object_array *from, tk_value *to)
{
    tk_value *items = ARENA_NEW(arena, tk_value, from->size);
    *to = (tk_value){.kind = TK_KIND_ARRAY, .length = from->size, .items = items};
    for (size_t i = 0; items && i < from->size; i++) {
        if (!copy_value(arena, &from->ptr[i], &items[i]))
            return false;
    }
    return items != NULL;
}

static bool copy_map(struct arena *arena, const msgpack_object_map *from, tk_value *to)
{
    tk_value *items = ARENA_NEW(arena, tk_value, 2 * (size_t)from->size);
    *to = (tk_value){.kind = TK_KIND_MAP, .length = from->size, .items = items};
    for (size_t i = 0; items && i < from->size; i++) {
        if (!copy_value(arena, &from->ptr[i].key, &items[2 * i]) ||
            !copy_value(arena, &from->ptr[i].val, &items[2 * i + 1]))
            return false;
    }
    return items != NULL;
}

/* `to` is zeroed, which is nil. Fails only for want of memory. */
static bool copy_value(struct arena *arena, const msgpack_object *from, tk_value *to)
{
    switch (from->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        *to = (tk_value){.kind = TK_KIND_BOOL, .boolean = from->via.boolean};
        return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        to->kind = TK_KIND_INT;
        if (!value_to_int(from, &to->integer))
            to->integer = INT64_MAX;
        return value_to_float(from, &to->real);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        to->kind = TK_KIND_FLOAT;
        return value_to_float(from, &to->real);
    case MSGPACK_OBJECT_STR:
        return copy_bytes(arena, TK_KIND_STRING, from->via.str.ptr, from->via.str.size, to);
    case MSGPACK_OBJECT_BIN:
        return copy_bytes(arena, TK_KIND_BYTES, from->via.bin.ptr, from->via.bin.size, to);
    case MSGPACK_OBJECT_ARRAY:
        return copy_array(arena, &from->via.array, to);
    case MSGPACK_OBJECT_MAP:
        return copy_map(arena, &from->via.map, to);
    default:
        return true;
    }
}

const tk_value *result_keep(struct result *result, const msgpack_object *value)
{
    tk_value *copy = ARENA_NEW(&result->arena, tk_value, 1);
    return copy && copy_value(&result->arena, value, copy) ? copy : NULL;
}

bool result_copy(struct result *result, const msgpack_object *map, struct failure *failure)
{
    result->root = result_keep(result, map);
    return result->root || failure_no_memory(failure);
}

static bool lies_in_room(const struct wire_tensor *tensor, const struct room *room)
{
    uint64_t start = tensor->offset - room->offset;
    return room->data && tensor->id == room->id && tensor->offset >= room->offset &&
           start % TENSOR_ALIGNMENT == 0 && start <= room->size &&
           tensor->size <= room->size - start;
}

/* Returns what is wrong with the tensor's place, or NULL. */
static const char *locate_data(struct wire_tensor *tensor, const tk_value *copy,
                               const struct room *room)
{
    switch (tensor->place) {
    case TENSOR_INLINE:
        tensor->data = tk_bytes(tk_get(copy, "data"));
        return tensor->data ? NULL : "it has two keys named data";
    case TENSOR_SHARED:
        if (!lies_in_room(tensor, room))
            return "it is outside the shared memory that was offered";
        tensor->data = room->data + (tensor->offset - room->offset);
        return NULL;
    case TENSOR_RESIDENT:
        return NULL;
    default:
        return "its data is not a bin";
    }
}

bool result_find_outputs(struct result *result, const msgpack_object *map, const struct room *room,
                         uint64_t connection, struct failure *failure)
{
    const msgpack_object *outputs = value_get(map, "outputs");
    const tk_value *copies = tk_get(result->root, "outputs");
    bool named = tk_kind_of(copies) == TK_KIND_MAP;
    if (!named && tk_kind_of(copies) != TK_KIND_ARRAY)
        return failure_set(failure, TK_BAD_REPLY, "the daemon's reply has no outputs");
    result->outputs = ARENA_NEW(&result->arena, tk_tensor, copies->length);
    if (!result->outputs)
        return failure_no_memory(failure);

    for (size_t i = 0; i < copies->length; i++) {
        tk_tensor *output = &result->outputs[i];
        *output = (tk_tensor){.name = named ? tk_key_at(copies, i) : "", .connection = connection};
        struct tensor_fault fault;
        const char *problem = fault.message;
        if (!output->name)
            problem = "its name is not a string";
        else if (tensor_decode(named ? &outputs->via.map.ptr[i].val : &outputs->via.array.ptr[i],
                               &output->wire, &fault))
            problem = locate_data(&output->wire, tk_at(copies, i), room);
        if (problem)
            return failure_set(failure, TK_BAD_REPLY, "output %zu in the daemon's reply: %s", i,
                               problem);
    }
    result->output_count = copies->length;
    return true;
}

void result_free(struct result *result)
{
    arena_free(&result->arena);
    *result = (struct result){0};
}

const char *tk_tensor_name(const tk_tensor *tensor)
{
    return tensor ? tensor->name : "";
}

tk_dtype tk_tensor_dtype(const tk_tensor *tensor)
{
    return tensor ? (tk_dtype)tensor->wire.dtype : TK_FLOAT32;
}

int tk_tensor_rank(const tk_tensor *tensor)
{
    return tensor ? tensor->wire.rank : 0;
}

const int64_t *tk_tensor_shape(const tk_tensor *tensor)
{
    return tensor ? tensor->wire.shape : NULL;
}

size_t tk_tensor_count(const tk_tensor *tensor)
{
    return tensor ? wire_tensor_count(&tensor->wire) : 0;
}

size_t tk_tensor_bytes(const tk_tensor *tensor)
{
    return tensor ? tensor->wire.size : 0;
}

const void *tk_tensor_data(const tk_tensor *tensor)
{
    return tensor ? tensor->wire.data : NULL;
}

tk_kind tk_kind_of(const tk_value *value)
{
    return value ? value->kind : TK_KIND_NIL;
}

size_t tk_length(const tk_value *value)
{
    return value ? value->length : 0;
}

const tk_value *tk_get(const tk_value *map, const char *key)
{
    if (tk_kind_of(map) != TK_KIND_MAP || !key)
        return NULL;
    size_t length = strlen(key);
    for (size_t i = 0; i < map->length; i++) {
        const tk_value *name = &map->items[2 * i];
        if (name->kind == TK_KIND_STRING && name->length == length &&
            memcmp(name->bytes, key, length) == 0)
            return tk_at(map, i);
    }
    return NULL;
}

const tk_value *tk_at(const tk_value *container, size_t index)
{
    tk_kind kind = tk_kind_of(container);
    if ((kind != TK_KIND_ARRAY && kind != TK_KIND_MAP) || index >= container->length)
        return NULL;
    const tk_value *item = &container->items[kind == TK_KIND_MAP ? 2 * index + 1 : index];
    return item->kind == TK_KIND_NIL ? NULL : item;
}

const char *tk_key_at(const tk_value *map, size_t index)
{
    bool present = tk_kind_of(map) == TK_KIND_MAP && index < map->length;
    return present ? tk_string(&map->items[2 * index]) : NULL;
}

bool tk_bool(const tk_value *value)
{
    return tk_kind_of(value) == TK_KIND_BOOL && value->boolean;
}

int64_t tk_int(const tk_value *value)
{
    return tk_kind_of(value) == TK_KIND_INT ? value->integer : 0;
}

double tk_float(const tk_value *value)
{
    return tk_kind_of(value) == TK_KIND_INT || tk_kind_of(value) == TK_KIND_FLOAT ? value->real : 0;
}

const char *tk_string(const tk_value *value)
{
    return tk_kind_of(value) == TK_KIND_STRING ? value->bytes : NULL;
}

const void *tk_bytes(const tk_value *value)
{
    return tk_kind_of(value) == TK_KIND_BYTES ? value->bytes : NULL;
}
