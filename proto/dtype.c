#include "proto/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    int bits;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_FLOAT32] = {"float32", 32},
    [DTYPE_FLOAT16] = {"float16", 16},
    [DTYPE_FLOAT64] = {"float64", 64},
    [DTYPE_INT8] = {"int8", 8},
    [DTYPE_INT16] = {"int16", 16},
    [DTYPE_INT32] = {"int32", 32},
    [DTYPE_INT64] = {"int64", 64},
    [DTYPE_UINT8] = {"uint8", 8},
    [DTYPE_UINT16] = {"uint16", 16},
    [DTYPE_UINT32] = {"uint32", 32},
    [DTYPE_UINT64] = {"uint64", 64},
    [DTYPE_BOOL] = {"bool", 8},
    [DTYPE_BFLOAT16] = {"bfloat16", 16},
    [DTYPE_FLOAT8E4M3FN] = {"float8e4m3fn", 8},
    [DTYPE_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8},
    [DTYPE_FLOAT8E5M2] = {"float8e5m2", 8},
    [DTYPE_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8},
    [DTYPE_FLOAT8E8M0] = {"float8e8m0", 8},
    [DTYPE_FLOAT4E2M1] = {"float4e2m1", 4},
    [DTYPE_INT4] = {"int4", 4},
    [DTYPE_UINT4] = {"uint4", 4},
    [DTYPE_INT2] = {"int2", 2},
    [DTYPE_UINT2] = {"uint2", 2},
};

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

bool dtype_parse(const char *name, size_t length, enum dtype *dtype)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strlen(dtypes[i].name) == length && memcmp(dtypes[i].name, name, length) == 0) {
            *dtype = (enum dtype)i;
            return true;
        }
    }
    return false;
}

int dtype_bits(enum dtype dtype)
{
    return dtypes[dtype].bits;
}

size_t dtype_bytes(enum dtype dtype, size_t count)
{
    size_t bits = (size_t)dtypes[dtype].bits;
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}
