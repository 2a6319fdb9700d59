/*
 * protobuf-c recurses without limit, and copies every field, known or not. So it is not given the
 * file but an outline of it: the same messages, checked for depth, without the fields that the
 * schema lacks, and with each tensor's raw data replaced by its place in the file.
 */
#include "onnx/draft/decode.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/size.h"

#define MAX_UNPACKED_BYTES (2 * GIB)
#define FREE_UNPACKED_BYTES (16 * MIB)

enum {
    /* A block adds a graph, a node and an attribute; the rest is for what lies round them. */
    MAX_MESSAGE_DEPTH = 3 * MAX_BLOCK_DEPTH + 8,
    /* Unpacked bytes for each packed one. A short attribute, the densest part, needs about 15. */
    MAX_EXPANSION = 32,
    /* Lengths in the outline are padded to one width, so they can be filled in afterwards. */
    LENGTH_BYTES = 5,
    MAX_VARINT_BYTES = 10,
};

struct file_span {
    size_t start, end;
};

struct field {
    uint64_t number;
    ProtobufCWireType wire_type;
    struct file_span tag, value; /* `value` leaves out any length. */
};

struct outline {
    const uint8_t *file;
    size_t file_size;
    uint8_t *bytes;
    size_t size, capacity;
    struct reservation *reservation;
    struct error *error;
};

static bool damaged(const struct outline *outline, size_t offset)
{
    return error_set(outline->error, STATUS_INVALID_ARGUMENT,
                     "the file is damaged or is not an ONNX model: bad protobuf at byte %zu",
                     offset);
}

