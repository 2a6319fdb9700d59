/* Writes MessagePack. Large payloads are borrowed, and reach the socket without a copy. */
#ifndef TKD_PROTO_PACK_H
#define TKD_PROTO_PACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* All zeros is an empty packer. Once `failed`, it ignores what follows: check once, at the end. */
struct packer {
    bool failed; /* Memory ran out, or something was too long for MessagePack. */
    char *bytes;
    size_t size, capacity;
    struct borrowed *borrowed;
    size_t borrowed_count, borrowed_bytes;
};

/* Leaves the packer empty and usable. */
void packer_free(struct packer *packer);
/* Of all that was packed, borrowed payloads included. */
size_t packer_size(const struct packer *packer);
/* Describes what follows the first `skip` bytes in at most `capacity` pieces. Returns how many. */
size_t packer_pieces(const struct packer *packer, size_t skip, struct iovec *pieces,
                     size_t capacity);

void pack_nil(struct packer *packer);
void pack_bool(struct packer *packer, bool value);
void pack_int(struct packer *packer, int64_t value);
void pack_uint(struct packer *packer, uint64_t value);
void pack_float(struct packer *packer, double value);
/* Bytes that are not UTF-8 become '?', since stock decoders refuse a message that has any. */
void pack_string(struct packer *packer, const char *text);
/* A string if it is UTF-8, and otherwise a bin, so that no byte is lost. */
void pack_path(struct packer *packer, const char *path);
void pack_bin(struct packer *packer, const void *data, size_t size);
/* Like pack_bin(), but the data must stay as it is for as long as the packer is used. */
void pack_borrowed_bin(struct packer *packer, const void *data, size_t size);
/* Headers: `count` items, or `count` keys and values, follow. */
void pack_array(struct packer *packer, size_t count);
void pack_map(struct packer *packer, size_t count);

/* A map's key and its value. */
void pack_uint_entry(struct packer *packer, const char *key, uint64_t value);
void pack_bool_entry(struct packer *packer, const char *key, bool value);
void pack_string_entry(struct packer *packer, const char *key, const char *text);

#endif
