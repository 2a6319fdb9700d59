/* Element-by-element arithmetic. */
#include <inttypes.h>
#include <math.h>

#include "lower/build.h"
#include "proto/encoding.h"

void v_expect(const struct value *x, enum dtype_set set, const char *what)
{
    static const char *const names[] = {
        [FLOATS] = "floats",
        [INTEGERS] = "integers",
        [NUMBERS] = "numbers",
        [BOOLS] = "bool",
        [FLOATS | BOOLS] = "floats or bool",
        [INTEGERS | BOOLS] = "integers or bool",
    };
    if (!dtype_in(x->dtype, set))
        lower_fail(x->lowering, STATUS_INVALID_ARGUMENT, "%s must be %s, not %s", what, names[set],
                   dtype_name(x->dtype));
}

static void expect_one_dtype(const struct value *a, const struct value *b)
{
    if (a->dtype != b->dtype)
        lower_fail(a->lowering, STATUS_INVALID_ARGUMENT,
                   "the operands must have one dtype, not %s and %s", dtype_name(a->dtype),
                   dtype_name(b->dtype));
}

/* How many different elements a view has. */
static int64_t distinct_count(const struct value *x)
{
    int64_t count = 1;
    for (int i = 0; i < x->shape.rank; i++)
        count *= x->view.strides[i] ? x->shape.dims[i] : 1;
    return count;
}

static struct value *apply(enum scalar_op op, enum dtype dtype, struct value *const *operands,
                           int count, int fault)
{
    struct lowering *lowering = operands[0]->lowering;
    struct shape shape = operands[0]->shape;
    for (int i = 1; i < count; i++)
        shape = v_broadcast_shape(lowering, shape, operands[i]->shape);

    struct value *expanded[3], *largest = NULL;
    bool tiny = op != OP_BITCAST || !dtype_is_float(dtype); /* The host would quieten a NaN. */
    for (int i = 0; i < count; i++) {
        expanded[i] = v_expand(operands[i], shape);
        tiny &= value_is_tiny(operands[i], shape);
        if (!largest || distinct_count(expanded[i]) > distinct_count(largest))
            largest = expanded[i];
    }
    struct value *result = value_new(lowering, dtype, shape, layout_like(largest), tiny);
    result->view.storage->decoded = is_packed_weight(largest);
    struct prim *prim = prim_begin(PRIM_MAP, result);
    int args[3] = {NO_EXPR, NO_EXPR, NO_EXPR};
    for (int i = 0; i < count; i++)
        args[i] = prim_load(prim, expanded[i]);
    int root = prim->roots[ROOT_RESULT] = prim_apply(lowering, prim, op, dtype, args);
    if (fault)
        prim->exprs[root].fault = fault;
    prim_finish(lowering, prim);
    return result;
}

static enum dtype result_dtype(enum scalar_op op, const struct value *x)
{
    const struct scalar_op_info *info = scalar_op_info(op);
    v_expect(x, info->takes, "the elements");
    return info->gives_bool ? DTYPE_BOOL : x->dtype;
}

struct value *v_unary(enum scalar_op op, struct value *x)
{
    return apply(op, result_dtype(op, x), &x, 1, 0);
}

struct value *v_binary(enum scalar_op op, struct value *a, struct value *b)
{
    expect_one_dtype(a, b);
    return apply(op, result_dtype(op, a), (struct value *[]){a, b}, 2, 0);
}

struct value *v_with(enum scalar_op op, struct value *x, double number)
{
    return v_binary(op, x, v_like(x, number));
}

struct value *v_where(struct value *condition, struct value *then, struct value *otherwise)
{
    v_expect(condition, BOOLS, "the condition");
    expect_one_dtype(then, otherwise);
    return apply(OP_WHERE, then->dtype, (struct value *[]){condition, then, otherwise}, 3, 0);
}

static struct value *relabel(struct value *x, enum dtype dtype)
{
    struct value *result = LOWER_NEW(x->lowering, struct value, 1);
    *result = *x;
    result->dtype = dtype;
    return result;
}

/* Whether every element of one dtype is also one of the other. */
static bool widens(enum dtype from, enum dtype to)
{
    int bits = dtype_bits(from), to_bits = dtype_bits(to);
    if (from == to || dtype_is_float(from) != dtype_is_float(to))
        return from == to;
    if (dtype_is_float(from)) /* Those of 8 bits lack one another's range, or infinity, or -0. */
        return bits < to_bits && to_bits >= 16 && (from != DTYPE_FLOAT8E8M0 || to != DTYPE_FLOAT16);
    if (from == DTYPE_BOOL || to == DTYPE_BOOL)
        return from == DTYPE_BOOL;
    return bits < to_bits && (dtype_is_unsigned(from) || dtype_is_signed(to));
}

/* What is stored decides, so that an index which only passes through int64 never has 64 bits. */
static bool holds_as(const struct value *x, enum dtype dtype)
{
    return widens(x->view.storage->dtype, dtype);
}

struct value *v_cast(struct value *x, enum dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    return holds_as(x, dtype) ? relabel(x, dtype) : apply(OP_CAST, dtype, &x, 1, 0);
}

struct value *v_saturate(struct value *x, enum dtype dtype)
{
    if (dtype_is_float(dtype))
        return v_cast(v_clamp(v_real(x), -float_largest(dtype), float_largest(dtype)), dtype);
    int bits = dtype_bits(dtype);
    double end = ldexp(1, dtype_is_signed(dtype) ? bits - 1 : bits);
    double last = x->dtype == DTYPE_FLOAT64 ? nextafter(end, 0) : nextafterf((float)end, 0);
    return v_cast(v_clamp(x, dtype_is_signed(dtype) ? -end : 0, floor(last)), dtype);
}

struct value *v_bitcast(struct value *x, enum dtype dtype)
{
    return x->dtype == dtype ? x : apply(OP_BITCAST, dtype, &x, 1, 0);
}

struct value *v_index(struct value *x)
{
    v_expect(x, INTEGERS, "indices");
    if (holds_as(x, DTYPE_INT32))
        return v_cast(x, DTYPE_INT32);
    return apply(OP_INDEX, DTYPE_INT32, &x, 1, 0);
}

struct value *v_check_range(struct value *x, int64_t low, int64_t high, const char *what)
{
    struct lowering *lowering = x->lowering;
    int fault =
        lower_fault(lowering, lower_format(lowering, "%s ", what),
                    lower_format(lowering, " is outside [%" PRId64 ", %" PRId64 "]", low, high));
    struct value *operands[] = {v_index(x), v_integer(lowering, DTYPE_INT32, MAX(low, INT32_MIN)),
                                v_integer(lowering, DTYPE_INT32, MIN(high, INT32_MAX))};
    return apply(OP_CHECK, DTYPE_INT32, operands, 3, fault);
}
