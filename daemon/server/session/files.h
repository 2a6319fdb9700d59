/* Files that a client has opened and passed, for a model's external data. */
#ifndef TKD_SERVER_SESSION_FILES_H
#define TKD_SERVER_SESSION_FILES_H

#include <stddef.h>

#include "proto/util/table.h"
#include "server/wire/connection.h"

/* Its client can still change or truncate it, so it is only ever copied from, and never mapped. */
struct passed_file {
    uint64_t id;
    UT_hash_handle hh;
    int references;
    struct connection *connection;
    int fd;
    size_t size; /* When it came. */
};

struct file_table {
    struct connection *connection;
    struct passed_file *files;
};

/* Whether `fd` is a file that can be registered. This can block: see errand.h. */
bool passed_file_measure(int fd, size_t *size, struct error *error);

/* On success the table owns `fd`. */
bool files_register(struct file_table *table, uint64_t id, int fd, size_t size,
                    struct error *error);
bool files_unregister(struct file_table *table, uint64_t id, struct error *error);
void files_clear(struct file_table *table);

struct passed_file *files_retain(struct file_table *table, uint64_t id, struct error *error);
void passed_file_release(struct passed_file *file);

#endif
