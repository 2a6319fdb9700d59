#include "client/cli/workload/source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/core/file.h"
#include "client/cli/picture/decode.h"
#include "client/cli/picture/preprocess.h"
#include "client/cli/tensor/literal.h"
#include "client/cli/tensor/npy.h"

bool source_take_dtype(const char **source, enum dtype *dtype)
{
    size_t length = strcspn(*source, ":");
    if ((*source)[length] != ':' || !dtype_parse(*source, length, dtype))
        return false;
    *source += length + 1;
    return true;
}

static bool is_npy_path(const char *path)
{
    return path_has_suffix(path, ".npy") || path_has_suffix(path, ".npz");
}

bool source_is_picture_path(const char *path)
{
    return path_has_suffix(path, ".jpg") || path_has_suffix(path, ".jpeg") ||
           path_has_suffix(path, ".png") || path_has_suffix(path, ".webp");
}

bool source_is_literal(const char *source)
{
    if (is_npy_path(source) || source_is_picture_path(source)) /* Such as "(1).jpg". */
        return false;
    char *end;
    source += strspn(source, " \t\r\n");
    return strspn(source, "[({") > 0 || strcasecmp(source, "true") == 0 ||
           strcasecmp(source, "false") == 0 ||
           ((void)strtod(source, &end), end != source && (*end == '\0' || *end == ','));
}

const char *source_map_text(struct cli *cli, const char *source)
{
    struct file file;
    const char *text = source;
    if (path_has_suffix(source, ".json"))
        text = file_read(cli, source, &file) ? file_text(cli, source, file) : NULL;
    return text && *literal_skip_blanks(text) == '{' ? text : NULL;
}

/* What follows "NAME:" or a bare "NAME"; NULL if the source is something else. */
static const char *after_word(const char *source, const char *name)
{
    size_t length = strcspn(source, ":");
    if (length != strlen(name) || strncmp(source, name, length) != 0)
        return NULL;
    return source + length + (source[length] == ':');
}

static bool parse_shape(struct cli *cli, const char *text, struct array *array)
{
    array->rank = 0;
    for (const char *at = text + strspn(text, "[("); array->rank < MAX_RANK;) {
        if (!isdigit((unsigned char)*at))
            break;
        char *end;
        array->shape[array->rank++] = strtoll(at, &end, 10);
        if (end[strspn(end, ",])")] == '\0')
            return true;
        at = end + strspn(end, "x, ");
    }
    return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                     "\"%s\" is not a shape of 1 to %d sizes, such as 1x3x224x224", text, MAX_RANK);
}

/* The same on every run. Integers other than pixels are 0 or 1, which any index or mask allows. */
static double random_element(enum dtype dtype)
{
    static unsigned short state[3] = {0x330e, 0xabcd, 0x1234};
    double fraction = erand48(state);
    if (dtype_is_float(dtype))
        return fraction;
    return (int)(fraction * (dtype == DTYPE_UINT8 ? 256 : 2));
}

/* `fill` is NULL for random elements. */
static bool generate(struct cli *cli, const char *shape, const double *fill,
                     const struct expectation *expected, struct array *array)
{
    *array = expected->array;
    if (*shape == '\0' && !expected->has_shape)
        return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                         "its shape is not known; give one, as in random:2x3");
    if (*shape != '\0' && !parse_shape(cli, shape, array))
        return false;
    void *data = array_allocate(array, &cli->arena, &cli->error);
    for (size_t i = 0; data && i < array->count; i++)
        element_set(data, array->dtype, i, fill ? *fill : random_element(array->dtype));
    return data != NULL;
}

static bool convert(struct cli *cli, struct array *array, enum dtype dtype)
{
    struct array stored = *array;
    array->dtype = dtype;
    void *data = array_allocate(array, &cli->arena, &cli->error);
    for (size_t i = 0; data && i < array->count; i++) {
        char text[ELEMENT_TEXT_SIZE];
        if (!element_set(data, dtype, i, array_get(&stored, i)))
            return error_set(&cli->error, STATUS_INVALID_ARGUMENT,
                             "element %zu is %s, which does not fit %s", i,
                             array_element_text(&stored, i, text), dtype_name(dtype));
    }
    return data != NULL;
}

/*
 * NumPy saves float64 and int64 unless told otherwise, so a file is narrowed or widened unasked.
 * Integers for floats are more likely pixels that were not scaled, and need the prefix.
 */
static bool read_npy(struct cli *cli, struct file file, const struct expectation *expected,
                     bool asked, struct array *array)
{
    if (!npy_read(file.bytes, file.size, &cli->arena, array, &cli->error))
        return false;
    enum dtype dtype = expected->array.dtype;
    bool converts = expected->has_dtype && dtype != array->dtype &&
                    (asked || dtype_is_float(dtype) == dtype_is_float(array->dtype));
    return !converts || convert(cli, array, dtype);
}

static bool read_literal(struct cli *cli, const char *text, const struct expectation *expected,
                         struct array *array)
{
    const enum dtype *dtype = expected->has_dtype ? &expected->array.dtype : NULL;
    return literal_parse_member(text, expected->array.name, dtype, &cli->arena, array, &cli->error);
}

static bool read_path(struct cli *cli, const char *path, struct expectation expected, bool asked,
                      struct array *array)
{
    struct file file;
    if (!file_read(cli, path, &file))
        return false;
    bool read;
    if (npy_has_magic(file.bytes, file.size) || is_npy_path(path)) {
        read = read_npy(cli, file, &expected, asked, array);
    } else if (picture_has_magic(file.bytes, file.size) || source_is_picture_path(path)) {
        expected.array.dtype = expected.has_dtype ? expected.array.dtype : DTYPE_UINT8;
        read = preprocess_picture(cli, file, &expected, array);
    } else {
        const char *text = file_text(cli, path, file);
        if (!text)
            return false;
        read = read_literal(cli, text, &expected, array);
    }
    return read || error_wrap(&cli->error, "%s", path);
}

bool source_read(struct cli *cli, const char *source, const struct expectation *expected,
                 struct array *array)
{
    struct expectation wanted = expected ? *expected : (struct expectation){0};
    bool asked = source_take_dtype(&source, &wanted.array.dtype);
    wanted.has_dtype |= asked;
    const char *shape;
    if ((shape = after_word(source, "random")))
        return generate(cli, shape, NULL, &wanted, array);
    if ((shape = after_word(source, "zeros")))
        return generate(cli, shape, &(double){0}, &wanted, array);
    if ((shape = after_word(source, "ones")))
        return generate(cli, shape, &(double){1}, &wanted, array);
    if (source_is_literal(source))
        return read_literal(cli, source, &wanted, array);
    return read_path(cli, source, wanted, asked, array);
}
