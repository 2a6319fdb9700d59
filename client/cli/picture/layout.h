/* Where a picture's pixels go in a tensor: from --layout and --size, or the model's declaration. */
#ifndef TKCTL_LAYOUT_H
#define TKCTL_LAYOUT_H

#include "client/cli/core/cli.h"
#include "client/cli/tensor/array.h"

struct layout_axis {
    int64_t size;
    size_t stride;
};

struct picture_layout {
    struct layout_axis x, y, channel;
};

/* For an upright picture of this size. It sets the array's shape too. */
bool layout_choose(struct cli *cli, const struct expectation *expected, int width, int height,
                   struct picture_layout *layout, struct array *array);

#endif
