/* Values that come from no other value. */
#include <math.h>

#include "ir/element.h"
#include "lower/build.h"

static void set_element(struct value *x, int64_t index, union scalar scalar)
{
    element_write(x->view.storage->dtype, (void *)x->view.storage->data, index, scalar);
}

static union scalar from_integer(enum dtype dtype, int64_t number)
{
    if (dtype_is_float(dtype))
        dtype = format_of(dtype)->dtype;
    return scalar_cast((union scalar){.i = number}, DTYPE_INT64, dtype);
}

static union scalar from_number(enum dtype dtype, double number)
{
    if (dtype_is_float(dtype))
        return (union scalar){.f = number}; /* Storing it rounds it. */
    if (fabs(number) < 0x1p63)
        return from_integer(dtype, (int64_t)number);
    return scalar_identity(number > 0 ? OP_MIN : OP_MAX, dtype);
}

struct value *value_scalar(struct lowering *lowering, enum dtype dtype, union scalar scalar)
{
    struct value *x = value_new(lowering, dtype, SCALAR_SHAPE, layout_row_major(), true);
    set_element(x, 0, scalar);
    return x;
}

struct value *value_identity(enum scalar_op op, const struct value *x)
{
    return value_scalar(x->lowering, x->dtype, scalar_identity(op, x->dtype));
}

struct value *v_number(struct lowering *lowering, enum dtype dtype, double number)
{
    return value_scalar(lowering, dtype, from_number(dtype, number));
}

struct value *v_integer(struct lowering *lowering, enum dtype dtype, int64_t number)
{
    return value_scalar(lowering, dtype, from_integer(dtype, number));
}

struct value *v_like(const struct value *x, double number)
{
    return v_number(x->lowering, x->dtype, number);
}

struct value *v_integers(struct lowering *lowering, enum dtype dtype, const int64_t *items,
                         int64_t count)
{
    struct value *x = value_new(lowering, dtype, SHAPE(count), layout_row_major(), true);
    for (int64_t i = 0; i < count; i++)
        set_element(x, i, from_integer(dtype, items[i]));
    return x;
}

struct value *v_numbers(struct lowering *lowering, enum dtype dtype, const double *items,
                        int64_t count)
{
    struct value *x = value_new(lowering, dtype, SHAPE(count), layout_row_major(), true);
    for (int64_t i = 0; i < count; i++)
        set_element(x, i, from_number(dtype, items[i]));
    return x;
}

static struct value *from_source(struct lowering *lowering, enum source source, enum dtype dtype,
                                 struct shape shape)
{
    struct value *x = value_of(lowering, NULL, dtype, shape);
    x->view.storage = lower_storage(lowering, source, dtype, v_count(x));
    return x;
}

struct value *v_tensor(struct lowering *lowering, const struct tensor *tensor)
{
    struct value *x = from_source(lowering, SOURCE_HOST, tensor->dtype, tensor->shape);
    x->view.storage->data = tensor->data;
    return x;
}

struct value *v_iota(struct lowering *lowering, int64_t count)
{
    return from_source(lowering, SOURCE_INDEX, DTYPE_INT32, SHAPE(count));
}

struct value *v_coordinate(struct lowering *lowering, int rank, int axis, int64_t count)
{
    if (rank > MAX_RANK)
        lower_fail(lowering, STATUS_UNSUPPORTED, "rank %d is past the limit of %d", rank, MAX_RANK);
    struct shape shape = {rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? count : 1;
    return from_source(lowering, SOURCE_INDEX, DTYPE_INT32, shape);
}

struct value *v_entropy(struct lowering *lowering, enum entropy kind)
{
    struct value *keys =
        from_source(lowering, SOURCE_ENTROPY, DTYPE_UINT32, SHAPE(ENTROPY_KINDS, 2));
    return v_select(keys, 0, kind);
}

bool v_known(const struct value *x)
{
    enum source source = x->view.storage->source;
    return source == SOURCE_HOST || source == SOURCE_INDEX || v_count(x) == 0;
}

union scalar v_element(const struct value *x, int64_t index)
{
    int64_t at = x->view.offset;
    for (int i = x->shape.rank - 1; i >= 0; i--) {
        at += index % x->shape.dims[i] * x->view.strides[i];
        index /= x->shape.dims[i];
    }
    const struct storage *storage = x->view.storage;
    if (storage->source == SOURCE_INDEX)
        return (union scalar){.i = at};
    return element_read(storage->dtype, storage->data, at);
}
