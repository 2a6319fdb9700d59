/* Two passes over the text: the first finds the shape and dtype, the second stores the values. */
#include "client/cli/tensor/literal.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

enum {
    UNKNOWN = -1,
    MAX_QUOTED = 40
};

struct parser {
    const char *text, *at;
    const char *member;  /* Where the value starts, if it is in a map. */
    struct array *array; /* Its rank and dimensions are UNKNOWN until first met. */
    void *data;          /* NULL in the first pass. */
    size_t count;
    bool has_bool, has_integer, has_wide_integer, has_float;
    struct error *error;
};

/* Says where the parser stands, after error_set() has said what is wrong. */
static bool located(const struct parser *parser)
{
    size_t line = 1;
    const char *line_start = parser->text;
    for (const char *c = parser->text; c < parser->at; c++) {
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    }
    return error_wrap(parser->error, "line %zu, column %td", line, parser->at - line_start + 1);
}

static bool refuse(const struct parser *parser, const char *why)
{
    error_set(parser->error, STATUS_INVALID_ARGUMENT, "%s", why);
    return located(parser);
}

static size_t word_length(const char *text)
{
    return strcspn(text, SPACES ",[](){}#");
}

static bool refuse_word(const struct parser *parser, const char *why, const char *detail)
{
    size_t length = MAX(word_length(parser->at), 1);
    error_set(parser->error, STATUS_INVALID_ARGUMENT, "\"%.*s\" %s%s", (int)MIN(length, MAX_QUOTED),
              parser->at, why, detail);
    return located(parser);
}

bool literal_is_comment(const char *text)
{
    return *text == '#' || strncmp(text, "//", 2) == 0 || strncmp(text, "```", 3) == 0;
}

const char *literal_skip_blanks(const char *text)
{
    for (;;) {
        text += strspn(text, SPACES);
        if (!literal_is_comment(text))
            return text;
        text += strcspn(text, "\r\n");
    }
}

static void skip_spaces_and_comments(struct parser *parser)
{
    parser->at = literal_skip_blanks(parser->at);
}

static bool word_is(const char *word, size_t length, const char *expected)
{
    return length == strlen(expected) && strncasecmp(word, expected, length) == 0;
}

static bool read_number(struct parser *parser, size_t length, long double *value)
{
    const char *word = parser->at;
    /* JSON has no NaN or infinity, so those come quoted; some writers quote every number. */
    if (length > 2 && word[0] == '"' && word[length - 1] == '"') {
        word++;
        length -= 2;
    }
    char *end;
    errno = 0;
    *value = strtold(word, &end);
    if (length == 0 || end != word + length)
        return refuse_word(parser, "is not a number", "");
    if (errno == ERANGE && isinf(*value))
        return refuse_word(parser, "is too large", "");
    const char *digits = word + (*word == '-' || *word == '+');
    if (digits[0] == '0' && isdigit((unsigned char)digits[1]) && word > parser->text &&
        word[-1] == ',')
        return refuse_word(parser, "follows a comma: write numbers without thousands separators ",
                           "or decimal commas");
    bool whole = digits + strspn(digits, "0123456789") == end;
    parser->has_integer |= whole;
    parser->has_wide_integer |= whole && (*value < INT32_MIN || *value > INT32_MAX);
    parser->has_float |= !whole;
    return true;
}

static bool parse_scalar(struct parser *parser, int depth)
{
    if (*parser->at == '\0')
        return refuse(parser, depth > 0 ? "a bracket is not closed" : "there is no value");
    size_t length = word_length(parser->at);
    long double value = word_is(parser->at, length, "true");
    if (value != 0 || word_is(parser->at, length, "false"))
        parser->has_bool = true;
    else if (!read_number(parser, length, &value))
        return false;

    struct array *array = parser->array;
    if (array->rank == UNKNOWN)
        array->rank = depth;
    if (array->rank != depth)
        return refuse(parser, "a number stands where other rows have a list");
    if (parser->data && !element_set(parser->data, array->dtype, parser->count++, value))
        return refuse_word(parser, "does not fit ", dtype_name(array->dtype));
    parser->at += length;
    return true;
}

static bool end_list(struct parser *parser, int depth, int64_t length)
{
    struct array *array = parser->array;
    if (array->rank == UNKNOWN)
        array->rank = depth + 1;
    if (array->shape[depth] == UNKNOWN)
        array->shape[depth] = length;
    if (array->shape[depth] != length) {
        error_set(parser->error, STATUS_INVALID_ARGUMENT,
                  "this row's length is %" PRId64 ", but the first row's is %" PRId64, length,
                  array->shape[depth]);
        return located(parser);
    }
    parser->at++;
    return true;
}

