/* Changes one value, at any depth, in the first of a series of MessagePack messages. */
#include <math.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "proto/frame.h"
#include "proto/util/macros.h"
#include "proto/value.h"

enum {
    MOST_VALUES = 4096
};

struct values {
    msgpack_object *items[MOST_VALUES];
    size_t count;
};

static void list_values(msgpack_object *value, struct values *values)
{
    values->items[values->count++] = value;
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_ARRAY && i < value->via.array.size; i++)
        list_values(&value->via.array.ptr[i], values);
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_MAP && i < value->via.map.size; i++)
        list_values(&value->via.map.ptr[i].val, values);
}

static void resize_array(msgpack_object_array *array, msgpack_zone *zone, unsigned *seed)
{
    if (array->size == 0 || fuzz_pick(seed, 2)) {
        array->size -= array->size > 0;
        return;
    }
    msgpack_object *items = msgpack_zone_malloc(zone, (array->size + 1) * sizeof *items);
    memcpy(items, array->ptr, array->size * sizeof *items);
    items[array->size] = items[fuzz_pick(seed, array->size)];
    *array = (msgpack_object_array){array->size + 1, items};
}

static void change_value(msgpack_object *value, msgpack_zone *zone, unsigned *seed)
{
    static const double floats[] = {0, -1, 0.5, 1e-30, 1e9, 1e30, 1e300, INFINITY, NAN};
    static const char *const dtypes[] = {"float16", "float32", "float64", "int8", "uint8",
                                         "int32",   "int64",   "uint64",  "bool"};
    if (fuzz_pick(seed, 16) == 0) {
        value->type = MSGPACK_OBJECT_NIL;
    } else if (value->type == MSGPACK_OBJECT_ARRAY) {
        resize_array(&value->via.array, zone, seed);
    } else if (value->type == MSGPACK_OBJECT_STR) {
        const char *dtype = dtypes[fuzz_pick(seed, COUNT_OF(dtypes))];
        value->via.str = (msgpack_object_str){(uint32_t)strlen(dtype), dtype};
    } else if (value->type == MSGPACK_OBJECT_FLOAT64) {
        value->via.f64 = floats[fuzz_pick(seed, COUNT_OF(floats))];
    } else {
        value->via.i64 = fuzz_integer(seed, value->via.i64);
        value->type =
            value->via.i64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER;
    }
}

size_t mutate_msgpack(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    struct frame frame = {0};
    struct frame_limits limits = {size, MOST_VALUES - 1};
    if (fuzz_pick(&seed, 4) == 0 || frame_scan(&frame, data, size, &limits) != FRAME_COMPLETE)
        return LLVMFuzzerMutate(data, size, most);
    msgpack_unpacked message;
    ENSURE(value_unpack((const char *)data, frame.size, &message));
    struct values values = {.count = 0};
    list_values(&message.data, &values);
    /* The envelope comes first, and is mostly left alone. */
    size_t one = fuzz_pick(&seed, values.count), other = fuzz_pick(&seed, values.count);
    change_value(values.items[MAX(one, other)], message.zone, &seed);

    msgpack_sbuffer changed = {0};
    msgpack_pack_object(&(msgpack_packer){&changed, msgpack_sbuffer_write}, message.data);
    msgpack_sbuffer_write(&changed, (const char *)data + frame.size, size - frame.size);
    size = MIN(changed.size, most);
    memcpy(data, changed.data, size);
    msgpack_sbuffer_destroy(&changed);
    msgpack_unpacked_destroy(&message);
    return size;
}
