#include "proto/frame.h"

#include "proto/message.h"

enum family {
    FAMILY_INVALID,
    FAMILY_SCALAR,
    FAMILY_UNSIGNED,
    FAMILY_SIGNED,
    FAMILY_BYTES,
    FAMILY_ARRAY,
    FAMILY_MAP,
};

/* What a first byte says: how wide the number after it is, and how many more bytes are certain. */
struct wire_format {
    uint8_t family, number_bytes, fixed_bytes;
};

#define FIRST_FORMAT 0xc0
#define FORMAT(byte) [(byte)-FIRST_FORMAT]

static const struct wire_format formats[32] = {
    FORMAT(0xc0) = {FAMILY_SCALAR},        FORMAT(0xc1) = {FAMILY_INVALID},
    FORMAT(0xc2) = {FAMILY_SCALAR},        FORMAT(0xc3) = {FAMILY_SCALAR},
    FORMAT(0xc4) = {FAMILY_BYTES, 1},      FORMAT(0xc5) = {FAMILY_BYTES, 2},
    FORMAT(0xc6) = {FAMILY_BYTES, 4},      FORMAT(0xc7) = {FAMILY_BYTES, 1, 1},
    FORMAT(0xc8) = {FAMILY_BYTES, 2, 1},   FORMAT(0xc9) = {FAMILY_BYTES, 4, 1},
    FORMAT(0xca) = {FAMILY_SCALAR, 0, 4},  FORMAT(0xcb) = {FAMILY_SCALAR, 0, 8},
    FORMAT(0xcc) = {FAMILY_UNSIGNED, 1},   FORMAT(0xcd) = {FAMILY_UNSIGNED, 2},
    FORMAT(0xce) = {FAMILY_UNSIGNED, 4},   FORMAT(0xcf) = {FAMILY_UNSIGNED, 8},
    FORMAT(0xd0) = {FAMILY_SIGNED, 1},     FORMAT(0xd1) = {FAMILY_SIGNED, 2},
    FORMAT(0xd2) = {FAMILY_SIGNED, 4},     FORMAT(0xd3) = {FAMILY_SIGNED, 8},
    FORMAT(0xd4) = {FAMILY_SCALAR, 0, 2},  FORMAT(0xd5) = {FAMILY_SCALAR, 0, 3},
    FORMAT(0xd6) = {FAMILY_SCALAR, 0, 5},  FORMAT(0xd7) = {FAMILY_SCALAR, 0, 9},
    FORMAT(0xd8) = {FAMILY_SCALAR, 0, 17}, FORMAT(0xd9) = {FAMILY_BYTES, 1},
    FORMAT(0xda) = {FAMILY_BYTES, 2},      FORMAT(0xdb) = {FAMILY_BYTES, 4},
    FORMAT(0xdc) = {FAMILY_ARRAY, 2},      FORMAT(0xdd) = {FAMILY_ARRAY, 4},
    FORMAT(0xde) = {FAMILY_MAP, 2},        FORMAT(0xdf) = {FAMILY_MAP, 4},
};

struct header {
    enum family family;
    uint64_t number; /* A value, a length or a count, by family. */
    uint64_t size;   /* Of the value, without the elements that it contains. */
};

/* Returns false if the header is not all there. */
static bool read_header(const uint8_t *bytes, size_t available, struct header *header)
{
    if (available == 0)
        return false;
    uint8_t first = bytes[0];
    if (first < 0x80) {
        *header = (struct header){FAMILY_UNSIGNED, first, 1};
    } else if (first < 0xa0) {
        *header = (struct header){first < 0x90 ? FAMILY_MAP : FAMILY_ARRAY, first & 0x0fU, 1};
    } else if (first < FIRST_FORMAT) {
        *header = (struct header){FAMILY_BYTES, first & 0x1fU, 1};
    } else if (first >= 0xe0) {
        *header = (struct header){FAMILY_SCALAR, 0, 1};
    } else {
        struct wire_format format = formats[first - FIRST_FORMAT];
        if (available <= format.number_bytes)
            return false;
        *header = (struct header){format.family, 0, 1U + format.number_bytes + format.fixed_bytes};
        for (int i = 1; i <= format.number_bytes; i++)
            header->number = header->number << 8U | bytes[i];
    }
    if (header->family == FAMILY_BYTES)
        header->size += header->number;
    return true;
}

static enum frame_result add_value(struct frame *frame, const struct header *header,
                                   const struct frame_limits *limits)
{
    if (header->family == FAMILY_INVALID)
        return FRAME_MALFORMED;
    frame->size += header->size;
    if (frame->size > limits->bytes)
        return FRAME_TOO_MANY_BYTES;
    if (frame->depth > 0)
        frame->unseen[frame->depth - 1]--;

    if (header->family == FAMILY_ARRAY || header->family == FAMILY_MAP) {
        uint64_t elements = header->number * (header->family == FAMILY_MAP ? 2 : 1);
        frame->elements += elements;
        if (frame->elements > limits->elements)
            return FRAME_TOO_MANY_ELEMENTS;
        if (frame->depth == FRAME_MAX_DEPTH)
            return FRAME_TOO_DEEP;
        frame->unseen[frame->depth++] = elements;
    }
    while (frame->depth > 0 && frame->unseen[frame->depth - 1] == 0)
        frame->depth--;
    return FRAME_INCOMPLETE;
}

enum frame_result frame_scan(struct frame *frame, const void *bytes, size_t available,
                             const struct frame_limits *limits)
{
    for (uint64_t at; (at = frame->size - frame->dropped) <= available;) {
        if (frame->size > 0 && frame->depth == 0)
            return FRAME_COMPLETE;
        struct header header;
        if (!read_header((const uint8_t *)bytes + at, available - at, &header))
            break;
        enum frame_result result = add_value(frame, &header, limits);
        if (result != FRAME_INCOMPLETE)
            return result;
    }
    return FRAME_INCOMPLETE;
}

/* Reads the first `count` items of a message that is an array and starts with that many numbers. */
static bool read_numbers(const uint8_t *bytes, size_t available, uint64_t *numbers, size_t count)
{
    struct header header;
    if (!read_header(bytes, available, &header) || header.family != FAMILY_ARRAY ||
        header.number < count)
        return false;
    for (size_t i = 0, at = 0; i < count; i++) {
        at += header.size;
        if (!read_header(bytes + at, available - at, &header))
            return false;
        bool negative = header.family == FAMILY_SIGNED && bytes[at + 1] >= 0x80;
        if (negative || (header.family != FAMILY_UNSIGNED && header.family != FAMILY_SIGNED))
            return false;
        numbers[i] = header.number;
    }
    return true;
}

bool frame_request_id(const void *bytes, size_t available, uint32_t *id)
{
    uint64_t numbers[2];
    if (!read_numbers(bytes, available, numbers, 2) || numbers[0] != MESSAGE_REQUEST ||
        numbers[1] > UINT32_MAX)
        return false;
    *id = (uint32_t)numbers[1];
    return true;
}

bool frame_is_notification(const void *bytes, size_t available)
{
    uint64_t type;
    return read_numbers(bytes, available, &type, 1) && type == MESSAGE_NOTIFICATION;
}
