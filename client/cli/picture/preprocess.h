/* Makes a picture into the tensor that a model expects. */
#ifndef TKCTL_PREPROCESS_H
#define TKCTL_PREPROCESS_H

#include "client/cli/core/file.h"
#include "client/cli/core/options.h"
#include "client/cli/tensor/array.h"

extern const struct option picture_options[];

/* The tensor spans `extent` pixels from `start`, along a side of the upright picture. */
struct placement_axis {
    int size;
    double start, extent;
};

struct placement {
    struct placement_axis x, y;
    struct file file;
};

/* Also sets `cli->placement`. */
bool preprocess_picture(struct cli *cli, struct file file, const struct expectation *expected,
                        struct array *array);

#endif
