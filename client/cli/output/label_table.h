/* Class names in a column of a table, as a spreadsheet saves one. */
#ifndef TKCTL_LABEL_TABLE_H
#define TKCTL_LABEL_TABLE_H

#include "client/cli/core/cli.h"

enum {
    MOST_SPARSE_LABELS = 1U << 16U
};

struct class_labels {
    char **names;
    size_t count;
    bool may_skip; /* Numbers may be left out, as in Frigate's files. Their names are NULL. */
};

enum table_reading {
    NOT_A_TABLE,
    TABLE_READ,
    TABLE_REFUSED, /* With an error. */
};

/* `labels` has a file's lines, which give way to the names if they are a table. */
enum table_reading label_table_read(struct cli *cli, struct class_labels *labels);

#endif
