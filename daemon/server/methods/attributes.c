#include "server/methods/attributes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/run/inputs.h"
#include "server/wire/arguments.h"

enum {
    MAX_ATTRIBUTES = 256
};

/* An attribute's items as one sequence, whether it is one value, a list or a list of rows. */
struct items {
    const msgpack_object *values;
    size_t count, row_length;
};

static const msgpack_object *item_at(const struct items *items, size_t i)
{
    if (items->row_length == 0)
        return &items->values[i];
    return &items->values[i / items->row_length].via.array.ptr[i % items->row_length];
}

static bool find_items(const msgpack_object *value, struct items *items, struct error *error)
{
    *items = (struct items){value, 1};
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return true;
    *items = (struct items){value->via.array.ptr, value->via.array.size};
    if (items->count == 0 || items->values[0].type != MSGPACK_OBJECT_ARRAY)
        return true;
    items->row_length = items->values[0].via.array.size;
    for (size_t i = 0; i < items->count; i++) {
        const msgpack_object *row = &items->values[i];
        if (row->type != MSGPACK_OBJECT_ARRAY || row->via.array.size != items->row_length ||
            items->row_length == 0)
            return error_set(error, STATUS_INVALID_ARGUMENT,
                             "its rows must be arrays of one length above 0, and row %zu is not",
                             i);
    }
    items->count *= items->row_length;
    return true;
}

static enum attribute_kind kind_of(const struct items *items)
{
    if (items->count > 0 && item_at(items, 0)->type == MSGPACK_OBJECT_STR)
        return ATTRIBUTE_STRING;
    for (size_t i = 0; i < items->count; i++) {
        msgpack_object_type type = item_at(items, i)->type;
        if (type == MSGPACK_OBJECT_FLOAT32 || type == MSGPACK_OBJECT_FLOAT64)
            return ATTRIBUTE_FLOAT;
    }
    return ATTRIBUTE_INT;
}

static bool read_int(const msgpack_object *item, int64_t *result, struct error *error)
{
    if (item->type == MSGPACK_OBJECT_BOOLEAN) {
        *result = item->via.boolean;
        return true;
    }
    if (value_to_int(item, result))
        return true;
    if (item->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        return error_set(error, STATUS_TOO_LARGE, "%" PRIu64 " does not fit int64", item->via.u64);
    return argument_refuse(item, "a value", "a number", error);
}

static bool read_numbers(struct graph *graph, const struct items *items,
                         struct attribute *attribute, struct error *error)
{
    _Static_assert(sizeof(int64_t) == sizeof(double), "one allocation serves either");
    void *numbers = arena_alloc(&graph->arena, items->count, sizeof(int64_t));
    if (!numbers)
        return error_no_memory(error);
    for (size_t i = 0; i < items->count; i++) {
        const msgpack_object *item = item_at(items, i);
        if (attribute->kind == ATTRIBUTE_INT) {
            if (!read_int(item, (int64_t *)numbers + i, error))
                return false;
        } else if (!value_to_float(item, (double *)numbers + i)) {
            return argument_refuse(item, "a value", "a number", error);
        }
    }
    if (attribute->kind == ATTRIBUTE_INT)
        attribute->ints = numbers;
    else
        attribute->floats = numbers;
    hash_add(&graph->hash, numbers, items->count * sizeof(int64_t));
    return true;
}

static bool read_strings(struct graph *graph, const struct items *items,
                         struct attribute *attribute, struct error *error)
{
    const char **strings = ARENA_NEW(&graph->arena, const char *, items->count);
    if (!strings)
        return error_no_memory(error);
    for (size_t i = 0; i < items->count; i++) {
        strings[i] = argument_string(item_at(items, i), "a value", &graph->arena, error);
        if (!strings[i])
            return false;
        hash_add_string(&graph->hash, strings[i]);
    }
    attribute->strings = strings;
    return true;
}

static bool read_tensor(struct graph_run *run, const msgpack_object *value,
                        struct attribute *attribute, struct error *error)
{
    struct graph *graph = run->graph;
    struct tensor *tensor = ARENA_NEW(&graph->arena, struct tensor, 1);
    if (!tensor)
        return error_no_memory(error);
    if (!run_read_literal(run, value, tensor, error))
        return false;
    /* A cached plan may hold the graph after the message has gone. */
    tensor->data = arena_copy(&graph->arena, tensor->data, tensor_bytes(tensor), 1);
    if (!tensor->data)
        return error_no_memory(error);
    hash_add_int(&graph->hash, tensor->dtype);
    hash_add(&graph->hash, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    hash_add(&graph->hash, tensor->data, tensor_bytes(tensor));
    attribute->tensor = tensor;
    return true;
}

static bool read_value(struct graph_run *run, const msgpack_object *value,
                       struct attribute *attribute, struct error *error)
{
    struct items items;
    if (!find_items(value, &items, error))
        return false;
    attribute->kind = value->type == MSGPACK_OBJECT_MAP ? ATTRIBUTE_TENSOR : kind_of(&items);
    attribute->is_list = value->type == MSGPACK_OBJECT_ARRAY;
    attribute->count = (int)items.count;
    attribute->row_length = (int)items.row_length;
    int form[] = {(int)attribute->kind, attribute->is_list, attribute->count,
                  attribute->row_length};
    hash_add_string(&run->graph->hash, attribute->name);
    hash_add(&run->graph->hash, form, sizeof form);
    if (attribute->kind == ATTRIBUTE_TENSOR)
        return read_tensor(run, value, attribute, error);
    if (attribute->kind == ATTRIBUTE_STRING)
        return read_strings(run->graph, &items, attribute, error);
    return read_numbers(run->graph, &items, attribute, error);
}

struct attribute_entry {
    const char *name;
    const msgpack_object *value;
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct attribute_entry *)a)->name,
                  ((const struct attribute_entry *)b)->name);
}

