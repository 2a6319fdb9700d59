#include "client/cli/output/labels.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/tensor/literal.h"

#define DIGITS "0123456789"
#define SEPARATORS " \t:,;"

/* Takes the number from "7 cat", "7. cat" or "7,cat", and returns the name; or else NULL. */
static char *numbered_name(char *line, double *number)
{
    char *end = line + (*line == '"');
    if (!isdigit((unsigned char)*end))
        return NULL;
    *number = strtod(end, &end);
    end += *line == '"' && *end == '"';
    char *name = end + strspn(end, SEPARATORS);
    return name > end && *name && *number == floor(*number) ? name : NULL;
}

/* Likewise from "cat 7" or "cat: 7". The name is a copy. */
static char *name_then_number(struct cli *cli, const char *line, double *number)
{
    const char *digits = line + strlen(line);
    while (digits > line && isdigit((unsigned char)digits[-1]))
        digits--;
    *number = strtod(digits, NULL);
    bool fits =
        *digits && digits > line + strspn(line, SEPARATORS) && strchr(SEPARATORS, digits[-1]);
    return fits ? cli_copy(cli, line, (size_t)(digits - line)) : NULL;
}

/* Undoes what a spreadsheet adds: empty cells at the end, and quotes. */
static void tidy_cell(char *cell)
{
    size_t length = strlen(cell);
    while (length > 1 && strchr(SEPARATORS, cell[length - 1]))
        cell[--length] = '\0';
    if (length < 2 || cell[0] != '"' || cell[length - 1] != '"')
        return;
    char *to = cell;
    for (size_t i = 1; i < length - 1; i += cell[i] == '"' && cell[i + 1] == '"' ? 2 : 1)
        *to++ = cell[i];
    *to = '\0';
}

/*
 * Numbers are indices only if each from 0 is there once, perhaps under a heading. Otherwise they
 * are part of the names: "5 euros".
 */
static bool apply_numbers(struct cli *cli, bool trailing, struct class_labels *labels)
{
    bool may_skip = labels->may_skip && !trailing;
    size_t room = MAX(labels->count, may_skip ? MOST_SPARSE_LABELS : 0), count = 0, end = 0;
    char **names = CLI_NEW(cli, char *, room);
    for (size_t i = 0; i < labels->count; i++) {
        double number = 0;
        char *line = labels->names[i];
        char *name = trailing ? name_then_number(cli, line, &number) : numbered_name(line, &number);
        if (!name && (i == 0 || line[strspn(line, SEPARATORS)] == '\0'))
            continue;
        if (!name || number >= (double)room || names[(size_t)number])
            return false;
        names[(size_t)number] = name;
        end = MAX(end, (size_t)number + 1);
        count++;
    }
    /* In "type 0" and "type 1" the numbers are all that tells the names apart. */
    if (count == 0 || (count != end && (!may_skip || count == 1)) ||
        (trailing && (count == 1 || strcmp(names[0], names[1]) == 0)))
        return false;
    for (size_t i = 0; i < end; i++) {
        if (names[i])
            tidy_cell(names[i]);
    }
    labels->names = names;
    labels->count = end;
    return true;
}

/* "#" and "##ing" are words of a vocabulary, so a comment needs a space after its "#". */
static bool parse_lines(struct cli *cli, char *text, struct class_labels *labels)
{
    bool fenced = strncmp(text, "```", 3) == 0; /* Copied from Markdown. */
    labels->names = CLI_NEW(cli, char *, strlen(text) / 2 + 1);
    for (char *line; (line = strtok_r(text, "\r\n", &text));) {
        line += strspn(line, " \t");
        for (char *end = line + strlen(line); end > line && strchr(" \t", end[-1]);)
            *--end = '\0';
        if (*line && strncmp(line, "# ", 2) != 0 && !(fenced && strncmp(line, "```", 3) == 0))
            labels->names[labels->count++] = line;
    }
    enum table_reading reading = label_table_read(cli, labels);
    if (reading == NOT_A_TABLE && !apply_numbers(cli, false, labels))
        apply_numbers(cli, true, labels);
    return reading != TABLE_REFUSED;
}

