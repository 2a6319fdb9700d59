/* Matrix products and determinants. */
#include "ops/math/linear.h"

#include "ops/common/activate.h"
#include "ops/math/reduce.h"

enum {
    MAX_DETERMINANT_SIZE = 64 /* Each row adds kernels to the plan. */
};

struct value *matrix_product(const struct call *call, struct value *a, struct value *b)
{
    REQUIRE(call, a->shape.rank > 0 && b->shape.rank > 0,
            "cannot multiply %s by %s: a scalar is not a matrix", shape_text(&a->shape).text,
            shape_text(&b->shape).text);
    bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    struct value *y = v_matmul(row ? v_unsqueeze(a, 0) : a, column ? v_unsqueeze(b, 1) : b);
    int last = y->shape.rank - 1;
    return v_squeeze(y, (row ? AXIS(last - 1) : 0) | (column ? AXIS(last) : 0));
}

static struct value *transpose_if(const struct call *call, const char *flag, struct value *x)
{
    int last = x->shape.rank - 1;
    return attr_int(call, flag, 0) && last > 0 ? v_move_axis(x, last, last - 1) : x;
}

struct value *gemm_product(const struct call *call, struct value *a, struct value *b)
{
    REQUIRE_BY_SPEC(call, a->shape.rank != 1, "A must be a matrix, but has shape %s",
                    shape_text(&a->shape).text);
    REQUIRE(call, a->shape.rank == 2 && b->shape.rank == 2,
            "A and B must be matrices, but have shapes %s and %s", shape_text(&a->shape).text,
            shape_text(&b->shape).text);
    return v_matmul(transpose_if(call, "transA", a), transpose_if(call, "transB", b));
}

static struct value *scaled_by(const struct call *call, const char *name, struct value *x)
{
    double factor = attr_float(call, name, 1);
    if (factor == 1)
        return x;
    if (!dtype_is_float(x->dtype))
        UNSUPPORTED(call, "%s must be 1 for %s, not %g", name, dtype_name(x->dtype), factor);
    return v_with(OP_MUL, x, factor);
}

static struct value *lower_matmul(struct call *call)
{
    return matrix_product(call, call->inputs[0], call->inputs[1]);
}

static struct value *lower_gemm(struct call *call)
{
    struct value *c = call_input(call, 2);
    struct value *y =
        scaled_by(call, "alpha", gemm_product(call, call->inputs[0], call->inputs[1]));
    if (!c || attr_float(call, "beta", 1) == 0)
        return y;
    return v_add(y, v_expand(scaled_by(call, "beta", c), y->shape));
}

static struct value *lower_fused_gemm(struct call *call)
{
    return fused_activation(call, lower_gemm(call));
}

/* A transposed batch has its rows as the first axis. */
static struct value *transpose_batch_if(const struct call *call, const char *flag, struct value *x)
{
    return attr_int(call, flag, 0) && x->shape.rank > 2 ? v_move_axis(x, 0, x->shape.rank - 2) : x;
}

static struct value *lower_fused_matmul(struct call *call)
{
    struct value *a = transpose_batch_if(call, "transBatchA", call->inputs[0]);
    struct value *b = transpose_batch_if(call, "transBatchB", call->inputs[1]);
    struct value *y =
        matrix_product(call, transpose_if(call, "transA", a), transpose_if(call, "transB", b));
    return scaled_by(call, "alpha", y);
}

/*
 * One step of Gaussian elimination with partial pivoting: makes the matrices [batch, n, n] a row
 * and a column smaller, and returns the factor that this takes out of their determinants.
 */
static struct value *eliminate(struct value **matrices)
{
    struct value *x = *matrices;
    int64_t rest = x->shape.dims[1] - 1;
    struct value *best = arg_extreme(OP_MAX, v_unary(OP_ABS, v_slice(x, 2, 0, 1, 1)), 1, false);
    struct value *top = v_lookup(x, (struct value *[]){NULL, best, NULL});
    struct value *pivot = v_slice(top, 2, 0, 1, 1);

    struct value *rows = v_with(OP_ADD, v_coordinate(x->lowering, 3, 1, rest), 1);
    rows = v_where(v_binary(OP_EQUAL, rows, best), v_like(rows, 0), rows);
    struct value *others = v_lookup(x, (struct value *[]){NULL, rows, NULL});
    struct value *divisor = v_where(v_with(OP_EQUAL, pivot, 0), v_like(x, 1), pivot);
    struct value *multiples = v_div(v_slice(others, 2, 0, 1, 1), divisor);
    *matrices = v_slice(v_sub(others, v_mul(multiples, top)), 2, 1, rest, 1);
    return v_where(v_with(OP_EQUAL, best, 0), pivot, v_unary(OP_NEG, pivot));
}

static struct value *lower_det(struct call *call)
{
    struct value *x = call->inputs[0];
    struct shape batch = x->shape;
    v_expect(x, FLOATS, "the input");
    REQUIRE(call, batch.rank >= 2 && batch.dims[batch.rank - 1] == batch.dims[batch.rank - 2],
            "the input has shape %s, not [..., n, n]", shape_text(&batch).text);
    batch.rank -= 2;
    int64_t count = shape_count(&batch), size = batch.dims[batch.rank];
    if (size > MAX_DETERMINANT_SIZE)
        UNSUPPORTED(call, "the matrices have %" PRId64 " rows, and the limit is %d", size,
                    MAX_DETERMINANT_SIZE);

    struct value *y = v_expand(v_like(x, 1), SHAPE(count, 1, 1));
    x = v_reshape(x, SHAPE(count, size, size));
    while (x->shape.dims[1] > 0)
        y = v_mul(y, eliminate(&x));
    return v_reshape(y, batch);
}

const struct op linear_ops[] = {
    {"Det", 11, 1, 1, 1, "", lower_det},
    {"Gemm", 1, 2, 3, 1, "alpha beta broadcast<7 transA transB", lower_gemm},
    {"MatMul", 1, 2, 2, 1, "", lower_matmul},
    {"com.microsoft.FusedGemm", 1, 2, 3, 1,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     lower_fused_gemm},
    {"com.microsoft.FusedMatMul", 1, 2, 2, 1, "alpha transA transB transBatchA transBatchB",
     lower_fused_matmul},
    {"com.microsoft.TransposeMatMul", 1, 2, 2, 1, "alpha transA transB", lower_fused_matmul},
    {0},
};
