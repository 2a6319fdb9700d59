/* ONNX Runtime's C interface, as the provider uses it. A NULL status is success. */
#ifndef TKD_PROVIDER_BASE_ORT_H
#define TKD_PROVIDER_BASE_ORT_H

#include <onnxruntime_c_api.h>

#include "proto/util/macros.h"
#include "tkclient.h"

#define PROVIDER_NAME "TkdExecutionProvider"

enum {
    OLDEST_API = 24 /* ONNX Runtime 1.24's, whichever headers are built with. */
};

/* Set once, as the library is registered. */
extern const OrtApi *ort;
extern const OrtEpApi *ort_ep;
extern const char *ort_version;

#define TRY(call)                    \
    do {                             \
        OrtStatus *status_ = (call); \
        if (status_)                 \
            return status_;          \
    } while (0)

OrtStatus *ort_error(OrtErrorCode code, const char *format, ...) PRINTF_LIKE(2, 3);
OrtStatus *ort_no_memory(void);
/* Goes to the session's log, at the level INFO. */
void ort_note(const OrtLogger *logger, const char *format, ...) PRINTF_LIKE(2, 3);

/* False if tkd has no such dtype. */
bool dtype_of_element(ONNXTensorElementDataType element, tk_dtype *dtype);

/* What a tensor's OrtValue holds. It owns the memory. */
struct tensor_view {
    ONNXTensorElementDataType element;
    const int64_t *dims;
    size_t rank;
    void *data; /* NULL for strings. */
    size_t size;
};

OrtStatus *view_tensor(const OrtValue *value, struct tensor_view *view);

#endif
