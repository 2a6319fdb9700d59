/* The values of attributes, and of the Constant nodes that they define. */
#ifndef TKD_ONNX_ATTRIBUTES_H
#define TKD_ONNX_ATTRIBUTES_H

#include "onnx/draft/loader.h"

/* For any attribute but a graph. Leaves the name alone. */
bool read_attribute(struct loader *loader, const Onnx__Attribute *proto, struct attribute *result);
/* The value of a Constant node. */
bool read_constant(struct loader *loader, const Onnx__Attribute *proto, struct constant *constant);

#endif
