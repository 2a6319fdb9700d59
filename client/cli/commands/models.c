/* tkctl load, unload, models and reload. */
#include <libgen.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/file.h"
#include "client/cli/core/text.h"
#include "client/cli/workload/model.h"

static void print_line(const char *before, const char *name)
{
    fputs(before, stdout);
    print_text(stdout, name);
    putchar('\n');
}

/* Prints the result if JSON was asked for, and says whether it was. */
static bool printed_as_json(const struct cli *cli, const tk_reply *reply)
{
    if (cli->json)
        print_json(value_to_json(tk_result(reply)));
    return cli->json;
}

static const char *name_from_path(struct cli *cli, const char *path)
{
    char *name = basename(cli_copy(cli, path, strlen(path)));
    if (path_has_suffix(name, ".onnx"))
        *strrchr(name, '.') = '\0';
    return name;
}

static bool load(struct cli *cli)
{
    const char *path = cli->operands[0];
    const char *name = option_text(cli, "name");
    if (!name && strcmp(path, "-") == 0)
        return cli_misuse(cli, "a model from standard input needs a --name");
    AUTO_REQUEST *request = NULL;
    AUTO_REPLY *reply = NULL;
    if (!model_load(cli, path, name ? name : name_from_path(cli, path), &request, &reply))
        return false;
    if (!printed_as_json(cli, reply)) {
        print_line("Loaded ", string_at(tk_result(reply), "model"));
        model_print(tk_result(reply));
    }
    return true;
}

const struct command load_command = {
    .name = "load",
    .operands = "FILE.onnx",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Load a model under a name, for every client to use",
    .details = "It stays until it is unloaded or replaced, or the daemon stops. External data is\n"
               "read from the file's folder.\n",
    .options = {(const struct option[]){
        {"name", "NAME", "the model's name (default: the file's, without .onnx)"},
        {0},
    }},
    .run = load,
};

static bool unload(struct cli *cli)
{
    AUTO_REPLY *reply = cli_call(cli, tk_unload(cli->operands[0]));
    if (reply && !printed_as_json(cli, reply))
        print_line("Unloaded ", cli->operands[0]);
    return reply != NULL;
}

const struct command unload_command = {
    .name = "unload",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Unload a named model",
    .run = unload,
};

static bool list(struct cli *cli)
{
    AUTO_REPLY *reply = cli_call(cli, tk_method("model.list"));
    if (!reply || printed_as_json(cli, reply))
        return reply != NULL;
    const tk_value *models = tk_get(tk_result(reply), "models");
    for (size_t i = 0; i < tk_length(models); i++) {
        print_line(i > 0 ? "\n" : "", string_at(tk_at(models, i), "model"));
        model_print(tk_at(models, i));
    }
    if (tk_length(models) == 0)
        puts("No models are loaded.");
    return true;
}

const struct command models_command = {
    .name = "models",
    .operands = "",
    .summary = "List the named models, with their inputs and outputs",
    .run = list,
};

static size_t print_names(const char *verb, const tk_value *names)
{
    for (size_t i = 0; i < tk_length(names); i++)
        print_line(verb, tk_string(tk_at(names, i)) ? tk_string(tk_at(names, i)) : "");
    return tk_length(names);
}

static bool reload(struct cli *cli)
{
    AUTO_REPLY *reply = cli_call(cli, tk_method("reload"));
    if (!reply)
        return false;
    const tk_value *failed = tk_get(tk_result(reply), "failed");
    cli->reported = tk_length(failed) > 0;
    if (printed_as_json(cli, reply))
        return !cli->reported;
    size_t changes = print_names("Loaded ", tk_get(tk_result(reply), "loaded"));
    changes += print_names("Removed ", tk_get(tk_result(reply), "removed"));
    for (size_t i = 0; i < tk_length(failed); i++) {
        fputs("Failed to load ", stdout);
        print_text(stdout, string_at(tk_at(failed, i), "model"));
        print_line(": ", string_at(tk_at(failed, i), "message"));
    }
    if (changes + tk_length(failed) == 0)
        puts("Nothing has changed.");
    return !cli->reported;
}

const struct command reload_command = {
    .name = "reload",
    .operands = "",
    .summary = "Have the daemon read its --models folder again",
    .details = "A file that fails to load leaves its earlier version serving, and makes the exit\n"
               "status 1.\n",
    .run = reload,
};
