#include "client/cli/output/label_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MOST_CELLS = 16, /* Of a row. Further ones are not read. */
    MOST_TITLE_ROWS = 8,
    NO_COLUMN = -1,
};

struct sheet_row {
    char *cells[MOST_CELLS];
    int count; /* Without empty ones at the end. */
    const char *line;
};

struct sheet {
    const struct sheet_row *heading; /* The row above the classes, or NULL. */
    struct sheet_row *rows;
    size_t count;
    int numbers; /* A column. */
};

static const char *cell_at(const struct sheet_row *row, int column)
{
    return column < row->count ? row->cells[column] : "";
}

/* Unquotes a cell in place, and returns the next or NULL. */
static char *end_cell(char *cell, char delimiter)
{
    char *from = cell + strspn(cell, " "), *to = cell;
    if (*from == '"') {
        for (from++; *from && (*from != '"' || *++from == '"');)
            *to++ = *from++;
    }
    while (*from && *from != delimiter)
        *to++ = *from++;
    char *next = *from ? from + 1 : NULL;
    while (to > cell && to[-1] == ' ')
        to--;
    *to = '\0';
    return next;
}

static struct sheet split(struct cli *cli, const struct class_labels *lines, char delimiter)
{
    struct sheet sheet = {.rows = CLI_NEW(cli, struct sheet_row, lines->count),
                          .numbers = NO_COLUMN};
    for (size_t i = 0; i < lines->count; i++) {
        struct sheet_row row = {.line = lines->names[i]};
        char *cell = cli_copy(cli, row.line, strlen(row.line));
        for (int column = 0; cell && column < MOST_CELLS; column++) {
            row.cells[column] = cell;
            cell = end_cell(cell, delimiter);
            row.count = *row.cells[column] ? column + 1 : row.count;
        }
        if (row.count > 0)
            sheet.rows[sheet.count++] = row;
    }
    return sheet;
}

/* "7", or "7.0" from a column of floats; otherwise -1. */
static long whole_number(const char *cell)
{
    char *end;
    long number = strtol(cell, &end, 10);
    if (*end == '.' || *end == ',')
        end += 1 + strspn(end + 1, "0");
    return isdigit((unsigned char)*cell) && !*end ? number : -1;
}

static struct sheet from_row(struct sheet sheet, size_t first, int numbers)
{
    return (struct sheet){first ? &sheet.rows[first - 1] : NULL, sheet.rows + first,
                          sheet.count - first, numbers};
}

/* The first row with a number that is repeated or not below `end`, or NULL. */
static const struct sheet_row *misnumbered(struct cli *cli, const struct sheet *sheet, size_t end)
{
    bool *seen = CLI_NEW(cli, bool, end);
    for (const struct sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
        size_t number = (size_t)whole_number(cell_at(row, sheet->numbers));
        if (number >= end || seen[number])
            return row;
        seen[number] = true;
    }
    return NULL;
}

/* Finds a column of numbers under any titles, for preference one that counts from 0. */
static bool find_numbers(struct cli *cli, struct sheet *sheet)
{
    struct sheet found = *sheet;
    for (int column = 0; column < MOST_CELLS; column++) {
        size_t first = sheet->count;
        while (first > 0 && sheet->rows[first - 1].count > 1 &&
               whole_number(cell_at(&sheet->rows[first - 1], column)) >= 0)
            first--;
        if (first == sheet->count || first > MOST_TITLE_ROWS)
            continue;
        struct sheet below = from_row(*sheet, first, column);
        if (!misnumbered(cli, &below, below.count)) {
            found = below;
            break;
        }
        if (found.numbers == NO_COLUMN && below.count > 1)
            found = below;
    }
    *sheet = found;
    return found.numbers != NO_COLUMN;
}

/* The column whose heading says most plainly that it has names. */
static int headed_column(const struct sheet_row *heading, int numbers)
{
    static const char *const words[] = {"displayname",  "name",  "classname", "labelname",
                                        "categoryname", "label", "class",     "category"};
    for (size_t i = 0; heading && i < COUNT_OF(words); i++) {
        for (int column = 0; column < heading->count; column++) {
            char letters[32] = "";
            size_t length = 0;
            for (const char *c = heading->cells[column]; *c && length < sizeof letters - 1; c++) {
                if (isalnum((unsigned char)*c))
                    letters[length++] = *c;
            }
            if (column != numbers && strcasecmp(letters, words[i]) == 0)
                return column;
        }
    }
    return NO_COLUMN;
}

