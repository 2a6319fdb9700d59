/* Arithmetic, comparisons and logic, element by element. */
#include <math.h>

#include "ops/common/arguments.h"

static struct value *unary(struct call *call)
{
    return v_unary(call->variant, call->inputs[0]);
}

/* Before opset 7, `axis` said where the second operand's dimensions begin among the first's. */
static struct value *second_operand(const struct call *call)
{
    struct value *b = call->inputs[1];
    if (!attr_flag(call, "broadcast", false) || !attr_given(call, "axis"))
        return b;
    int rank = call->inputs[0]->shape.rank;
    int axis = call_axis(call, attr_int(call, "axis", 0), rank);
    REQUIRE(call, axis + b->shape.rank <= rank, "the shape %s does not fit rank %d from axis %d",
            shape_text(&b->shape).text, rank, axis);
    while (axis + b->shape.rank < rank)
        b = v_unsqueeze(b, b->shape.rank);
    return b;
}

static struct value *binary(struct call *call)
{
    return v_binary(call->variant, call->inputs[0], second_operand(call));
}

/* Folds the inputs from left to right. */
static struct value *variadic(struct call *call)
{
    struct value *result = call->inputs[0];
    for (int i = 1; i < call->input_count; i++) {
        REQUIRE(call, call->inputs[i], "input %d is omitted", i);
        result = v_binary(call->variant, result, call->inputs[i]);
    }
    return result;
}

static struct value *mean(struct call *call)
{
    v_expect(call->inputs[0], FLOATS, "the inputs");
    return v_with(OP_DIV, variadic(call), call->input_count);
}

static struct value *logical(struct call *call)
{
    v_expect(call->inputs[0], BOOLS, "the input");
    return call->input_count == 1 ? unary(call) : binary(call);
}

static struct value *inverse(struct value *x)
{
    return v_div(v_like(x, 1), x);
}

static struct value *reciprocal(struct call *call)
{
    v_expect(call->inputs[0], FLOATS, "the input");
    return inverse(call->inputs[0]);
}

static struct value *mod(struct call *call)
{
    return v_binary(attr_flag(call, "fmod", false) ? OP_FMOD : OP_MOD, call->inputs[0],
                    call->inputs[1]);
}

static struct value *bit_shift(struct call *call)
{
    attr_required(call, "direction");
    v_expect(call->inputs[0], INTEGERS, "the input");
    bool right = attr_choice(call, "direction", "LEFT RIGHT");
    return v_binary(right ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT, call->inputs[0], call->inputs[1]);
}

/* NULL unless a few products or a root give it. */
static struct value *cheap_power(struct value *x, double exponent)
{
    if (exponent == 1)
        return x;
    if (exponent == 2 || exponent == 3 || exponent == 4)
        return v_mul(cheap_power(x, exponent - 1), x);
    if (!dtype_is_float(x->dtype))
        return NULL;
    if (exponent == 0.5) /* Unlike a root, the power is 0 at -0 and infinite at -inf. */
        return v_unary(OP_ABS, v_where(v_with(OP_EQUAL, x, -INFINITY), x, v_unary(OP_SQRT, x)));
    if (exponent == -0.5 || exponent == -1 || (exponent == -2 && x->dtype != DTYPE_FLOAT64))
        return inverse(cheap_power(x, -exponent));
    return NULL;
}

/* The exponent keeps all its bits, and the result wraps as the base's dtype does. */
static struct value *whole_power(struct value *x, struct value *y)
{
    enum dtype wide = dtype_is_unsigned(y->dtype) ? DTYPE_UINT64 : DTYPE_INT64;
    return v_cast(v_binary(OP_POW, v_cast(x, wide), v_cast(y, wide)), x->dtype);
}

/* As a float, a large odd exponent would be even. */
static struct value *with_parity(struct value *result, struct value *x, struct value *y)
{
    struct value *odd = v_cast(v_with(OP_AND, y, 1), DTYPE_BOOL);
    return v_where(v_binary(OP_AND, odd, v_with(OP_LESS, x, 0)),
                   v_unary(OP_NEG, v_unary(OP_ABS, result)), result);
}

