/* Matrix products, and the packing that lets one kernel read both operands in quads. */
#include "lower/build.h"
#include "proto/util/size.h"

enum {
    /* A tile of 4 × 8 has 32 sums and 36 operands, and addresses for them. */
    REGISTERS_FOR_TWO_QUADS = 96
};

static bool is_in_quads(const struct value *x)
{
    int last = x->shape.rank - 1;
    int64_t low_bits = x->view.offset | x->shape.dims[last];
    for (int i = 0; i < last; i++)
        low_bits |= x->view.strides[i];
    return low_bits % 4 == 0 && x->view.strides[last] == 1 &&
           x->view.storage->source != SOURCE_INDEX;
}

struct value *value_padded_to_multiple(struct value *x, int axis, int64_t unit)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[axis] = round_up(x->shape.dims[axis], unit) - x->shape.dims[axis];
    return v_pad(x, before, after, BORDER_CONSTANT, NULL);
}

struct value *value_in_quads(struct value *x)
{
    return is_in_quads(x) ? x : v_copy(value_padded_to_multiple(x, x->shape.rank - 1, 4));
}

/* [outer, depth, columns] as [outer, columns / panel, depth, panel], with zeros to fill it. */
static struct value *in_panels(struct value *right, int64_t depth, int64_t panel)
{
    int64_t outer = right->shape.dims[0], panels = divide_up(right->shape.dims[2], panel);
    int64_t after[] = {0, depth - right->shape.dims[1], panels * panel - right->shape.dims[2]};
    right = v_pad(right, (int64_t[]){0, 0, 0}, after, BORDER_CONSTANT, NULL);
    right = v_reshape(right, SHAPE(outer, depth, panels, panel));
    return value_in_quads(v_contiguous(v_move_axis(right, 2, 1)));
}

/* The widest that whole tiles fill with none left over, so that weights take no more memory. */
static int64_t even_panel(int64_t columns, int64_t tile)
{
    int64_t panel = WIDEST_PANEL;
    while (round_up(columns, tile) % panel != 0)
        panel -= tile;
    return panel;
}

/*
 * Taller tiles load less for each product, but waste more past the last row. Each height is another
 * program, so there are few: 13 is for the 7 × 7 maps that most networks for pictures end in.
 */
static int wide_tile_rows(int64_t rows, enum choice choice)
{
    if (choice == CHOICE_CONVOLUTION && rows > 48 && rows <= 52)
        return 13;
    return rows < 64 ? 8 : 16;
}

static void choose_tile(struct prim *prim, enum choice choice, int64_t columns, int registers)
{
    bool wide = prim->tiling == TILING_REGISTERS_WIDE;
    prim->tile_rows = wide ? wide_tile_rows(prim_extent(prim, ROLE_ROW), choice) : 4;
    prim->tile_columns = wide && columns > 8 ? 16 : 8;
    if (!wide && registers < REGISTERS_FOR_TWO_QUADS)
        prim->tile_columns = 4;
    prim->panel = wide ? even_panel(columns, prim->tile_columns)
                       : MIN(WIDEST_PANEL / 2, round_up(columns, 8));
}

void contract(struct prim *prim, enum choice choice, const struct value *left, struct value *right)
{
    struct lowering *lowering = left->lowering;
    int64_t depth = prim_extent(prim, ROLE_SERIAL);
    prim->tiling = lowering->limits->variants.of[choice];
    choose_tile(prim, choice, right->shape.dims[2], lowering->limits->registers);
    struct value packed = *in_panels(right, depth, prim->panel);

    /* The column's stride is right at the start of each panel, which is where kernels use it. */
    int64_t next[ROLE_COUNT] = {
        [ROLE_OUTER] = v_extent(&packed, 1, 4), [ROLE_COLUMN] = depth, [ROLE_SERIAL] = prim->panel};
    for (int i = prim->rank - 1; i >= 0; i--) {
        packed.view.strides[i] = next[prim->dims[i].role];
        next[prim->dims[i].role] *= prim->dims[i].extent;
    }
    prim->roots[ROOT_LEFT] = prim_load(prim, left);
    prim->roots[ROOT_RIGHT] = prim_load(prim, &packed);
    prim_set_fold(lowering, prim, OP_ADD, left->dtype);
    prim_finish(lowering, prim);
}

static struct shape leading_axes(const struct value *x)
{
    struct shape shape = x->shape;
    shape.rank -= 2;
    return shape;
}

static struct value *multiply_tiled(enum choice choice, struct value *a, struct value *b,
                                    struct shape shape)
{
    int rows = shape.rank - 2, column = rows + 1, serial = rows + 2;
    struct value *result = value_new(a->lowering, a->dtype, shape, layout_row_major(), false);
    struct prim *prim = prim_begin(PRIM_MATMUL, result);
    a = value_in_quads(a);
    shape.dims[column] = a->shape.dims[a->shape.rank - 1];
    struct value left = *v_expand(a, shape);
    left.view.strides[column] = 0;
    left.view.strides[serial] = 1;

    /* Matrices of a that meet the same one of b are just more rows. */
    for (int i = 0; i <= rows; i++) {
        int axis = i - (shape.rank - b->shape.rank);
        if (i == rows || axis < 0 || b->shape.dims[axis] == 1)
            prim->dims[i].role = ROLE_ROW;
    }
    prim->dims[column].role = ROLE_COLUMN;
    prim->dims[prim->rank++] = (struct dim){shape.dims[column], ROLE_SERIAL};
    contract(prim, choice, &left, v_around(b, b->shape.rank - 2));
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

struct value *multiply_as(enum choice choice, struct value *a, struct value *b)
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
    return depth > MAX_DEPTH ? multiply_halves(a, b, depth) : multiply_tiled(choice, a, b, shape);
}

struct value *v_matmul(struct value *a, struct value *b)
{
    return multiply_as(CHOICE_MATMUL, a, b);
}
