/* Means, softmax and norms. */
#include "ops/common/normalize.h"

#include <math.h>

/* Toward 0. The sum may not fit 64 bits, but those of the quotients and the remainders do. */
static struct value *wide_mean(struct value *x, unsigned axes, double count)
{
    struct value *rest = v_reduce(OP_ADD, v_with(OP_FMOD, x, count), axes);
    struct value *mean =
        v_add(v_reduce(OP_ADD, v_with(OP_DIV, x, count), axes), v_with(OP_DIV, rest, count));
    struct value *side = v_unary(OP_SIGN, v_with(OP_FMOD, rest, count));
    struct value *opposed = v_with(OP_EQUAL, v_add(side, v_unary(OP_SIGN, mean)), 0);
    return v_where(opposed, v_add(mean, side), mean);
}

struct value *mean_over(struct value *x, unsigned axes)
{
    double count = 1;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes & AXIS(axis))
            count *= (double)x->shape.dims[axis];
    if (dtype_is_float(x->dtype))
        return v_with(OP_DIV, v_reduce(OP_ADD, x, axes), count);
    if (dtype_is_wide(x->dtype))
        return wide_mean(x, axes, count);
    return v_cast(v_with(OP_DIV, v_reduce(OP_ADD, v_cast(x, DTYPE_INT64), axes), count), x->dtype);
}

struct value *p_powers(struct value *x, double p)
{
    v_expect(x, FLOATS, "the input");
    if (p == 2)
        return v_mul(x, x);
    return p == 1 ? v_unary(OP_ABS, x) : v_with(OP_POW, v_unary(OP_ABS, x), p);
}

struct value *p_root(struct value *sum, double p)
{
    if (p == 2)
        return v_unary(OP_SQRT, sum);
    return p == 1 ? sum : v_with(OP_POW, sum, 1 / p);
}

struct value *p_norm(struct value *x, unsigned axes, double p)
{
    return p_root(v_reduce(OP_ADD, p_powers(x, p), axes), p);
}

static struct value *peak_of(struct value *x, unsigned axes)
{
    v_expect(x, FLOATS, "the input");
    return v_reduce(OP_MAX, x, axes);
}

/* With 0 as the largest element, exp() cannot overflow. fuse/attention.c knows this form. */
static struct value *softmax_below(struct value *x, struct value *peak, unsigned axes)
{
    struct value *powers = v_unary(OP_EXP, v_sub(x, peak));
    return v_mul(powers, v_div(v_like(x, 1), v_reduce(OP_ADD, powers, axes)));
}

struct value *softmax(struct value *x, unsigned axes)
{
    return softmax_below(x, peak_of(x, axes), axes);
}

struct value *softmax_or_zeros(struct value *x, unsigned axes)
{
    struct value *peak = peak_of(x, axes);
    return v_where(v_with(OP_EQUAL, peak, -INFINITY), v_like(x, 0), softmax_below(x, peak, axes));
}

struct value *log_softmax(struct value *x, unsigned axes)
{
    struct value *shifted = v_sub(x, peak_of(x, axes));
    return v_sub(shifted, v_unary(OP_LOG, v_reduce(OP_ADD, v_unary(OP_EXP, shifted), axes)));
}

struct value *scale_and_shift(struct value *x, struct value *scale, struct value *bias)
{
    if (scale)
        x = v_mul(x, v_expand(v_cast(scale, x->dtype), x->shape));
    if (bias)
        x = v_add(x, v_expand(v_cast(bias, x->dtype), x->shape));
    return x;
}

struct normalized rms_norm(struct value *x, unsigned axes, double epsilon, struct value *scale,
                           struct value *bias)
{
    v_expect(x, FLOATS, "the input");
    struct value *variance = v_with(OP_ADD, mean_over(v_mul(x, x), axes), epsilon);
    struct value *inverse = v_div(v_like(x, 1), v_unary(OP_SQRT, variance));
    return (struct normalized){scale_and_shift(v_mul(x, inverse), scale, bias), NULL, inverse};
}

/* Centring first costs a pass, but E[x^2] - E[x]^2 loses the variance of data far from 0. */
struct normalized layer_norm(struct value *x, unsigned axes, double epsilon, struct value *scale,
                             struct value *bias)
{
    struct value *mean = mean_over(x, axes);
    struct normalized result = rms_norm(v_sub(x, mean), axes, epsilon, scale, bias);
    result.mean = mean;
    return result;
}
