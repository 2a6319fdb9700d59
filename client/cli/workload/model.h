/* Models as the commands need them: loaded from a file, found by name, and described. */
#ifndef TKCTL_MODEL_H
#define TKCTL_MODEL_H

#include "client/cli/core/cli.h"

/*
 * Loads the file, with the external data that the daemon asks for. `name` may be NULL. The caller
 * frees the request, which can load it again, and the reply, which is NULL if a read failed.
 */
bool model_load(struct cli *cli, const char *path, const char *name, tk_request **request,
                tk_reply **reply);
/* The description of a loaded model, within `*holder`, which the caller frees. NULL on failure. */
const tk_value *model_find(struct cli *cli, const char *name, tk_reply **holder);
/* Prints a table of the inputs and outputs. */
void model_print(const tk_value *description);

struct names {
    char text[400];
};
/* "a, b, c", from an array of maps, cut short if need be. */
struct names names_text(const tk_value *list, const char *key);
/* Adds to the error the one of those names that is nearest, if one is near. Returns false. */
bool names_suggest(struct cli *cli, const tk_value *list, const char *key, const char *typed,
                   size_t length);

#endif
