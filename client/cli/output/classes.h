/* A classifier's output as its best classes: --top and --labels. */
#ifndef TKCTL_CLASSES_H
#define TKCTL_CLASSES_H

#include "client/cli/output/labels.h"
#include "client/cli/tensor/array.h"

struct classes {
    int64_t top; /* 0 if the scores are to be shown as they are. */
    bool softmax;
    struct class_labels labels; /* Its names are NULL if there is no file. */
};

bool classes_read_options(struct cli *cli, struct classes *classes);
/* Whether there is a label for each class, if there are any. */
bool classes_check(struct cli *cli, const struct classes *classes, const struct array *scores);
/* The best classes of each row, as a line or as a JSON list. */
void classes_print(struct cli *cli, const struct classes *classes, const struct array *scores);

#endif