static bool find_heading(struct sheet *sheet)
{
    for (size_t i = 0; i + 1 < sheet->count && i < MOST_TITLE_ROWS; i++) {
        if (sheet->rows[i].count > 1 && sheet->rows[i + 1].count > 1 &&
            headed_column(&sheet->rows[i], NO_COLUMN) != NO_COLUMN) {
            *sheet = from_row(*sheet, i + 1, NO_COLUMN);
            return true;
        }
    }
    return false;
}

/* How many columns have more than numbers in them. `last` becomes the last such. */
static int count_text_columns(const struct sheet *sheet, int *last)
{
    int count = 0;
    for (int column = 0; column < MOST_CELLS; column++) {
        bool has_text = false;
        for (size_t i = 0; !has_text && i < sheet->count; i++) {
            const char *cell = cell_at(&sheet->rows[i], column);
            has_text = cell[strspn(cell, "0123456789.,-% ")] != '\0';
        }
        count += has_text;
        *last = has_text ? column : *last;
    }
    return count;
}

/* "0,tench, Tinca tinca" is a number and a name with a comma in it, if other rows have none. */
static bool has_unquoted_names(const struct sheet *sheet)
{
    bool some_short = false, some_long = false;
    for (size_t i = 0; i < sheet->count; i++) {
        some_short |= sheet->rows[i].count == 2;
        some_long |= sheet->rows[i].count > 2;
    }
    return sheet->numbers == 0 && some_short && some_long &&
           (!sheet->heading || sheet->heading->count <= 2);
}

static enum table_reading take_names(struct cli *cli, const struct sheet *sheet, int column,
                                     struct class_labels *labels)
{
    size_t end = MAX(sheet->count, labels->may_skip ? MOST_SPARSE_LABELS : 0);
    const struct sheet_row *wrong =
        sheet->numbers == NO_COLUMN ? NULL : misnumbered(cli, sheet, end);
    if (wrong) {
        error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                  "\"%.80s\": number the %zu classes from 0, each once", wrong->line, sheet->count);
        return TABLE_REFUSED;
    }
    labels->names = CLI_NEW(cli, char *, end);
    labels->count = 0;
    for (size_t i = 0; i < sheet->count; i++) {
        const struct sheet_row *row = &sheet->rows[i];
        size_t number =
            sheet->numbers == NO_COLUMN ? i : (size_t)whole_number(row->cells[sheet->numbers]);
        labels->names[number] = cli_copy(cli, cell_at(row, column), strlen(cell_at(row, column)));
        labels->count = MAX(labels->count, number + 1);
    }
    return TABLE_READ;
}

/* A cell with a line break in it leaves two lines with half its quotes each. */
static bool check_quotes(struct cli *cli, const struct class_labels *lines, char delimiter)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->names[i];
        bool is_open = false;
        for (const char *c = line; (c = strchr(c, '"')); c++)
            is_open = !is_open && (c == line || c[-1] == delimiter || c[-1] == '"');
        if (is_open)
            return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                             "%.80s: a quote is not closed; keep each name on one line", line);
    }
    return true;
}

static enum table_reading read_sheet(struct cli *cli, char delimiter, struct class_labels *labels)
{
    struct sheet sheet = split(cli, labels, delimiter);
    if ((!find_numbers(cli, &sheet) && !find_heading(&sheet)) || has_unquoted_names(&sheet))
        return NOT_A_TABLE;
    if (!check_quotes(cli, labels, delimiter))
        return TABLE_REFUSED;
    int column = headed_column(sheet.heading, sheet.numbers);
    int choices = column == NO_COLUMN ? count_text_columns(&sheet, &column) : 1;
    if (choices <= 1)
        return choices ? take_names(cli, &sheet, column, labels) : NOT_A_TABLE;
    error_set(&cli->error, STATUS_INVALID_ARGUMENT,
              "\"%.80s\": %d columns could be the names; add a first row that calls one \"name\"",
              sheet.rows[0].line, choices);
    return TABLE_REFUSED;
}

enum table_reading label_table_read(struct cli *cli, struct class_labels *labels)
{
    enum table_reading reading = NOT_A_TABLE;
    for (const char *delimiter = "\t;,|"; reading == NOT_A_TABLE && *delimiter; delimiter++) {
        if (labels->count > 0 && strchr(labels->names[labels->count - 1], *delimiter))
            reading = read_sheet(cli, *delimiter, labels);
    }
    return reading;
}