static bool parse_value(struct parser *parser, int depth);

static bool parse_list(struct parser *parser, int depth)
{
    if (depth == MAX_RANK)
        return refuse(parser, "a tensor has at most 8 dimensions");
    if (parser->array->rank != UNKNOWN && depth >= parser->array->rank)
        return refuse(parser, "a list stands where other rows have a number");
    char closer = *parser->at++ == '[' ? ']' : ')';
    bool by_commas = false;
    int64_t length = 0;
    for (skip_spaces_and_comments(parser); *parser->at != closer; length++) {
        if (!parse_value(parser, depth + 1))
            return false;
        /* One separator for the whole list: [1,5 2,5] is not four numbers. */
        bool comma = *parser->at == ',';
        if (length > 0 && comma != by_commas && !strchr("])", *parser->at))
            return refuse(parser, "separate items by commas or by spaces, not some by each, and "
                                  "write decimals with a point");
        by_commas = comma;
        parser->at += comma;
        skip_spaces_and_comments(parser);
    }
    return end_list(parser, depth, length);
}

static bool parse_value(struct parser *parser, int depth)
{
    bool is_list = *parser->at == '[' || *parser->at == '(';
    if (!(is_list ? parse_list(parser, depth) : parse_scalar(parser, depth)))
        return false;
    skip_spaces_and_comments(parser);
    return true;
}

static bool parse_text(struct parser *parser)
{
    parser->at = parser->member ? parser->member : parser->text;
    skip_spaces_and_comments(parser);
    if (!parse_value(parser, 0))
        return false;
    return (parser->member ? strspn(parser->at, ",}") > 0 : *parser->at == '\0') ||
           refuse_word(parser, "follows the end of the tensor; ", "is a bracket missing?");
}

static enum dtype natural_dtype(const struct parser *parser)
{
    if (parser->has_float)
        return DTYPE_FLOAT32;
    if (parser->has_integer)
        return parser->has_wide_integer ? DTYPE_INT64 : DTYPE_INT32;
    return parser->has_bool ? DTYPE_BOOL : DTYPE_FLOAT32;
}

/* Where the value of the map's member starts, or NULL. Other members may hold anything. */
static const char *find_member(const char *map, const char *name)
{
    int depth = 0;
    for (const char *at = literal_skip_blanks(map); *at; at = literal_skip_blanks(at + 1)) {
        depth += (strchr("[{", *at) != NULL) - (strchr("]}", *at) != NULL);
        if (*at != '"' && *at != '\'')
            continue;
        const char *key = at + 1;
        for (at = key; *at != key[-1]; at += at[0] == '\\' && at[1] ? 2 : 1) {
            if (*at == '\0')
                return NULL;
        }
        const char *colon = literal_skip_blanks(at + 1);
        if (depth == 1 && *colon == ':' && (size_t)(at - key) == strlen(name) &&
            memcmp(key, name, strlen(name)) == 0)
            return colon + 1;
    }
    return NULL;
}

bool literal_has_member(const char *map, const char *name)
{
    return find_member(map, name) != NULL;
}

bool literal_parse_member(const char *text, const char *name, const enum dtype *dtype,
                          struct arena *arena, struct array *array, struct error *error)
{
    struct parser parser = {.text = text, .array = array, .error = error};
    if (*literal_skip_blanks(text) == '{') {
        if (!name || !*name)
            return error_set(error, STATUS_INVALID_ARGUMENT,
                             "this is a map; give only the list of values");
        parser.member = find_member(text, name);
        if (!parser.member)
            return error_set(error, STATUS_INVALID_ARGUMENT, "the map has no \"%s\"", name);
    }
    array->rank = UNKNOWN;
    for (int i = 0; i < MAX_RANK; i++)
        array->shape[i] = UNKNOWN;
    if (!parse_text(&parser))
        return false;
    array->dtype = dtype ? *dtype : natural_dtype(&parser);
    parser.data = array_allocate(array, arena, error);
    return parser.data && parse_text(&parser);
}

bool literal_parse(const char *text, const enum dtype *dtype, struct arena *arena,
                   struct array *array, struct error *error)
{
    return literal_parse_member(text, NULL, dtype, arena, array, error);
}
