#include "graph/signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/nearest.h"

enum {
    LONGEST_QUOTED_NAME = 128
};

/* Cuts the text short when the buffer is full. */
PRINTF_LIKE(3, 4) static void append(char *text, size_t size, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, size - length, format, arguments);
    va_end(arguments);
}

static int find(const struct declaration *declared, int count, const char *role, const char *name,
                size_t length, struct error *error)
{
    for (int i = 0; i < count; i++)
        if (strlen(declared[i].name) == length &&
            (length == 0 || memcmp(declared[i].name, name, length) == 0))
            return i;
    error_set(error, STATUS_INVALID_ARGUMENT, "there is no %s \"%.*s\"; the %ss are%s", role,
              (int)MIN(length, LONGEST_QUOTED_NAME), length ? name : "", role,
              count ? "" : " none");
    struct nearest nearest = nearest_to(name, length);
    for (int i = 0; i < count; i++) {
        append(error->message, sizeof error->message, "%s \"%s\"", i ? "," : "", declared[i].name);
        nearest_offer(&nearest, declared[i].name);
    }
    nearest_suggest(&nearest, "", error);
    return -1;
}

int signature_input(const struct graph *graph, const char *name, size_t length, struct error *error)
{
    return find(graph->inputs, graph->main.input_count, "input", name, length, error);
}

int signature_output(const struct graph *graph, const char *name, size_t length,
                     struct error *error)
{
    return find(graph->outputs, graph->main.output_count, "output", name, length, error);
}

static bool shape_fits(const struct shape *declared, const struct shape *given)
{
    if (declared->rank != given->rank)
        return false;
    for (int i = 0; i < declared->rank; i++)
        if (declared->dims[i] != FREE_DIM && declared->dims[i] != given->dims[i])
            return false;
    return true;
}

bool signature_bind(const struct declaration *declared, struct tensor *given, struct error *error)
{
    struct shape shape = given->shape;
    if (declared->has_shape && declared->shape.rank == 0 && shape.rank == 1 && shape.dims[0] == 1)
        shape = (struct shape){0};
    if (given->dtype != declared->dtype ||
        (declared->has_shape && !shape_fits(&declared->shape, &shape)))
        return error_set(error, STATUS_INVALID_ARGUMENT, "expected %s, got %s %s",
                         declaration_text(declared).text, dtype_name(given->dtype),
                         shape_text(&given->shape).text);
    given->shape = shape;
    return true;
}

struct declaration_text declaration_text(const struct declaration *declared)
{
    struct declaration_text result = {""};
    append(result.text, sizeof result.text, "%s", dtype_name(declared->dtype));
    if (!declared->has_shape)
        return result;
    append(result.text, sizeof result.text, " [");
    for (int i = 0; i < declared->shape.rank; i++) {
        const char *separator = i ? ", " : "", *name = declared->dim_names[i];
        if (declared->shape.dims[i] == FREE_DIM)
            append(result.text, sizeof result.text, "%s%.32s", separator, name ? name : "?");
        else
            append(result.text, sizeof result.text, "%s%" PRId64, separator,
                   declared->shape.dims[i]);
    }
    append(result.text, sizeof result.text, "]");
    return result;
}
