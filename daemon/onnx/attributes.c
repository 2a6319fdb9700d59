#include "onnx/attributes.h"

#include <string.h>

#include "onnx/weights.h"

enum {
    ELEMENT_FLOAT32 = 1,
    ELEMENT_INT64 = 7,
    ELEMENT_STRING = 8,
};

/* The oldest files do not state the type. */
static Onnx__Attribute__Type type_of(const Onnx__Attribute *proto)
{
    if (proto->type != ONNX__ATTRIBUTE__TYPE__UNDEFINED)
        return proto->type;
    const size_t present[] = {
        [ONNX__ATTRIBUTE__TYPE__FLOAT] = proto->has_f,
        [ONNX__ATTRIBUTE__TYPE__INT] = proto->has_i,
        [ONNX__ATTRIBUTE__TYPE__STRING] = proto->has_s,
        [ONNX__ATTRIBUTE__TYPE__TENSOR] = proto->tensor != NULL,
        [ONNX__ATTRIBUTE__TYPE__FLOATS] = proto->n_floats,
        [ONNX__ATTRIBUTE__TYPE__STRINGS] = proto->n_strings,
    };
    for (size_t type = 0; type < COUNT_OF(present); type++)
        if (present[type])
            return (Onnx__Attribute__Type)type;
    return ONNX__ATTRIBUTE__TYPE__INTS;
}

static bool read_ints(struct loader *loader, const int64_t *items, size_t count, bool is_list,
                      struct attribute *result)
{
    *result = (struct attribute){.kind = ATTRIBUTE_INT, is_list, (int)count};
    result->ints = arena_copy(&loader->graph->arena, items, count, sizeof *items);
    return result->ints || error_no_memory(loader->error);
}

static bool read_floats(struct loader *loader, const float *items, size_t count, bool is_list,
                        struct attribute *result)
{
    double *floats = graph_alloc(loader, count, sizeof *floats);
    *result = (struct attribute){.kind = ATTRIBUTE_FLOAT, is_list, (int)count, .floats = floats};
    for (size_t i = 0; floats && i < count; i++)
        floats[i] = items[i];
    return floats;
}

static bool read_strings(struct loader *loader, const ProtobufCBinaryData *items, size_t count,
                         bool is_list, struct attribute *result)
{
    const char **strings = graph_alloc(loader, count, sizeof *strings);
    *result = (struct attribute){.kind = ATTRIBUTE_STRING, is_list, (int)count, .strings = strings};
    for (size_t i = 0; strings && i < count; i++)
        if (!(strings[i] = graph_string(loader, items[i].data, items[i].len)))
            return false;
    return strings;
}

static bool read_tensor(struct loader *loader, const Onnx__Attribute *proto,
                        struct attribute *result)
{
    struct constant *constant = graph_alloc(loader, 1, sizeof *constant);
    if (!constant)
        return false;
    *result = (struct attribute){.kind = ATTRIBUTE_TENSOR, .count = 1, .tensor = &constant->tensor};
    return read_constant(loader, proto, constant);
}

static bool refuse_type(struct loader *loader, Onnx__Attribute__Type type)
{
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&onnx__attribute__type__descriptor, (int)type);
    if (!known || type == ONNX__ATTRIBUTE__TYPE__GRAPH)
        return invalid_model(loader, "it holds no value of its type, %d", (int)type);
    return error_set(loader->error, STATUS_UNSUPPORTED, "attributes of type %s are not supported",
                     known->name);
}

bool read_attribute(struct loader *loader, const Onnx__Attribute *proto, struct attribute *result)
{
    switch (type_of(proto)) {
    case ONNX__ATTRIBUTE__TYPE__INT:
        return read_ints(loader, &proto->i, 1, false, result);
    case ONNX__ATTRIBUTE__TYPE__INTS:
        return read_ints(loader, proto->ints, proto->n_ints, true, result);
    case ONNX__ATTRIBUTE__TYPE__FLOAT:
        return read_floats(loader, &proto->f, 1, false, result);
    case ONNX__ATTRIBUTE__TYPE__FLOATS:
        return read_floats(loader, proto->floats, proto->n_floats, true, result);
    case ONNX__ATTRIBUTE__TYPE__STRING:
        return read_strings(loader, &proto->s, 1, false, result);
    case ONNX__ATTRIBUTE__TYPE__STRINGS:
        return read_strings(loader, proto->strings, proto->n_strings, true, result);
    case ONNX__ATTRIBUTE__TYPE__TENSOR:
    case ONNX__ATTRIBUTE__TYPE__SPARSE_TENSOR:
        return read_tensor(loader, proto, result);
    case ONNX__ATTRIBUTE__TYPE__TYPE_PROTO: /* Optional's, which needs to know nothing of it. */
        return read_ints(loader, &proto->i, 0, true, result);
    default:
        return refuse_type(loader, proto->type);
    }
}

bool read_constant(struct loader *loader, const Onnx__Attribute *proto, struct constant *constant)
{
    if (proto->tensor)
        return read_dense(loader, proto->tensor, constant);
    if (proto->sparse_tensor)
        return read_sparse(loader, proto->sparse_tensor, constant);

    /* Numbers and lists of them are read as the tensors that they stand for. */
    Onnx__Attribute__Type type = type_of(proto);
    bool is_list = type == ONNX__ATTRIBUTE__TYPE__FLOATS || type == ONNX__ATTRIBUTE__TYPE__INTS;
    float f = proto->f;
    int64_t i = proto->i, length = 0;
    Onnx__Tensor tensor = {.n_dims = is_list, .dims = &length};
    switch (type) {
    case ONNX__ATTRIBUTE__TYPE__FLOAT:
    case ONNX__ATTRIBUTE__TYPE__FLOATS:
        tensor.element_type = ELEMENT_FLOAT32;
        tensor.floats = is_list ? proto->floats : &f;
        tensor.n_floats = is_list ? proto->n_floats : 1;
        break;
    case ONNX__ATTRIBUTE__TYPE__INT:
    case ONNX__ATTRIBUTE__TYPE__INTS:
        tensor.element_type = ELEMENT_INT64;
        tensor.int64s = is_list ? proto->ints : &i;
        tensor.n_int64s = is_list ? proto->n_ints : 1;
        break;
    case ONNX__ATTRIBUTE__TYPE__STRING:
    case ONNX__ATTRIBUTE__TYPE__STRINGS:
        tensor.element_type = ELEMENT_STRING;
        break;
    default:
        return invalid_model(loader, "attribute \"%s\" holds no tensor", proto->name);
    }
    length = (int64_t)(tensor.n_floats + tensor.n_int64s);
    return read_dense(loader, &tensor, constant);
}
