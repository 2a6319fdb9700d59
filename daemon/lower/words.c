/* Narrow elements as the words that they are packed in, and words as such elements. */
#include "lower/build.h"
#include "proto/util/size.h"

static enum dtype unsigned_dtype(int bits)
{
    static const enum dtype by_log[] = {DTYPE_UINT2, DTYPE_UINT4, DTYPE_UINT8, DTYPE_UINT16,
                                        DTYPE_UINT32};
    return by_log[__builtin_ctz((unsigned)bits) - 1];
}

static struct storage *alias_of(struct lowering *lowering, struct storage *storage,
                                enum dtype dtype)
{
    struct storage *alias = LOWER_NEW(lowering, struct storage, 1);
    *alias = (struct storage){storage->source,
                              dtype,
                              storage->count * storage_bits(storage) / dtype_bits(dtype),
                              storage->id,
                              own_packed_bits(dtype),
                              .data = storage->data,
                              .base = storage_base(storage)};
    return alias;
}

struct value *v_reinterpret(struct value *x, enum dtype dtype)
{
    struct storage *storage = x->view.storage;
    int last = x->shape.rank - 1, from = storage_bits(storage), to = dtype_bits(dtype);
    if ((storage->source != SOURCE_HOST && storage->source != SOURCE_COMPUTED) ||
        from != dtype_bits(storage->dtype) ||
        (from != to && x->shape.dims[last] > 1 && x->view.strides[last] != 1))
        return NULL;
    struct value *y = LOWER_NEW(x->lowering, struct value, 1);
    *y = (struct value){x->lowering, dtype, x->shape, {alias_of(x->lowering, storage, dtype)}};
    int64_t low_bits = x->view.offset | x->shape.dims[last];
    y->view.offset = x->view.offset * from / to;
    for (int axis = 0; axis < last; axis++) {
        y->view.strides[axis] = x->view.strides[axis] * from / to;
        low_bits |= x->view.strides[axis];
    }
    y->shape.dims[last] = x->shape.dims[last] * from / to;
    y->view.strides[last] = from == to ? x->view.strides[last] : y->shape.dims[last] > 1;
    return low_bits % MAX(to / from, 1) == 0 && y->view.storage->count <= MAX_ELEMENTS ? y : NULL;
}

struct value *value_bits(struct value *x)
{
    int bits = x->view.storage->packed_bits;
    struct value *seen = v_reinterpret(x, unsigned_dtype(bits ? bits : 32));
    return seen && v_known(x) ? seen : v_bitcast(x, DTYPE_UINT32);
}

struct value *value_in_words(struct value *x, int bits, int64_t unit)
{
    int last = x->shape.rank - 1, each = 32 / bits;
    x = value_padded_to_multiple(x, last, MAX(unit, each));
    if (each == 1)
        return x;
    struct value *words = v_known(x) ? v_reinterpret(x, DTYPE_UINT32) : NULL;
    if (words)
        return words;
    struct shape shape = x->shape;
    shape.dims[last] /= each;
    shape.dims[shape.rank++] = each;
    struct value *shifts = v_with(OP_MUL, v_copy(v_iota(x->lowering, each)), bits);
    x = v_binary(OP_SHIFT_LEFT, v_cast(v_reshape(x, shape), DTYPE_UINT32),
                 v_bitcast(shifts, DTYPE_UINT32));
    return v_select(v_reduce(OP_ADD, x, AXIS(last + 1)), last + 1, 0);
}

struct tied_table *value_table(const struct value *x)
{
    struct storage *storage = x->view.storage;
    const int64_t *dims = x->shape.dims, *strides = x->view.strides;
    bool transposed = strides[1] == 1 && strides[2] == dims[1];
    if (storage->source != SOURCE_HOST || dims[0] != 1 || v_count(x) != storage->count ||
        !(transposed || (strides[1] == dims[2] && strides[2] == 1)))
        return NULL;
    struct tied_table *table = LOWER_NEW(x->lowering, struct tied_table, 1);
    *table = (struct tied_table){storage_base(storage), dims[1], dims[2], storage_bits(storage),
                                 transposed};
    return table;
}
