/* Reductions. A long one folds chunks first, and then their results. */
#include <stdlib.h>

#include "lower/build.h"
#include "proto/util/size.h"

enum {
    CHUNK = 256
};

struct long_fold {
    struct value *x, *result;
    unsigned axes;
};

static struct shape reduced_shape(const struct value *x, unsigned axes)
{
    struct shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (axes & AXIS(i))
            shape.dims[i] = 1;
    return shape;
}

static struct prim *begin_fold(enum scalar_op op, struct value *x, unsigned axes, struct value *out)
{
    struct prim *prim = prim_begin(PRIM_REDUCE, out);
    for (int i = 0; i < prim->rank; i++) {
        if (axes & AXIS(i)) {
            prim->dims[i] = (struct dim){x->shape.dims[i], ROLE_SERIAL};
            prim->out.strides[i] = 0;
        }
    }
    prim->roots[ROOT_TERM] = prim_load(prim, x);
    prim_set_fold(x->lowering, prim, op, x->dtype);
    return prim;
}

/* Folds `axes`, but `axis` among them only in chunks of `length`, which must divide it. */
static void fold_chunks(enum scalar_op op, struct value *x, unsigned axes, int axis, int64_t length,
                        struct value *out)
{
    struct prim *prim = begin_fold(op, x, axes, out);
    prim_split_dim(prim, axis, length);
    prim->dims[axis].role = ROLE_OUTER;
    prim->out.strides[axis] = out->view.strides[axis];
    prim_finish(x->lowering, prim);
}

static struct value *partial_folds(enum scalar_op op, struct value *x, unsigned axes, int axis,
                                   int64_t length)
{
    int64_t whole = x->shape.dims[axis] / length, rest = x->shape.dims[axis] % length;
    struct shape shape = reduced_shape(x, axes);
    shape.dims[axis] = whole + (rest > 0);
    struct value *partials = value_new(x->lowering, x->dtype, shape, layout_like(x), false);
    fold_chunks(op, v_slice(x, axis, 0, whole * length, 1), axes, axis, length,
                v_slice(partials, axis, 0, whole, 1));
    if (rest > 0)
        fold_chunks(op, v_slice(x, axis, whole * length, rest, 1), axes, axis, rest,
                    v_slice(partials, axis, whole, 1, 1));
    return partials;
}

static int outermost_axis(const struct value *x, unsigned axes)
{
    int outermost = 0;
    int64_t longest = -1;
    for (int i = 0; i < x->shape.rank; i++) {
        if ((axes & AXIS(i)) && llabs(x->view.strides[i]) > longest) {
            outermost = i;
            longest = llabs(x->view.strides[i]);
        }
    }
    return outermost;
}

static struct value *reduce(enum scalar_op op, struct value *x, unsigned axes, int64_t longest);

static struct value *reduce_in_stages(enum scalar_op op, struct value *x, unsigned axes)
{
    struct shape shape = reduced_shape(x, axes);
    int axis = outermost_axis(x, axes);
    int64_t length = v_count(x) / shape_count(&shape);
    int64_t others = length / x->shape.dims[axis];
    if (others > CHUNK / 2)
        x = reduce(op, x, axes & ~AXIS(axis), LONGEST_FOLD);
    else
        x = partial_folds(op, x, axes, axis, CHUNK / others);
    return reduce(op, x, AXIS(axis), LONGEST_FOLD);
}

static struct value *reduce(enum scalar_op op, struct value *x, unsigned axes, int64_t longest)
{
    v_expect(x, scalar_op_info(op)->takes, "the elements");
    struct shape shape = reduced_shape(x, axes);
    if (v_count(x) == 0)
        return v_expand(value_scalar(x->lowering, x->dtype, scalar_identity(op, x->dtype)), shape);
    for (int i = 0; i < MAX_RANK; i++)
        if (i >= shape.rank || x->shape.dims[i] == 1)
            axes &= ~AXIS(i);
    if (axes == 0)
        return x;

    x = value_within_reach(x, axes);
    int64_t length = v_count(x) / shape_count(&shape);
    if (length > longest)
        return reduce_in_stages(op, x, axes);
    struct value *result =
        value_new(x->lowering, x->dtype, shape, layout_like(x), value_is_tiny(x, x->shape));
    struct prim *prim = begin_fold(op, x, axes, result);
    if (length > LONGEST_FOLD) {
        prim->long_fold = LOWER_NEW(x->lowering, struct long_fold, 1);
        *prim->long_fold = (struct long_fold){x, result, axes};
    }
    prim_finish(x->lowering, prim);
    return result;
}

/* A fold of floats stays whole for now if it could become part of a row. */
struct value *v_reduce(enum scalar_op op, struct value *x, unsigned axes)
{
    bool floats = format_of(x->dtype)->dtype == DTYPE_FLOAT32;
    return reduce(op, x, axes, floats ? LONGEST_ROW : LONGEST_FOLD);
}

struct value *v_peaks(struct value *x)
{
    struct lowering *lowering = x->lowering;
    if (!lowering->peaks)
        lowering->peaks = lower_storage(lowering, SOURCE_PEAKS, DTYPE_FLOAT32, 0);
    struct value *pair = value_of(lowering, lowering->peaks, DTYPE_FLOAT32, SHAPE(2));
    pair->view.offset = lowering->peaks->count;
    lowering->peaks->count += 2;

    x = v_permute(v_cast(x, DTYPE_FLOAT32), layout_like(x).axes);
    struct prim *prim = prim_begin(PRIM_MAP, v_expand(v_select(pair, 0, 0), x->shape));
    prim->out.span = 2;
    prim->out.step = 1;
    prim->peaks = prim->out;
    prim->roots[ROOT_RESULT] = prim_load(prim, x);
    prim_finish(lowering, prim);
    return pair;
}

void lower_long_fold(const struct prim *prim)
{
    const struct long_fold *fold = prim->long_fold;
    value_assign(fold->result, reduce_in_stages(prim->fold, fold->x, fold->axes));
}

struct value *count_at_once(struct value *x)
{
    int last = x->shape.rank - 1;
    struct value *counts =
        value_new(x->lowering, x->dtype, reduced_shape(x, AXIS(last)), layout_row_major(), false);
    prim_finish(x->lowering, begin_fold(OP_ADD, x, AXIS(last), counts));
    return v_select(counts, last, 0);
}
