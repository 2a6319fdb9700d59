/* A decoded picture. */
#ifndef TKCTL_PICTURE_H
#define TKCTL_PICTURE_H

#include <stddef.h>

#include "proto/util/error.h"

enum {
    MAX_CHANNELS = 4
};

/* How stored pixels are turned upright: first the axes are swapped, then each is reversed. */
struct orientation {
    bool swaps_axes, reverses_x, reverses_y;
};

struct picture {
    int width, height; /* As stored. */
    struct orientation orientation;
    int channels; /* Grey, grey and alpha, RGB or RGBA. */
    bool has_16_bits;
    void *pixels;
};

void picture_free(struct picture *picture);

/*
 * A stored row as grey, RGB or RGBA, from 0 to 1. Without an alpha channel to take it,
 * transparency is laid over white.
 */
void picture_read_row(const struct picture *picture, int y, int channels, float *row);

#endif
