/* JPEG, PNG and WebP files as pixels, by libjpeg-turbo, libpng and libwebp. */
#ifndef TKCTL_DECODE_H
#define TKCTL_DECODE_H

#include "client/cli/picture/picture.h"

/* Whether the file is a picture, though perhaps in a format that picture_decode() refuses. */
bool picture_has_magic(const void *file, size_t size);
/* The picture starts as zeros, and is to be freed even on failure. */
bool picture_decode(const void *file, size_t size, struct picture *picture, struct error *error);

#endif
