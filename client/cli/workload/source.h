/* Tensors from the command line: a literal, a file or a generator, after an optional "DTYPE:". */
#ifndef TKCTL_SOURCE_H
#define TKCTL_SOURCE_H

#include "client/cli/core/cli.h"
#include "client/cli/tensor/array.h"

#define TENSOR_HELP                                                                              \
    "A TENSOR is a literal such as '[[1,2],[3,4]]', a .npy file, a JPEG, PNG or WebP file, a "   \
    "text\n"                                                                                     \
    "file that holds a literal, - for standard input, or random:, zeros: or ones: and a shape\n" \
    "such as 2x3. A dtype may go in front, as in 'float32:[1,2]' or int64:ones:1x128.\n"

bool source_read(struct cli *cli, const char *source, const struct expectation *expected,
                 struct array *array);
/* The source's text if it is a map from names to tensors, typed or in a .json file; else NULL. */
const char *source_map_text(struct cli *cli, const char *source);
/* If the text starts with "DTYPE:", steps over that. */
bool source_take_dtype(const char **source, enum dtype *dtype);
bool source_is_picture_path(const char *path);
/* Whether the text is meant as a literal, rightly written or not. */
bool source_is_literal(const char *source);

#endif
