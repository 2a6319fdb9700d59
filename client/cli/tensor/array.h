/* A tensor in tkctl's hands: read from a file, typed as a literal, generated or received. */
#ifndef TKCTL_ARRAY_H
#define TKCTL_ARRAY_H

#include "proto/dtype.h"
#include "proto/util/arena.h"
#include "proto/util/error.h"
#include "proto/util/size.h"

/* Of a file or a tensor: the daemon's default limit on a message. */
#define MAX_DATA_BYTES (2 * GIB)

enum {
    SHAPE_TEXT_SIZE = MAX_RANK * 22 + 3,
    ELEMENT_TEXT_SIZE = 32,
};

struct array {
    const char *name;
    enum dtype dtype;
    int rank;
    int64_t shape[MAX_RANK];
    size_t count;
    const void *data; /* Row-major, and not always aligned. NULL for an omitted input. */
};

/* What a model says of an input, which fills in what the command line leaves out. */
struct expectation {
    struct array array; /* Without data. */
    bool has_dtype, has_shape;
    bool is_free[MAX_RANK]; /* Such a dimension is 1 in the array. */
};

/* Sets `count` from the shape, unless the array would be too large. */
bool array_measure(struct array *array, struct error *error);
/* Measures the array and gives it zeroed data, which it returns for the caller to fill. */
void *array_allocate(struct array *array, struct arena *arena, struct error *error);
size_t array_bytes(const struct array *array);
bool array_same_type(const struct array *a, const struct array *b);

/* Elements pass through long double, which holds 64-bit integers exactly. */
long double array_get(const struct array *array, size_t index);
/* Returns false if the value is out of the dtype's range, or a fraction for an integer. */
bool element_set(void *data, enum dtype dtype, size_t index, long double value);

/* Both return `text`. A float gets the fewest digits that read back as the same value. */
const char *array_element_text(const struct array *array, size_t index,
                               char text[ELEMENT_TEXT_SIZE]);
const char *array_shape_text(const struct array *array, char text[SHAPE_TEXT_SIZE]);

#endif
