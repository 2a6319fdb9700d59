/* Tables and matrices with a scale for each block: GatherBlockQuantized and MatMulBnb4. */
#include "ops/common/normalize.h"
#include "ops/common/window.h"
#include "ops/math/linear.h"
#include "ops/quantized/quantize.h"
#include "proto/util/size.h"

/* ---- GatherBlockQuantized ---- */

struct block_table {
    const struct call *call;
    int axis, blocked_axis;
    int64_t bits;           /* Of a number in a uint8, or 0 if the dtype is the numbers' own. */
    struct shape shape;     /* In numbers. */
    struct value *along[2]; /* The int32 positions wanted along those two axes. */
};

/*
 * The elements of x, the data or a parameter, that belong to the wanted numbers. Along the blocked
 * axis each element of x stands for `each` of them.
 */
static struct value *look_up(const struct block_table *table, struct value *x, int64_t each,
                             const char *what)
{
    struct shape expected = table->shape;
    expected.dims[table->blocked_axis] = divide_up(expected.dims[table->blocked_axis], each);
    REQUIRE(table->call,
            x->shape.rank == expected.rank &&
                x->shape.dims[table->blocked_axis] == expected.dims[table->blocked_axis],
            "%s has shape %s, not %s", what, shape_text(&x->shape).text,
            shape_text(&expected).text);
    struct value *indices[MAX_RANK] = {NULL};
    indices[table->axis] = table->along[0];
    int64_t length = table->shape.dims[table->blocked_axis];
    /* Whole rows, which can then be found in the panels of a product by the same table. */
    bool by_rows = table->axis != table->blocked_axis && length % each == 0;
    if (each > 1 && !by_rows)
        indices[table->blocked_axis] = v_with(OP_DIV, table->along[1], (double)each);
    x = v_lookup(v_expand(x, expected), indices);
    return by_rows ? repeat_blocks(x, table->blocked_axis, each, length) : x;
}

/* The same, as float32, for numbers that may share a byte, lowest bits first. */
static struct value *look_up_numbers(const struct block_table *table, struct value *x, int64_t each,
                                     const char *what)
{
    if (table->bits == 0 || table->bits == 8)
        return v_cast(look_up(table, x, each, what), DTYPE_FLOAT32);
    REQUIRE(table->call, x->dtype == DTYPE_UINT8, "%s is %s, not uint8", what,
            dtype_name(x->dtype));
    int64_t in_byte = 8 / table->bits;
    struct value *bytes = v_cast(look_up(table, x, each * in_byte, what), DTYPE_INT32);
    struct value *nth =
        v_with(OP_MOD, v_with(OP_DIV, table->along[1], (double)each), (double)in_byte);
    struct value *shifted =
        v_binary(OP_SHIFT_RIGHT, bytes, v_with(OP_MUL, nth, (double)table->bits));
    return v_cast(v_with(OP_AND, shifted, (1 << table->bits) - 1), DTYPE_FLOAT32);
}

static struct block_table describe_table(const struct call *call)
{
    const struct value *data = call->inputs[0];
    int rank = data->shape.rank;
    struct block_table table = {
        .call = call,
        .axis = call_axis(call, attr_int(call, "gather_axis", 0), rank),
        .blocked_axis = call_axis(call, attr_int(call, "quantize_axis", 1), rank),
        .shape = data->shape,
    };
    if (data->dtype == DTYPE_UINT8) {
        table.bits = attr_int(call, "bits", 4);
        if (table.bits != 2 && table.bits != 4 && table.bits != 8)
            UNSUPPORTED(call, "bits is %" PRId64 ", not 2, 4 or 8", table.bits);
        REQUIRE(call, table.blocked_axis == rank - 1 && table.axis < rank - 1,
                "uint8 data must be quantised along its last axis, and gathered along another");
        table.shape.dims[rank - 1] *= 8 / table.bits;
    }
    return table;
}

/* Only the rows that are asked for are dequantised. As in ONNX Runtime, a bad index gives zeros. */
static struct value *lower_gather(struct call *call)
{
    struct block_table table = describe_table(call);
    struct value *indices = call->inputs[1], *scales = call->inputs[2],
                 *zeros = call_input(call, 3);
    int rank = table.shape.rank;
    v_expect(scales, FLOATS, "the scales");
    int64_t length = table.shape.dims[table.blocked_axis],
            block = attr_int(call, "block_size", 128);
    check_sizes(call, "block_size", (struct ints){1, &block}, 1, 0);
    block = block > 0 ? block : MAX(length, 1);

