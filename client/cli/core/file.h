/* Whole files in and out. The path "-" is standard input or output. */
#ifndef TKCTL_FILE_H
#define TKCTL_FILE_H

#include "client/cli/core/cli.h"

struct file {
    char *bytes; /* Followed by a zero. */
    size_t size;
};

bool path_has_suffix(const char *path, const char *suffix);

/* Errors start with the path. */
bool file_read(struct cli *cli, const char *path, struct file *file);
/* The file as a string, without a byte-order mark. NULL if it is not text. */
char *file_text(struct cli *cli, const char *path, struct file file);

FILE *file_create(struct cli *cli, const char *path);
/* Closes the stream, and says whether all was written. */
bool file_finish(struct cli *cli, const char *path, FILE *stream);

#endif
