#include "client/provider/onnx/protobuf.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
    LENGTH_BYTES = 5, /* A message's length is padded to this, so that it can be filled in later. */
};

static void append(struct protobuf *out, const void *bytes, size_t size)
{
    if (out->failed || size == 0)
        return;
    if (size > out->capacity - out->size) {
        size_t capacity = 2 * (out->size + size);
        uint8_t *grown = realloc(out->bytes, capacity);
        out->failed = !grown;
        if (!grown)
            return;
        out->bytes = grown;
        out->capacity = capacity;
    }
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void append_varint(struct protobuf *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    append(out, bytes, size);
}

static void append_key(struct protobuf *out, int field, unsigned wire_type)
{
    append_varint(out, (uint64_t)field << 3 | wire_type);
}

void put_int(struct protobuf *out, int field, int64_t value)
{
    append_key(out, field, WIRE_VARINT);
    append_varint(out, (uint64_t)value);
}

void put_float(struct protobuf *out, int field, float value)
{
    append_key(out, field, WIRE_FIXED32);
    append(out, &value, sizeof value);
}

void put_bytes(struct protobuf *out, int field, const void *bytes, size_t size)
{
    append_key(out, field, WIRE_BYTES);
    append_varint(out, size);
    append(out, bytes, size);
}

void put_string(struct protobuf *out, int field, const char *text)
{
    put_bytes(out, field, text, strlen(text));
}

size_t put_begin(struct protobuf *out, int field)
{
    append_key(out, field, WIRE_BYTES);
    append(out, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return out->size;
}

void put_end(struct protobuf *out, size_t begun)
{
    size_t length = out->size - begun;
    for (size_t i = 0; i < LENGTH_BYTES && !out->failed; i++, length >>= 7)
        out->bytes[begun - LENGTH_BYTES + i] = (length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0);
}
