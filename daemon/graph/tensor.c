#include "graph/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool shape_check(const struct shape *shape, struct error *error)
{
    /* Zeros count as ones, so that strides stay in range even when the tensor is empty. */
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t dim = shape->dims[i];
        if (dim < 0)
            return error_set(error, STATUS_INVALID_ARGUMENT, "shape %s has a negative dimension",
                             shape_text(shape).text);
        if (dim > MAX_ELEMENTS / count)
            return error_set(error, STATUS_TOO_LARGE,
                             "shape %s is past the limit of %" PRId64 " elements",
                             shape_text(shape).text, MAX_ELEMENTS);
        count *= MAX(dim, 1);
    }
    return true;
}

int64_t shape_count(const struct shape *shape)
{
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        count *= shape->dims[i];
    return count;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

struct shape_text shape_text(const struct shape *shape)
{
    struct shape_text result = {"["};
    size_t length = 1;
    for (int i = 0; i < shape->rank; i++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   i ? ", " : "", shape->dims[i]);
    result.text[length] = ']';
    return result;
}

size_t tensor_bytes(const struct tensor *tensor)
{
    return dtype_bytes(tensor->dtype, (size_t)shape_count(&tensor->shape));
}
