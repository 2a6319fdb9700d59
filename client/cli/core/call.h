/* Calls to the daemon, whose failures become the command's. */
#ifndef TKCTL_CALL_H
#define TKCTL_CALL_H

#include "client/cli/core/cli.h"

/* Variables declared with these are freed when they go out of scope. */
#define AUTO_REQUEST __attribute__((cleanup(cleanup_request))) tk_request
#define AUTO_REPLY __attribute__((cleanup(cleanup_reply))) tk_reply
void cleanup_request(tk_request **request);
void cleanup_reply(tk_reply **reply);

/* A client set up as the options say. NULL if they are wrong. */
tk_client *cli_open(struct cli *cli);
/* Whether the call succeeded. If not, its error becomes the command's. */
bool cli_succeeded(struct cli *cli, const tk_reply *reply);
/* Makes a call, and frees the request. NULL if the call failed. */
tk_reply *cli_call(struct cli *cli, tk_request *request);
/* Likewise, but keeps the request. `activity` is shown if the wait is long. */
tk_reply *cli_wait(struct cli *cli, tk_client *client, const tk_request *request,
                   const char *activity);

#endif
