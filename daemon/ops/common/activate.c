/* Activation functions by name. */
#include "ops/common/activate.h"

#include <math.h>
#include <strings.h>

static const struct {
    const char *name;
    int parameters;
    double alpha, beta;
} kinds[] = {
    [ACTIVATION_AFFINE] = {"Affine", 2, 1, 0},
    [ACTIVATION_CLIP] = {"Clip", 2, -INFINITY, INFINITY},
    [ACTIVATION_ELU] = {"Elu", 1, 1},
    [ACTIVATION_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2, 0.5},
    [ACTIVATION_HARD_SWISH] = {"HardSwish"},
    [ACTIVATION_LEAKY_RELU] = {"LeakyRelu", 1, 0.01},
    [ACTIVATION_PARAMETRIC_SOFTPLUS] = {"ParametricSoftplus", 2, 1, 1},
    [ACTIVATION_RELU] = {"Relu"},
    [ACTIVATION_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [ACTIVATION_SELU] = {"Selu", 2, 1.6732632423543772, 1.0507009873554805},
    [ACTIVATION_SIGMOID] = {"Sigmoid"},
    [ACTIVATION_SILU] = {"Silu"},
    [ACTIVATION_SOFTPLUS] = {"Softplus"},
    [ACTIVATION_SOFTSIGN] = {"Softsign"},
    [ACTIVATION_TANH] = {"Tanh"},
    [ACTIVATION_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
};

struct activation activation_default(enum activation_kind kind)
{
    return (struct activation){kind, kinds[kind].parameters, kinds[kind].alpha, kinds[kind].beta};
}

struct activation activation_named(const struct call *call, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(name, kinds[i].name) == 0)
            return activation_default((enum activation_kind)i);
    UNSUPPORTED(call, "the activation \"%s\" is not supported", name);
}

struct value *silu(struct value *x)
{
    return v_mul(x, v_unary(OP_SIGMOID, x));
}

/* As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
struct value *softplus(struct value *x)
{
    struct value *small = v_unary(OP_EXP, v_unary(OP_NEG, v_unary(OP_ABS, x)));
    return v_add(v_with(OP_MAX, x, 0), v_unary(OP_LOG1P, small));
}

struct value *below_zero(struct value *x, struct value *negative)
{
    return v_where(v_with(OP_LESS, x, 0), negative, x);
}

static struct value *line(struct value *x, double slope, double offset)
{
    return v_with(OP_ADD, v_with(OP_MUL, x, slope), offset);
}

static struct value *elu(struct value *x, double alpha)
{
    return below_zero(x, v_with(OP_MUL, v_unary(OP_EXPM1, x), alpha));
}

struct value *activate(struct activation f, struct value *x)
{
    v_expect(x, FLOATS, "the input");
    switch (f.kind) {
    case ACTIVATION_AFFINE:
        return line(x, f.alpha, f.beta);
    case ACTIVATION_CLIP:
        return v_clamp(x, f.alpha, f.beta);
    case ACTIVATION_ELU:
        return elu(x, f.alpha);
    case ACTIVATION_HARD_SIGMOID:
        return v_clamp(line(x, f.alpha, f.beta), 0, 1);
    case ACTIVATION_HARD_SWISH:
        return v_mul(x, v_clamp(line(x, 1.0 / 6, 0.5), 0, 1));
    case ACTIVATION_LEAKY_RELU:
        return below_zero(x, v_with(OP_MUL, x, f.alpha));
    case ACTIVATION_PARAMETRIC_SOFTPLUS:
        return v_with(OP_MUL, softplus(v_with(OP_MUL, x, f.beta)), f.alpha);
    case ACTIVATION_RELU:
        return v_with(OP_MAX, x, 0);
    case ACTIVATION_SCALED_TANH:
        return v_with(OP_MUL, v_unary(OP_TANH, v_with(OP_MUL, x, f.beta)), f.alpha);
    case ACTIVATION_SELU:
        return v_with(OP_MUL, elu(x, f.alpha), f.beta);
    case ACTIVATION_SIGMOID:
        return v_unary(OP_SIGMOID, x);
    case ACTIVATION_SILU:
        return silu(x);
    case ACTIVATION_SOFTPLUS:
        return softplus(x);
    case ACTIVATION_SOFTSIGN:
        return v_div(x, v_with(OP_ADD, v_unary(OP_ABS, x), 1));
    case ACTIVATION_TANH:
        return v_unary(OP_TANH, x);
    default:
        return v_where(v_with(OP_GREATER, x, f.alpha), x, v_like(x, 0));
    }
}

/* FusedConv lists the parameters, and FusedGemm names them. */
struct value *fused_activation(const struct call *call, struct value *x)
{
    const char *name = attr_string(call, "activation", "");
    if (!name[0])
        return x;
    struct activation f = activation_named(call, name);
    struct floats list = attr_floats(call, "activation_params");
    REQUIRE(call, list.count == 0 || f.parameters == 0 || list.count == f.parameters,
            "%s takes %d activation_params, not %d", name, f.parameters, list.count);
    const char *second = f.kind == ACTIVATION_SELU ? "activation_gamma" : "activation_beta";
    f.alpha = list.count > 0 ? list.items[0] : attr_float(call, "activation_alpha", f.alpha);
    f.beta = list.count > 1 ? list.items[1] : attr_float(call, second, f.beta);
    return activate(f, x);
}
