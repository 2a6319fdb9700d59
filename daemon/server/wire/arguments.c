#include "server/wire/arguments.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/nearest.h"

bool argument_refuse(const msgpack_object *value, const char *what, const char *expected,
                     struct error *error)
{
    if (!value)
        return error_set(error, STATUS_INVALID_ARGUMENT, "%s is missing: it must be %s", what,
                         expected);
    return error_set(error, STATUS_INVALID_ARGUMENT, "%s must be %s, not %s", what, expected,
                     value_quote(value).text);
}

static bool refuse_key(const msgpack_object *key, const char *const *known, const char *noun,
                       struct error *error)
{
    char list[256] = "none";
    for (size_t i = 0, length = 0; known[i] && length < sizeof list; i++)
        length +=
            (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", known[i]);
    error_set(error, STATUS_INVALID_ARGUMENT, "unknown %s %s (known: %s)", noun,
              value_quote(key).text, list);
    if (key->type != MSGPACK_OBJECT_STR)
        return false;
    struct nearest nearest = nearest_to(key->via.str.ptr, key->via.str.size);
    for (size_t i = 0; known[i]; i++)
        nearest_offer(&nearest, known[i]);
    return nearest_suggest(&nearest, "", error);
}

bool argument_check_keys(const msgpack_object *map, const char *const *known, const char *noun,
                         struct error *error)
{
    uint64_t seen = 0;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        size_t index = 0;
        while (known[index] && !value_equals(&entry->key, known[index]))
            index++;
        if (!known[index] && entry->val.type == MSGPACK_OBJECT_NIL)
            continue;
        if (!known[index])
            return refuse_key(&entry->key, known, noun, error);
        if (seen >> index & 1U)
            return error_set(error, STATUS_INVALID_ARGUMENT, "%s \"%s\" is repeated", noun,
                             known[index]);
        seen |= UINT64_C(1) << index;
    }
    return true;
}

bool argument_map(const msgpack_object *value, const char *what, struct error *error)
{
    return value_is(value, MSGPACK_OBJECT_MAP) || argument_refuse(value, what, "a map", error);
}

bool argument_array(const msgpack_object *value, const char *what, struct error *error)
{
    return value_is(value, MSGPACK_OBJECT_ARRAY) || argument_refuse(value, what, "an array", error);
}

bool argument_flag(const msgpack_object *value, const char *what, bool *result, struct error *error)
{
    if (value && value->type != MSGPACK_OBJECT_BOOLEAN)
        return argument_refuse(value, what, "true or false", error);
    *result = value && value->via.boolean;
    return true;
}

bool argument_uint(const msgpack_object *value, const char *what, uint64_t least, uint64_t most,
                   uint64_t *result, struct error *error)
{
    if (value_to_uint(value, result) && *result >= least && *result <= most)
        return true;
    char expected[64];
    snprintf(expected, sizeof expected, "an integer from %" PRIu64 " to %" PRIu64, least, most);
    return argument_refuse(value, what, expected, error);
}

char *argument_string(const msgpack_object *value, const char *what, struct arena *arena,
                      struct error *error)
{
    if (!value_is(value, MSGPACK_OBJECT_STR)) {
        argument_refuse(value, what, "a string", error);
        return NULL;
    }
    char *text = arena_string(arena, value->via.str.ptr, value->via.str.size);
    if (!text) {
        error_no_memory(error);
    } else if (strlen(text) != value->via.str.size) {
        error_set(error, STATUS_INVALID_ARGUMENT, "%s has a NUL character in it", what);
        return NULL;
    }
    return text;
}
