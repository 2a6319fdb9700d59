#include "onnx/weights.h"

#include <inttypes.h>
#include <string.h>

#include "onnx/external.h"
#include "onnx/onnx.h"
#include "proto/encoding.h"

/* By ONNX's numbers. A type is supported if a dtype has its name. */
static const char *const element_names[] = {
    NULL,
    "float32",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "string",
    "bool",
    "float16",
    "float64",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "bfloat16",
    "float8e4m3fn",
    "float8e4m3fnuz",
    "float8e5m2",
    "float8e5m2fnuz",
    "uint4",
    "int4",
    "float4e2m1",
    "float8e8m0",
    "uint2",
    "int2",
};

bool onnx_dtype(int64_t element_type, enum dtype *dtype, struct error *error)
{
    if (element_type <= 0)
        return error_set(error, STATUS_INVALID_ARGUMENT, "it has no element type");
    if ((size_t)element_type >= COUNT_OF(element_names))
        return error_set(error, STATUS_UNSUPPORTED, "element type %" PRId64 " is not supported",
                         element_type);
    const char *name = element_names[element_type];
    return dtype_parse(name, strlen(name), dtype) ||
           error_set(error, STATUS_UNSUPPORTED, "element type %s is not supported", name);
}

static bool read_shape(const int64_t *dims, size_t rank, struct shape *shape, struct error *error)
{
    if (rank > MAX_RANK)
        return error_set(error, STATUS_UNSUPPORTED, "rank %zu is past the limit of %d", rank,
                         MAX_RANK);
    for (shape->rank = 0; (size_t)shape->rank < rank; shape->rank++)
        shape->dims[shape->rank] = dims[shape->rank];
    return shape_check(shape, error);
}

static bool count_weight(struct loader *loader, const struct tensor *tensor)
{
    loader->weight_bytes += tensor_bytes(tensor);
    return loader->weight_bytes <= loader->source->weight_limit ||
           error_set(loader->error, STATUS_TOO_LARGE,
                     "with %s %s the weights are past this model's limit of %zu bytes",
                     dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
                     loader->source->weight_limit);
}

static bool is_bulky(const struct loader *loader, const struct arena *arena,
                     const struct tensor *tensor)
{
    return arena == &loader->graph->arena && tensor_bytes(tensor) >= SMALLEST_BULK_TENSOR;
}

/* Gives a tensor zeroed data, and returns it. */
static uint8_t *allocate_data(struct loader *loader, struct arena *arena, struct tensor *tensor)
{
    if (!count_weight(loader, tensor))
        return NULL;
    uint8_t *data = is_bulky(loader, arena, tensor) ? bulk_alloc(&loader->graph->bulk, tensor)
                                                    : arena_alloc(arena, tensor_bytes(tensor), 1);
    if (!data)
        error_no_memory(loader->error);
    tensor->data = data;
    return data;
}

static bool check_amount(struct loader *loader, const struct tensor *tensor, size_t found,
                         size_t needed, const char *unit)
{
    return found == needed || invalid_model(loader, "%s %s needs %zu %s, but the file has %zu",
                                            dtype_name(tensor->dtype),
                                            shape_text(&tensor->shape).text, needed, unit, found);
}

static bool read_raw(struct loader *loader, const Onnx__Tensor *proto, struct arena *arena,
                     struct tensor *tensor)
{
    struct raw_data raw = decoded_raw_data(&loader->decoded, proto);
    if (!check_amount(loader, tensor, raw.size, tensor_bytes(tensor), "bytes"))
        return false;
    if (is_bulky(loader, arena, tensor) && tensor->dtype != DTYPE_BOOL) { /* Those get rewritten. */
        tensor->data = raw.bytes;
        return count_weight(loader, tensor) &&
               (bulk_borrow(&loader->graph->bulk, tensor) || error_no_memory(loader->error));
    }
    uint8_t *data = allocate_data(loader, arena, tensor);
    if (data)
        memcpy(data, raw.bytes, raw.size);
    return data;
}

struct list {
    const void *items;
    size_t count, item_size;
};

static struct list list_of(const Onnx__Tensor *proto, enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_FLOAT32:
        return (struct list){proto->floats, proto->n_floats, sizeof(float)};
    case DTYPE_FLOAT64:
        return (struct list){proto->doubles, proto->n_doubles, sizeof(double)};
    case DTYPE_INT64:
        return (struct list){proto->int64s, proto->n_int64s, sizeof(int64_t)};
    case DTYPE_UINT32:
    case DTYPE_UINT64:
        return (struct list){proto->uint64s, proto->n_uint64s, sizeof(uint64_t)};
    default:
        return (struct list){proto->int32s, proto->n_int32s, sizeof(int32_t)};
    }
}

