#include "ir/scalar.h"

#include <math.h>
#include <string.h>

#include "proto/encoding.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double exponent(double x)
{
    if (x == 0 || !isfinite(x))
        return 0;
    int power;
    double fraction = fabs(frexp(x, &power));
    return fraction < 0.75 ? power - 1 : power;
}

static const struct scalar_op_info infos[] = {
    [OP_LOAD] = {"load", 0, ANY_DTYPE, 0},
    [OP_LOOKUP] = {"lookup", 1, ANY_DTYPE, 2},
    [OP_PADDED] = {"padded", 3, ANY_DTYPE, 2},
    [OP_FOLDED] = {"folded", 0, ANY_DTYPE, 0},
    [OP_PRIOR] = {"prior", 0, ANY_DTYPE, 0},
    [OP_CAST] = {"cast", 1, ANY_DTYPE, 1},
    [OP_BITCAST] = {"bitcast", 1, NUMBERS, 0},
    [OP_INDEX] = {"index", 1, INTEGERS, 0},
    [OP_CHECK] = {"check", 3, INTEGERS, 4},
    [OP_NEG] = {"neg", 1, NUMBERS, 1, .overflows = true},
    [OP_ABS] = {"abs", 1, NUMBERS, 1, .overflows = true},
    [OP_SIGN] = {"sign", 1, NUMBERS, 3},
    [OP_ADD] = {"add", 2, NUMBERS, 1, .overflows = true},
    [OP_SUB] = {"sub", 2, NUMBERS, 1, .overflows = true},
    [OP_MUL] = {"mul", 2, NUMBERS, 1, .overflows = true},
    [OP_DIV] = {"div", 2, NUMBERS, 12, .overflows = true},
    [OP_MOD] = {"mod", 2, NUMBERS, 40},
    [OP_FMOD] = {"fmod", 2, NUMBERS, 40},
    [OP_POW] = {"pow", 2, NUMBERS, 60, .overflows = true},
    [OP_MIN] = {"min", 2, ANY_DTYPE, 2},
    [OP_MAX] = {"max", 2, ANY_DTYPE, 2},
    [OP_EQUAL] = {"equal", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_NOT_EQUAL] = {"not_equal", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_LESS] = {"less", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_LESS_EQUAL] = {"less_equal", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_GREATER] = {"greater", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_GREATER_EQUAL] = {"greater_equal", 2, ANY_DTYPE, 1, .gives_bool = true},
    [OP_WHERE] = {"where", 3, ANY_DTYPE, 1},
    [OP_NOT] = {"not", 1, INTEGERS | BOOLS, 1, .overflows = true},
    [OP_AND] = {"and", 2, INTEGERS | BOOLS, 1},
    [OP_OR] = {"or", 2, INTEGERS | BOOLS, 1},
    [OP_XOR] = {"xor", 2, INTEGERS | BOOLS, 1},
    [OP_SHIFT_LEFT] = {"shift_left", 2, INTEGERS, 1, .overflows = true},
    [OP_SHIFT_RIGHT] = {"shift_right", 2, INTEGERS, 1},
    [OP_IS_NAN] = {"is_nan", 1, FLOATS, 2, .gives_bool = true},
    [OP_IS_INF] = {"is_inf", 1, FLOATS, 2, .gives_bool = true},
    [OP_FLOOR] = {"floor", 1, FLOATS, 1, .on_host = floor},
    [OP_CEIL] = {"ceil", 1, FLOATS, 1, .on_host = ceil},
    [OP_ROUND] = {"round", 1, FLOATS, 1, .on_host = nearbyint},
    [OP_SQRT] = {"sqrt", 1, FLOATS, 12, .on_host = sqrt},
    [OP_EXP] = {"exp", 1, FLOATS, 20, .on_host = exp},
    [OP_EXPM1] = {"expm1", 1, FLOATS, 30, .on_host = expm1},
    [OP_LOG] = {"log", 1, FLOATS, 30, .on_host = log},
    [OP_LOG1P] = {"log1p", 1, FLOATS, 35, .on_host = log1p},
    [OP_SIGMOID] = {"sigmoid", 1, FLOATS, 30, .on_host = sigmoid},
    [OP_ERF] = {"erf", 1, FLOATS, 35, .on_host = erf},
    [OP_SIN] = {"sin", 1, FLOATS, 40, .on_host = sin},
    [OP_COS] = {"cos", 1, FLOATS, 40, .on_host = cos},
    [OP_TAN] = {"tan", 1, FLOATS, 50, .on_host = tan},
    [OP_ASIN] = {"asin", 1, FLOATS, 40, .on_host = asin},
    [OP_ACOS] = {"acos", 1, FLOATS, 40, .on_host = acos},
    [OP_ATAN] = {"atan", 1, FLOATS, 40, .on_host = atan},
    [OP_SINH] = {"sinh", 1, FLOATS, 40, .on_host = sinh},
    [OP_COSH] = {"cosh", 1, FLOATS, 40, .on_host = cosh},
    [OP_TANH] = {"tanh", 1, FLOATS, 35, .on_host = tanh},
    [OP_ASINH] = {"asinh", 1, FLOATS, 50, .on_host = asinh},
    [OP_ACOSH] = {"acosh", 1, FLOATS, 50, .on_host = acosh},
    [OP_ATANH] = {"atanh", 1, FLOATS, 50, .on_host = atanh},
    [OP_EXPONENT] = {"exponent", 1, FLOATS, 5, .on_host = exponent},
    [OP_SCALE] = {"scale", 2, FLOATS, 10},
};

