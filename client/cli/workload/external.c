/*
 * Walks only the protobuf fields that lead to a tensor's location, so weights are not copied.
 * It stops quietly at damage, which the daemon explains better.
 */
#include "client/cli/workload/external.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum message {
    MODEL,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    SPARSE_TENSOR,
    TENSOR,
    ENTRY
};

enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    MAX_DEPTH = 64
};

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    DELIMITED = 2,
    FIXED32 = 5
};

/* From onnx.proto. */
static const struct {
    enum message parent;
    uint64_t field;
    enum message child;
} routes[] = {
    {MODEL, 7, GRAPH},          {MODEL, 25, FUNCTION},      {FUNCTION, 7, NODE},
    {GRAPH, 1, NODE},           {GRAPH, 5, TENSOR},         {GRAPH, 15, SPARSE_TENSOR},
    {NODE, 5, ATTRIBUTE},       {ATTRIBUTE, 5, TENSOR},     {ATTRIBUTE, 6, GRAPH},
    {SPARSE_TENSOR, 1, TENSOR}, {SPARSE_TENSOR, 2, TENSOR}, {ATTRIBUTE, 22, SPARSE_TENSOR},
    {TENSOR, 13, ENTRY},
};

struct span {
    const char *at, *end;
};

static bool take_varint(struct span *span, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && span->at < span->end; shift += 7) {
        unsigned char byte = (unsigned char)*span->at++;
        *value |= (uint64_t)(byte & 0x7fU) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* The next field that holds a string or a message. */
static bool take_field(struct span *span, uint64_t *field, struct span *content)
{
    uint64_t tag, number = 0;
    while (take_varint(span, &tag)) {
        uint64_t type = tag & 7U;
        uint64_t size = type == FIXED64 ? 8 : 4;
        if (type == VARINT || type == DELIMITED) {
            if (!take_varint(span, &number))
                return false;
            size = type == DELIMITED ? number : 0;
        }
        if (size > (uint64_t)(span->end - span->at))
            return false;
        *content = (struct span){span->at, span->at + size};
        span->at = content->end;
        *field = tag >> 3U;
        if (type == DELIMITED)
            return true;
    }
    return false;
}

static void note_entry(struct span entry, json_t *locations)
{
    static const char key[] = "location";
    bool is_location = false;
    struct span value = {0}, content;
    for (uint64_t field; take_field(&entry, &field, &content);) {
        if (field == ENTRY_KEY)
            is_location = content.end - content.at == sizeof key - 1 &&
                          memcmp(content.at, key, sizeof key - 1) == 0;
        if (field == ENTRY_VALUE)
            value = content;
    }
    if (is_location && value.at)
        json_object_setn_new(locations, value.at, (size_t)(value.end - value.at), json_null());
}

static void walk(struct span span, enum message message, int depth, json_t *locations)
{
    if (message == ENTRY) {
        note_entry(span, locations);
        return;
    }
    struct span content;
    for (uint64_t field; depth < MAX_DEPTH && take_field(&span, &field, &content);) {
        for (size_t i = 0; i < COUNT_OF(routes); i++) {
            if (routes[i].parent == message && routes[i].field == field)
                walk(content, routes[i].child, depth + 1, locations);
        }
    }
}

static bool lies_within(const char *real_path, const char *folder)
{
    char real_folder[PATH_MAX];
    if (!realpath(folder, real_folder))
        return false;
    size_t length = strlen(real_folder);
    return strncmp(real_path, real_folder, length) == 0 &&
           (length == 1 || real_path[length] == '/');
}

/* Hugging Face's cache links a model and its data to two files in another folder. */
static bool is_beside(const char *real_path, const char *folder, const char *model_path)
{
    char real_model[PATH_MAX];
    return lies_within(real_path, folder) ||
           (realpath(model_path, real_model) && lies_within(real_path, dirname(real_model)));
}

static bool add_location(struct cli *cli, const char *model_path, const char *location,
                         tk_request *request)
{
    const char *folder = dirname(cli_copy(cli, model_path, strlen(model_path)));
    char *path = CLI_NEW(cli, char, strlen(folder) + strlen(location) + 2);
    sprintf(path, "%s/%s", folder, location);
    char real_path[PATH_MAX];
    if (*location == '/' ||
        (realpath(path, real_path) && !is_beside(real_path, folder, model_path)))
        return error_set(&cli->error, STATUS_PERMISSION_DENIED,
                         "\"%s\" is outside the model's folder", location);
    struct file file;
    if (!file_read(cli, path, &file))
        return false;
    tk_file(request, location, file.bytes, file.size);
    return true;
}

bool external_data_add(struct cli *cli, const char *path, struct file model, tk_request *request)
{
    json_auto_t *locations = or_exit(json_object()); /* As a set. */
    walk((struct span){model.bytes, model.bytes + model.size}, MODEL, 0, locations);
    for (void *at = json_object_iter(locations); at; at = json_object_iter_next(locations, at)) {
        if (!add_location(cli, path, json_object_iter_key(at), request))
            return error_wrap(&cli->error, "external data of %s", path);
    }
    return true;
}
