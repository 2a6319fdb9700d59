/* What every command of tkctl is given. A command that fails returns false, with `error` set. */
#ifndef TKCTL_CLI_H
#define TKCTL_CLI_H

#include <jansson.h>

#include "proto/util/arena.h"
#include "proto/util/error.h"
#include "tkclient.h"

/* An option as it was typed. */
struct given {
    const char *name;
    const char *value; /* NULL for a flag. */
    bool known;        /* If not, it is an op's attribute. */
};

struct cli {
    struct arena arena;
    struct error error;
    bool misused;  /* The error is in the command line. */
    bool reported; /* The command's own output has said that it failed, and why. */

    const struct command *command;
    const char **operands;
    size_t operand_count;
    struct given *options;
    size_t option_count;

    bool json;
    bool detecting; /* The model's outputs are to be shown as boxes. */
    size_t pictures_read;
    const struct placement *placement; /* Of this run's last picture, or NULL. */
    tk_client *client;
};

/* For small allocations, whose failure ends the program. */
void *or_exit(void *allocated);
#define CLI_NEW(cli, type, count) ((type *)or_exit(ARENA_NEW(&(cli)->arena, type, count)))
char *cli_copy(struct cli *cli, const char *text, size_t length);

/* Returns false. */
bool cli_misuse(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
