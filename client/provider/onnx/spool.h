/*
 * A part's weights, in a file without a name. A restarted daemon needs them again, and until then
 * they take none of the program's memory.
 */
#ifndef TKD_PROVIDER_ONNX_SPOOL_H
#define TKD_PROVIDER_ONNX_SPOOL_H

#include "client/provider/base/ort.h"

#define SPOOL_LOCATION "weights" /* What the part's ONNX calls it. */

/* All zeros is empty, and has no file. */
struct spool {
    int file;
    size_t size;
    bool is_open;
};

OrtStatus *spool_append(struct spool *spool, const void *data, size_t size, size_t *offset);
void spool_close(struct spool *spool);

#endif
