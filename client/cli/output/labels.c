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

/* Undoes what a spreadsheet adds: empty cells at the end, and quotes. */
static void tidy_cell(char *cell)
{
    size_t length = strlen(cell);
    while (strchr(SEPARATORS, cell[length - 1]))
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
static void apply_numbers(struct cli *cli, struct class_labels *labels)
{
    char **names = CLI_NEW(cli, char *, labels->count);
    size_t count = 0, end = 0;
    for (size_t i = 0; i < labels->count; i++) {
        double number = 0;
        char *line = labels->names[i], *name = numbered_name(line, &number);
        if (!name && (i == 0 || line[strspn(line, SEPARATORS)] == '\0'))
            continue;
        if (!name || number >= (double)labels->count || names[(size_t)number])
            return;
        names[(size_t)number] = name;
        end = MAX(end, (size_t)number + 1);
        count++;
    }
    if (count == 0 || count != end)
        return;
    for (size_t i = 0; i < count; i++)
        tidy_cell(names[i]);
    *labels = (struct class_labels){names, count};
}

/* "#" and "##ing" are words of a vocabulary, so a comment needs a space after its "#". */
static void parse_lines(struct cli *cli, char *text, struct class_labels *labels)
{
    labels->names = CLI_NEW(cli, char *, strlen(text) / 2 + 1);
    for (char *line; (line = strtok_r(text, "\r\n", &text));) {
        line += strspn(line, " \t");
        for (char *end = line + strlen(line); end > line && strchr(" \t", end[-1]);)
            *--end = '\0';
        if (*line && strncmp(line, "# ", 2) != 0)
            labels->names[labels->count++] = line;
    }
    apply_numbers(cli, labels);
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

static bool parse_json(struct cli *cli, const char *text, struct class_labels *labels)
{
    json_error_t error;
    json_auto_t *json = load_loose_json(text, &error);
    if (!json)
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT, "line %d: %s", error.line,
                         error.text);
    const json_t *within = json_object_get(json, "id2label"); /* Hugging Face's config.json. */
    const json_t *list = within ? within : json;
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
    *labels = (struct class_labels){0};
    /* A vocabulary may start with [PAD]. */
    const char *start = literal_skip_blanks(text);
    if (*start == '{' || (*start == '[' && !isalpha((unsigned char)start[1])))
        return parse_json(cli, text, labels);
    parse_lines(cli, text, labels);
    return true;
}
