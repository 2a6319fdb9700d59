/* Means, softmax and norms, over sets of AXIS() bits. Several families build on them. */
#ifndef TKD_OPS_COMMON_NORMALIZE_H
#define TKD_OPS_COMMON_NORMALIZE_H

#include "lower/value.h"

/* The axes of x from `first` to the last. */
static inline unsigned axes_from(const struct value *x, int first)
{
    return (AXIS(x->shape.rank) - 1) & ~(AXIS(first) - 1);
}

/* The axes stay, with size 1. */
struct value *mean_over(struct value *x, unsigned axes);
struct value *p_norm(struct value *x, unsigned axes, double p);
/* Its steps before and after the sum. */
struct value *p_powers(struct value *x, double p);
struct value *p_root(struct value *sum, double p);

struct value *softmax(struct value *x, unsigned axes);
/* Gives zeros, not NaN, where all elements are -inf. */
struct value *softmax_or_zeros(struct value *x, unsigned axes);
struct value *log_softmax(struct value *x, unsigned axes);

/* The statistics keep the axes with size 1. An RMS norm has no mean. */
struct normalized {
    struct value *y, *mean, *inverse_deviation;
};

/* `scale` and `bias` are as for scale_and_shift(). */
struct normalized layer_norm(struct value *x, unsigned axes, double epsilon, struct value *scale,
                             struct value *bias);
struct normalized rms_norm(struct value *x, unsigned axes, double epsilon, struct value *scale,
                           struct value *bias);

/* x * scale + bias. Each may be NULL or of any float dtype, and must broadcast to x's shape. */
struct value *scale_and_shift(struct value *x, struct value *scale, struct value *bias);

#endif
