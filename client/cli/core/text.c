#include "client/cli/core/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct cell {
    struct cell *prev, *next;
    const char *text;
    int width;
};

const char *string_at(const tk_value *map, const char *key)
{
    const char *text = tk_string(tk_get(map, key));
    return text ? text : "";
}

double number_at(const tk_value *map, const char *key)
{
    return tk_float(tk_get(map, key));
}

void print_text(FILE *stream, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_wide_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        fputc(*c < ' ' || *c == 0x7f || is_wide_control ? '?' : *c, stream);
        c += is_wide_control;
    }
}

void print_error(const struct error *error)
{
    fputs("tkctl: ", stderr);
    print_text(stderr, error->message);
    fputc('\n', stderr);
}

/* Three significant digits in the largest unit that leaves at least 1. */
static struct quantity scaled(double value, double step, const char *const units[4])
{
    int unit = 0;
    for (; unit < 3 && value >= step - 0.5; unit++)
        value /= step;
    int decimals = unit == 0 ? 0 : (value < 99.95) + (value < 9.995);
    struct quantity result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

struct quantity duration_text(double nanoseconds)
{
    return scaled(nanoseconds, 1000, (const char *[]){"ns", "us", "ms", "s"});
}

struct quantity bytes_text(double bytes)
{
    return scaled(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB"});
}

struct table table_start(const char *headings)
{
    struct table table = {.columns = 1};
    for (const char *c = headings; *c; c++)
        table.columns += *c == '|';
    for (size_t column = 0; column < table.columns; column++) {
        table.to_the_right[column] = *headings == '>';
        headings += table.to_the_right[column];
        size_t length = strcspn(headings, "|");
        table_add(&table, "%.*s", (int)length, headings);
        headings += length + 1;
    }
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct cell *cell = or_exit(ARENA_NEW(&table->arena, struct cell, 1));
    cell->text = or_exit(arena_string(&table->arena, text, strlen(text)));
    for (const char *c = text; *c; c++)
        cell->width += ((unsigned char)*c & 0xc0U) != 0x80; /* Characters, not bytes. */
    int *width = &table->widths[table->count++ % table->columns];
    *width = MAX(*width, cell->width);
    DL_APPEND(table->cells, cell);
}

void table_add_duration(struct table *table, double nanoseconds)
{
    table_add(table, "%s", duration_text(nanoseconds).text);
}

void table_add_bytes(struct table *table, double bytes)
{
    table_add(table, "%s", bytes_text(bytes).text);
}

void table_finish(struct table *table)
{
    size_t column = 0;
    int owed = 0; /* Spaces are written only before more text, so that no line ends in them. */
    for (const struct cell *cell = table->cells; cell; cell = cell->next) {
        int slack = table->widths[column] - cell->width;
        owed += table->to_the_right[column] ? slack : 0;
        if (cell->width > 0) {
            printf("%*s", owed, "");
            print_text(stdout, cell->text);
            owed = 0;
        }
        owed += 2 + (table->to_the_right[column] ? 0 : slack);
        if (++column == table->columns) {
            putchar('\n');
            column = 0;
            owed = 0;
        }
    }
    arena_free(&table->arena);
}

json_t *text_to_json(const char *text)
{
    json_t *json = json_string(text);
    if (json)
        return json;
    char *ascii = or_exit(strdup(text));
    for (char *c = ascii; *c; c++)
        *c = (unsigned char)*c < 0x80 ? *c : '?';
    json = json_string(ascii);
    free(ascii);
    return or_exit(json);
}

static json_t *container_to_json(const tk_value *value)
{
    bool is_map = tk_kind_of(value) == TK_KIND_MAP;
    json_t *json = or_exit(is_map ? json_object() : json_array());
    for (size_t i = 0; i < tk_length(value); i++) {
        json_t *item = value_to_json(tk_at(value, i));
        if (is_map)
            json_object_set_new(json, tk_key_at(value, i), item);
        else
            json_array_append_new(json, item);
    }
    return json;
}

json_t *value_to_json(const tk_value *value)
{
    switch (tk_kind_of(value)) {
    case TK_KIND_BOOL:
        return json_boolean(tk_bool(value));
    case TK_KIND_INT:
        return or_exit(json_integer(tk_int(value)));
    case TK_KIND_FLOAT:
        return isfinite(tk_float(value)) ? or_exit(json_real(tk_float(value))) : json_null();
    case TK_KIND_STRING:
        return text_to_json(tk_string(value));
    case TK_KIND_ARRAY:
    case TK_KIND_MAP:
        return container_to_json(value);
    default:
        return json_null();
    }
}

json_t *error_to_json(const struct error *error)
{
    return or_exit(json_pack("{s:s, s:o}", "code", tk_status_name((tk_status)error->code),
                             "message", text_to_json(error->message)));
}

void print_json_part(json_t *json)
{
    json_dumpf(or_exit(json), stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    json_decref(json);
}

void print_json(json_t *json)
{
    print_json_part(json);
    putchar('\n');
}
