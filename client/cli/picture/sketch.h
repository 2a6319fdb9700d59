/* A picture with labelled boxes drawn on it. */
#ifndef TKCTL_SKETCH_H
#define TKCTL_SKETCH_H

#include "client/cli/core/cli.h"

/* In pixels of the upright picture, and within it. */
struct box {
    double left, top, right, bottom;
    double score;
    int64_t class;
    const char *label; /* NULL if the class has no name. */
};

/* Saves the picture that was read last as a PNG file. The first box lies on top. */
bool sketch_save(struct cli *cli, const struct box *boxes, size_t count, const char *path);

#endif
