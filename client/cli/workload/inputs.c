#include "client/cli/workload/inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/core/options.h"
#include "client/cli/core/text.h"
#include "client/cli/tensor/literal.h"
#include "client/cli/workload/model.h"

/* From --dim, or else -1. */
static int64_t given_size(const struct cli *cli, const char *name)
{
    int64_t size = -1;
    size_t cursor = 0;
    for (const char *given; name && (given = option_next(cli, "dim", &cursor));) {
        const char *value = assigned_to(given, name);
        if (value)
            size = strtoll(value, NULL, 10);
    }
    return size;
}

static bool sets_a_dim(const char *assignment, const tk_value *declarations)
{
    for (size_t i = 0; i < tk_length(declarations); i++) {
        const tk_value *shape = tk_get(tk_at(declarations, i), "shape");
        for (size_t axis = 0; axis < tk_length(shape); axis++) {
            const char *name = tk_string(tk_at(shape, axis));
            if (name && assigned_to(assignment, name))
                return true;
        }
    }
    return false;
}

static bool check_dims(struct cli *cli, const tk_value *declarations)
{
    size_t cursor = 0;
    for (const char *given; (given = option_next(cli, "dim", &cursor));) {
        const char *equals = strrchr(given, '=');
        if (!equals || !equals[1] || equals[1 + strspn(equals + 1, "0123456789")])
            return cli_misuse(cli, "--dim takes NAME=SIZE, not \"%s\"", given);
        if (!sets_a_dim(given, declarations))
            return cli_misuse(cli, "no input has a free dimension \"%.*s\"", (int)(equals - given),
                              given);
    }
    return true;
}

struct expectation inputs_expect(const struct cli *cli, const tk_value *declaration)
{
    struct expectation expected = {.array.name = string_at(declaration, "name")};
    const char *dtype = string_at(declaration, "dtype");
    expected.has_dtype = dtype_parse(dtype, strlen(dtype), &expected.array.dtype);
    const tk_value *shape = tk_get(declaration, "shape");
    expected.has_shape = shape && tk_length(shape) <= MAX_RANK;
    for (size_t axis = 0; expected.has_shape && axis < tk_length(shape); axis++) {
        const tk_value *dim = tk_at(shape, axis);
        bool fixed = tk_kind_of(dim) == TK_KIND_INT && tk_int(dim) >= 0;
        int64_t size = fixed ? tk_int(dim) : given_size(cli, tk_string(dim));
        expected.is_free[axis] = size < 0;
        expected.array.shape[expected.array.rank++] = size < 0 ? 1 : size;
    }
    return expected;
}

/* A map from names to tensors, as a tokenizer gives, stands for the inputs that it has. */
static bool assign_members(struct cli *cli, const char *operand, const tk_value *declarations,
                           const char **sources)
{
    const char *map = source_map_text(cli, operand);
    bool assigned = false;
    for (size_t i = 0; map && i < tk_length(declarations); i++) {
        if (!sources[i] && literal_has_member(map, string_at(tk_at(declarations, i), "name"))) {
            sources[i] = operand;
            assigned = true;
        }
    }
    return assigned;
}

/* Puts an operand's tensor at its input's place in `sources`. */
static bool assign(struct cli *cli, const char *operand, const tk_value *declarations,
                   const char **sources)
{
    bool named = strchr(operand, '=') && access(operand, F_OK) != 0;
    if (!named && assign_members(cli, operand, declarations, sources))
        return true;
    for (size_t i = 0; i < tk_length(declarations); i++) {
        const char *name = string_at(tk_at(declarations, i), "name");
        const char *source = named ? assigned_to(operand, name) : operand;
        if (!source || (!named && sources[i]))
            continue;
        if (sources[i])
            return cli_misuse(cli, "input \"%s\" is given twice", name);
        sources[i] = source;
        return true;
    }
    cli_misuse(cli, "the model has no input %s\"%.*s\" (its inputs: %s)", named ? "" : "left for ",
               (int)MIN(strcspn(operand, "="), 64), operand, names_text(declarations, "name").text);
    return named && names_suggest(cli, declarations, "name", operand, strcspn(operand, "="));
}

const char **inputs_match(struct cli *cli, const char **operands, size_t count,
                          const tk_value *declarations)
{
    const char **sources = CLI_NEW(cli, const char *, tk_length(declarations));
    for (size_t i = 0; i < count; i++) {
        if (!assign(cli, operands[i], declarations, sources))
            return NULL;
    }
    return check_dims(cli, declarations) ? sources : NULL;
}

struct picture_sides inputs_picture_sides(const struct array *picture)
{
    int first = picture->shape[1] > 4 && picture->shape[3] <= 4 ? 1 : 2;
    return (struct picture_sides){picture->shape[first + 1], picture->shape[first]};
}

bool inputs_ask_for_sides(const tk_value *declarations)
{
    return tk_length(declarations) == 2 &&
           strcmp(string_at(tk_at(declarations, 1), "name"), "orig_target_sizes") == 0;
}