/* A narrow element, a float too, is the low bytes of its item. So is a byte of packed ones. */
static bool read_listed(struct loader *loader, const Onnx__Tensor *proto, struct arena *arena,
                        struct tensor *tensor)
{
    struct list list = list_of(proto, tensor->dtype);
    size_t size = dtype_size(tensor->dtype);
    uint8_t *data;
    if (!check_amount(loader, tensor, list.count, tensor_bytes(tensor) / size, "values") ||
        !(data = allocate_data(loader, arena, tensor)))
        return false;
    for (size_t i = 0; i < list.count; i++)
        memcpy(data + i * size, (const uint8_t *)list.items + i * list.item_size, size);
    return true;
}

static bool read_external(struct loader *loader, const Onnx__Tensor *proto, struct arena *arena,
                          struct tensor *tensor)
{
    struct external_range range;
    size_t size = tensor_bytes(tensor);
    if (!external_range_of(loader, proto, &range) ||
        (range.length > 0 && !check_amount(loader, tensor, range.length, size, "bytes")))
        return false;
    /* The range is checked before memory is taken for it. */
    struct source *source = loader->source;
    uint8_t *data;
    return (source->read(source, range.location, range.offset, size, NULL, loader->error) &&
            (data = allocate_data(loader, arena, tensor)) &&
            source->read(source, range.location, range.offset, size, data, loader->error)) ||
           error_wrap(loader->error, "external data \"%.200s\"", range.location);
}

static bool read_into(struct loader *loader, const Onnx__Tensor *proto, struct arena *arena,
                      struct tensor *tensor)
{
    if (!onnx_dtype(proto->element_type, &tensor->dtype, loader->error) ||
        !read_shape(proto->dims, proto->n_dims, &tensor->shape, loader->error))
        return false;
    if (proto->is_external)
        return read_external(loader, proto, arena, tensor);
    if (proto->has_raw && decoded_raw_data(&loader->decoded, proto).size > 0)
        return read_raw(loader, proto, arena, tensor);
    return read_listed(loader, proto, arena, tensor);
}

static void finish_constant(struct loader *loader, struct constant *constant)
{
    size_t size = tensor_bytes(&constant->tensor);
    uint8_t *data = (uint8_t *)constant->tensor.data;
    for (size_t i = 0; constant->tensor.dtype == DTYPE_BOOL && i < size; i++)
        data[i] = data[i] != 0;
    constant->hash = hash_bytes(data, size);
    hash_add(&loader->graph->hash, &constant->hash, sizeof constant->hash);
}

bool read_dense(struct loader *loader, const Onnx__Tensor *proto, struct constant *constant)
{
    if (!read_into(loader, proto, &loader->graph->arena, &constant->tensor))
        return false;
    finish_constant(loader, constant);
    return true;
}

/* `indices` is one flat position or, with `width` above 1, a coordinate for each axis. */
static bool sparse_position(struct loader *loader, const struct shape *shape,
                            const int64_t *indices, int64_t width, int64_t *position)
{
    *position = 0;
    for (int64_t axis = 0; axis < width; axis++) {
        int64_t size = width == 1 ? shape_count(shape) : shape->dims[axis];
        if (indices[axis] < 0 || indices[axis] >= size)
            return invalid_model(loader, "sparse index %" PRId64 " is outside shape %s",
                                 indices[axis], shape_text(shape).text);
        *position = *position * size + indices[axis];
    }
    return true;
}

static bool scatter_sparse(struct loader *loader, const struct tensor *values,
                           const struct tensor *indices, struct tensor *dense)
{
    int64_t count = shape_count(&values->shape);
    int64_t width = indices->shape.rank == 2 ? dense->shape.rank : 1;
    if (indices->dtype != DTYPE_INT64 || shape_count(&indices->shape) != count * width ||
        (width == 0 && count > 1))
        return invalid_model(loader, "%" PRId64 " sparse values do not go with %s indices %s",
                             count, dtype_name(indices->dtype), shape_text(&indices->shape).text);
    dense->dtype = values->dtype;
    uint8_t *data = allocate_data(loader, &loader->graph->arena, dense);
    for (int64_t i = 0, at; data && i < count; i++) {
        if (!sparse_position(loader, &dense->shape, (const int64_t *)indices->data + i * width,
                             width, &at))
            return false;
        bits_store(dense->dtype, data, (size_t)at,
                   bits_load(dense->dtype, values->data, (size_t)i));
    }
    return data;
}

bool read_sparse(struct loader *loader, const Onnx__SparseTensor *proto, struct constant *constant)
{
    if (!proto->values || !proto->indices)
        return invalid_model(loader, "a sparse tensor needs values and indices");
    struct tensor values = {0}, indices = {0};
    if (!read_shape(proto->dims, proto->n_dims, &constant->tensor.shape, loader->error) ||
        !read_into(loader, proto->values, &loader->scratch, &values) ||
        !read_into(loader, proto->indices, &loader->scratch, &indices) ||
        !scatter_sparse(loader, &values, &indices, &constant->tensor))
        return false;
    finish_constant(loader, constant);
    return true;
}
