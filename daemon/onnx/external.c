#include "onnx/external.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Leaves `text` alone if the tensor has no such entry. */
static bool external_entry(struct loader *loader, const Onnx__Tensor *proto, const char *key,
                           const char **text)
{
    for (size_t i = 0; i < proto->n_external; i++) {
        ProtobufCBinaryData value = proto->external[i]->value;
        if (strcmp(proto->external[i]->key, key) != 0 || value.len == 0)
            continue;
        if (value.len >= PATH_MAX || memchr(value.data, 0, value.len))
            return invalid_model(loader, "the %s of its external data is damaged", key);
        *text = arena_string(&loader->scratch, (const char *)value.data, value.len);
        return *text || error_no_memory(loader->error);
    }
    return true;
}

static bool external_number(struct loader *loader, const Onnx__Tensor *proto, const char *key,
                            size_t *number)
{
    const char *text = NULL;
    if (!external_entry(loader, proto, key, &text))
        return false;
    if (!text)
        return true;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end || value < 0)
        return invalid_model(loader, "the %s of its external data, \"%s\", is no size", key, text);
    *number = (size_t)value;
    return true;
}

static bool stays_in_folder(const char *location)
{
    if (*location == '/')
        return false;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

bool external_range_of(struct loader *loader, const Onnx__Tensor *proto,
                       struct external_range *range)
{
    *range = (struct external_range){0};
    if (!external_entry(loader, proto, "location", &range->location) ||
        !external_number(loader, proto, "offset", &range->offset) ||
        !external_number(loader, proto, "length", &range->length))
        return false;
    if (!range->location)
        return invalid_model(loader, "its external data has no location");
    return stays_in_folder(range->location) ||
           invalid_model(loader, "external data \"%s\" is outside the model's folder",
                         range->location);
}

bool check_range(size_t offset, size_t size, size_t file_size, struct error *error)
{
    enum {
        LONGEST_LFS_POINTER = 200
    };
    if (offset <= file_size && size <= file_size - offset)
        return true;
    return error_set(error, STATUS_INVALID_ARGUMENT,
                     "the file is truncated%s: it has %zu bytes, and %zu are needed from byte %zu",
                     file_size <= LONGEST_LFS_POINTER ? ", or is a Git LFS pointer" : "", file_size,
                     size, offset);
}

bool file_error(struct error *error)
{
    if (errno == ENOMEM)
        return error_no_memory(error);
    enum status code = errno == EACCES ? STATUS_PERMISSION_DENIED : STATUS_INVALID_ARGUMENT;
    char text[128];
    return error_set(error, errno == ENOENT ? STATUS_NOT_FOUND : code, "%s",
                     strerror_r(errno, text, sizeof text));
}

bool same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool file_changed(struct error *error)
{
    return error_set(error, STATUS_UNAVAILABLE, "a file of the model changed while it was read");
}

bool read_range(int fd, size_t offset, size_t size, uint8_t *data, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return file_changed(error);
        if (got < 0 && errno != EINTR)
            return file_error(error);
        done += (size_t)MAX(got, 0);
    }
    return true;
}

static bool list_dense(struct loader *loader, const Onnx__Tensor *proto,
                       struct external_file **files)
{
    if (!proto || !proto->is_external)
        return true;
    struct external_range range;
    struct external_file *file = draft_alloc(loader, 1, sizeof *file);
    if (!file || !external_range_of(loader, proto, &range))
        return false;
    *file = (struct external_file){range.location, *files};
    *files = file;
    return true;
}

static bool list_sparse(struct loader *loader, const Onnx__SparseTensor *proto,
                        struct external_file **files)
{
    return !proto ||
           (list_dense(loader, proto->values, files) && list_dense(loader, proto->indices, files));
}

static bool list_attribute(struct loader *loader, const Onnx__Attribute *proto,
                           struct external_file **files)
{
    return !proto || (list_dense(loader, proto->tensor, files) &&
                      list_sparse(loader, proto->sparse_tensor, files));
}

static bool list_values(struct loader *loader, struct draft_values values,
                        struct external_file **files)
{
    for (size_t i = 0; i < values.count; i++) {
        struct draft_value *value = values.items[i];
        if (!value || value->files_listed)
            continue;
        value->files_listed = true;
        if (!list_dense(loader, value->initializer, files) ||
            !list_sparse(loader, value->sparse_initializer, files) ||
            !list_attribute(loader, value->attribute, files))
            return error_wrap(loader->error, "tensor \"%.200s\"", value->name);
    }
    return true;
}

static bool list_block(struct loader *loader, const struct draft_block *block,
                       struct external_file **files);

static bool list_node(struct loader *loader, const struct draft_node *node,
                      struct external_file **files)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        const struct draft_attribute *attribute = &node->attributes[i];
        if (attribute->block ? !list_block(loader, attribute->block, files)
                             : !list_attribute(loader, attribute->value, files))
            return error_wrap(loader->error, "attribute \"%.200s\"", attribute->name);
    }
    return list_values(loader, node->inputs, files);
}

static bool list_block(struct loader *loader, const struct draft_block *block,
                       struct external_file **files)
{
    for (const struct draft_node *node = block->nodes; node; node = node->next)
        if (!list_node(loader, node, files))
            return blame_node(loader, node->name, node->op);
    return list_values(loader, block->outputs, files);
}

bool announce_external_files(struct loader *loader, const struct draft_block *block)
{
    struct source *source = loader->source;
    struct external_file *files = NULL;
    return !source->expect ||
           (list_block(loader, block, &files) && source->expect(source, files, loader->error));
}
