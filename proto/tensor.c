#include "proto/tensor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/encoding.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor data is used as it travels");

size_t wire_tensor_count(const struct wire_tensor *tensor)
{
    size_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

void pack_tensor(struct packer *packer, const struct wire_tensor *tensor)
{
    pack_map(packer, tensor->place == TENSOR_SHARED || tensor->donate ? 4 : 3);
    pack_string_entry(packer, "dtype", dtype_name(tensor->dtype));
    pack_string(packer, "shape");
    pack_array(packer, (size_t)tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        pack_int(packer, tensor->shape[i]);
    if (tensor->place == TENSOR_SHARED) {
        pack_uint_entry(packer, "shm", tensor->id);
        pack_uint_entry(packer, "offset", tensor->offset);
    } else if (tensor->place == TENSOR_RESIDENT) {
        pack_uint_entry(packer, "resident", tensor->id);
        if (tensor->donate)
            pack_bool_entry(packer, "donate", true);
    } else {
        pack_string(packer, "data");
        pack_borrowed_bin(packer, tensor->data, tensor->size);
    }
}

__attribute__((format(printf, 2, 3))) static bool refuse(struct tensor_fault *fault,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    fault->code = STATUS_INVALID_ARGUMENT;
    return false;
}

static bool refuse_size(struct tensor_fault *fault, const char *message)
{
    refuse(fault, "%s", message);
    fault->code = STATUS_TOO_LARGE;
    return false;
}

static bool decode_shape(const msgpack_object *shape, struct wire_tensor *tensor,
                         struct tensor_fault *fault)
{
    if (!value_is(shape, MSGPACK_OBJECT_ARRAY))
        return refuse(fault, "shape must be an array, not %s", value_quote(shape).text);
    if (shape->via.array.size > MAX_RANK)
        return refuse(fault, "shape has %" PRIu32 " dimensions, and the most is %d",
                      shape->via.array.size, MAX_RANK);
    tensor->rank = (int)shape->via.array.size;
    tensor->size = dtype_size(tensor->dtype);
    for (int i = 0; i < tensor->rank; i++) {
        const msgpack_object *item = &shape->via.array.ptr[i];
        uint64_t dim;
        if (!value_to_uint(item, &dim))
            return refuse(fault, "dimension %d of shape must be an integer of 0 or more, not %s", i,
                          value_quote(item).text);
        if (dim > INT64_MAX || __builtin_mul_overflow(tensor->size, dim, &tensor->size))
            return refuse_size(fault, "shape has more elements than memory could hold");
        tensor->shape[i] = (int64_t)dim;
    }
    tensor->size = dtype_bytes(tensor->dtype, wire_tensor_count(tensor));
    return true;
}

static bool decode_data(const msgpack_object *data, struct wire_tensor *tensor,
                        struct tensor_fault *fault)
{
    size_t count = wire_tensor_count(tensor);
    if (data->type == MSGPACK_OBJECT_BIN) {
        tensor->place = TENSOR_INLINE;
        tensor->data = data->via.bin.ptr;
        return data->via.bin.size == tensor->size ||
               refuse(fault, "data has %" PRIu32 " bytes, but the shape's %zu %s values take %zu",
                      data->via.bin.size, count, dtype_name(tensor->dtype), tensor->size);
    }
    if (data->type == MSGPACK_OBJECT_ARRAY) {
        tensor->place = TENSOR_LISTED;
        tensor->values = data->via.array.ptr;
        return data->via.array.size == count ||
               refuse(fault, "data has %" PRIu32 " values, but the shape holds %zu",
                      data->via.array.size, count);
    }
    return refuse(fault, "data must be a bin or a flat array, not %s", value_quote(data).text);
}

static bool decode_number(const msgpack_object *value, const char *key, uint64_t *number,
                          struct tensor_fault *fault)
{
    return value_to_uint(value, number) ||
           refuse(fault, "%s must be an integer of 0 or more, not %s", key,
                  value_quote(value).text);
}

static bool decode_place(const msgpack_object *value, struct wire_tensor *tensor,
                         struct tensor_fault *fault)
{
    const msgpack_object *data = value_get(value, "data");
    const msgpack_object *shm = value_get(value, "shm");
    const msgpack_object *offset = value_get(value, "offset");
    const msgpack_object *resident = value_get(value, "resident");
    if (!!data + !!shm + !!resident != 1)
        return refuse(fault, "a tensor needs exactly one of data, shm and resident");
    if (offset && !shm)
        return refuse(fault, "offset is only for a tensor in shared memory");
    if (data)
        return decode_data(data, tensor, fault);
    tensor->place = shm ? TENSOR_SHARED : TENSOR_RESIDENT;
    if (resident)
        return decode_number(resident, "resident", &tensor->id, fault);
    return decode_number(shm, "shm", &tensor->id, fault) &&
           (!offset || decode_number(offset, "offset", &tensor->offset, fault));
}

bool tensor_decode(const msgpack_object *value, struct wire_tensor *tensor,
                   struct tensor_fault *fault)
{
    *tensor = (struct wire_tensor){0};
    if (!value_is(value, MSGPACK_OBJECT_MAP))
        return refuse(fault, "a tensor is a map of dtype, shape and data, not %s",
                      value_quote(value).text);
    const msgpack_object *dtype = value_get(value, "dtype");
    if (!value_is(dtype, MSGPACK_OBJECT_STR) ||
        !dtype_parse(dtype->via.str.ptr, dtype->via.str.size, &tensor->dtype))
        return refuse(fault,
                      "dtype must be float16, float32, float64, int8 to int64, uint8 to uint64, "
                      "bool, or a narrow type of ONNX's such as bfloat16 or int4, not %s",
                      value_quote(dtype).text);
    return decode_shape(value_get(value, "shape"), tensor, fault) &&
           decode_place(value, tensor, fault);
}

static bool convert_float(const msgpack_object *value, enum dtype dtype, uint64_t *bits)
{
    double real;
    if (!value_to_float(value, &real))
        return false;
    *bits = float_to_bits(dtype, real);
    return float_fits(dtype, real);
}

/* Takes whole floats too: JavaScript's encoders write large integers as floats. */
static bool read_whole_number(const msgpack_object *value, bool *negative, uint64_t *bits)
{
    int64_t integer;
    double real;
    *negative = false;
    if (value_to_uint(value, bits))
        return true;
    if (!value_to_int(value, &integer)) {
        if (!value_to_float(value, &real) || !(real >= -0x1p63 && real < 0x1p63))
            return false;
        integer = (int64_t)real;
        if ((double)integer != real)
            return false;
    }
    *negative = integer < 0;
    *bits = (uint64_t)integer;
    return true;
}

static bool convert_integer(const msgpack_object *value, enum dtype dtype, uint64_t *bits)
{
    bool negative = false;
    if (dtype == DTYPE_BOOL && value->type == MSGPACK_OBJECT_BOOLEAN)
        *bits = value->via.boolean;
    else if (!read_whole_number(value, &negative, bits))
        return false;
    uint64_t largest = dtype == DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - dtype_bits(dtype));
    if (dtype_is_signed(dtype))
        return (negative ? ~*bits : *bits) <= largest / 2;
    return !negative && *bits <= largest;
}

bool tensor_convert_values(const struct wire_tensor *tensor, void *data, struct tensor_fault *fault)
{
    if (tensor->size > 0) /* Elements may not fill the last byte. */
        ((char *)data)[tensor->size - 1] = 0;
    for (size_t i = 0, count = wire_tensor_count(tensor); i < count; i++) {
        const msgpack_object *value = &tensor->values[i];
        uint64_t bits;
        if (dtype_is_float(tensor->dtype) ? !convert_float(value, tensor->dtype, &bits)
                                          : !convert_integer(value, tensor->dtype, &bits))
            return refuse(fault, "data[%zu] is %s, which does not fit %s", i,
                          value_quote(value).text, dtype_name(tensor->dtype));
        bits_store(tensor->dtype, data, i, bits);
    }
    return true;
}