static struct value *power(struct call *call)
{
    struct value *x = call->inputs[0], *y = second_operand(call);
    v_expect(x, NUMBERS, "the base");
    v_expect(y, NUMBERS, "the exponent");
    bool both_whole = !dtype_is_float(x->dtype) && !dtype_is_float(y->dtype);
    if (v_count(y) == 1 && v_known(y)) {
        struct value *cheap =
            cheap_power(x, scalar_cast(v_element(y, 0), y->dtype, DTYPE_FLOAT64).f);
        if (cheap)
            return v_expand(cheap, v_broadcast_shape(call->lowering, x->shape, y->shape));
    }
    if (x->dtype == y->dtype)
        return v_binary(OP_POW, x, y);
    if (both_whole)
        return whole_power(x, y);

    bool single =
        dtype_is_float(x->dtype) && x->dtype != DTYPE_FLOAT64 && y->dtype != DTYPE_FLOAT64;
    enum dtype dtype = single ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    struct value *real = v_cast(v_binary(OP_POW, v_cast(x, dtype), v_cast(y, dtype)), x->dtype);
    if (dtype_is_float(x->dtype))
        return dtype_is_float(y->dtype) ? real : with_parity(real, x, y);
    /* A whole power of an integer stays exact. */
    struct value *whole = v_binary(OP_EQUAL, v_unary(OP_FLOOR, y), y);
    return v_where(whole, whole_power(x, y), real);
}

static struct value *clip_side(const struct call *call, struct value *x, enum scalar_op op,
                               const char *name, int input)
{
    if (attr_given(call, name))
        x = v_with(op, x, attr_float(call, name, 0));
    struct value *bound = call_scalar(call, input, name);
    return bound ? v_binary(op, x, bound) : x;
}

static struct value *clip(struct call *call)
{
    return clip_side(call, clip_side(call, call->inputs[0], OP_MAX, "min", 1), OP_MIN, "max", 2);
}

static struct value *where(struct call *call)
{
    return v_where(call->inputs[0], call->inputs[1], call->inputs[2]);
}

static struct value *is_inf(struct call *call)
{
    struct value *x = call->inputs[0], *found = v_unary(OP_IS_INF, x);
    if (!attr_flag(call, "detect_negative", true))
        found = v_binary(OP_AND, found, v_with(OP_GREATER, x, 0));
    if (!attr_flag(call, "detect_positive", true))
        found = v_binary(OP_AND, found, v_with(OP_LESS, x, 0));
    return found;
}

static struct value *identity(struct call *call)
{
    return call->inputs[0];
}

static bool drops_elements(struct call *call)
{
    if (call->opset < 7)
        return !attr_flag(call, "is_test", false) && attr_float(call, "ratio", 0.5) != 0;
    struct value *ratio = call_input(call, 1), *training = call_input(call, 2);
    return training && call_read_int(call, training) &&
           (!ratio || call_read_float(call, ratio) != 0);
}

static struct value *dropout(struct call *call)
{
    struct value *x = call->inputs[0];
    if (drops_elements(call))
        UNSUPPORTED(call, "training mode is supported only with a ratio of 0");
    struct value *kept = v_number(call->lowering, call->opset < 10 ? x->dtype : DTYPE_BOOL, 1);
    call_output(call, 1, v_expand(kept, x->shape));
    return x;
}

#define OLD_BROADCAST "broadcast<7 axis<7"

