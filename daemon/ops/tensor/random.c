/*
 * Random ops. Each number is a keyed hash of its element's index, so any invocation can draw it.
 * The key is the system's entropy, or follows from the `seed` attribute, the run's number and the
 * turn of any loop. So the device keeps no state, and requests can share a plan and a batch.
 */
#include <math.h>
#include <string.h>

#include "ops/common/arguments.h"
#include "ops/tensor/selection.h"

enum {
    FRACTION_BITS = 24, /* What a float holds exactly. */
};

static struct value *fold_down(struct value *x, int bits)
{
    return v_binary(OP_XOR, x, v_with(OP_SHIFT_RIGHT, x, bits));
}

/* A bijection in which every bit moves every other. The constants are Chris Wellons's lowbias32. */
static struct value *mix(struct value *x)
{
    x = v_with(OP_MUL, fold_down(x, 16), 0x7feb352d);
    x = v_with(OP_MUL, fold_down(x, 15), 0x846ca68b);
    return fold_down(x, 16);
}

/* uint32 [2]. Nodes with one seed draw alike, as ONNX Runtime's do. */
static struct value *random_key(const struct call *call)
{
    if (!attr_given(call, "seed"))
        return v_entropy(call->lowering, ENTROPY_FRESH);
    double seed = attr_float(call, "seed", 0);
    uint32_t words[2];
    memcpy(words, &seed, sizeof(words));
    const int64_t key[] = {words[0] ^ words[1], words[1] ^ 0x9e3779b9};
    struct value *progress =
        v_entropy(call->lowering, call_is_nested(call) ? ENTROPY_SEGMENT : ENTROPY_RUN);
    return v_binary(OP_XOR, mix(v_integers(call->lowering, DTYPE_UINT32, key, 2)), progress);
}

/* float32 in [0, 1). Streams 0 and 1 are independent. */
static struct value *draw(const struct call *call, struct shape shape, int stream)
{
    struct value *key = random_key(call);
    struct value *index = v_reshape(v_iota(call->lowering, shape_count(&shape)), shape);
    struct value *bits = v_with(OP_ADD, v_cast(index, DTYPE_UINT32), stream * MAX_ELEMENTS);
    for (int round = 0; round < 2; round++)
        bits = mix(v_binary(OP_XOR, bits, v_select(key, 0, round)));
    bits = v_with(OP_SHIFT_RIGHT, bits, 32 - FRACTION_BITS);
    return v_with(OP_MUL, v_cast(bits, DTYPE_FLOAT32), ldexp(1, -FRACTION_BITS));
}

static struct shape result_shape(const struct call *call)
{
    if (call->input_count > 0)
        return call->inputs[0]->shape;
    attr_required(call, "shape");
    return call_shape(call, attr_ints(call, "shape"));
}

static struct value *scaled_result(const struct call *call, struct value *x, double scale,
                                   double offset)
{
    enum dtype otherwise = call->input_count > 0 ? call->inputs[0]->dtype : DTYPE_FLOAT32;
    x = v_with(OP_ADD, v_with(OP_MUL, x, scale), offset);
    x = v_cast(x, attr_dtype(call, "dtype", otherwise));
    v_expect(x, FLOATS, "the result");
    return x;
}

static struct value *lower_uniform(struct call *call)
{
    double low = attr_float(call, "low", 0), high = attr_float(call, "high", 1);
    return scaled_result(call, draw(call, result_shape(call), 0), high - low, low);
}

/* By the Box-Muller transform. */
static struct value *lower_normal(struct call *call)
{
    struct shape shape = result_shape(call);
    struct value *u = draw(call, shape, 0);
    struct value *square = v_with(OP_MUL, v_unary(OP_LOG1P, v_unary(OP_NEG, u)), -2);
    struct value *angle = v_with(OP_MUL, v_with(OP_SUB, draw(call, shape, 1), 0.5), 2 * M_PI);
    struct value *normal = v_mul(v_unary(OP_SQRT, square), v_unary(OP_COS, angle));
    return scaled_result(call, normal, attr_float(call, "scale", 1), attr_float(call, "mean", 0));
}

static struct value *lower_bernoulli(struct call *call)
{
    struct value *p = call->inputs[0];
    v_expect(p, FLOATS, "the probabilities");
    struct value *hits = v_binary(OP_LESS, draw(call, p->shape, 0), v_cast(p, DTYPE_FLOAT32));
    return v_cast(hits, attr_dtype(call, "dtype", p->dtype));
}

/* How many of each sorted row's `bounds` are at most each target, by bisection. */
static struct value *count_at_most(struct value *bounds, struct value *targets)
{
    struct value *count = v_expand(v_integer(bounds->lowering, DTYPE_INT32, 0), targets->shape);
    for (int bit = ilogb((double)bounds->shape.dims[1]); bit >= 0; bit--) {
        struct value *further = v_with(OP_ADD, count, ldexp(1, bit));
        struct value *bound = take_along(bounds, v_with(OP_SUB, further, 1));
        count = v_where(v_binary(OP_LESS_EQUAL, bound, targets), further, count);
    }
    return count;
}

static struct value *lower_multinomial(struct call *call)
{
    struct value *logits = call->inputs[0];
    v_expect(logits, FLOATS, "the input");
    REQUIRE(call, logits->shape.rank == 2 && logits->shape.dims[1] > 0,
            "the input must be [batch, classes] with at least one class, but has shape %s",
            shape_text(&logits->shape).text);
    enum dtype dtype = attr_dtype(call, "dtype", DTYPE_INT32);
    REQUIRE(call, dtype == DTYPE_INT32 || dtype == DTYPE_INT64,
            "dtype must be int32 or int64, not %s", dtype_name(dtype));

    int64_t last = logits->shape.dims[1] - 1;
    logits = v_sub(logits, v_reduce(OP_MAX, logits, AXIS(1)));
    struct value *weights = v_unary(OP_EXP, v_cast(logits, DTYPE_FLOAT32));
    struct value *bounds = v_scan(OP_ADD, weights, 1, 0);
    struct shape shape = SHAPE(logits->shape.dims[0], attr_int(call, "sample_size", 1));
    struct value *u = draw(call, call_checked_shape(call, shape), 0);
    struct value *classes = count_at_most(bounds, v_mul(u, v_slice(bounds, 1, last, 1, 1)));
    return v_cast(v_with(OP_MIN, classes, (double)last), dtype);
}

const struct op random_ops[] = {
    {"Bernoulli", 15, 1, 1, 1, "dtype seed", lower_bernoulli},
    {"Multinomial", 7, 1, 1, 1, "dtype sample_size seed", lower_multinomial},
    {"RandomNormal", 1, 0, 0, 1, "dtype mean scale seed shape", lower_normal},
    {"RandomNormalLike", 1, 1, 1, 1, "dtype mean scale seed", lower_normal},
    {"RandomUniform", 1, 0, 0, 1, "dtype high low seed shape", lower_uniform},
    {"RandomUniformLike", 1, 1, 1, 1, "dtype high low seed", lower_uniform},
    {0},
};
