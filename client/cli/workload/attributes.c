#include "client/cli/workload/attributes.h"

#include <string.h>

#include "client/cli/core/file.h"
#include "client/cli/tensor/literal.h"
#include "client/cli/workload/source.h"

static bool add_tensor(struct cli *cli, tk_request *request, const char *name, const char *source)
{
    struct array array;
    if (!source_read(cli, source, NULL, &array))
        return false;
    tk_attr_tensor(request, name, (tk_dtype)array.dtype, array.rank, array.shape, array.data);
    return true;
}

/* Takes [Tanh, Relu] and ["Tanh", "Relu"] alike. */
static void add_strings(struct cli *cli, tk_request *request, const char *name, const char *text)
{
    char *rest = cli_copy(cli, text, strlen(text));
    const char **strings = CLI_NEW(cli, const char *, strlen(text));
    size_t count = 0;
    for (const char *word; (word = strtok_r(rest, "[](), \"'", &rest));)
        strings[count++] = word;
    tk_attr_strings(request, name, strings, count);
}

static bool add_numbers(struct cli *cli, tk_request *request, const char *name, const char *text,
                        struct array array)
{
    if (array.dtype == DTYPE_BOOL && array.rank == 0) {
        tk_attr_bool(request, name, array_get(&array, 0) != 0);
        return true;
    }
    bool floats = dtype_is_float(array.dtype) && array.count > 0;
    if (array.rank > (floats ? 1 : 2))
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                         "only integers can be in rows; for a tensor, put its dtype in front");
    enum dtype dtype = floats ? DTYPE_FLOAT64 : DTYPE_INT64;
    if (!literal_parse(text, &dtype, &cli->arena, &array, &cli->error))
        return false;
    if (array.rank == 2)
        tk_attr_int_rows(request, name, array.data, (size_t)array.shape[0], (size_t)array.shape[1]);
    else if (array.rank == 1 && floats)
        tk_attr_floats(request, name, array.data, array.count);
    else if (array.rank == 1)
        tk_attr_ints(request, name, array.data, array.count);
    else if (floats)
        tk_attr_float(request, name, *(const double *)array.data);
    else
        tk_attr_int(request, name, *(const int64_t *)array.data);
    return true;
}

/* 1,0 stands for [1,0]. */
static const char *with_brackets(struct cli *cli, const char *text)
{
    if (!strchr(text, ',') || strchr("[(", text[strspn(text, " ")]))
        return text;
    char *bracketed = CLI_NEW(cli, char, strlen(text) + sizeof "[]");
    sprintf(bracketed, "[%s]", text);
    return bracketed;
}

static bool add_attribute(struct cli *cli, tk_request *request, const char *name, const char *text)
{
    if (source_take_dtype(&(const char *){text}, &(enum dtype){0}) || path_has_suffix(text, ".npy"))
        return add_tensor(cli, request, name, text);
    if (!source_is_literal(text)) {
        tk_attr_string(request, name, text);
        return true;
    }
    text = with_brackets(cli, text);
    struct array array;
    if (literal_parse(text, NULL, &cli->arena, &array, &cli->error))
        return add_numbers(cli, request, name, text, array);
    if (strpbrk(text, "0123456789"))
        return false;
    add_strings(cli, request, name, text);
    return true;
}

bool attributes_add(struct cli *cli, tk_request *request)
{
    for (size_t i = 0; i < cli->option_count; i++) {
        const struct given *given = &cli->options[i];
        if (given->known && strcmp(given->name, "attr") != 0)
            continue;
        const char *source = given->known ? given->value : given->name;
        size_t length = strcspn(source, "=");
        const char *value = given->value;
        if (given->known)
            value = source[length] ? source + length + 1 : NULL;

        char *name = cli_copy(cli, source, length);
        for (char *dash = name; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (!add_attribute(cli, request, name, value ? value : "true"))
            return error_wrap(&cli->error, "attribute %s", name);
    }
    return true;
}
