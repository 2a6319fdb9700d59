/* Command lines. (getopt and argp cannot take an op's attributes, whose names are not known.) */
#ifndef TKCTL_OPTIONS_H
#define TKCTL_OPTIONS_H

#include "client/cli/core/cli.h"

/* Tables of these end with a row of zeros. */
struct option {
    const char *name;
    const char *value; /* What the help calls its value; NULL for a flag. */
    const char *help;
    char letter;
};

enum {
    ANY_NUMBER = -1,
    MAX_OPTION_TABLES = 8
};

struct command {
    const char *name;
    const char *operands; /* For the help. */
    int least_operands, most_operands;
    const char *summary, *details;
    const struct option *options[MAX_OPTION_TABLES]; /* Besides those of every command. */
    bool takes_attributes;
    bool (*run)(struct cli *cli);
};

/* Sorts the words that follow the command's name into operands and options. */
bool options_parse(struct cli *cli, const struct command *command, char **words, size_t count);
/* Whether the word is an option of every command, and takes the next word as its value. */
bool option_takes_next(const char *word);
/* Refuses attributes, for when there turns out to be no op. */
bool options_all_known(struct cli *cli);
/* Adds to the error the option that is nearest to the word, if one is near. Returns false. */
bool option_suggest(struct cli *cli, const char *word);
void options_print_help(const struct command *command);

bool option_flag(const struct cli *cli, const char *name);
/* The last value given, or NULL. */
const char *option_text(const struct cli *cli, const char *name);
/* Each value in turn, then NULL. `cursor` starts at 0. */
const char *option_next(const struct cli *cli, const char *name, size_t *cursor);

/* The VALUE of "NAME=VALUE", if that is its name; else NULL. */
const char *assigned_to(const char *assignment, const char *name);

/* These leave the result as it is if the option is absent, and return false if it is wrong. */
bool option_count(struct cli *cli, const char *name, int64_t most, int64_t *count);
/* A list of `count` numbers, or one number for them all. */
bool option_reals(struct cli *cli, const char *name, size_t count, double *reals);
/* The value's position among `choices`, which end with NULL. */
bool option_choice(struct cli *cli, const char *name, const char *const *choices, int *choice);
bool option_seconds(struct cli *cli, const char *name, double *seconds);

#endif
