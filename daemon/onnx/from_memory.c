/* A model whose files a client sent. */
#include <stdlib.h>
#include <string.h>

#include "onnx/onnx.h"
#include "onnx/passes.h"
#include "onnx/weights.h"
#include "proto/util/size.h"

/* Weights may come to twice the size of the files, and this much more. */
#define FREE_WEIGHT_BYTES (256 * MIB)

struct sent_files {
    struct source source;
    struct onnx_file *files; /* Sorted. */
    size_t count;
};

static const char *plain_location(const void *file)
{
    const char *location = ((const struct onnx_file *)file)->location;
    while (strncmp(location, "./", 2) == 0)
        location += 2;
    return location;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(plain_location(a), plain_location(b));
}

static bool read_sent(struct source *source, const char *location, size_t offset, size_t size,
                      void *data, struct error *error)
{
    const struct sent_files *sent = CONTAINER_OF(source, struct sent_files, source);
    const struct onnx_file *file = bsearch(&(struct onnx_file){location}, sent->files, sent->count,
                                           sizeof *file, compare_files);
    if (!file)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "it is not among the files sent with the model");
    if (!check_range(offset, size, file->size, error))
        return false;
    if (data && size > 0)
        memcpy(data, (const uint8_t *)file->data + offset, size);
    return true;
}

struct graph *onnx_load(const void *bytes, size_t size, const struct onnx_file *files,
                        size_t file_count, struct error *error)
{
    return onnx_load_within(NULL, bytes, size, files, file_count, error);
}

struct graph *onnx_load_within(struct reservation *reservation, const void *bytes, size_t size,
                               const struct onnx_file *files, size_t file_count,
                               struct error *error)
{
    struct arena arena = {0};
    struct sent_files sent = {{read_sent, FREE_WEIGHT_BYTES + 2 * size, reservation},
                              arena_copy(&arena, files, file_count, sizeof *files),
                              file_count};
    if (!sent.files) {
        error_no_memory(error);
        return NULL;
    }
    qsort(sent.files, file_count, sizeof *files, compare_files);
    for (size_t i = 0; i < file_count; i++)
        sent.source.weight_limit += 2 * files[i].size;
    struct graph *graph = load_model(bytes, size, &sent.source, error);
    arena_free(&arena);
    return graph;
}
