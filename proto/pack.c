#include "proto/pack.h"

#include <msgpack.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FIRST_CAPACITY = 256,
    SMALLEST_BORROWED = 4096, /* Below this a copy is cheaper than another piece. */
};

struct borrowed {
    size_t at; /* The payload goes before this byte of the packer's own. */
    const void *data;
    size_t size;
};

void packer_free(struct packer *packer)
{
    free(packer->bytes);
    free(packer->borrowed);
    *packer = (struct packer){0};
}

size_t packer_size(const struct packer *packer)
{
    return packer->size + packer->borrowed_bytes;
}

size_t packer_pieces(const struct packer *packer, size_t skip, struct iovec *pieces,
                     size_t capacity)
{
    size_t count = 0, own_start = 0;
    /* Runs of the packer's own bytes alternate with borrowed payloads. */
    for (size_t i = 0; i <= 2 * packer->borrowed_count && count < capacity; i++) {
        struct iovec piece;
        if (i % 2) {
            const struct borrowed *borrowed = &packer->borrowed[i / 2];
            piece = (struct iovec){(void *)borrowed->data, borrowed->size};
        } else {
            size_t end = i / 2 < packer->borrowed_count ? packer->borrowed[i / 2].at : packer->size;
            piece = (struct iovec){packer->bytes + own_start, end - own_start};
            own_start = end;
        }
        if (skip < piece.iov_len)
            pieces[count++] = (struct iovec){(char *)piece.iov_base + skip, piece.iov_len - skip};
        skip -= MIN(skip, piece.iov_len);
    }
    return count;
}

static int append(void *context, const char *bytes, size_t size)
{
    struct packer *packer = context;
    if (packer->failed || size == 0)
        return 0;
    if (size > packer->capacity - packer->size) {
        size_t capacity = MAX(MAX(2 * packer->capacity, packer->size + size), FIRST_CAPACITY);
        char *grown = realloc(packer->bytes, capacity);
        if (!grown) {
            packer->failed = true;
            return -1;
        }
        packer->bytes = grown;
        packer->capacity = capacity;
    }
    memcpy(packer->bytes + packer->size, bytes, size);
    packer->size += size;
    return 0;
}

#define TO(packer) (&(msgpack_packer){packer, append})

static bool length_fits(struct packer *packer, size_t length)
{
    packer->failed |= length > UINT32_MAX;
    return !packer->failed;
}

void pack_nil(struct packer *packer)
{
    msgpack_pack_nil(TO(packer));
}

void pack_bool(struct packer *packer, bool value)
{
    if (value)
        msgpack_pack_true(TO(packer));
    else
        msgpack_pack_false(TO(packer));
}

void pack_int(struct packer *packer, int64_t value)
{
    msgpack_pack_int64(TO(packer), value);
}

void pack_uint(struct packer *packer, uint64_t value)
{
    msgpack_pack_uint64(TO(packer), value);
}

void pack_float(struct packer *packer, double value)
{
    msgpack_pack_double(TO(packer), value);
}

/* The length of the well-formed UTF-8 character that `text` starts with, or 0. */
static size_t character_length(const unsigned char *text, size_t available)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80)
        return 1;
    size_t length = 2U + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    if (text[0] < 0xc0 || text[0] >= 0xf8 || length > available)
        return 0;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0U) != 0x80)
            return 0;
        code = code << 6U | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void pack_string(struct packer *packer, const char *text)
{
    size_t size = strlen(text);
    if (length_fits(packer, size))
        msgpack_pack_str(TO(packer), size);
    append(packer, text, size);
    if (packer->failed)
        return;
    unsigned char *copy = (unsigned char *)packer->bytes + packer->size - size;
    for (size_t at = 0; at < size;) {
        size_t length = character_length(copy + at, size - at);
        if (length == 0)
            copy[at++] = '?';
        at += length;
    }
}

void pack_path(struct packer *packer, const char *path)
{
    size_t size = strlen(path), at = 0, length = 1;
    while (at < size && length > 0) {
        length = character_length((const unsigned char *)path + at, size - at);
        at += length;
    }
    if (at == size)
        pack_string(packer, path);
    else
        pack_bin(packer, path, size);
}

void pack_bin(struct packer *packer, const void *data, size_t size)
{
    if (length_fits(packer, size))
        msgpack_pack_bin(TO(packer), size);
    append(packer, data, size);
}

void pack_borrowed_bin(struct packer *packer, const void *data, size_t size)
{
    if (size < SMALLEST_BORROWED) {
        pack_bin(packer, data, size);
        return;
    }
    if (!length_fits(packer, size))
        return;
    msgpack_pack_bin(TO(packer), size);
    struct borrowed *grown =
        realloc(packer->borrowed, (packer->borrowed_count + 1) * sizeof *grown);
    if (!grown) {
        packer->failed = true;
        return;
    }
    packer->borrowed = grown;
    grown[packer->borrowed_count++] = (struct borrowed){packer->size, data, size};
    packer->borrowed_bytes += size;
}

void pack_array(struct packer *packer, size_t count)
{
    if (length_fits(packer, count))
        msgpack_pack_array(TO(packer), count);
}

void pack_map(struct packer *packer, size_t count)
{
    if (length_fits(packer, count))
        msgpack_pack_map(TO(packer), count);
}

void pack_uint_entry(struct packer *packer, const char *key, uint64_t value)
{
    pack_string(packer, key);
    pack_uint(packer, value);
}

void pack_bool_entry(struct packer *packer, const char *key, bool value)
{
    pack_string(packer, key);
    pack_bool(packer, value);
}

void pack_string_entry(struct packer *packer, const char *key, const char *text)
{
    pack_string(packer, key);
    pack_string(packer, text);
}
