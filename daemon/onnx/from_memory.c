/* A model whose files a client sent or passed. */
#include <stdlib.h>
#include <string.h>

#include "onnx/external.h"
#include "onnx/onnx.h"
#include "onnx/passes.h"
#include "proto/util/size.h"

/* Weights may come to twice the size of the files, and this much more. */
#define FREE_WEIGHT_BYTES (256 * MIB)

struct sent_files {
    struct source source;
    struct onnx_file *files; /* Sorted. */
    struct stat *versions;   /* Of those that were passed, before they are read. */
    size_t count;
    struct onnx_missing *missing;
};

static const char *plain_location(const char *location)
{
    while (strncmp(location, "./", 2) == 0)
        location += 2;
    return location;
}

static int compare_locations(const void *a, const void *b)
{
    return strcmp(plain_location(*(const char *const *)a), plain_location(*(const char *const *)b));
}

static int compare_files(const void *a, const void *b)
{
    return compare_locations(&((const struct onnx_file *)a)->location,
                             &((const struct onnx_file *)b)->location);
}

static const struct onnx_file *find_sent(const struct sent_files *sent, const char *location)
{
    return bsearch(&(struct onnx_file){location}, sent->files, sent->count, sizeof *sent->files,
                   compare_files);
}

/* Sorts the locations, drops repeats, and copies the rest out of the loader's scratch. */
static bool keep_missing(struct onnx_missing *missing, const char **locations, size_t count)
{
    qsort(locations, count, sizeof *locations, compare_locations);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && compare_locations(&locations[kept - 1], &locations[i]) == 0)
            continue;
        if (!(locations[kept++] =
                  arena_string(&missing->arena, locations[i], strlen(locations[i]))))
            return false;
    }
    missing->locations = locations;
    missing->count = kept;
    return true;
}

static bool refuse_missing(const struct onnx_missing *missing, struct error *error)
{
    if (missing->count == 1)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "external data \"%.200s\" is not among the files sent with the model",
                         missing->locations[0]);
    return error_set(
        error, STATUS_INVALID_ARGUMENT,
        "external data \"%.200s\" and %zu more are not among the files sent with the model",
        missing->locations[0], missing->count - 1);
}

static bool expect_sent(struct source *source, const struct external_file *files,
                        struct error *error)
{
    const struct sent_files *sent = CONTAINER_OF(source, struct sent_files, source);
    size_t count = 0, found = 0;
    for (const struct external_file *file = files; file; file = file->next)
        count += !find_sent(sent, file->location);
    if (count == 0)
        return true;
    const char **locations = ARENA_NEW(&sent->missing->arena, const char *, count);
    for (const struct external_file *file = files; locations && file; file = file->next)
        if (!find_sent(sent, file->location))
            locations[found++] = file->location;
    if (!locations || !keep_missing(sent->missing, locations, count))
        return error_no_memory(error);
    return refuse_missing(sent->missing, error);
}

static bool read_sent(struct source *source, const char *location, size_t offset, size_t size,
                      void *data, struct error *error)
{
    const struct onnx_file *file =
        find_sent(CONTAINER_OF(source, struct sent_files, source), location);
    if (!file)
        return error_set(error, STATUS_INTERNAL, "it was not announced");
    if (!check_range(offset, size, file->size, error))
        return false;
    if (data && file->fd)
        return read_range(*file->fd, offset, size, data, error);
    if (data && size > 0)
        memcpy(data, (const uint8_t *)file->data + offset, size);
    return true;
}

/* So that a graph never mixes two versions of a file that its client is writing to. */
static bool check_passed(const struct sent_files *sent, bool again, struct error *error)
{
    for (size_t i = 0; i < sent->count; i++) {
        const struct onnx_file *file = &sent->files[i];
        struct stat now;
        if (!file->fd)
            continue;
        if (fstat(*file->fd, &now) != 0)
            return file_error(error);
        if ((size_t)now.st_size != file->size || (again && !same_version(&sent->versions[i], &now)))
            return error_set(error, STATUS_INVALID_ARGUMENT,
                             "external data \"%.200s\" has changed since it was passed",
                             file->location);
        sent->versions[i] = now;
    }
    return true;
}

static struct graph *load_sent(const void *bytes, size_t size, struct sent_files *sent,
                               struct error *error)
{
    if (!check_passed(sent, false, error))
        return NULL;
    struct graph *graph = load_model(bytes, size, &sent->source, error);
    if (check_passed(sent, true, error))
        return graph;
    graph_release(graph);
    return NULL;
}

struct graph *onnx_load(const void *bytes, size_t size, const struct onnx_file *files,
                        size_t file_count, struct error *error)
{
    struct onnx_missing missing;
    struct graph *graph = onnx_load_within(NULL, bytes, size, files, file_count, &missing, error);
    arena_free(&missing.arena);
    return graph;
}

struct graph *onnx_load_within(struct reservation *reservation, const void *bytes, size_t size,
                               const struct onnx_file *files, size_t file_count,
                               struct onnx_missing *missing, struct error *error)
{
    struct arena arena = {0};
    *missing = (struct onnx_missing){0};
    struct sent_files sent = {{read_sent, FREE_WEIGHT_BYTES + 2 * size, reservation, expect_sent},
                              arena_copy(&arena, files, file_count, sizeof *files),
                              ARENA_NEW(&arena, struct stat, file_count),
                              file_count,
                              missing};
    if (!sent.files || !sent.versions) {
        arena_free(&arena);
        error_no_memory(error);
        return NULL;
    }
    qsort(sent.files, file_count, sizeof *files, compare_files);
    for (size_t i = 0; i < file_count; i++)
        sent.source.weight_limit += 2 * files[i].size;
    missing->arena.reservation = reservation;
    struct graph *graph = load_sent(bytes, size, &sent, error);
    missing->arena.reservation = NULL;
    arena_free(&arena);
    return graph;
}
