/* Single elements, and the operations on them that expressions are made of. */
#ifndef TKD_IR_SCALAR_H
#define TKD_IR_SCALAR_H

#include "graph/tensor.h"

/* An element as the host computes with it. Which member is meant follows from its dtype. */
union scalar {
    double f;  /* For all floats but float64, a value that a float32 can hold. */
    int64_t i; /* Also bool, and the bits of a uint64. */
};

/* Each is a function in shaders/ for every format that it takes, and a row in scalar.c. */
enum scalar_op {
    /* Leaves of an expression. */
    OP_LOAD,
    OP_LOOKUP, /* A load that an int32 argument moves by the view's `step`. */
    /* A load that gives its `fill`, and reads nothing, unless each of its one to three arguments
     * lies within its own storage. They are loads of SOURCE_INDEX, and so affine in the loops. */
    OP_PADDED,
    OP_FOLDED, /* What a reduction, scan or matmul has accumulated. */
    OP_PRIOR,  /* What was accumulated before that, for the terms to use. */

    /* Conversions: see v_cast(), v_bitcast(), v_index() and v_check_range(). */
    OP_CAST,
    OP_BITCAST,
    OP_INDEX,
    OP_CHECK,

    /* On any number. */
    OP_NEG,
    OP_ABS,
    OP_SIGN,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,  /* Integers truncate, and give 0 for a divisor of 0. */
    OP_MOD,  /* With the divisor's sign. */
    OP_FMOD, /* With the dividend's sign. */
    OP_POW,

    /* On any dtype. MIN and MAX pass a NaN on; on bool they are `and` and `or`. */
    OP_MIN,
    OP_MAX,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_WHERE,

    /* On the bits of integers and bools. */
    OP_NOT,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,

    /* On floats. */
    OP_IS_NAN,
    OP_IS_INF,
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND, /* Ties go to even. */
    OP_SQRT,
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_SIGMOID,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_TANH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_EXPONENT, /* The whole e that puts x / 2^e in [0.75, 1.5); 0 for 0, infinity and NaN. */
    OP_SCALE,    /* a * 2^b for a whole b of any size. */
};

enum dtype_set {
    FLOATS = 1,
    INTEGERS = 2,
    BOOLS = 4,
    NUMBERS = FLOATS | INTEGERS,
    ANY_DTYPE = NUMBERS | BOOLS,
};

struct scalar_op_info {
    const char *name; /* In GLSL, after "op_". */
    int arity;
    enum dtype_set takes;
    int cost;                  /* On 32 bits. */
    bool gives_bool;           /* Else the dtype of its last argument. */
    bool overflows;            /* Its result may not fit an integer dtype. */
    double (*on_host)(double); /* For the functions of one float. */
};

const struct scalar_op_info *scalar_op_info(enum scalar_op op);

enum {
    /* The cost of an op whose code loops. Nothing is fused with one, nor is it done twice by one
     * invocation, since llvmpipe rations an invocation's turns of loops. */
    LOOPING_COST = 1000
};

/* Roughly in additions, for an op that takes or gives `dtype`. */
int scalar_cost(enum scalar_op op, enum dtype dtype);

bool dtype_in(enum dtype dtype, enum dtype_set set);
/* Whether it has 64 bits, which the device computes with in pairs of words. */
bool dtype_is_wide(enum dtype dtype);

/* The floats that a dtype of floats is computed in. */
static inline enum dtype real_dtype(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
}

/* Where a fold by ADD, MUL, MIN or MAX starts from. */
union scalar scalar_identity(enum scalar_op op, enum dtype dtype);
union scalar scalar_cast(union scalar x, enum dtype from, enum dtype to);
/* Any op from OP_NEG on. `dtype` is that of the last argument. */
union scalar scalar_apply(enum scalar_op op, enum dtype dtype, const union scalar *arguments);

#endif
