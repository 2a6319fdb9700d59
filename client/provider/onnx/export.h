/* Writes nodes back to ONNX. Equal nodes give equal bytes, so that programs share one model. */
#ifndef TKD_PROVIDER_ONNX_EXPORT_H
#define TKD_PROVIDER_ONNX_EXPORT_H

#include "client/provider/onnx/outline.h"
#include "client/provider/onnx/protobuf.h"
#include "client/provider/onnx/spool.h"

struct export_job {
    const OrtGraph *graph; /* For its opsets. */
    const struct outline_node *nodes;
    size_t node_count;
    struct node_args outputs;
    /* Takes the large weights. Without one the model is only a question for `model.check`: those
     * weights become inputs, and all inputs have the shapes that ONNX Runtime has inferred. */
    struct spool *spool;
};

/* What the nodes read and do not make becomes an initializer if it is constant, or an input. */
OrtStatus *export_model(const struct export_job *job, struct protobuf *out);

#endif
