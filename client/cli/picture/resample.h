/* Resizes a picture a row at a time, with a filter that widens as it shrinks, as Pillow's does. */
#ifndef TKCTL_RESAMPLE_H
#define TKCTL_RESAMPLE_H

#include "client/cli/picture/picture.h"

enum filter {
    FILTER_BILINEAR,
    FILTER_BICUBIC,
};

/* Along one axis, the middle `extent` pixels of the picture become `count`. */
struct scaling {
    double extent;
    int count;
};

struct resampling {
    struct scaling x, y; /* The axes as stored. */
    enum filter filter;
    int channels;
};

/* Given each of the result's pixels in turn, with values from 0 to 1. */
typedef void pixel_sink(void *context, int x, int y, const float *pixel);

/* Returns false if memory runs out. */
bool resample(const struct picture *picture, const struct resampling *resampling, pixel_sink *sink,
              void *context);

#endif
