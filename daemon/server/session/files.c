#include "server/session/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "server/wire/errand.h"

static struct passed_file *find(const struct file_table *table, uint64_t id, struct error *error)
{
    struct passed_file *file;
    HASH_FIND(hh, table->files, &id, sizeof id, file);
    if (!file)
        error_set(error, STATUS_NOT_FOUND, "this connection has no registered file %" PRIu64, id);
    return file;
}

struct passed_file *files_retain(struct file_table *table, uint64_t id, struct error *error)
{
    struct passed_file *file = find(table, id, error);
    if (file)
        file->references++;
    return file;
}

/* Returns whether the caller is left to close its descriptor. */
static bool drop_reference(struct passed_file *file)
{
    if (--file->references > 0)
        return false;
    budget_refund(&file->connection->account, BUDGET_FILES, 1);
    free(file);
    return true;
}

void passed_file_release(struct passed_file *file)
{
    struct connection *connection = file->connection;
    int fd = file->fd;
    if (drop_reference(file))
        errand_close(connection, &fd, 1);
}

/* There may be thousands, and each errand is a thread. */
void files_clear(struct file_table *table)
{
    struct passed_file *file = table->files;
    HASH_CLEAR(hh, table->files);
    while (file) {
        int fds[256];
        size_t count = 0;
        for (struct passed_file *next; file && count < COUNT_OF(fds); file = next) {
            next = file->hh.next;
            fds[count] = file->fd;
            count += drop_reference(file);
        }
        errand_close(table->connection, fds, count);
    }
}

/* A pipe, or a file system that the client serves itself, could hold a worker for ever. */
bool passed_file_measure(int fd, size_t *size, struct error *error)
{
    if (fd < 0)
        return error_set(error, STATUS_INVALID_ARGUMENT,
                         "no descriptor came with the request; send one as SCM_RIGHTS");
    struct statfs system;
    if (fstatfs(fd, &system) != 0 || system.f_type == FUSE_SUPER_MAGIC)
        return error_set(error, STATUS_UNSUPPORTED,
                         "a file on FUSE, or on an unknown file system, must be sent as a bin");
    int flags = fcntl(fd, F_GETFL);
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || (flags & (O_PATH | O_DIRECT)) ||
        (flags & O_ACCMODE) == O_WRONLY)
        return error_set(
            error, STATUS_INVALID_ARGUMENT,
            "the descriptor must be a regular file, open for reading without O_DIRECT");
    *size = (size_t)file.st_size;
    return true;
}

bool files_register(struct file_table *table, uint64_t id, int fd, size_t size, struct error *error)
{
    struct account *account = &table->connection->account;
    if (find(table, id, error))
        return error_set(error, STATUS_INVALID_ARGUMENT, "file %" PRIu64 " is already registered",
                         id);
    if (!budget_check(account, BUDGET_FILES, 1, error))
        return false;
    struct passed_file *file = malloc(sizeof *file);
    if (!file)
        return error_no_memory(error);
    *file = (struct passed_file){id, .references = 1, table->connection, fd, size};
    HASH_ADD(hh, table->files, id, sizeof id, file);
    if (!HASH_ADDED(file)) {
        free(file);
        return error_no_memory(error);
    }
    budget_charge(account, BUDGET_FILES, 1);
    return true;
}

bool files_unregister(struct file_table *table, uint64_t id, struct error *error)
{
    struct passed_file *file = find(table, id, error);
    if (!file)
        return false;
    HASH_DEL(table->files, file);
    passed_file_release(file);
    return true;
}
