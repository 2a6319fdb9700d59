/* The envelopes of MessagePack-RPC. */
#ifndef TKD_PROTO_MESSAGE_H
#define TKD_PROTO_MESSAGE_H

#include "proto/pack.h"
#include "proto/status.h"
#include "proto/value.h"

enum {
    PROTOCOL_VERSION = 1
};

enum message_type {
    MESSAGE_REQUEST,
    MESSAGE_REPLY,
    MESSAGE_NOTIFICATION,
};

/* A request up to its map of arguments, whose `argument_count` keys and values must follow. */
void pack_request(struct packer *packer, uint32_t id, const char *method, size_t argument_count);
/* A reply up to its result map, whose `key_count` keys and values must follow. */
void pack_reply(struct packer *packer, uint32_t id, size_t key_count);
void pack_error_reply(struct packer *packer, uint32_t id, enum status code, const char *message);
/* An error reply that also lists `files`, if there are any. */
void pack_missing_files_reply(struct packer *packer, uint32_t id, enum status code,
                              const char *message, const char *const *files, size_t count);

struct reply_view {
    uint32_t id;
    enum status code;             /* A code that this version does not know is STATUS_INTERNAL. */
    msgpack_object_str message;   /* Of an error; not terminated. */
    const msgpack_object *result; /* A map if `code` is STATUS_OK, else NULL. */
    const msgpack_object *missing_files; /* Of an error; may be NULL. */
};

/* Returns false if the message is not a well-formed reply. The view points into `message`. */
bool reply_decode(const msgpack_object *message, struct reply_view *reply);

#endif
