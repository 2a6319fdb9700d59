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

    const char **operands;
    size_t operand_count;
    struct given *options;
    size_t option_count;

    bool json;
    size_t pictures_read;
    tk_client *client;
};

/* Variables declared with these are freed when they go out of scope. */
#define AUTO_REQUEST __attribute__((cleanup(cleanup_request))) tk_request
#define AUTO_REPLY __attribute__((cleanup(cleanup_reply))) tk_reply
void cleanup_request(tk_request **request);
void cleanup_reply(tk_reply **reply);

/* For small allocations, whose failure ends the program. */
void *or_exit(void *allocated);
#define CLI_NEW(cli, type, count) ((type *)or_exit(ARENA_NEW(&(cli)->arena, type, count)))
char *cli_copy(struct cli *cli, const char *text, size_t length);

/* Returns false. */
bool cli_misuse(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

/* A client set up as the options say. NULL if they are wrong. */
tk_client *cli_open(struct cli *cli);
/* Whether the call succeeded. If not, its error becomes the command's. */
bool cli_succeeded(struct cli *cli, const tk_reply *reply);
/* Makes a call, and frees the request. NULL if the call failed. */
tk_reply *cli_call(struct cli *cli, tk_request *request);
/* Likewise, but keeps the request. `activity` is shown if the wait is long. */
tk_reply *cli_wait(struct cli *cli, tk_client *client, const tk_request *request,
                   const char *activity);

/* Prints the error to standard error. */
void cli_print_error(const struct cli *cli);

#endif
