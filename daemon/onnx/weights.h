/* A file's tensors, in each form that ONNX stores them in: raw, listed, external and sparse. */
#ifndef TKD_ONNX_WEIGHTS_H
#define TKD_ONNX_WEIGHTS_H

#include "onnx/draft/loader.h"

bool read_dense(struct loader *loader, const Onnx__Tensor *proto, struct constant *constant);
bool read_sparse(struct loader *loader, const Onnx__SparseTensor *proto, struct constant *constant);

#endif