/* Sorted, so that the order in which a client writes them does not change the hash. */
static bool sort_entries(const msgpack_object_map *map, struct attribute_entry *entries,
                         struct arena *arena, struct error *error)
{
    for (uint32_t i = 0; i < map->size; i++) {
        entries[i].value = &map->ptr[i].val;
        entries[i].name = argument_string(&map->ptr[i].key, "an attribute's name", arena, error);
        if (!entries[i].name)
            return false;
    }
    qsort(entries, map->size, sizeof *entries, by_name);
    for (uint32_t i = 1; i < map->size; i++)
        if (by_name(&entries[i - 1], &entries[i]) == 0)
            return error_set(error, STATUS_INVALID_ARGUMENT, "attribute \"%s\" is repeated",
                             entries[i].name);
    return true;
}

bool attributes_read(struct graph_run *run, const msgpack_object *map, struct node *node,
                     struct error *error)
{
    if (!map)
        return true;
    if (!argument_map(map, "attrs", error))
        return false;
    uint32_t count = map->via.map.size;
    if (count > MAX_ATTRIBUTES)
        return error_set(error, STATUS_TOO_LARGE, "attrs has %" PRIu32 " keys, and the limit is %d",
                         count, MAX_ATTRIBUTES);
    struct attribute_entry entries[MAX_ATTRIBUTES];
    struct attribute *attributes = ARENA_NEW(&run->graph->arena, struct attribute, count);
    if (!attributes)
        return error_no_memory(error);
    if (!sort_entries(&map->via.map, entries, &run->graph->arena, error))
        return false;
    node->attributes = attributes;
    for (const struct attribute_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->value->type == MSGPACK_OBJECT_NIL)
            continue;
        struct attribute *attribute = &attributes[node->attribute_count++];
        attribute->name = entry->name;
        if (!read_value(run, entry->value, attribute, error))
            return error_wrap(error, "attribute \"%s\"", entry->name);
    }
    return true;
}
