#include "client/cli/core/call.h"

#include <math.h>

#include "client/cli/core/options.h"
#include "client/cli/core/progress.h"

void cleanup_request(tk_request **request)
{
    tk_request_free(*request);
}

void cleanup_reply(tk_reply **reply)
{
    tk_reply_free(*reply);
}

tk_client *cli_open(struct cli *cli)
{
    double timeout = 0;
    if (!option_seconds(cli, "timeout", &timeout))
        return NULL;
    tk_client *client = or_exit(tk_open(option_text(cli, "socket")));
    tk_set_timeout(client, (uint32_t)ceil(timeout * 1000));
    tk_set_shared_memory(client, !option_flag(cli, "no-shm"));
    return client;
}

bool cli_succeeded(struct cli *cli, const tk_reply *reply)
{
    tk_status status = tk_reply_status(reply);
    if (status == TK_OK)
        return true;
    /* A file loaded for one command has a name like #3-acbf, which tells the user nothing. */
    int skipped = 0;
    sscanf(tk_reply_error(reply), "model \"#%*[^\"]\": %n", &skipped);
    return error_set(&cli->error, (enum status)status, "%s", tk_reply_error(reply) + skipped);
}

tk_reply *cli_call(struct cli *cli, tk_request *request)
{
    tk_reply *reply = cli_wait(cli, cli->client, request, "Waiting for the daemon");
    tk_request_free(request);
    return reply;
}

tk_reply *cli_wait(struct cli *cli, tk_client *client, const tk_request *request,
                   const char *activity)
{
    tk_reply *reply = progress_call(client, request, activity);
    if (cli_succeeded(cli, reply))
        return reply;
    tk_reply_free(reply);
    return NULL;
}
