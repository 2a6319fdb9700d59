/* Writes a request as MessagePack. */
#include "client/lib/request.h"
#include "proto/message.h"

const char *priority_name(tk_priority priority)
{
    if (priority == TK_PRIORITY_HIGH)
        return "high";
    return priority == TK_PRIORITY_LOW ? "low" : "normal";
}

static void pack_item(struct packer *packer, const struct request_entry *entry, size_t index)
{
    const struct iovec *bytes = entry->items;
    switch (entry->kind) {
    case ITEM_NIL:
    case ITEM_DESCRIPTOR: /* Only pack_files() meets one. */
        pack_nil(packer);
        break;
    case ITEM_BOOL:
        pack_bool(packer, *(const bool *)entry->items);
        break;
    case ITEM_INT:
        pack_int(packer, ((const int64_t *)entry->items)[index]);
        break;
    case ITEM_FLOAT:
        pack_float(packer, ((const double *)entry->items)[index]);
        break;
    case ITEM_STRING:
        pack_string(packer, ((const char *const *)entry->items)[index]);
        break;
    case ITEM_BYTES:
        pack_borrowed_bin(packer, bytes->iov_base, bytes->iov_len);
        break;
    case ITEM_TENSOR:
        pack_tensor(packer, &((const tk_tensor *)entry->items)->wire);
        break;
    }
}

/* `index` counts the entry's arrays, or items, at this depth. */
static void pack_level(struct packer *packer, const struct request_entry *entry, int depth,
                       size_t index)
{
    if (depth == entry->rank) {
        pack_item(packer, entry, index);
        return;
    }
    size_t length = entry->lengths[depth];
    pack_array(packer, length);
    for (size_t i = 0; i < length && !packer->failed; i++)
        pack_level(packer, entry, depth + 1, index * length + i);
}

/* `tensors`, if not NULL, stand in for the entries' own. */
static void pack_entries(struct packer *packer, const struct request_entries *list, bool named,
                         const struct wire_tensor *tensors)
{
    size_t i = 0;
    for (const struct request_entry *entry = list->first; entry; entry = entry->next, i++) {
        if (named)
            pack_string(packer, entry->name);
        if (tensors && entry->kind == ITEM_TENSOR)
            pack_tensor(packer, &tensors[i]);
        else
            pack_level(packer, entry, 0, 0);
    }
}

static void pack_list(struct packer *packer, const char *key, const struct request_entries *list,
                      bool named, const struct wire_tensor *tensors)
{
    pack_string(packer, key);
    (named ? pack_map : pack_array)(packer, list->count);
    pack_entries(packer, list, named, tensors);
}

static void pack_files(struct packer *packer, const struct request_entries *files, uint64_t id)
{
    pack_string(packer, "files");
    pack_map(packer, files->count);
    for (const struct request_entry *file = files->first; file; file = file->next, id++) {
        pack_string(packer, file->name);
        if (file->kind == ITEM_DESCRIPTOR) {
            pack_map(packer, 1);
            pack_uint_entry(packer, "file", id);
        } else {
            pack_item(packer, file, 0);
        }
    }
}

static void pack_room(struct packer *packer, const struct room *room)
{
    pack_string(packer, "room");
    pack_map(packer, 3);
    pack_uint_entry(packer, "shm", room->id);
    pack_uint_entry(packer, "offset", room->offset);
    pack_uint_entry(packer, "size", room->size);
}

void request_encode(const tk_request *request, const struct sending *sending, struct packer *packer)
{
    bool runs = request->kind != REQUEST_OTHER;
    bool has_attributes = request->attributes.count > 0;
    bool has_files = request->files.count > 0;
    bool has_wanted = request->wanted.count > 0;
    bool has_kept = request->keep_all || request->kept.count > 0;
    bool has_room = sending->room.size > 0;
    bool has_priority = runs && sending->priority != TK_PRIORITY_DEFAULT;
    bool has_timeout = runs && sending->timeout_ms > 0;
    pack_request(packer, sending->id, request->method,
                 request->arguments.count + runs + has_attributes + has_files + has_wanted +
                     has_kept + has_room + has_priority + has_timeout);

    pack_entries(packer, &request->arguments, true, NULL);
    if (runs)
        pack_list(packer, "inputs", &request->inputs, request->kind == REQUEST_INFER,
                  sending->inputs);
    if (has_attributes)
        pack_list(packer, "attrs", &request->attributes, true, NULL);
    if (has_files)
        pack_files(packer, &request->files, sending->first_file);
    if (has_wanted)
        pack_list(packer, "outputs", &request->wanted, false, NULL);
    if (request->keep_all)
        pack_bool_entry(packer, "keep", true);
    else if (has_kept)
        pack_list(packer, "keep", &request->kept, false, NULL);
    if (has_room)
        pack_room(packer, &sending->room);
    if (has_priority)
        pack_string_entry(packer, "priority", priority_name(sending->priority));
    if (has_timeout)
        pack_uint_entry(packer, "timeout_ms", sending->timeout_ms);
}
