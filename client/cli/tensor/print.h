/* Writes an array's elements to standard output, as nested lists. */
#ifndef TKCTL_PRINT_H
#define TKCTL_PRINT_H

#include "client/cli/tensor/array.h"

/* In aligned rows. Unless `whole`, a large array shows only the ends of each axis. */
void print_array(const struct array *array, bool whole);
/* On one line, with NaN and the infinities as strings. */
void print_array_json(const struct array *array);
void print_element_json(const struct array *array, size_t index);

#endif
