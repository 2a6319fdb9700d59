/* NumPy's .npy format: versions 1 to 3, either byte order, C or Fortran order. */
#ifndef TKCTL_NPY_H
#define TKCTL_NPY_H

#include <stdio.h>

#include "client/cli/tensor/array.h"

bool npy_has_magic(const void *file, size_t size);
/* The array points into `file` where it can, and into the arena where it had to be reordered. */
bool npy_read(const void *file, size_t size, struct arena *arena, struct array *array,
              struct error *error);
/* A failure shows in ferror(stream). */
void npy_write(FILE *stream, const struct array *array);

#endif
