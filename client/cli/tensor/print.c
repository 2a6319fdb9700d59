#include "client/cli/tensor/print.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_SHOWN_WHOLE = 1000,
    EDGE_ITEMS = 3,
    LINE_WIDTH = 100,
};

struct printer {
    const struct array *array;
    bool elides;
    int width; /* Of the widest element shown. */
};

/* The position that is shown after this one along an axis. */
static int64_t next_shown(const struct printer *printer, int axis, int64_t position)
{
    int64_t size = printer->array->shape[axis];
    bool skips = printer->elides && position == EDGE_ITEMS - 1 && size > 2 * EDGE_ITEMS;
    return skips ? size - EDGE_ITEMS : position + 1;
}

/* Here and below, `index` counts the array's lists, or elements, at the depth of `axis`. */
static void measure(struct printer *printer, int axis, size_t index)
{
    const struct array *array = printer->array;
    if (axis == array->rank) {
        char text[ELEMENT_TEXT_SIZE];
        int width = (int)strlen(array_element_text(array, index, text));
        printer->width = MAX(printer->width, width);
        return;
    }
    for (int64_t i = 0; i < array->shape[axis]; i = next_shown(printer, axis, i))
        measure(printer, axis + 1, index * (size_t)array->shape[axis] + (size_t)i);
}

static void separate(const struct printer *printer, int axis, int64_t shown)
{
    int rank = printer->array->rank;
    bool line_is_full =
        !printer->elides && shown % ((LINE_WIDTH - 2 * rank) / (printer->width + 2)) == 0;
    if (axis == rank - 1 && !line_is_full)
        fputs(", ", stdout);
    else
        printf(",\n%s%*s", axis < rank - 2 ? "\n" : "", axis + 1, "");
}

static void print_rows(const struct printer *printer, int axis, size_t index)
{
    const struct array *array = printer->array;
    if (axis == array->rank) {
        char text[ELEMENT_TEXT_SIZE];
        printf("%*s", printer->width, array_element_text(array, index, text));
        return;
    }
    putchar('[');
    for (int64_t i = 0, shown = 0, next; i < array->shape[axis]; i = next) {
        print_rows(printer, axis + 1, index * (size_t)array->shape[axis] + (size_t)i);
        next = next_shown(printer, axis, i);
        if (next > i + 1) {
            separate(printer, axis, ++shown);
            fputs("...", stdout);
        }
        if (next < array->shape[axis])
            separate(printer, axis, ++shown);
    }
    putchar(']');
}

void print_array(const struct array *array, bool whole)
{
    struct printer printer = {array, .elides = !whole && array->count > MOST_SHOWN_WHOLE};
    if (array->count == 0) {
        puts("[]");
        return;
    }
    measure(&printer, 0, 0);
    print_rows(&printer, 0, 0);
    putchar('\n');
}

void print_element_json(const struct array *array, size_t index)
{
    char text[ELEMENT_TEXT_SIZE];
    const char *quote = isfinite(array_get(array, index)) ? "" : "\"";
    printf("%s%s%s", quote, array_element_text(array, index, text), quote);
}

static void print_json_level(const struct array *array, int axis, size_t index)
{
    if (axis == array->rank) {
        print_element_json(array, index);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < array->shape[axis] && array->count > 0; i++) {
        fputs(i > 0 ? ", " : "", stdout);
        print_json_level(array, axis + 1, index * (size_t)array->shape[axis] + (size_t)i);
    }
    putchar(']');
}

void print_array_json(const struct array *array)
{
    print_json_level(array, 0, 0);
}
