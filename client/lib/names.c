/* Names and sizes of the public enumerations, which share their values with the protocol's. */
#include "proto/dtype.h"
#include "proto/status.h"
#include "tkclient.h"

#define SAME(public, wire) _Static_assert((int)(public) == (int)(wire), #public " is in the ABI")

SAME(TK_OK, STATUS_OK);
SAME(TK_INVALID_ARGUMENT, STATUS_INVALID_ARGUMENT);
SAME(TK_NOT_FOUND, STATUS_NOT_FOUND);
SAME(TK_UNSUPPORTED, STATUS_UNSUPPORTED);
SAME(TK_TOO_LARGE, STATUS_TOO_LARGE);
SAME(TK_OVERLOADED, STATUS_OVERLOADED);
SAME(TK_DEADLINE_EXCEEDED, STATUS_DEADLINE_EXCEEDED);
SAME(TK_CANCELLED, STATUS_CANCELLED);
SAME(TK_PERMISSION_DENIED, STATUS_PERMISSION_DENIED);
SAME(TK_UNAVAILABLE, STATUS_UNAVAILABLE);
SAME(TK_INTERNAL, STATUS_INTERNAL);

SAME(TK_FLOAT32, DTYPE_FLOAT32);
SAME(TK_FLOAT16, DTYPE_FLOAT16);
SAME(TK_FLOAT64, DTYPE_FLOAT64);
SAME(TK_INT8, DTYPE_INT8);
SAME(TK_INT16, DTYPE_INT16);
SAME(TK_INT32, DTYPE_INT32);
SAME(TK_INT64, DTYPE_INT64);
SAME(TK_UINT8, DTYPE_UINT8);
SAME(TK_UINT16, DTYPE_UINT16);
SAME(TK_UINT32, DTYPE_UINT32);
SAME(TK_UINT64, DTYPE_UINT64);
SAME(TK_BOOL, DTYPE_BOOL);
SAME(TK_BFLOAT16, DTYPE_BFLOAT16);
SAME(TK_FLOAT8E4M3FN, DTYPE_FLOAT8E4M3FN);
SAME(TK_FLOAT8E4M3FNUZ, DTYPE_FLOAT8E4M3FNUZ);
SAME(TK_FLOAT8E5M2, DTYPE_FLOAT8E5M2);
SAME(TK_FLOAT8E5M2FNUZ, DTYPE_FLOAT8E5M2FNUZ);
SAME(TK_FLOAT8E8M0, DTYPE_FLOAT8E8M0);
SAME(TK_FLOAT4E2M1, DTYPE_FLOAT4E2M1);
SAME(TK_INT4, DTYPE_INT4);
SAME(TK_UINT4, DTYPE_UINT4);
SAME(TK_INT2, DTYPE_INT2);
SAME(TK_UINT2, DTYPE_UINT2);

const char *tk_version(void)
{
    return TKD_VERSION;
}

const char *tk_status_name(tk_status status)
{
    switch (status) {
    case TK_PENDING:
        return "pending";
    case TK_NO_MEMORY:
        return "no_memory";
    case TK_BAD_REPLY:
        return "bad_reply";
    default:
        return (unsigned)status < STATUS_COUNT ? status_name((enum status)status) : "unknown";
    }
}

const char *tk_dtype_name(tk_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_name((enum dtype)dtype) : "unknown";
}

size_t tk_dtype_size(tk_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_size((enum dtype)dtype) : 0;
}
