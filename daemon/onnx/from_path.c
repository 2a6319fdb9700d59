/*
 * A model on disk. Its files are read and never mapped, since someone may be copying over them,
 * and all are looked at again at the end, so that a graph never mixes two versions.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "onnx/external.h"
#include "onnx/onnx.h"
#include "onnx/passes.h"
#include "proto/util/size.h"

#define MAX_FILE_BYTES (2 * GIB) /* The format's own limit. */
/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

struct seen_file {
    const char *location;
    struct stat status;
    struct seen_file *next;
};

struct folder {
    struct source source;
    int fd;
    struct arena arena;
    struct seen_file *seen;
};

static bool stat_regular(int fd, struct stat *status, struct error *error)
{
    if (fstat(fd, status) != 0)
        return file_error(error);
    return S_ISREG(status->st_mode) ||
           error_set(error, STATUS_INVALID_ARGUMENT, "it is not a regular file");
}

/* Opens one part of the path at a time, because O_NOFOLLOW guards only the last. */
static int open_beneath(int folder, const char *location, struct error *error)
{
    char path[PATH_MAX], *rest = path;
    snprintf(path, sizeof path, "%s", location);
    int fd = folder;
    do {
        const char *part = strsep(&rest, "/");
        int next = openat(fd, *part ? part : ".", READ_FLAGS | O_NOFOLLOW);
        if (next < 0 && errno == ELOOP)
            error_set(error, STATUS_INVALID_ARGUMENT, "it is reached through a symbolic link");
        else if (next < 0)
            file_error(error);
        if (fd != folder)
            close(fd);
        fd = next;
    } while (rest && fd >= 0);
    return fd;
}

static const struct stat *remember(struct folder *folder, int fd, const char *location,
                                   struct error *error)
{
    struct seen_file *seen = ARENA_NEW(&folder->arena, struct seen_file, 1);
    if (!seen || !(seen->location = arena_string(&folder->arena, location, strlen(location)))) {
        error_no_memory(error);
        return NULL;
    }
    seen->next = folder->seen;
    folder->seen = seen;
    return stat_regular(fd, &seen->status, error) ? &seen->status : NULL;
}

static bool check_unchanged(const struct folder *folder, struct error *error)
{
    struct stat now;
    for (const struct seen_file *seen = folder->seen; seen; seen = seen->next)
        if (fstatat(folder->fd, seen->location, &now, 0) != 0 || !same_version(&seen->status, &now))
            return file_changed(error);
    return true;
}

static bool read_beside(struct source *source, const char *location, size_t offset, size_t size,
                        void *data, struct error *error)
{
    struct folder *folder = CONTAINER_OF(source, struct folder, source);
    int fd = open_beneath(folder->fd, location, error);
    if (fd < 0)
        return false;
    const struct stat *status = remember(folder, fd, location, error);
    bool ok = status && check_range(offset, size, (size_t)status->st_size, error) &&
              (!data || read_range(fd, offset, size, data, error));
    close(fd);
    return ok;
}

static uint8_t *read_whole(int fd, size_t size, struct error *error)
{
    if (size > MAX_FILE_BYTES) {
        error_set(error, STATUS_TOO_LARGE, "the file has %zu bytes; an ONNX file holds at most %zu",
                  size, MAX_FILE_BYTES);
        return NULL;
    }
    uint8_t *bytes = malloc(size + 1);
    if (bytes ? read_range(fd, 0, size, bytes, error) : error_no_memory(error))
        return bytes;
    free(bytes);
    return NULL;
}

static struct graph *load_from_folder(struct folder *folder, const char *name, struct error *error)
{
    int fd = openat(folder->fd, name, READ_FLAGS);
    if (fd < 0) {
        file_error(error);
        return NULL;
    }
    const struct stat *status = remember(folder, fd, name, error);
    uint8_t *bytes = status ? read_whole(fd, (size_t)status->st_size, error) : NULL;
    close(fd);
    if (!bytes)
        return NULL;
    struct graph *graph = load_model(bytes, (size_t)status->st_size, &folder->source, error);
    if (graph)
        graph->bulk.lender = bytes;
    else
        free(bytes);
    if (check_unchanged(folder, error))
        return graph;
    graph_release(graph);
    return NULL;
}

struct graph *onnx_load_path(const char *path, struct error *error)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    struct folder folder = {{read_beside, memory},
                            open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (folder.fd < 0) {
        file_error(error);
        return NULL;
    }
    const char *slash = strrchr(path, '/');
    struct graph *graph = load_from_folder(&folder, slash ? slash + 1 : path, error);
    arena_free(&folder.arena);
    close(folder.fd);
    return graph;
}
