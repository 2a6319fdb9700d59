/* Writing for people and for programs: names, quantities, tables and JSON. */
#ifndef TKCTL_TEXT_H
#define TKCTL_TEXT_H

#include "client/cli/core/cli.h"

/* A string in a map from the daemon; "" if it is not there. */
const char *string_at(const tk_value *map, const char *key);
/* A number in a map from the daemon; 0 if it is not there. */
double number_at(const tk_value *map, const char *key);

/* Names come from other users' files and processes, so control characters are shown as '?'. */
void print_text(FILE *stream, const char *text);
/* To standard error. */
void print_error(const struct error *error);

struct quantity {
    char text[32];
};
struct quantity duration_text(double nanoseconds);
struct quantity bytes_text(double bytes);

enum {
    MAX_COLUMNS = 16
};

/* Cells are added row by row, and aligned when printed. All zeros is an empty table. */
struct table {
    struct arena arena;
    struct cell *cells;
    size_t columns, count;
    int widths[MAX_COLUMNS];
    bool to_the_right[MAX_COLUMNS];
};

/* `headings` are separated by '|'. A leading '>' aligns a column to the right. */
struct table table_start(const char *headings);
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
void table_add_duration(struct table *table, double nanoseconds);
void table_add_bytes(struct table *table, double bytes);
/* Prints the table, and frees it. */
void table_finish(struct table *table);

/* These give new references. Bytes that are not UTF-8 become '?'. */
json_t *text_to_json(const char *text);
json_t *value_to_json(const tk_value *value);
json_t *error_to_json(const struct error *error);
/* Both take the reference. The first ends the line. */
void print_json(json_t *json);
void print_json_part(json_t *json);

#endif
