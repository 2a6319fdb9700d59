/* tkctl info. */
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/text.h"

static void add_row(struct table *table, const char *label, const char *text)
{
    table_add(table, "%s", label);
    table_add(table, "%s", text);
}

static void print_summary(const struct cli *cli, const tk_value *info)
{
    const tk_value *device = tk_get(info, "device");
    struct table table = {.columns = 2};
    add_row(&table, "socket", tk_socket_path(cli->client));
    table_add(&table, "daemon");
    table_add(&table, "tkd %s, protocol %.0f", string_at(info, "version"),
              number_at(info, "protocol"));
    table_add(&table, "device");
    table_add(&table, "%s%s", string_at(device, "renderer"),
              tk_bool(tk_get(device, "software")) ? ": software, on the CPU" : "");
    add_row(&table, "driver", string_at(device, "gl_version"));
    add_row(&table, "family", string_at(device, "family"));
    table_add(&table, "ops");
    table_add(&table, "%zu (--ops lists them)", tk_length(tk_get(info, "ops")));

    const tk_value *limits = tk_get(info, "limits");
    for (size_t i = 0; i < tk_length(limits) && tk_key_at(limits, i); i++) {
        table_add(&table, "%s", tk_key_at(limits, i));
        if (strstr(tk_key_at(limits, i), "bytes"))
            table_add_bytes(&table, tk_float(tk_at(limits, i)));
        else
            table_add(&table, "%.0f", tk_float(tk_at(limits, i)));
    }
    table_finish(&table);
}

static void print_ops(const tk_value *ops)
{
    for (size_t i = 0; i < tk_length(ops) && tk_string(tk_at(ops, i)); i++) {
        print_text(stdout, tk_string(tk_at(ops, i)));
        putchar('\n');
    }
}

static bool info(struct cli *cli)
{
    AUTO_REPLY *reply = cli_call(cli, tk_method("info"));
    if (!reply)
        return false;
    if (cli->json)
        print_json(value_to_json(tk_result(reply)));
    else if (option_flag(cli, "ops"))
        print_ops(tk_get(tk_result(reply), "ops"));
    else
        print_summary(cli, tk_result(reply));
    return true;
}

const struct command info_command = {
    .name = "info",
    .operands = "",
    .summary = "Show the daemon's version, device and limits",
    .options = {(const struct option[]){
        {"ops", NULL, "list the supported ops instead"},
        {0},
    }},
    .run = info,
};
