/* The element types of the wire protocol. */
#ifndef TKD_PROTO_DTYPE_H
#define TKD_PROTO_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_RANK = 8
};

enum dtype {
    DTYPE_FLOAT32,
    DTYPE_FLOAT16,
    DTYPE_FLOAT64,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_BOOL,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT8E4M3FN,
    DTYPE_FLOAT8E4M3FNUZ,
    DTYPE_FLOAT8E5M2,
    DTYPE_FLOAT8E5M2FNUZ,
    DTYPE_FLOAT8E8M0,
    DTYPE_FLOAT4E2M1,
    DTYPE_INT4,
    DTYPE_UINT4,
    DTYPE_INT2,
    DTYPE_UINT2,
};

enum {
    DTYPE_COUNT = DTYPE_UINT2 + 1
};

const char *dtype_name(enum dtype dtype);
bool dtype_parse(const char *name, size_t length, enum dtype *dtype);

/* Elements of under 8 bits are packed as ONNX packs them, from the low bits of each byte up. */
int dtype_bits(enum dtype dtype);
/* What `count` elements take, in whole bytes. */
size_t dtype_bytes(enum dtype dtype, size_t count);

static inline size_t dtype_size(enum dtype dtype)
{
    return dtype_bytes(dtype, 1);
}

static inline bool dtype_is_float(enum dtype dtype)
{
    return dtype <= DTYPE_FLOAT64 || (dtype >= DTYPE_BFLOAT16 && dtype <= DTYPE_FLOAT4E2M1);
}

static inline bool dtype_is_signed(enum dtype dtype)
{
    return (dtype >= DTYPE_INT8 && dtype <= DTYPE_INT64) || dtype == DTYPE_INT4 ||
           dtype == DTYPE_INT2;
}

static inline bool dtype_is_unsigned(enum dtype dtype)
{
    return (dtype >= DTYPE_UINT8 && dtype <= DTYPE_UINT64) || dtype == DTYPE_UINT4 ||
           dtype == DTYPE_UINT2;
}

#endif
