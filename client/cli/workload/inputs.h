/* Holds the command line's operands and --dim against the inputs that a model declares. */
#ifndef TKCTL_INPUTS_H
#define TKCTL_INPUTS_H

#include "client/cli/workload/source.h"

/* The tensors' sources in step with the declarations, with NULL where none is given; or NULL. */
const char **inputs_match(struct cli *cli, const char **operands, size_t count,
                          const tk_value *declarations);
struct expectation inputs_expect(const struct cli *cli, const tk_value *declaration);

struct picture_sides {
    int64_t width, height;
};

/* Of a batch of one picture, with its channels first or last. */
struct picture_sides inputs_picture_sides(const struct array *picture);
/* Whether they are a picture and then its height and width, as D-FINE's are. */
bool inputs_ask_for_sides(const tk_value *declarations);

#endif