const struct op pointwise_ops[] = {
    {"Abs", 1, 1, 1, 1, "", unary, OP_ABS},
    {"Neg", 1, 1, 1, 1, "", unary, OP_NEG},
    {"Sign", 9, 1, 1, 1, "", unary, OP_SIGN},
    {"Floor", 1, 1, 1, 1, "", unary, OP_FLOOR},
    {"Ceil", 1, 1, 1, 1, "", unary, OP_CEIL},
    {"Round", 11, 1, 1, 1, "", unary, OP_ROUND},
    {"Sqrt", 1, 1, 1, 1, "", unary, OP_SQRT},
    {"Exp", 1, 1, 1, 1, "", unary, OP_EXP},
    {"Log", 1, 1, 1, 1, "", unary, OP_LOG},
    {"Erf", 9, 1, 1, 1, "", unary, OP_ERF},
    {"Sin", 7, 1, 1, 1, "", unary, OP_SIN},
    {"Cos", 7, 1, 1, 1, "", unary, OP_COS},
    {"Tan", 7, 1, 1, 1, "", unary, OP_TAN},
    {"Asin", 7, 1, 1, 1, "", unary, OP_ASIN},
    {"Acos", 7, 1, 1, 1, "", unary, OP_ACOS},
    {"Atan", 7, 1, 1, 1, "", unary, OP_ATAN},
    {"Sinh", 9, 1, 1, 1, "", unary, OP_SINH},
    {"Cosh", 9, 1, 1, 1, "", unary, OP_COSH},
    {"Asinh", 9, 1, 1, 1, "", unary, OP_ASINH},
    {"Acosh", 9, 1, 1, 1, "", unary, OP_ACOSH},
    {"Atanh", 9, 1, 1, 1, "", unary, OP_ATANH},
    {"Tanh", 1, 1, 1, 1, "", unary, OP_TANH},
    {"Sigmoid", 1, 1, 1, 1, "", unary, OP_SIGMOID},
    {"Reciprocal", 1, 1, 1, 1, "", reciprocal},
    {"IsNaN", 9, 1, 1, 1, "", unary, OP_IS_NAN},
    {"IsInf", 10, 1, 1, 1, "detect_negative detect_positive", is_inf},

    {"Add", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_ADD},
    {"Sub", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_SUB},
    {"Mul", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_MUL},
    {"Div", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_DIV},
    {"Pow", 1, 2, 2, 1, OLD_BROADCAST, power},
    {"Mod", 10, 2, 2, 1, "fmod", mod},
    {"Sum", 1, 1, MANY, 1, "", variadic, OP_ADD},
    {"Mean", 1, 1, MANY, 1, "", mean, OP_ADD},
    {"Min", 1, 1, MANY, 1, "", variadic, OP_MIN},
    {"Max", 1, 1, MANY, 1, "", variadic, OP_MAX},
    {"Clip", 1, 1, 3, 1, "min<11 max<11", clip},

    {"Equal", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_EQUAL},
    {"Less", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_LESS},
    {"Greater", 1, 2, 2, 1, OLD_BROADCAST, binary, OP_GREATER},
    {"LessOrEqual", 12, 2, 2, 1, "", binary, OP_LESS_EQUAL},
    {"GreaterOrEqual", 12, 2, 2, 1, "", binary, OP_GREATER_EQUAL},
    {"Where", 9, 3, 3, 1, "", where},

    {"Not", 1, 1, 1, 1, "", logical, OP_NOT},
    {"And", 1, 2, 2, 1, OLD_BROADCAST, logical, OP_AND},
    {"Or", 1, 2, 2, 1, OLD_BROADCAST, logical, OP_OR},
    {"Xor", 1, 2, 2, 1, OLD_BROADCAST, logical, OP_XOR},
    {"BitwiseNot", 18, 1, 1, 1, "", unary, OP_NOT},
    {"BitwiseAnd", 18, 2, 2, 1, "", binary, OP_AND},
    {"BitwiseOr", 18, 2, 2, 1, "", binary, OP_OR},
    {"BitwiseXor", 18, 2, 2, 1, "", binary, OP_XOR},
    {"BitShift", 11, 2, 2, 1, "direction", bit_shift},

    {"Identity", 1, 1, 1, 1, "", identity, .takes_containers = true},
    {"Dropout", 1, 1, 3, 2, "is_test<7 ratio<12 seed>=12", dropout},
    {0},
};