const struct scalar_op_info *scalar_op_info(enum scalar_op op)
{
    return &infos[op];
}

int scalar_cost(enum scalar_op op, enum dtype dtype)
{
    int cost = infos[op].cost;
    if (!dtype_is_wide(dtype))
        return cost;
    bool divides = op == OP_DIV || op == OP_SQRT;
    if (op == OP_MOD || op == OP_FMOD || op == OP_POW || (op >= OP_EXP && op <= OP_ATANH))
        return LOOPING_COST;
    if (!dtype_is_float(dtype))
        return divides ? LOOPING_COST : 3 * cost;
    bool rounds = op == OP_CAST || (op >= OP_ADD && op <= OP_MUL) || op >= OP_FLOOR;
    return divides ? 400 : rounds ? 80 : 6 * cost;
}

bool dtype_in(enum dtype dtype, enum dtype_set set)
{
    if (dtype == DTYPE_BOOL)
        return set & BOOLS;
    return set & (dtype_is_float(dtype) ? FLOATS : INTEGERS);
}

bool dtype_is_wide(enum dtype dtype)
{
    return dtype_bits(dtype) == 64;
}

/* Brings any integer into the dtype's range. */
static union scalar wrap(enum dtype dtype, uint64_t bits)
{
    return (union scalar){.i = integer_from_bits(dtype, dtype == DTYPE_BOOL ? bits & 1 : bits)};
}

union scalar scalar_identity(enum scalar_op op, enum dtype dtype)
{
    if (op == OP_ADD || op == OP_MUL)
        return scalar_cast((union scalar){.i = op == OP_MUL}, DTYPE_INT32, dtype);
    if (dtype_is_float(dtype))
        return (union scalar){.f = op == OP_MIN ? INFINITY : -INFINITY};
    uint64_t lowest = dtype_is_signed(dtype) ? UINT64_C(1) << (dtype_bits(dtype) - 1) : 0;
    return wrap(dtype, op == OP_MIN ? ~lowest : lowest);
}

/* As the device does: saturating at 32 bits, unless the dtype is wider, and then wrapping. */
static union scalar truncate_float(double x, enum dtype to)
{
    if (isnan(x))
        return (union scalar){.i = 0};
    if (to == DTYPE_UINT64 && x >= 0x1p63)
        return wrap(to, x < 0x1p64 ? (uint64_t)x : UINT64_MAX);
    double most = dtype_is_wide(to) ? 0x1p63 : to == DTYPE_UINT32 ? 0x1p32 : 0x1p31;
    if (x >= most)
        return wrap(to, (uint64_t)most - 1);
    return wrap(to, (uint64_t)(int64_t)fmax(x, dtype_is_wide(to) ? -0x1p63 : -0x1p31));
}

