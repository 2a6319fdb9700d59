#include "client/cli/output/label_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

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

/* Compares without regard to case, spaces or punctuation. */
static bool is_called(const char *cell, const char *word)
{
    for (;; cell++, word++) {
        while (*cell && !isalnum((unsigned char)*cell))
            cell++;
        if (!*word || tolower((unsigned char)*cell) != *word)
            return !*word && !*cell;
    }
}

/* The heading of the column of numbers, or "". */
static const char *numbers_title(const struct sheet *sheet)
{
    return sheet->heading && sheet->heading->count > 1 ? cell_at(sheet->heading, sheet->numbers)
                                                       : "";
}

static bool is_titled_as_ids(const struct sheet *sheet)
{
    static const char *const words[] = {"id",      "index",      "idx",       "class",
                                        "classid", "classindex", "label",     "labelid",
                                        "no",      "number",     "categoryid"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_called(numbers_title(sheet), words[i]))
            return true;
    }
    return false;
}

/* How surely a column numbers the classes. */
enum numbering {
    NO_NUMBERS,
    ANY_NUMBERS,
    FROM_ZERO,
    TITLED,
    TITLED_FROM_ZERO,
};

static enum numbering judge(struct cli *cli, const struct sheet *sheet, bool may_skip)
{
    bool titled = is_titled_as_ids(sheet);
    if (!misnumbered(cli, sheet, sheet->count))
        return titled ? TITLED_FROM_ZERO : FROM_ZERO;
    if (titled && may_skip && !misnumbered(cli, sheet, MOST_SPARSE_LABELS))
        return TITLED;
    return sheet->count > 1 ? ANY_NUMBERS : NO_NUMBERS;
}

static bool numbers_differ(const struct sheet *sheet, int column)
{
    for (const struct sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
        if (whole_number(cell_at(row, column)) != whole_number(cell_at(row, sheet->numbers)))
            return true;
    }
    return false;
}

/* Finds the likeliest column of numbers under any titles. */
static bool find_numbers(struct cli *cli, struct sheet *sheet, bool may_skip, bool *doubtful)
{
    struct sheet found = *sheet;
    enum numbering best = NO_NUMBERS;
    for (int column = 0; column < MOST_CELLS; column++) {
        size_t first = sheet->count;
        while (first > 0 && sheet->rows[first - 1].count > 1 &&
               whole_number(cell_at(&sheet->rows[first - 1], column)) >= 0)
            first--;
        if (first == sheet->count || first > MOST_TITLE_ROWS)
            continue;
        struct sheet below = from_row(*sheet, first, column);
        enum numbering numbering = judge(cli, &below, may_skip);
        if (numbering > best) {
            found = below;
            best = numbering;
            *doubtful = best == ANY_NUMBERS && *numbers_title(&found) && !is_titled_as_ids(&found);
        } else if (numbering == best && best != NO_NUMBERS) {
            *doubtful |= below.count == found.count && numbers_differ(&found, column);
        }
    }
    *sheet = found;
    return best != NO_NUMBERS;
}

/* The column whose heading says most plainly that it has names. */
static int headed_column(const struct sheet_row *heading, int numbers)
{
    static const char *const words[] = {"displayname",  "name",  "classname", "labelname",
                                        "categoryname", "label", "class",     "category"};
    for (size_t i = 0; heading && i < COUNT_OF(words); i++) {
        for (int column = 0; column < heading->count; column++) {
            if (column != numbers && is_called(heading->cells[column], words[i]))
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
    bool doubtful = false;
    if ((!find_numbers(cli, &sheet, labels->may_skip, &doubtful) && !find_heading(&sheet)) ||
        has_unquoted_names(&sheet))
        return NOT_A_TABLE;
    if (!check_quotes(cli, labels, delimiter))
        return TABLE_REFUSED;
    int column = headed_column(sheet.heading, sheet.numbers);
    int choices = column == NO_COLUMN ? count_text_columns(&sheet, &column) : 1;
    if (choices == 0)
        return NOT_A_TABLE;
    if (choices == 1 && !doubtful)
        return take_names(cli, &sheet, column, labels);
    if (choices > 1)
        error_set(
            &cli->error, STATUS_INVALID_ARGUMENT,
            "\"%.80s\": %d columns could be the names; add a first row that calls one \"name\"",
            sheet.rows[0].line, choices);
    else
        error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                  "\"%.80s\": it is unclear which numbers are the classes'; call just one column "
                  "\"id\", or keep only the names",
                  sheet.rows[0].line);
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
