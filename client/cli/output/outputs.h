/* Delivers the outputs of an op or inference: to .npy files, the terminal or JSON. */
#ifndef TKCTL_OUTPUTS_H
#define TKCTL_OUTPUTS_H

#include "client/cli/core/options.h"
#include "client/cli/output/classes.h"

extern const struct option output_options[];

struct array array_of_output(const tk_tensor *output);

bool outputs_check_options(struct cli *cli);
/*
 * Matches each "NAME=VALUE" or "VALUE" of a repeated option with an output: the one of that name,
 * or the next. Returns the values in step with the outputs, or NULL.
 */
const char **outputs_match(struct cli *cli, const char *option, const tk_reply *reply);
/* `input` says which of several runs this is, and may be NULL. */
bool outputs_deliver(struct cli *cli, const struct classes *classes, const char *input,
                     const tk_reply *reply);

#endif
