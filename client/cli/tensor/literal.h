/* Tensors as people type them, and as JSON, Python and NumPy print them: [[1, 2], [3, 4]]. */
#ifndef TKCTL_LITERAL_H
#define TKCTL_LITERAL_H

#include "client/cli/tensor/array.h"

/*
 * Parses terminated text. If `dtype` is NULL the values choose it: bool for true and false, int32
 * for whole numbers (int64 if one needs it), and float32 once any has a point or an exponent.
 */
bool literal_parse(const char *text, const enum dtype *dtype, struct arena *arena,
                   struct array *array, struct error *error);
/* Likewise, but the text may also be a map from names to tensors. `name` may be NULL. */
bool literal_parse_member(const char *text, const char *name, const enum dtype *dtype,
                          struct arena *arena, struct array *array, struct error *error);
bool literal_has_member(const char *map, const char *name);

/* Whether the rest of the line is to be ignored. Markdown's fences come along in pasted text. */
bool literal_is_comment(const char *text);
/* Steps over spaces and comments. */
const char *literal_skip_blanks(const char *text);

#endif
