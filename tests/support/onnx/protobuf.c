#include "support/onnx/protobuf.h"

#include "proto/util/table.h"
#include "support/suite.h"

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    DELIMITED = 2,
    FIXED32 = 5,
};

struct field {
    int number;
    enum wire_type type;
    union {
        uint64_t bits;
        float float32;
        double float64;
    };
    struct bytes bytes;
    const struct pb *child;
    struct field *prev, *next;
};

struct pb {
    struct field *fields;
};

/* Only counts while `data` is NULL. */
struct output {
    char *data;
    size_t size;
};

struct pb *pb_new(void)
{
    return test_alloc(1, sizeof(struct pb));
}

static struct field *add_field(struct pb *message, int number, enum wire_type type)
{
    struct field *field = test_alloc(1, sizeof *field);
    *field = (struct field){number, type};
    DL_APPEND(message->fields, field);
    return field;
}

void pb_int(struct pb *message, int field, int64_t value)
{
    add_field(message, field, VARINT)->bits = (uint64_t)value;
}

void pb_float(struct pb *message, int field, float value)
{
    add_field(message, field, FIXED32)->float32 = value;
}

void pb_double(struct pb *message, int field, double value)
{
    add_field(message, field, FIXED64)->float64 = value;
}

void pb_bytes(struct pb *message, int field, const void *data, size_t size)
{
    add_field(message, field, DELIMITED)->bytes = (struct bytes){data, size};
}

void pb_string(struct pb *message, int field, const char *text)
{
    pb_bytes(message, field, text, strlen(text));
}

struct pb *pb_child(struct pb *message, int field, struct pb *child)
{
    add_field(message, field, DELIMITED)->child = child;
    return child;
}

static void put(struct output *output, const void *data, size_t size)
{
    if (output->data && size > 0)
        memcpy(output->data + output->size, data, size);
    output->size += size;
}

static void put_varint(struct output *output, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        put(output, &byte, 1);
    } while (value >>= 7);
}

static size_t encoded_size(const struct pb *message);

static void put_message(struct output *output, const struct pb *message)
{
    for (const struct field *field = message->fields; field; field = field->next) {
        put_varint(output, (uint64_t)field->number << 3 | field->type);
        if (field->type == VARINT) {
            put_varint(output, field->bits);
        } else if (field->type != DELIMITED) {
            put(output, &field->bits, field->type == FIXED32 ? 4 : 8);
        } else {
            size_t size = field->child ? encoded_size(field->child) : field->bytes.size;
            put_varint(output, size);
            if (field->child && output->data)
                put_message(output, field->child);
            else
                put(output, field->bytes.data, size);
        }
    }
}

static size_t encoded_size(const struct pb *message)
{
    struct output counter = {0};
    put_message(&counter, message);
    return counter.size;
}

struct bytes pb_encode(const struct pb *message)
{
    struct output output = {test_alloc(encoded_size(message), 1)};
    put_message(&output, message);
    return (struct bytes){output.data, output.size};
}
