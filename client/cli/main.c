/* tkctl: finds the command, runs it, and reports its failure. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/core/call.h"
#include "client/cli/core/text.h"
#include "proto/util/nearest.h"

enum {
    EXIT_MISUSE = 2
};

static const struct command *const commands[] = {
    &info_command,    &op_command,     &infer_command,  &check_command, &load_command,
    &unload_command,  &models_command, &reload_command, &stats_command, &top_command,
    &profile_command, &bench_command,  &tune_command,
};

static void print_overview(FILE *stream)
{
    fputs("Usage: tkctl COMMAND [ARGUMENT...]\n\n"
          "Runs ops and ONNX models on tkd, and manages and measures it.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach has --help and --json. `tkctl --version` prints the version.\n", stream);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    }
    return NULL;
}

static bool run(struct cli *cli, const struct command *command, char **words, size_t count)
{
    if (!options_parse(cli, command, words, count))
        return false;
    if (option_flag(cli, "help")) {
        options_print_help(command);
        return true;
    }
    cli->json = option_flag(cli, "json");
    cli->client = cli_open(cli);
    return cli->client && command->run(cli);
}

static int report_failure(const struct cli *cli, const struct command *command)
{
    if (cli->reported)
        return EXIT_FAILURE;
    if (cli->json)
        print_json(json_pack("{s:o}", "error", error_to_json(&cli->error)));
    print_error(&cli->error);
    if (!cli->misused)
        return EXIT_FAILURE;
    fprintf(stderr, "See `tkctl %s --help`.\n", command->name);
    return EXIT_MISUSE;
}

static int run_and_report(const struct command *command, char **words, size_t count)
{
    struct cli cli = {0};
    bool succeeded = run(&cli, command, words, count);
    if ((fflush(stdout) != 0 || ferror(stdout)) && succeeded)
        succeeded = error_set(&cli.error, STATUS_INTERNAL, "cannot write: %s", strerror(errno));
    int status = succeeded ? EXIT_SUCCESS : report_failure(&cli, command);
    tk_close(cli.client);
    arena_free(&cli.arena);
    return status;
}

static int answer_without_command(const char *word)
{
    if (strcmp(word, "--version") == 0) {
        printf("tkctl %s\n", tk_version());
        return EXIT_SUCCESS;
    }
    bool asked = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
    print_overview(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_MISUSE;
}

static int refuse_command(const char *word)
{
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "there is no command \"%s\"", word);
    struct nearest nearest = nearest_to(word, strlen(word));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        nearest_offer(&nearest, commands[i]->name);
    nearest_suggest(&nearest, "", &error);
    print_error(&error);
    fputs("See `tkctl --help`.\n", stderr);
    return EXIT_MISUSE;
}

int main(int argc, char **argv)
{
    /* Options such as --socket may come before the command. */
    int at = 1;
    while (at < argc && argv[at][0] == '-')
        at += option_takes_next(argv[at]) ? 2 : 1;
    if (at >= argc)
        return answer_without_command(argc > 1 ? argv[argc - 1] : "");

    if (strcmp(argv[at], "help") == 0) {
        const struct command *topic = at + 1 < argc ? find_command(argv[at + 1]) : NULL;
        if (topic)
            options_print_help(topic);
        else
            print_overview(stdout);
        return EXIT_SUCCESS;
    }
    const struct command *command = find_command(argv[at]);
    if (!command)
        return refuse_command(argv[at]);
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof *argv);
    return run_and_report(command, argv + 2, (size_t)argc - 2);
}
