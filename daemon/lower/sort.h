/* What sorting shares with selection. */
#ifndef TKD_LOWER_SORT_H
#define TKD_LOWER_SORT_H

#include "lower/value.h"

/* Unsigned keys of the same width as the elements, the least for the one that comes first. */
struct value *sort_keys(struct value *x, bool descending);
/* Where a stable sort sends each of `keys` [rows, n], by comparing all pairs in its row. */
struct value *ranks_by_counting(struct value *keys);

#endif