/* Copies a string in either kind of quotes as one in double quotes, and returns what follows. */
static const char *copy_string(const char *text, FILE *json)
{
    char quote = *text++;
    fputc('"', json);
    for (; *text && *text != quote; text++) {
        bool escaped = text[0] == '\\' && text[1];
        text += escaped;
        if (*text == '"' || (escaped && *text != '\''))
            fputc('\\', json);
        fputc(*text, json);
    }
    if (*text)
        fputc('"', json);
    return text + (*text != '\0');
}

/* Mends single quotes, bare numbers as keys, comments and trailing commas. Lines stay in place. */
static void write_strict_json(const char *text, FILE *json)
{
    while (*text) {
        size_t digits = strspn(text, DIGITS);
        const char *next = literal_skip_blanks(text + MAX(digits, 1));
        if (*text == '"' || *text == '\'') {
            text = copy_string(text, json);
        } else if (digits > 0) {
            fprintf(json, *next == ':' ? "\"%.*s\"" : "%.*s", (int)digits, text);
            text += digits;
        } else if (literal_is_comment(text)) {
            text += strcspn(text, "\r\n");
        } else {
            fputc(*text == ',' && (*next == ']' || *next == '}') ? ' ' : *text, json);
            text++;
        }
    }
}

static json_t *load_loose_json(const char *text, json_error_t *error)
{
    char *strict = NULL;
    size_t size = 0;
    FILE *stream = or_exit(open_memstream(&strict, &size));
    write_strict_json(text, stream);
    fclose(stream);
    json_t *json = json_loads(or_exit(strict), JSON_REJECT_DUPLICATES, error);
    free(strict);
    return json;
}

/* Keras gives each class a pair, whose last is the name. */
static const char *name_in(const json_t *list, size_t index)
{
    char key[24];
    snprintf(key, sizeof key, "%zu", index);
    const json_t *item =
        json_is_array(list) ? json_array_get(list, index) : json_object_get(list, key);
    return json_string_value(json_is_array(item) ? json_array_get(item, json_array_size(item) - 1)
                                                 : item);
}

/* {"cat": 0} becomes {"0": "cat"}. NULL if the map is not of that kind. */
static json_t *inverted(json_t *map)
{
    if (!json_is_integer(json_object_iter_value(json_object_iter(map))))
        return NULL;
    json_t *inverse = or_exit(json_object());
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        char key[24];
        snprintf(key, sizeof key, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(json_object_iter_value(at)));
        if (!json_is_integer(json_object_iter_value(at)) || json_object_get(inverse, key)) {
            json_decref(inverse);
            return NULL;
        }
        json_object_set_new(inverse, key, json_string(json_object_iter_key(at)));
    }
    return inverse;
}

static bool parse_json(struct cli *cli, const char *text, struct class_labels *labels)
{
    json_error_t error;
    json_auto_t *json = load_loose_json(text, &error);
    if (!json)
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT, "line %d: %s", error.line,
                         error.text);
    const json_t *within = json_object_get(json, "id2label"); /* Hugging Face's config.json. */
    json_auto_t *inverse = within ? NULL : inverted(json);
    const json_t *list = inverse ? inverse : json;
    list = within ? within : list;
    labels->count = json_array_size(list) + json_object_size(list);
    labels->names = CLI_NEW(cli, char *, labels->count);
    for (size_t i = 0; i < labels->count; i++) {
        const char *name = name_in(list, i);
        if (!name)
            return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                             "class %zu has no name; write [\"cat\", \"dog\"] or "
                             "{\"0\": \"cat\", \"1\": \"dog\"}",
                             i);
        labels->names[i] = cli_copy(cli, name, strlen(name));
    }
    return true;
}

bool labels_parse(struct cli *cli, char *text, struct class_labels *labels)
{
    *labels = (struct class_labels){.may_skip = cli->detecting};
    /* A vocabulary may start with [PAD]. */
    const char *start = literal_skip_blanks(text);
    if (*start == '{' || (*start == '[' && !isalpha((unsigned char)start[1])))
        return parse_json(cli, text, labels);
    return parse_lines(cli, text, labels);
}
