/* Writes Protocol Buffers' wire format, so that the library needs only the C library to load. */
#ifndef TKD_PROVIDER_ONNX_PROTOBUF_H
#define TKD_PROVIDER_ONNX_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is empty. The caller frees `bytes`. */
struct protobuf {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed; /* Out of memory. Later writes do nothing. */
};

void put_int(struct protobuf *out, int field, int64_t value);
void put_float(struct protobuf *out, int field, float value);
void put_bytes(struct protobuf *out, int field, const void *bytes, size_t size);
void put_string(struct protobuf *out, int field, const char *text);
/* Opens a nested message, which put_end() closes. */
size_t put_begin(struct protobuf *out, int field);
void put_end(struct protobuf *out, size_t begun);

#endif
