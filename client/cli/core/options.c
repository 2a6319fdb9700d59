#include "client/cli/core/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/nearest.h"

#define LONGEST_DURATION (30 * 24 * 3600.0)

static const struct option common_options[] = {
    {"socket", "PATH", "the daemon's socket (default: $TKD_SOCKET, the user's, the system's)", 's'},
    {"timeout", "TIME", "give up on a call after this long, such as 500ms (default: never)"},
    {"json", NULL, "print JSON"},
    {"help", NULL, "print this help", 'h'},
    {0},
};

/* -1, -.5 and -inf are values, and so is a lone dash. */
static bool is_option(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || (isalpha((unsigned char)word[1]) && !word[2]));
}

static const struct option *find_in(const struct option *table, const char *word)
{
    size_t length = strcspn(word, "=");
    for (const struct option *option = table; option && option->name; option++) {
        if (word[1] != '-' ? word[1] == option->letter
                           : length == 2 + strlen(option->name) &&
                                 strncmp(word + 2, option->name, length - 2) == 0)
            return option;
    }
    return NULL;
}

static const struct option *find(const struct command *command, const char *word)
{
    const struct option *option = find_in(common_options, word);
    for (size_t i = 0; !option && i < MAX_OPTION_TABLES; i++)
        option = find_in(command->options[i], word);
    return option;
}

static void offer_options(struct nearest *nearest, const struct option *table)
{
    for (const struct option *option = table; option && option->name; option++)
        nearest_offer(nearest, option->name);
}

bool option_suggest(struct cli *cli, const char *word)
{
    word += strspn(word, "-");
    struct nearest nearest = nearest_to(word, strcspn(word, "="));
    offer_options(&nearest, common_options);
    for (size_t i = 0; i < MAX_OPTION_TABLES; i++)
        offer_options(&nearest, cli->command->options[i]);
    return nearest_suggest(&nearest, "--", &cli->error);
}

bool option_takes_next(const char *word)
{
    const struct option *option = is_option(word) ? find_in(common_options, word) : NULL;
    return option && option->value && !strchr(word, '=');
}

/* Returns how many words it took, or 0 on an error. `next` may be NULL. */
static size_t parse_option(struct cli *cli, const struct command *command, const char *word,
                           const char *next)
{
    const struct option *option = find(command, word);
    size_t length = strcspn(word, "=");
    if (!option && !(command->takes_attributes && word[1] == '-'))
        return cli_misuse(cli, "there is no option %.*s", (int)length, word) ||
               option_suggest(cli, word);
    struct given *given = &cli->options[cli->option_count++];
    *given = (struct given){.name = option ? option->name : cli_copy(cli, word + 2, length - 2),
                            .value = word[length] ? word + length + 1 : NULL,
                            .known = option != NULL};
    if (option && !option->value)
        return given->value ? cli_misuse(cli, "--%s takes no value", option->name) : 1;
    if (given->value)
        return 1;
    if (!next || is_option(next))
        return option ? cli_misuse(cli, "--%s needs its %s", option->name, option->value) : 1;
    given->value = next;
    return 2;
}

static bool check_operands(struct cli *cli, const struct command *command)
{
    if ((int)cli->operand_count < command->least_operands)
        return cli_misuse(cli, "%s needs %s", command->name, command->operands);
    if (command->most_operands != ANY_NUMBER && (int)cli->operand_count > command->most_operands)
        return cli_misuse(cli, "%s does not expect \"%s\"", command->name,
                          cli->operands[command->most_operands]);
    return true;
}

bool options_parse(struct cli *cli, const struct command *command, char **words, size_t count)
{
    cli->command = command;
    cli->operands = CLI_NEW(cli, const char *, count);
    cli->options = CLI_NEW(cli, struct given, count);
    bool options_ended = false;
    for (size_t i = 0, taken; i < count; i += taken) {
        taken = 1;
        if (options_ended || !is_option(words[i]))
            cli->operands[cli->operand_count++] = words[i];
        else if (strcmp(words[i], "--") == 0)
            options_ended = true;
        else if (!(taken = parse_option(cli, command, words[i], words[i + 1])))
            return false;
    }
    return option_flag(cli, "help") || check_operands(cli, command);
}

