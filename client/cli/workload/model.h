/* Models as the commands need them: loaded from a file, found by name, and described. */
#ifndef TKCTL_MODEL_H
#define TKCTL_MODEL_H

#include "client/cli/core/cli.h"

/* A request to load the file, with its external data. `name` may be NULL. NULL on failure. */
tk_request *model_load_request(struct cli *cli, const char *path, const char *name);
/* The description of a loaded model, within `*holder`, which the caller frees. NULL on failure. */
const tk_value *model_find(struct cli *cli, const char *name, tk_reply **holder);
/* Prints a table of the inputs and outputs. */
void model_print(const tk_value *description);

struct names {
    char text[400];
};
/* "a, b, c", from an array of maps, cut short if need be. */
struct names names_text(const tk_value *list, const char *key);

#endif
