/*
 * Builds ONNX files:
 *
 *     struct pb *graph = pb_new();
 *     model_add_input(graph, "x", DTYPE_FLOAT32, "[batch, 3]");
 *     model_add_weight(graph, "pads", tensor_literal("int64 [0, 1, 0, 1]"));
 *     model_add_node(graph, "y = Pad(x, pads)", "{mode: edge}");
 *     model_add_output(graph, "y", DTYPE_FLOAT32, NULL);
 *     const char *model = wire_load(wire, model_encode(graph, 18));
 */
#ifndef TKD_TESTS_MODEL_H
#define TKD_TESTS_MODEL_H

#include "support/onnx/protobuf.h"

/* `shape` lists sizes, names and nil; NULL leaves it undeclared. */
void model_add_input(struct pb *graph, const char *name, enum dtype dtype, const char *shape);
void model_add_output(struct pb *graph, const char *name, enum dtype dtype, const char *shape);
void model_add_weight(struct pb *graph, const char *name, struct tensor tensor);

/*
 * `call` is like "y, z = com.example.Op(a, , c)", where an empty name is an omitted one.
 * `attrs` is a map in value_parse()'s notation, or NULL; %t gives a tensor attribute.
 */
struct pb *model_add_node(struct pb *graph, const char *call, const char *attrs, ...);
void model_add_subgraph(struct pb *node, const char *attribute, struct pb *graph);

/* A file that imports ONNX's domain at `opset`. */
struct bytes model_encode(struct pb *graph, int opset);

/* The parts of the above, for files that need more. */
struct pb *model_new(struct pb *graph, int opset);
struct pb *model_opset(const char *domain, int version);
struct pb *model_node(const char *call, msgpack_object attrs);
struct pb *model_attribute(const char *name, msgpack_object value);
struct pb *model_tensor(const char *name, struct tensor tensor);
struct pb *model_value_info(const char *name, int element_type, const char *shape);
/* ONNX's number for a dtype, as Cast's `to` takes it. */
int model_element_type(enum dtype dtype);

/* Field numbers, from onnx.proto. */
// clang-format off
enum {
    MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,
    OPSET_DOMAIN = 1, OPSET_VERSION = 2,
    ENTRY_KEY = 1, ENTRY_VALUE = 2,
    GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,
    NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP = 4, NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7, NODE_OVERLOAD = 8,
    ATTR_NAME = 1, ATTR_FLOAT = 2, ATTR_INT = 3, ATTR_STRING = 4, ATTR_TENSOR = 5, ATTR_GRAPH = 6,
    ATTR_FLOATS = 7, ATTR_INTS = 8, ATTR_STRINGS = 9, ATTR_TYPE = 20, ATTR_REFERENCE = 21,
    ATTR_SPARSE_TENSOR = 22,
    TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_INT32S = 5, TENSOR_INT64S = 7,
    TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_DOUBLES = 10, TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14,
    SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3,
    INFO_NAME = 1, INFO_TYPE = 2,
    TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_OPTIONAL = 9,
    TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2, SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2,
    FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT = 5, FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9, FUNCTION_DOMAIN = 10, FUNCTION_DEFAULT = 11, FUNCTION_OVERLOAD = 13,
};
// clang-format on

#endif
