/* The activation functions that attributes name: in recurrent layers and in fused ops. */
#ifndef TKD_OPS_COMMON_ACTIVATE_H
#define TKD_OPS_COMMON_ACTIVATE_H

#include "walk/call.h"

enum activation_kind {
    ACTIVATION_AFFINE,
    ACTIVATION_CLIP,
    ACTIVATION_ELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_HARD_SWISH,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_PARAMETRIC_SOFTPLUS,
    ACTIVATION_RELU,
    ACTIVATION_SCALED_TANH,
    ACTIVATION_SELU,
    ACTIVATION_SIGMOID,
    ACTIVATION_SILU,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SOFTSIGN,
    ACTIVATION_TANH,
    ACTIVATION_THRESHOLDED_RELU,
};

struct activation {
    enum activation_kind kind;
    int parameters;     /* How many of the next two it uses. */
    double alpha, beta; /* Clip's bounds, and Selu's alpha and gamma. */
};

/* These give ONNX's default parameters. A name may be in any case. */
struct activation activation_default(enum activation_kind kind);
struct activation activation_named(const struct call *call, const char *name);

/* Of floats. */
struct value *activate(struct activation f, struct value *x);
struct value *silu(struct value *x);
struct value *softplus(struct value *x);
/* x, with `negative` in the places where x is negative. */
struct value *below_zero(struct value *x, struct value *negative);

/* Applies what the attributes of FusedConv or FusedGemm name, if anything. */
struct value *fused_activation(const struct call *call, struct value *x);

#endif