bool options_all_known(struct cli *cli)
{
    for (size_t i = 0; i < cli->option_count; i++) {
        if (!cli->options[i].known)
            return cli_misuse(cli, "there is no option --%s", cli->options[i].name) ||
                   option_suggest(cli, cli->options[i].name);
    }
    return true;
}

static void print_options(const struct option *table)
{
    for (const struct option *option = table; option && option->name; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s\n", MAX(30 - width, 1), "", option->help);
    }
}

void options_print_help(const struct command *command)
{
    printf("Usage: tkctl %s %s%s[OPTION...]\n\n%s.\n", command->name, command->operands,
           *command->operands ? " " : "", command->summary);
    if (command->details)
        printf("\n%s", command->details);
    puts("\nOptions:");
    for (size_t i = 0; i < MAX_OPTION_TABLES; i++)
        print_options(command->options[i]);
    print_options(common_options);
}

static const struct given *next_given(const struct cli *cli, const char *name, size_t *cursor)
{
    while (*cursor < cli->option_count) {
        const struct given *given = &cli->options[(*cursor)++];
        if (given->known && strcmp(given->name, name) == 0)
            return given;
    }
    return NULL;
}

bool option_flag(const struct cli *cli, const char *name)
{
    return next_given(cli, name, &(size_t){0}) != NULL;
}

const char *option_next(const struct cli *cli, const char *name, size_t *cursor)
{
    const struct given *given = next_given(cli, name, cursor);
    return given ? given->value : NULL;
}

const char *option_text(const struct cli *cli, const char *name)
{
    const char *last = NULL;
    size_t cursor = 0;
    for (const char *value; (value = option_next(cli, name, &cursor));)
        last = value;
    return last;
}

const char *assigned_to(const char *assignment, const char *name)
{
    size_t length = strlen(name);
    bool matches = strncmp(assignment, name, length) == 0 && assignment[length] == '=';
    return matches ? assignment + length + 1 : NULL;
}

bool option_count(struct cli *cli, const char *name, int64_t most, int64_t *count)
{
    const char *text = option_text(cli, name);
    if (!text)
        return true;
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return (*end == '\0' && errno == 0 && *count >= 1 && *count <= most) ||
           cli_misuse(cli, "--%s takes a whole number from 1 to %" PRId64 ", not \"%s\"", name,
                      most, text);
}

bool option_reals(struct cli *cli, const char *name, size_t count, double *reals)
{
    const char *text = option_text(cli, name);
    if (!text)
        return true;
    const char *at = text + strspn(text, "[( ");
    size_t found = 0;
    for (char *end; found < count; at = end + strspn(end, ", ")) {
        reals[found] = strtod(at, &end);
        if (end == at || !isfinite(reals[found]))
            break;
        found++;
    }
    if (at[strspn(at, ")] ")] != '\0' || (found != 1 && found != count))
        return count == 1
                   ? cli_misuse(cli, "--%s takes a number, not \"%s\"", name, text)
                   : cli_misuse(cli, "--%s takes %zu numbers with commas between, not \"%s\"", name,
                                count, text);
    while (found < count)
        reals[found++] = reals[0];
    return true;
}

bool option_choice(struct cli *cli, const char *name, const char *const *choices, int *choice)
{
    const char *text = option_text(cli, name);
    if (!text)
        return true;
    char list[128] = "";
    struct nearest nearest = nearest_to(text, strlen(text));
    for (int i = 0; choices[i]; i++) {
        nearest_offer(&nearest, choices[i]);
        if (strcasecmp(text, choices[i]) == 0) {
            *choice = i;
            return true;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i > 0 ? separator : "", choices[i]);
    }
    cli_misuse(cli, "--%s takes %s, not \"%s\"", name, list, text);
    return nearest_suggest(&nearest, "", &cli->error);
}

bool option_seconds(struct cli *cli, const char *name, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};

    const char *text = option_text(cli, name);
    if (!text)
        return true;
    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; unit != text && i < COUNT_OF(units); i++) {
        *seconds = number * units[i].seconds;
        if (strcmp(unit + strspn(unit, " "), units[i].name) == 0 && *seconds >= 0 &&
            *seconds <= LONGEST_DURATION)
            return true;
    }
    return cli_misuse(cli, "--%s takes a time such as 250ms, 1.5s or 2m, up to 30 days, not \"%s\"",
                      name, text);
}
