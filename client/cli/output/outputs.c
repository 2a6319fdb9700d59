#include "client/cli/output/outputs.h"

#include <string.h>

#include "client/cli/core/file.h"
#include "client/cli/core/text.h"
#include "client/cli/tensor/npy.h"
#include "client/cli/tensor/print.h"

const struct option output_options[] = {
    {"output", "[NAME=]FILE", "save the next or the named output as .npy; may be repeated", 'o'},
    {"all", NULL, "print every element, even of a large tensor"},
    {"top", "K", "print each row's K best classes (default: 5 with --labels or --softmax)"},
    {"labels", "FILE", "the classes' names, a line each, or as CSV or JSON"},
    {"softmax", NULL, "give the best classes' scores as probabilities"},
    {0},
};

struct array array_of_output(const tk_tensor *output)
{
    struct array array = {.name = tk_tensor_name(output),
                          .dtype = (enum dtype)tk_tensor_dtype(output),
                          .rank = tk_tensor_rank(output),
                          .count = tk_tensor_count(output),
                          .data = tk_tensor_data(output)};
    memcpy(array.shape, tk_tensor_shape(output), (size_t)array.rank * sizeof *array.shape);
    return array;
}

bool outputs_check_options(struct cli *cli)
{
    static const char *const other_kinds[] = {".jpg", ".jpeg", ".png", ".json",
                                              ".txt", ".csv",  ".npz", ".onnx"};
    size_t cursor = 0;
    for (const char *path; (path = option_next(cli, "output", &cursor));) {
        for (size_t i = 0; i < COUNT_OF(other_kinds); i++) {
            if (path_has_suffix(path, other_kinds[i]))
                return cli_misuse(
                    cli, "--output writes .npy, not %s; for text, redirect --all or --json",
                    other_kinds[i]);
        }
    }
    return true;
}

static bool match(const char *given, const tk_reply *reply, const char **values)
{
    /* An op's outputs have no names, so there an equals sign is part of the value. */
    bool named = strchr(given, '=') && *tk_tensor_name(tk_output(reply, 0));
    for (size_t i = 0; i < tk_output_count(reply); i++) {
        const char *value = named ? assigned_to(given, tk_tensor_name(tk_output(reply, i))) : given;
        if (value && !values[i]) {
            values[i] = value;
            return true;
        }
    }
    return false;
}

const char **outputs_match(struct cli *cli, const char *option, const tk_reply *reply)
{
    const char **values = CLI_NEW(cli, const char *, tk_output_count(reply));
    size_t cursor = 0;
    for (const char *given; (given = option_next(cli, option, &cursor));) {
        if (!match(given, reply, values)) {
            cli_misuse(cli, "no output is left for --%s %s", option, given);
            return NULL;
        }
    }
    return values;
}

static bool save(struct cli *cli, const struct array *array, const char *path)
{
    FILE *stream = file_create(cli, path);
    if (!stream)
        return false;
    npy_write(stream, array);
    return file_finish(cli, path, stream);
}

/* The heading is a comment, so that what is printed reads back as a literal. */
static void show(struct cli *cli, const struct classes *classes, const char *input,
                 const struct array *array, const char *path)
{
    char shape[SHAPE_TEXT_SIZE];
    fputs("# ", stdout);
    if (input) {
        print_text(stdout, input);
        fputs(": ", stdout);
    }
    print_text(stdout, array->name);
    printf("%s%s %s%s%s\n", *array->name ? ": " : "", dtype_name(array->dtype),
           array_shape_text(array, shape), path ? ", saved as " : "", path ? path : "");
    if (classes->top)
        classes_print(cli, classes, array);
    else if (!path)
        print_array(array, option_flag(cli, "all"));
}

static void show_json(struct cli *cli, const struct classes *classes, const struct array *array,
                      const char *path)
{
    char shape[SHAPE_TEXT_SIZE];
    printf("{\"dtype\": \"%s\", \"shape\": %s", dtype_name(array->dtype),
           array_shape_text(array, shape));
    if (path) {
        fputs(", \"file\": ", stdout);
        print_json_part(text_to_json(path));
    }
    if (classes->top) {
        fputs(", \"top\": [", stdout);
        classes_print(cli, classes, array);
        putchar(']');
    } else if (!path) {
        fputs(", \"data\": ", stdout);
        print_array_json(array);
    }
    putchar('}');
}

/* Written by hand, because a tree of JSON values would take 40 bytes for each element. */
static void show_all_json(struct cli *cli, const struct classes *classes, const char *input,
                          const tk_reply *reply, const char **paths)
{
    const tk_value *result = tk_result(reply);
    bool named = tk_kind_of(tk_get(result, "outputs")) == TK_KIND_MAP;
    putchar('{');
    if (input) {
        fputs("\"input\": ", stdout);
        print_json_part(text_to_json(input));
        fputs(", ", stdout);
    }
    printf("\"outputs\": %c", named ? '{' : '[');
    for (size_t i = 0; i < tk_output_count(reply); i++) {
        struct array array = array_of_output(tk_output(reply, i));
        fputs(i > 0 ? ", " : "", stdout);
        if (named) {
            print_json_part(text_to_json(array.name));
            fputs(": ", stdout);
        }
        show_json(cli, classes, &array, paths[i]);
    }
    printf("%c, \"queue_ns\": %.0f, \"compute_ns\": %.0f}\n", named ? '}' : ']',
           number_at(result, "queue_ns"), number_at(result, "compute_ns"));
}

bool outputs_deliver(struct cli *cli, const struct classes *classes, const char *input,
                     const tk_reply *reply)
{
    const char **paths = outputs_match(cli, "output", reply);
    if (!paths)
        return false;
    bool stdout_is_taken = false;
    for (size_t i = 0; i < tk_output_count(reply); i++) {
        struct array array = array_of_output(tk_output(reply, i));
        if (!classes_check(cli, classes, &array))
            return tk_output_count(reply) > 1 &&
                   error_wrap(&cli->error, "choose an output with --want");
        if (paths[i] && !save(cli, &array, paths[i]))
            return false;
        stdout_is_taken |= paths[i] && strcmp(paths[i], "-") == 0;
    }
    if (stdout_is_taken)
        return true;
    if (cli->json)
        show_all_json(cli, classes, input, reply, paths);
    for (size_t i = 0; !cli->json && i < tk_output_count(reply); i++) {
        struct array array = array_of_output(tk_output(reply, i));
        show(cli, classes, input, &array, paths[i]);
    }
    return true;
}
