#include "proto/message.h"

static void pack_start(struct packer *packer, enum message_type type, uint32_t id)
{
    pack_array(packer, 4);
    pack_uint(packer, type);
    pack_uint(packer, id);
}

void pack_request(struct packer *packer, uint32_t id, const char *method, size_t argument_count)
{
    pack_start(packer, MESSAGE_REQUEST, id);
    pack_string(packer, method);
    pack_array(packer, 1);
    pack_map(packer, argument_count);
}

void pack_reply(struct packer *packer, uint32_t id, size_t key_count)
{
    pack_start(packer, MESSAGE_REPLY, id);
    pack_nil(packer);
    pack_map(packer, key_count);
}

void pack_missing_files_reply(struct packer *packer, uint32_t id, enum status code,
                              const char *message, const char *const *files, size_t count)
{
    pack_start(packer, MESSAGE_REPLY, id);
    pack_map(packer, count > 0 ? 3 : 2);
    pack_string_entry(packer, "code", status_name(code));
    pack_string_entry(packer, "message", message);
    if (count > 0) {
        pack_string(packer, "missing_files");
        pack_array(packer, count);
    }
    for (size_t i = 0; i < count; i++)
        pack_path(packer, files[i]);
    pack_nil(packer);
}

void pack_error_reply(struct packer *packer, uint32_t id, enum status code, const char *message)
{
    pack_missing_files_reply(packer, id, code, message, NULL, 0);
}

static bool decode_error(const msgpack_object *error, struct reply_view *reply)
{
    const msgpack_object *code = value_get(error, "code");
    const msgpack_object *message = value_get(error, "message");
    if (!value_is(code, MSGPACK_OBJECT_STR) || !value_is(message, MSGPACK_OBJECT_STR))
        return false;
    if (!status_parse(code->via.str.ptr, code->via.str.size, &reply->code) ||
        reply->code == STATUS_OK)
        reply->code = STATUS_INTERNAL;
    reply->message = message->via.str;
    reply->missing_files = value_get(error, "missing_files");
    return true;
}

bool reply_decode(const msgpack_object *message, struct reply_view *reply)
{
    if (!value_is(message, MSGPACK_OBJECT_ARRAY) || message->via.array.size != 4)
        return false;
    const msgpack_object *parts = message->via.array.ptr;
    uint64_t type, id;
    if (!value_to_uint(&parts[0], &type) || type != MESSAGE_REPLY ||
        !value_to_uint(&parts[1], &id) || id > UINT32_MAX)
        return false;
    *reply = (struct reply_view){.id = (uint32_t)id};
    if (parts[2].type != MSGPACK_OBJECT_NIL)
        return decode_error(&parts[2], reply);
    reply->result = &parts[3];
    return parts[3].type == MSGPACK_OBJECT_MAP;
}
