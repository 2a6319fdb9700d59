#include "support/onnx/model.h"

#include "support/suite.h"

enum {
    IR_VERSION = 10,
    /* An attribute's type is the number of the field that holds it, less this. */
    ATTR_TYPE_OFFSET = 1,
};

int model_element_type(enum dtype dtype)
{
    static const int types[DTYPE_COUNT] = {
        [DTYPE_FLOAT32] = 1,
        [DTYPE_UINT8] = 2,
        [DTYPE_INT8] = 3,
        [DTYPE_UINT16] = 4,
        [DTYPE_INT16] = 5,
        [DTYPE_INT32] = 6,
        [DTYPE_INT64] = 7,
        [DTYPE_BOOL] = 9,
        [DTYPE_FLOAT16] = 10,
        [DTYPE_FLOAT64] = 11,
        [DTYPE_UINT32] = 12,
        [DTYPE_UINT64] = 13,
        [DTYPE_BFLOAT16] = 16,
        [DTYPE_FLOAT8E4M3FN] = 17,
        [DTYPE_FLOAT8E4M3FNUZ] = 18,
        [DTYPE_FLOAT8E5M2] = 19,
        [DTYPE_FLOAT8E5M2FNUZ] = 20,
        [DTYPE_FLOAT8E8M0] = 24,
        [DTYPE_FLOAT4E2M1] = 23,
        [DTYPE_INT4] = 22,
        [DTYPE_UINT4] = 21,
        [DTYPE_INT2] = 26,
        [DTYPE_UINT2] = 25,
    };
    return types[dtype];
}

struct pb *model_value_info(const char *name, int element_type, const char *shape)
{
    struct pb *info = pb_new();
    pb_string(info, INFO_NAME, name);
    struct pb *type = pb_child(pb_child(info, INFO_TYPE, pb_new()), TYPE_TENSOR, pb_new());
    pb_int(type, TENSOR_TYPE_ELEMENT, element_type);
    if (!shape)
        return info;
    struct pb *dims = pb_child(type, TENSOR_TYPE_SHAPE, pb_new());
    msgpack_object_array sizes = value_parse(shape).via.array;
    for (uint32_t i = 0; i < sizes.size; i++) {
        struct pb *dim = pb_child(dims, SHAPE_DIM, pb_new());
        if (sizes.ptr[i].type == MSGPACK_OBJECT_STR)
            pb_string(dim, DIM_NAME, value_string(sizes.ptr[i], ""));
        else if (sizes.ptr[i].type != MSGPACK_OBJECT_NIL)
            pb_int(dim, DIM_SIZE, value_integer(sizes.ptr[i], ""));
    }
    return info;
}

void model_add_input(struct pb *graph, const char *name, enum dtype dtype, const char *shape)
{
    pb_child(graph, GRAPH_INPUT, model_value_info(name, model_element_type(dtype), shape));
}

void model_add_output(struct pb *graph, const char *name, enum dtype dtype, const char *shape)
{
    pb_child(graph, GRAPH_OUTPUT, model_value_info(name, model_element_type(dtype), shape));
}

struct pb *model_tensor(const char *name, struct tensor tensor)
{
    struct pb *message = pb_new();
    pb_string(message, TENSOR_NAME, name);
    pb_int(message, TENSOR_TYPE, model_element_type(tensor.dtype));
    for (int i = 0; i < tensor.shape.rank; i++)
        pb_int(message, TENSOR_DIMS, tensor.shape.dims[i]);
    if (tensor.data)
        pb_bytes(message, TENSOR_RAW, tensor.data, tensor_bytes(&tensor));
    return message;
}

void model_add_weight(struct pb *graph, const char *name, struct tensor tensor)
{
    pb_child(graph, GRAPH_INITIALIZER, model_tensor(name, tensor));
}

