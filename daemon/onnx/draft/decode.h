/* An ONNX file's bytes to protobuf-c messages, within bounds and without copying the weights. */
#ifndef TKD_ONNX_DRAFT_DECODE_H
#define TKD_ONNX_DRAFT_DECODE_H

#include "graph/graph.h"
#include "onnx.pb-c.h"

struct decoded {
    Onnx__Model *model; /* Has a graph. */
    struct hash hash;   /* Of all that `model` holds, which leaves out raw tensor data. */
    const uint8_t *file;
    struct arena arena; /* Holds `model`. The caller frees it, after a failure too. */
};

struct raw_data {
    const uint8_t *bytes;
    size_t size;
};

bool decode_model(struct decoded *decoded, const void *file, size_t size,
                  struct reservation *reservation, struct error *error);
/* For a tensor that `has_raw`. The result points into the file. */
struct raw_data decoded_raw_data(const struct decoded *decoded, const Onnx__Tensor *tensor);

#endif