static bool read_varint(const struct outline *outline, struct file_span *rest, uint64_t *value)
{
    *value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES && rest->start < rest->end; i++) {
        uint8_t byte = outline->file[rest->start++];
        *value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Takes one field off the front of `rest`. */
static bool read_field(const struct outline *outline, struct file_span *rest, struct field *field)
{
    uint64_t tag, size = 0;
    size_t start = rest->start;
    bool whole = read_varint(outline, rest, &tag);
    *field = (struct field){tag >> 3, tag & 7, {start, rest->start}, {rest->start}};
    if (whole && field->number == 0)
        return damaged(outline, start);
    switch (field->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        whole = whole && read_varint(outline, rest, &(uint64_t){0});
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = 8;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        whole = whole && read_varint(outline, rest, &size);
        field->value.start = rest->start;
        break;
    default:
        return damaged(outline, start);
    }
    if (whole && size <= rest->end - rest->start) {
        field->value.end = rest->start += size;
        return true;
    }
    if (rest->end < outline->file_size)
        return damaged(outline, start);
    return error_set(outline->error, STATUS_INVALID_ARGUMENT,
                     "the file is truncated or damaged: it ends after %zu bytes, inside a field "
                     "that starts at byte %zu",
                     outline->file_size, start);
}

static bool refuse_memory(bool past_limit, size_t limit, struct error *error)
{
    if (!past_limit)
        return error_no_memory(error);
    return error_set(
        error, STATUS_TOO_LARGE,
        "apart from raw weights, the model unpacks to more than its limit of %zu bytes", limit);
}

static bool append(struct outline *outline, const void *bytes, size_t size)
{
    size_t needed = outline->size + size;
    if (needed >= outline->capacity) {
        size_t capacity = MIN(needed + needed / 4 + KIB, MAX_UNPACKED_BYTES);
        bool allowed = needed < capacity &&
                       reservation_take(outline->reservation, capacity - outline->capacity);
        uint8_t *larger = allowed ? realloc(outline->bytes, capacity) : NULL;
        if (!larger) {
            refuse_memory(needed >= capacity, MAX_UNPACKED_BYTES, outline->error);
            return false;
        }
        outline->bytes = larger;
        outline->capacity = capacity;
    }
    memcpy(outline->bytes + outline->size, bytes, size);
    outline->size = needed;
    return true;
}

static bool append_span(struct outline *outline, struct file_span span)
{
    return append(outline, outline->file + span.start, span.end - span.start);
}

static bool outline_message(struct outline *outline, const ProtobufCMessageDescriptor *message,
                            struct file_span rest, int depth);

static bool outline_contents(struct outline *outline, const ProtobufCMessageDescriptor *message,
                             const ProtobufCFieldDescriptor *known, struct file_span value,
                             int depth)
{
    if (known->type == PROTOBUF_C_TYPE_MESSAGE)
        return outline_message(outline, known->descriptor, value, depth + 1);
    if (message == &onnx__tensor__descriptor && known->offset == offsetof(Onnx__Tensor, raw))
        return append(outline, &value, sizeof value);
    /* A name that was cut at a zero could pass for another. */
    if (known->type == PROTOBUF_C_TYPE_STRING &&
        memchr(outline->file + value.start, 0, value.end - value.start))
        return damaged(outline, value.start);
    return append_span(outline, value);
}

static bool outline_field(struct outline *outline, const ProtobufCMessageDescriptor *message,
                          const ProtobufCFieldDescriptor *known, const struct field *field,
                          int depth)
{
    if (!append_span(outline, field->tag))
        return false;
    if (field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return append_span(outline, field->value);

    size_t length_at = outline->size;
    if (!append(outline, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES) ||
        !outline_contents(outline, message, known, field->value, depth))
        return false;
    size_t length = outline->size - length_at - LENGTH_BYTES;
    for (size_t i = 0; i < LENGTH_BYTES; i++)
        outline->bytes[length_at + i] = (length >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES) << 7;
    return true;
}

static bool outline_message(struct outline *outline, const ProtobufCMessageDescriptor *message,
                            struct file_span rest, int depth)
{
    if (depth > MAX_MESSAGE_DEPTH)
        return error_set(outline->error, STATUS_TOO_LARGE,
                         "subgraphs are nested past the limit of %d levels", MAX_BLOCK_DEPTH);
    uint32_t seen = 0;
    while (rest.start < rest.end) {
        struct field field;
        if (!read_field(outline, &rest, &field))
            return false;
        if (field.number > INT32_MAX)
            return damaged(outline, field.tag.start);
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(message, (unsigned)field.number);
        if (!known)
            continue;
        /* No writer gives one message in pieces, and merging them takes quadratic time. */
        if (known->type == PROTOBUF_C_TYPE_MESSAGE && known->label != PROTOBUF_C_LABEL_REPEATED) {
            uint32_t bit = 1U << (known - message->fields);
            if (seen & bit)
                return damaged(outline, field.tag.start);
            seen |= bit;
        }
        if (!outline_field(outline, message, known, &field, depth))
            return false;
    }
    return true;
}

struct budget {
    struct arena *arena;
    size_t limit, asked;
    bool refused;
};

static void *allocate(void *context, size_t size)
{
    struct budget *budget = context;
    budget->asked += (size_t)round_up((int64_t)size, alignof(max_align_t));
    void *memory = budget->asked <= budget->limit ? arena_alloc(budget->arena, size, 1) : NULL;
    budget->refused |= !memory;
    return memory;
}

static void leave_to_arena(void *context, void *memory)
{
    (void)context, (void)memory;
}

static bool unpack(struct decoded *decoded, const struct outline *outline)
{
    size_t packed = MIN(outline->size, outline->file_size);
    struct budget budget = {
        &decoded->arena,
        MIN(FREE_UNPACKED_BYTES + MAX_EXPANSION * packed, MAX_UNPACKED_BYTES),
    };
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &budget};
    decoded->model = onnx__model__unpack(&allocator, outline->size, outline->bytes);
    if (budget.refused)
        return refuse_memory(budget.asked > budget.limit, budget.limit, outline->error);
    if (!decoded->model || !decoded->model->graph)
        return error_set(outline->error, STATUS_INVALID_ARGUMENT,
                         "the file is truncated, damaged or not an ONNX model: %s",
                         decoded->model ? "it holds no graph" : "a field has the wrong type");
    decoded->hash = hash_bytes(outline->bytes, outline->size);
    return true;
}

/* Replaces the error if the file starts like something that people mistake for a model. */
static void name_lookalike(const void *file, size_t size, struct error *error)
{
    static const struct {
        const char *mark;
        size_t within; /* Bytes from the start. */
        const char *what;
    } lookalikes[] = {
        {"version https://git-lfs", 64, "a Git LFS pointer; fetch the model with `git lfs pull`"},
        {"<!DOCTYPE", 64, "a web page"},
        {"<!doctype", 64, "a web page"},
        {"<html", 64, "a web page"},
        {"PK\3\4", 4, "a zip archive or a PyTorch checkpoint"},
        {"\x1f\x8b", 2, "compressed with gzip"},
        {"ORTM", 8, "in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
        {"TFL3", 8, "a TensorFlow Lite model"},
    };
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
        if (memmem(file, MIN(size, lookalikes[i].within), lookalikes[i].mark,
                   strlen(lookalikes[i].mark)))
            error_set(error, STATUS_INVALID_ARGUMENT, "the file is not an ONNX model: it is %s",
                      lookalikes[i].what);
}

bool decode_model(struct decoded *decoded, const void *file, size_t size,
                  struct reservation *reservation, struct error *error)
{
    *decoded = (struct decoded){.file = file, .arena.reservation = reservation};
    if (size == 0)
        return error_set(error, STATUS_INVALID_ARGUMENT, "the file is empty");
    struct outline outline = {file, size, .reservation = reservation, .error = error};
    bool ok = outline_message(&outline, &onnx__model__descriptor, (struct file_span){0, size}, 1) &&
              unpack(decoded, &outline);
    free(outline.bytes);
    if (!ok)
        name_lookalike(file, size, error);
    return ok;
}

struct raw_data decoded_raw_data(const struct decoded *decoded, const Onnx__Tensor *tensor)
{
    struct file_span span;
    memcpy(&span, tensor->raw.data, sizeof span);
    return (struct raw_data){decoded->file + span.start, span.end - span.start};
}
