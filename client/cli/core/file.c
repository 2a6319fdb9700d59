#include "client/cli/core/file.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/tensor/array.h"

bool path_has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length > suffix_length && strcasecmp(path + length - suffix_length, suffix) == 0;
}

static bool system_error(struct cli *cli, const char *path)
{
    return error_set(&cli->error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID_ARGUMENT,
                     "%s: %s", path, strerror(errno));
}

static bool read_stream(struct cli *cli, const char *path, FILE *stream, struct file *file)
{
    struct stat status;
    if (fstat(fileno(stream), &status) != 0)
        return system_error(cli, path);
    *file = (struct file){0};
    /* A pipe's size is not known, so the buffer grows until a read leaves part of it empty. */
    uint64_t known = (uint64_t)status.st_size;
    while (known <= MAX_DATA_BYTES) {
        size_t capacity = (size_t)MIN(MAX(known, 4 * (uint64_t)file->size), MAX_DATA_BYTES) + KIB;
        char *bytes = arena_alloc(&cli->arena, capacity, 1);
        if (!bytes)
            return error_no_memory(&cli->error);
        file->bytes = file->size ? memcpy(bytes, file->bytes, file->size) : bytes;
        file->size += fread(bytes + file->size, 1, capacity - file->size, stream);
        if (file->size < capacity)
            return !ferror(stream) || system_error(cli, path);
        known = file->size;
    }
    return error_set(&cli->error, STATUS_TOO_LARGE, "%s: the file is over the limit of %zu GiB",
                     path, MAX_DATA_BYTES / GIB);
}

bool file_read(struct cli *cli, const char *path, struct file *file)
{
    if (strcmp(path, "-") == 0)
        return read_stream(cli, "standard input", stdin, file);
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return system_error(cli, path);
    bool read = read_stream(cli, path, stream, file);
    fclose(stream);
    return read;
}

char *file_text(struct cli *cli, const char *path, struct file file)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (strlen(file.bytes) == file.size)
        return file.bytes + (strncmp(file.bytes, mark, strlen(mark)) == 0 ? strlen(mark) : 0);
    error_set(&cli->error, STATUS_INVALID_ARGUMENT,
              "%s: the file is binary or UTF-16; save text as UTF-8, arrays as .npy, and pictures "
              "as JPEG or PNG",
              path);
    return NULL;
}

FILE *file_create(struct cli *cli, const char *path)
{
    FILE *stream = strcmp(path, "-") == 0 ? stdout : fopen(path, "wb");
    if (!stream)
        system_error(cli, path);
    return stream;
}

bool file_finish(struct cli *cli, const char *path, FILE *stream)
{
    bool failed = ferror(stream);
    failed |= (stream == stdout ? fflush(stream) : fclose(stream)) != 0;
    return !failed || system_error(cli, path);
}
