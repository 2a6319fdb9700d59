/* Tensors as they travel, in requests and in replies. */
#ifndef TKD_PROTO_TENSOR_H
#define TKD_PROTO_TENSOR_H

#include "proto/dtype.h"
#include "proto/pack.h"
#include "proto/status.h"
#include "proto/value.h"

enum tensor_place {
    TENSOR_INLINE,
    TENSOR_LISTED, /* A flat array of numbers. Only decoded, and only in requests. */
    TENSOR_SHARED,
    TENSOR_RESIDENT,
};

struct wire_tensor {
    enum dtype dtype;
    int rank;
    int64_t shape[MAX_RANK];
    size_t size; /* Of the data, in bytes, wherever it is. */
    enum tensor_place place;
    const void *data;             /* TENSOR_INLINE; not aligned. */
    const msgpack_object *values; /* TENSOR_LISTED; one for each element. */
    uint64_t id;                  /* Of the shared memory or the resident tensor. */
    uint64_t offset;              /* TENSOR_SHARED. */
    bool donate;                  /* TENSOR_RESIDENT. Only packed. */
};

struct tensor_fault {
    enum status code;
    char message[320];
};

size_t wire_tensor_count(const struct wire_tensor *tensor);

/* Inline data is borrowed, as by pack_borrowed_bin(). */
void pack_tensor(struct packer *packer, const struct wire_tensor *tensor);

/* Checks the dtype, the shape and the length of the data. Ignores keys that it does not know. */
bool tensor_decode(const msgpack_object *value, struct wire_tensor *tensor,
                   struct tensor_fault *fault);

/* Converts a TENSOR_LISTED tensor's values into the `size` bytes at `data`, if they all fit. */
bool tensor_convert_values(const struct wire_tensor *tensor, void *data,
                           struct tensor_fault *fault);

#endif