union scalar scalar_cast(union scalar x, enum dtype from, enum dtype to)
{
    if (to == DTYPE_BOOL)
        return (union scalar){.i = dtype_is_float(from) ? x.f != 0 : x.i != 0};
    if (!dtype_is_float(to))
        return dtype_is_float(from) ? truncate_float(x.f, to) : wrap(to, (uint64_t)x.i);
    if (to == DTYPE_FLOAT64 && !dtype_is_float(from))
        return (union scalar){.f = from == DTYPE_UINT64 ? (double)(uint64_t)x.i : (double)x.i};
    if (to == DTYPE_FLOAT64)
        return x;
    float real = (float)x.f;
    if (!dtype_is_float(from))
        real = from == DTYPE_UINT64 ? (float)(uint64_t)x.i : (float)x.i;
    return (union scalar){.f = float_round(to, real)};
}

static bool compare(enum scalar_op op, bool less, bool equal, bool greater)
{
    switch (op) {
    case OP_EQUAL:
        return equal;
    case OP_NOT_EQUAL:
        return !equal;
    case OP_LESS:
        return less;
    case OP_LESS_EQUAL:
        return less || equal;
    case OP_GREATER:
        return greater;
    default:
        return greater || equal;
    }
}

static double apply_to_floats(enum scalar_op op, double a, double b)
{
    switch (op) {
    case OP_NEG:
        return -a;
    case OP_ABS:
        return fabs(a);
    case OP_SIGN:
        return isnan(a) ? a : (double)((a > 0) - (a < 0));
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return a / b;
    case OP_MOD:
        a = fmod(a, b);
        return a != 0 && (a < 0) != (b < 0) ? a + b : a;
    case OP_FMOD:
        return fmod(a, b);
    case OP_POW:
        return pow(a, b);
    case OP_MIN:
        return isnan(a) || a < b ? a : b;
    case OP_MAX:
        return isnan(a) || a > b ? a : b;
    case OP_SCALE:
        return ldexp(a, (int)fmin(fmax(b, -4096), 4096));
    default:
        return infos[op].on_host(a);
    }
}

static uint64_t power(uint64_t base, uint64_t count, bool negative)
{
    if (negative && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t result = 1;
    for (; count > 0; count >>= 1, base *= base)
        if (count & 1)
            result *= base;
    return result;
}

static uint64_t divide(enum scalar_op op, bool is_signed, int64_t a, int64_t b)
{
    if (b == 0)
        return 0;
    if (!is_signed)
        return op == OP_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1)
        return op == OP_DIV ? -(uint64_t)a : 0;
    if (op == OP_DIV)
        return (uint64_t)(a / b);
    int64_t rest = a % b;
    return (uint64_t)(op == OP_MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);
}

static uint64_t apply_to_integers(enum scalar_op op, bool is_signed, uint64_t a, uint64_t b)
{
    bool negative = is_signed && (int64_t)a < 0;
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
    case OP_NEG:
        return -a;
    case OP_ABS:
        return negative ? -a : a;
    case OP_SIGN:
        return negative ? UINT64_MAX : a != 0;
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_MOD:
    case OP_FMOD:
        return divide(op, is_signed, (int64_t)a, (int64_t)b);
    case OP_POW:
        return power(a, b, is_signed && (int64_t)b < 0);
    case OP_MIN:
        return less ? a : b;
    case OP_MAX:
        return less ? b : a;
    case OP_NOT:
        return ~a;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHIFT_LEFT:
        return b < 64 ? a << b : 0;
    case OP_SHIFT_RIGHT:
        if (negative)
            return ~(~a >> MIN(b, 63));
        return b < 64 ? a >> b : 0;
    default:
        return compare(op, less, a == b, !less && a != b);
    }
}

union scalar scalar_apply(enum scalar_op op, enum dtype dtype, const union scalar *arguments)
{
    if (op == OP_WHERE)
        return arguments[arguments[0].i ? 1 : 2];
    union scalar a = arguments[0], b = arguments[infos[op].arity - 1];
    if (!dtype_is_float(dtype))
        return wrap(dtype,
                    apply_to_integers(op, dtype_is_signed(dtype), (uint64_t)a.i, (uint64_t)b.i));
    if (op == OP_IS_NAN || op == OP_IS_INF)
        return (union scalar){.i = (op == OP_IS_NAN ? isnan(a.f) : isinf(a.f)) != 0};
    if (infos[op].gives_bool)
        return (union scalar){.i = compare(op, a.f < b.f, a.f == b.f, b.f < a.f)};
    double result = apply_to_floats(op, a.f, b.f);
    return (union scalar){.f = dtype == DTYPE_FLOAT64 ? result : (float)result};
}
