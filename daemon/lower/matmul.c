/* Matrix products. */
#include "lower/build.h"
#include "proto/util/size.h"

static bool is_in_vec4s(const struct value *x)
{
    int last = x->shape.rank - 1;
    int64_t low_bits = x->view.offset | x->shape.dims[last];
    for (int i = 0; i < last; i++)
        low_bits |= x->view.strides[i];
    return low_bits % 4 == 0 && x->view.strides[last] == 1 && storage_holds_words(x->view.storage);
}

struct value *value_padded_to_multiple(struct value *x, int axis, int64_t unit)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[axis] = round_up(x->shape.dims[axis], unit) - x->shape.dims[axis];
    return v_pad(x, before, after, BORDER_CONSTANT, NULL);
}

struct value *value_in_vec4s(struct value *x)
{
    return is_in_vec4s(x) ? x : v_copy(value_padded_to_multiple(x, x->shape.rank - 1, 4));
}

void contract(struct prim *prim, int left, const struct value *right)
{
    const int64_t *strides = right->view.strides;
    int64_t next[ROLE_COUNT] = {
        [ROLE_OUTER] = strides[0], [ROLE_SERIAL] = strides[1], [ROLE_COLUMN] = strides[2]};
    struct view spread = right->view;
    for (int i = prim->rank - 1; i >= 0; i--) {
        spread.strides[i] = next[prim->dims[i].role];
        next[prim->dims[i].role] *= prim->dims[i].extent;
    }
    prim->roots[ROOT_LEFT] = left;
    prim->roots[ROOT_RIGHT] = prim_read(prim, right, spread, NULL);
    prim_set_fold(right->lowering, prim, OP_ADD, right->dtype);
    prim_finish(right->lowering, prim);
}

void read_coded(struct prim *prim, const struct value *words)
{
    const int64_t *strides = words->view.strides;
    int64_t next[ROLE_COUNT] = {[ROLE_OUTER] = strides[0], [ROLE_COLUMN] = strides[1]};
    struct expr *right = &prim->exprs[prim->roots[ROOT_RIGHT]];
    right->dtype = DTYPE_UINT32;
    right->view = (struct view){words->view.storage, words->view.offset,
                                .span = words->shape.dims[2], .step = strides[2]};
    for (int i = prim->rank - 1; i >= 0; i--) {
        right->view.strides[i] = next[prim->dims[i].role];
        next[prim->dims[i].role] *= prim->dims[i].extent;
    }
}

static struct shape leading_axes(const struct value *x)
{
    struct shape shape = x->shape;
    shape.rank -= 2;
    return shape;
}

static struct value *multiply_tiled(struct value *a, struct value *b, struct shape shape,
                                    bool convolves)
{
    int rows = shape.rank - 2, column = rows + 1, serial = rows + 2;
    struct value *result = value_new(a->lowering, a->dtype, shape, layout_row_major(), false);
    struct prim *prim = prim_begin(PRIM_MATMUL, result);
    prim->convolves = convolves;
    shape.dims[column] = a->shape.dims[a->shape.rank - 1];
    struct value left = *v_expand(a, shape);
    left.view.strides[serial] = left.view.strides[column];
    left.view.strides[column] = 0;

    /* Matrices of a that multiply the same one of b are just more rows. */
    for (int i = 0; i <= rows; i++) {
        int axis = i - (shape.rank - b->shape.rank);
        if (i == rows || axis < 0 || b->shape.dims[axis] == 1)
            prim->dims[i].role = ROLE_ROW;
    }
    prim->dims[column].role = ROLE_COLUMN;
    prim->dims[prim->rank++] = (struct dim){shape.dims[column], ROLE_SERIAL};
    contract(prim, prim_load(prim, &left), v_around(b, b->shape.rank - 2));
    return result;
}

/* For what the kernel is no good at: one column, and elements of 64 bits. */
static struct value *multiply_by_reducing(struct value *a, struct value *b, struct shape shape)
{
    b = v_move_axis(b, b->shape.rank - 2, b->shape.rank - 1);
    struct value *products =
        v_mul(v_unsqueeze(a, a->shape.rank - 1), v_unsqueeze(b, b->shape.rank - 2));
    return v_reshape(v_reduce(OP_ADD, products, AXIS(shape.rank)), shape);
}

/* Products are never stored only if one primitive can count and fold them. */
static bool too_many_products(struct shape shape, int64_t depth)
{
    double count = (double)depth;
    for (int i = 0; i < shape.rank; i++)
        count *= (double)shape.dims[i];
    return depth > LONGEST_FOLD || (depth > 4 && count > MAX_ELEMENTS);
}

static struct value *multiply_halves(struct value *a, struct value *b, int64_t depth)
{
    int along_a = a->shape.rank - 1, along_b = b->shape.rank - 2;
    int64_t half = round_up(depth / 2, 4);
    struct value *first =
        v_matmul(v_slice(a, along_a, 0, half, 1), v_slice(b, along_b, 0, half, 1));
    return v_add(first, v_matmul(v_slice(a, along_a, half, depth - half, 1),
                                 v_slice(b, along_b, half, depth - half, 1)));
}

struct value *multiply(struct value *a, struct value *b, bool convolves)
{
    v_expect(a, NUMBERS, "the elements");
    if (MIN(a->shape.rank, b->shape.rank) < 2 || a->dtype != b->dtype ||
        a->shape.dims[a->shape.rank - 1] != b->shape.dims[b->shape.rank - 2])
        lower_fail(a->lowering, STATUS_INVALID_ARGUMENT, "%s %s cannot be multiplied by %s %s",
                   dtype_name(a->dtype), shape_text(&a->shape).text, dtype_name(b->dtype),
                   shape_text(&b->shape).text);
    int64_t depth = a->shape.dims[a->shape.rank - 1], columns = b->shape.dims[b->shape.rank - 1];
    struct shape shape = v_broadcast_shape(a->lowering, leading_axes(a), leading_axes(b));
    shape.dims[shape.rank++] = a->shape.dims[a->shape.rank - 2];
    shape.dims[shape.rank++] = columns;
    if (v_count(a) == 0 || v_count(b) == 0)
        return v_expand(v_like(a, 0), shape);
    if (dtype_is_wide(a->dtype) && too_many_products(shape, depth))
        return multiply_halves(a, b, depth);
    if (dtype_is_wide(a->dtype) || (columns == 1 && shape.rank < MAX_RANK))
        return multiply_by_reducing(a, b, shape);
    return depth > MAX_DEPTH ? multiply_halves(a, b, depth)
                             : multiply_tiled(a, b, shape, convolves);
}

struct value *v_matmul(struct value *a, struct value *b)
{
    return multiply(a, b, false);
}
