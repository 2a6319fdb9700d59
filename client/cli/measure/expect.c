#include "client/cli/measure/expect.h"

#include <math.h>

#include "client/cli/output/outputs.h"
#include "client/cli/workload/source.h"

#define DEFAULT_TOLERANCE 1e-3

static long double largest_magnitude(const struct array *array)
{
    long double largest = 0;
    for (size_t i = 0; i < array->count; i++) {
        long double magnitude = fabsl(array_get(array, i));
        largest = isfinite(magnitude) ? fmaxl(largest, magnitude) : largest;
    }
    return largest;
}

static bool compare(struct cli *cli, const struct array *got, const struct array *expected,
                    double tolerance)
{
    if (!array_same_type(got, expected)) {
        char shapes[2][SHAPE_TEXT_SIZE];
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT, "it is %s %s, not %s %s",
                         dtype_name(got->dtype), array_shape_text(got, shapes[0]),
                         dtype_name(expected->dtype), array_shape_text(expected, shapes[1]));
    }
    long double allowed = dtype_is_float(got->dtype) ? tolerance * largest_magnitude(expected) : 0;
    for (size_t i = 0; i < got->count; i++) {
        long double a = array_get(got, i), b = array_get(expected, i);
        char texts[2][ELEMENT_TEXT_SIZE];
        if (!(a == b || fabsl(a - b) <= allowed || (isnan(a) && isnan(b))))
            return error_set(&cli->error, STATUS_INVALID_ARGUMENT, "element %zu is %s, not %s", i,
                             array_element_text(got, i, texts[0]),
                             array_element_text(expected, i, texts[1]));
    }
    return true;
}

bool expect_outputs(struct cli *cli, const tk_reply *reply)
{
    double tolerance = DEFAULT_TOLERANCE;
    const char **sources = outputs_match(cli, "expect", reply);
    if (!sources || !option_reals(cli, "tolerance", 1, &tolerance))
        return false;
    if (tolerance < 0)
        return cli_misuse(cli, "--tolerance cannot be negative");
    for (size_t i = 0; i < tk_output_count(reply); i++) {
        if (!sources[i])
            continue;
        struct array got = array_of_output(tk_output(reply, i)), expected;
        struct expectation like_output = {got, .has_dtype = true, .has_shape = true};
        if (!source_read(cli, sources[i], &like_output, &expected))
            return error_wrap(&cli->error, "--expect");
        if (!compare(cli, &got, &expected, tolerance))
            return error_wrap(&cli->error, "output %zu is not as expected", i);
    }
    return true;
}