    double size = (double)table.shape.dims[table.axis];
    struct value *index = v_reshape(
        v_index(indices), v_coordinate(call->lowering, rank, table.axis, v_count(indices))->shape);
    index = v_where(v_with(OP_LESS, index, 0), v_with(OP_ADD, index, size), index);
    table.along[0] = v_with(OP_MAX, index, 0);
    table.along[1] = table.axis == table.blocked_axis
                         ? table.along[0]
                         : v_coordinate(call->lowering, rank, table.blocked_axis, length);

    struct value *y = look_up_numbers(&table, call->inputs[0], 1, "the data");
    if (zeros)
        y = v_sub(y, look_up_numbers(&table, zeros, block, "zero_points"));
    else if (table.bits)
        y = v_with(OP_SUB, y, 1 << (table.bits - 1));
    y = scale_and_shift(y, look_up(&table, scales, block, "scales"), NULL);
    y = v_where(v_with(OP_LESS, v_bitcast(index, DTYPE_UINT32), size), y, v_like(y, 0));
    /* This gather only gives the shape, and is never computed. */
    struct shape shape = v_gather(call->inputs[0], table.axis, v_index(indices), 0)->shape;
    if (table.bits)
        shape.dims[shape.rank - 1] = length;
    return v_reshape(v_cast(y, scales->dtype), shape);
}

/* ---- MatMulBnb4 ---- */

/* What the 16 codes of bitsandbytes' FP4 and NF4 stand for. */
static const double code_books[2][16] = {
    {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, -0.0, -1.0 / 192, -2.0 / 3, -1,
     -1.0 / 3, -0.5, -1.0 / 6, -0.25},
    {-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0, 0.0795803,
     0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1},
};

/* The first `count` items of a vector that has one for every `each`. */
static struct value *stretched(const struct call *call, int index, int64_t count, int64_t each,
                               const char *what)
{
    struct value *x = v_flatten(call->inputs[index]);
    REQUIRE(call, v_count(x) >= divide_up(count, each), "%s has %" PRId64 " elements, not %" PRId64,
            what, v_count(x), divide_up(count, each));
    return v_gather(x, 0, v_with(OP_DIV, v_iota(call->lowering, count), (double)each), 0);
}

/* The blocks run through the whole of B [N, K], and a byte's high half comes first. */
static struct value *lower_matmul_bnb4(struct call *call)
{
    int64_t depth = attr_int(call, "K", 0), columns = attr_int(call, "N", 0);
    int64_t block = attr_int(call, "block_size", 0);
    check_sizes(call, "[K, N, block_size]", (struct ints){3, (int64_t[]){depth, columns, block}}, 3,
                1);
    REQUIRE(call, call->inputs[1]->dtype == DTYPE_UINT8, "B is %s, not uint8",
            dtype_name(call->inputs[1]->dtype));
    struct value *a = call->inputs[0];
    v_expect(a, FLOATS, "A");
    int64_t count = depth * columns;
    struct value *bytes = v_cast(stretched(call, 1, count, 2, "B"), DTYPE_INT32);
    struct value *is_second = v_cast(v_with(OP_AND, v_iota(call->lowering, count), 1), DTYPE_BOOL);
    struct value *codes =
        v_where(is_second, v_with(OP_AND, bytes, 15), v_with(OP_SHIFT_RIGHT, bytes, 4));
    struct value *book = v_numbers(call->lowering, DTYPE_FLOAT32,
                                   code_books[attr_flag(call, "quant_type", false)], 16);
    struct value *b = scale_and_shift(v_gather(book, 0, codes, 0),
                                      stretched(call, 2, count, block, "absmax"), NULL);
    b = v_reshape(v_cast(b, a->dtype), SHAPE(columns, depth));
    return matrix_product(call, a, attr_flag(call, "transB", true) ? v_move_axis(b, 0, 1) : b);
}

const struct op block_ops[] = {
    {"com.microsoft.GatherBlockQuantized", 1, 3, 4, 1, "bits block_size gather_axis quantize_axis",
     lower_gather},
    {"com.microsoft.MatMulBnb4", 1, 3, 3, 1, "K N block_size quant_type training_mode transB",
     lower_matmul_bnb4},
    {0},
};
