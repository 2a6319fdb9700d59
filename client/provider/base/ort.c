#include "client/provider/base/ort.h"

#include <stdarg.h>
#include <stdio.h>

const OrtApi *ort;
const OrtEpApi *ort_ep;
const char *ort_version;

OrtStatus *ort_error(OrtErrorCode code, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return ort->CreateStatus(code, text);
}

OrtStatus *ort_no_memory(void)
{
    return ort_error(ORT_FAIL, "tkd's provider is out of memory");
}

void ort_note(const OrtLogger *logger, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ort->ReleaseStatus(
        ort->Logger_LogMessage(logger, ORT_LOGGING_LEVEL_INFO, text, "tkd", 0, PROVIDER_NAME));
}

bool dtype_of_element(ONNXTensorElementDataType element, tk_dtype *dtype)
{
    /* By ONNX's numbers, of which the headers do not name the newest. */
    static const int dtypes[] = {
        -1,
        TK_FLOAT32,
        TK_UINT8,
        TK_INT8,
        TK_UINT16,
        TK_INT16,
        TK_INT32,
        TK_INT64,
        -1,
        TK_BOOL,
        TK_FLOAT16,
        TK_FLOAT64,
        TK_UINT32,
        TK_UINT64,
        -1,
        -1,
        TK_BFLOAT16,
        TK_FLOAT8E4M3FN,
        TK_FLOAT8E4M3FNUZ,
        TK_FLOAT8E5M2,
        TK_FLOAT8E5M2FNUZ,
        TK_UINT4,
        TK_INT4,
        TK_FLOAT4E2M1,
    };
    if ((size_t)element >= COUNT_OF(dtypes) || dtypes[element] < 0)
        return false;
    *dtype = (tk_dtype)dtypes[element];
    return true;
}

OrtStatus *view_tensor(const OrtValue *value, struct tensor_view *view)
{
    *view = (struct tensor_view){0};
    TRY(ort->GetTensorElementTypeAndShapeDataReference(value, &view->element, &view->dims,
                                                       &view->rank));
    if (view->element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return NULL;
    TRY(ort->GetTensorSizeInBytes(value, &view->size));
    return ort->GetTensorData(value, (const void **)&view->data);
}