/* A list is of floats if any item is one. */
static int attribute_field(const msgpack_object *items, uint32_t count, bool is_list)
{
    for (uint32_t i = 0; i < count; i++) {
        if (items[i].type == MSGPACK_OBJECT_MAP)
            return ATTR_TENSOR;
        if (items[i].type == MSGPACK_OBJECT_STR)
            return is_list ? ATTR_STRINGS : ATTR_STRING;
        if (items[i].type == MSGPACK_OBJECT_FLOAT64)
            return is_list ? ATTR_FLOATS : ATTR_FLOAT;
    }
    return is_list ? ATTR_INTS : ATTR_INT;
}

static struct pb *new_attribute(const char *name, int field)
{
    struct pb *attribute = pb_new();
    pb_string(attribute, ATTR_NAME, name);
    pb_int(attribute, ATTR_TYPE, field - ATTR_TYPE_OFFSET);
    return attribute;
}

struct pb *model_attribute(const char *name, msgpack_object value)
{
    bool is_list = value.type == MSGPACK_OBJECT_ARRAY;
    msgpack_object_array items = is_list ? value.via.array : (msgpack_object_array){1, &value};
    int field = attribute_field(items.ptr, items.size, is_list);
    struct pb *attribute = new_attribute(name, field);
    for (uint32_t i = 0; i < items.size; i++) {
        if (field == ATTR_TENSOR)
            pb_child(attribute, field, model_tensor("", value_tensor(items.ptr[i], "")));
        else if (field == ATTR_STRING || field == ATTR_STRINGS)
            pb_string(attribute, field, value_string(items.ptr[i], ""));
        else if (field == ATTR_FLOAT || field == ATTR_FLOATS)
            pb_float(attribute, field, (float)value_number(items.ptr[i], ""));
        else
            pb_int(attribute, field, value_integer(items.ptr[i], ""));
    }
    return attribute;
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    text[strcspn(text, " ")] = '\0';
    return text;
}

static void add_names(struct pb *node, int field, char *list)
{
    if (!*list)
        return;
    while (list)
        pb_string(node, field, trim(strsep(&list, ",")));
}

struct pb *model_node(const char *call, msgpack_object attrs)
{
    struct pb *node = pb_new();
    char *rest = test_format("%s", call);
    add_names(node, NODE_OUTPUT, strsep(&rest, "="));
    char *op = trim(strsep(&rest, "("));
    add_names(node, NODE_INPUT, strsep(&rest, ")"));
    char *dot = strrchr(op, '.');
    if (dot)
        pb_bytes(node, NODE_DOMAIN, op, (size_t)(dot - op));
    pb_string(node, NODE_OP, dot ? dot + 1 : op);
    for (uint32_t i = 0; i < attrs.via.map.size; i++) {
        msgpack_object_kv pair = attrs.via.map.ptr[i];
        pb_child(node, NODE_ATTRIBUTE, model_attribute(value_string(pair.key, ""), pair.val));
    }
    return node;
}

struct pb *model_add_node(struct pb *graph, const char *call, const char *attrs, ...)
{
    va_list arguments;
    va_start(arguments, attrs);
    msgpack_object map = value_vparse(attrs ? attrs : "{}", arguments);
    va_end(arguments);
    return pb_child(graph, GRAPH_NODE, model_node(call, map));
}

void model_add_subgraph(struct pb *node, const char *attribute, struct pb *graph)
{
    pb_child(pb_child(node, NODE_ATTRIBUTE, new_attribute(attribute, ATTR_GRAPH)), ATTR_GRAPH,
             graph);
}

struct pb *model_opset(const char *domain, int version)
{
    struct pb *opset = pb_new();
    pb_string(opset, OPSET_DOMAIN, domain);
    pb_int(opset, OPSET_VERSION, version);
    return opset;
}

struct pb *model_new(struct pb *graph, int opset)
{
    struct pb *model = pb_new();
    pb_int(model, MODEL_IR_VERSION, IR_VERSION);
    pb_child(model, MODEL_GRAPH, graph);
    pb_child(model, MODEL_OPSET, model_opset("", opset));
    return model;
}

struct bytes model_encode(struct pb *graph, int opset)
{
    return pb_encode(model_new(graph, opset));
}
