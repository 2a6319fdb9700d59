#include "client/cli/tensor/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\223NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    VERSION_SIZE = 2,
    MAX_HEADER_SIZE = 65535,
    DATA_ALIGNMENT = 64,
};

struct element_order {
    bool big_endian, fortran_order;
};

static char kind_letter(enum dtype dtype)
{
    if (dtype == DTYPE_BOOL)
        return 'b';
    if (dtype_is_float(dtype))
        return 'f';
    return dtype_is_signed(dtype) ? 'i' : 'u';
}

static bool damaged(struct error *error, const char *what)
{
    return error_set(error, STATUS_INVALID_ARGUMENT, "the .npy file is damaged: %s", what);
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The header is a Python dict. This finds the text of one key's value, or gives "". */
static const char *find_value(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    if (!found)
        return "";
    found += strlen(key);
    return skip_spaces(found + strspn(found, "'\" :"));
}

static bool parse_dtype(const char *text, struct array *array, struct element_order *layout,
                        struct error *error)
{
    if (*text == '\0')
        return damaged(error, "its header gives no dtype");
    if (*text == '[')
        return error_set(error, STATUS_UNSUPPORTED,
                         "the array has named fields; save one field as a plain array");
    size_t length = strcspn(text, "'\"");
    const char *code = text + (strchr("<>|=", *text) != NULL);
    layout->big_endian = *text == '>';
    for (enum dtype dtype = 0; dtype <= DTYPE_BOOL; dtype++) {
        if (code + 2 == text + length && code[0] == kind_letter(dtype) &&
            code[1] == '0' + (int)dtype_size(dtype)) {
            array->dtype = dtype;
            return true;
        }
    }
    return error_set(error, STATUS_UNSUPPORTED,
                     "NumPy's dtype '%.*s' is not a float, integer or bool of up to 64 bits",
                     (int)MIN(length, 32), text);
}

static bool parse_shape(const char *text, struct array *array, struct error *error)
{
    if (*text != '(')
        return damaged(error, "its header gives no shape");
    array->rank = 0;
    for (text = skip_spaces(text + 1); *text != ')';) {
        char *end;
        errno = 0;
        int64_t size = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text) || errno != 0)
            return damaged(error, "its shape is not a tuple of sizes");
        if (array->rank == MAX_RANK)
            return error_set(error, STATUS_UNSUPPORTED, "the array has over %d dimensions",
                             MAX_RANK);
        array->shape[array->rank++] = size;
        text = end + strspn(end, "L, "); /* Python 2 wrote 3L. */
    }
    return array_measure(array, error);
}

static bool parse_header(const char *header, struct array *array, struct element_order *layout,
                         struct error *error)
{
    const char *order = find_value(header, "fortran_order");
    layout->fortran_order = strncmp(order, "True", 4) == 0;
    if (!layout->fortran_order && strncmp(order, "False", 5) != 0)
        return damaged(error, "its header gives no order");
    return parse_dtype(find_value(header, "descr"), array, layout, error) &&
           parse_shape(find_value(header, "shape"), array, error);
}

/* Where the element with this row-major index lies when the first axis varies fastest. */
static size_t fortran_index(const struct array *array, size_t index)
{
    size_t position = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)array->shape[axis];
        position = position * size + index % size;
        index /= size;
    }
    return position;
}

static bool reorder(struct array *array, struct element_order layout, struct arena *arena,
                    struct error *error)
{
    const char *stored = array->data;
    char *to = array_allocate(array, arena, error);
    if (!to)
        return false;
    size_t size = dtype_size(array->dtype);
    for (size_t i = 0; i < array->count; i++) {
        const char *from = stored + size * (layout.fortran_order ? fortran_index(array, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            *to++ = from[layout.big_endian ? size - 1 - byte : byte];
    }
    return true;
}

/* Finds where the header starts and ends. */
static bool locate_header(const uint8_t *file, size_t size, size_t *start, size_t *end,
                          struct error *error)
{
    if (size >= 2 && memcmp(file, "PK", 2) == 0)
        return error_set(error, STATUS_UNSUPPORTED,
                         "this is a zip archive, as .npz files are; unzip it to get .npy files");
    if (!npy_has_magic(file, size))
        return error_set(error, STATUS_INVALID_ARGUMENT, "this is not a .npy file");
    if (size < MAGIC_SIZE + VERSION_SIZE + sizeof(uint32_t))
        return damaged(error, "it ends within its header");
    int version = file[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return error_set(error, STATUS_UNSUPPORTED, ".npy version %d is not known", version);

    size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    memcpy(&length, file + MAGIC_SIZE + VERSION_SIZE, length_size);
    *start = MAGIC_SIZE + VERSION_SIZE + length_size;
    if (length > size - *start)
        return damaged(error, "it ends within its header");
    if (length > MAX_HEADER_SIZE)
        return damaged(error, "its header is over 64 KiB");
    *end = *start + length;
    return true;
}

bool npy_has_magic(const void *file, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(file, magic, MAGIC_SIZE) == 0;
}

bool npy_read(const void *file, size_t size, struct arena *arena, struct array *array,
              struct error *error)
{
    size_t start = 0;
    size_t end = 0;
    if (!locate_header(file, size, &start, &end, error))
        return false;
    const char *header = arena_string(arena, (const char *)file + start, end - start);
    if (!header)
        return error_no_memory(error);
    struct element_order layout = {0};
    if (!parse_header(header, array, &layout, error))
        return false;
    if (size - end != array_bytes(array)) {
        char shape[SHAPE_TEXT_SIZE];
        return error_set(
            error, STATUS_INVALID_ARGUMENT, "the .npy file %s: %s %s takes %zu bytes, not %zu",
            size - end < array_bytes(array) ? "is cut short" : "holds more than one array",
            dtype_name(array->dtype), array_shape_text(array, shape), array_bytes(array),
            size - end);
    }
    array->data = (const char *)file + end;
    return !(layout.big_endian || layout.fortran_order) || reorder(array, layout, arena, error);
}

/* NumPy lacks the dtypes that follow bool, so they are saved in one that holds all their values. */
static enum dtype saved_dtype(enum dtype dtype)
{
    if (dtype <= DTYPE_BOOL)
        return dtype;
    if (dtype_is_float(dtype))
        return DTYPE_FLOAT32;
    return dtype_is_signed(dtype) ? DTYPE_INT8 : DTYPE_UINT8;
}

void npy_write(FILE *stream, const struct array *array)
{
    char shape[SHAPE_TEXT_SIZE];
    int shape_length = (int)strlen(array_shape_text(array, shape));
    enum dtype dtype = saved_dtype(array->dtype);
    size_t size = dtype_size(dtype);
    char header[SHAPE_TEXT_SIZE + 64];
    int length = snprintf(header, sizeof header,
                          "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%.*s%s), }",
                          size == 1 ? '|' : '<', kind_letter(dtype), size, shape_length - 2,
                          shape + 1, array->rank == 1 ? "," : "");
    int start = MAGIC_SIZE + VERSION_SIZE + sizeof(uint16_t);
    int padded = (int)round_up(start + length + 1, DATA_ALIGNMENT) - start;
    fprintf(stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, padded & 0xff, padded >> 8, padded - 1,
            header);
    if (dtype == array->dtype)
        fwrite(array->data, size, array->count, stream);
    for (size_t i = 0; dtype != array->dtype && i < array->count; i++) {
        char element[sizeof(float)];
        element_set(element, dtype, 0, array_get(array, i));
        fwrite(element, size, 1, stream);
    }
}
