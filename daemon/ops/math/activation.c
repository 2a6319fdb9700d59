/* The activation functions that are more than one scalar op. */
#include <math.h>

#include "ops/common/activate.h"
#include "ops/common/arguments.h"

static struct value *float_input(const struct call *call)
{
    v_expect(call->inputs[0], FLOATS, "the input");
    return call->inputs[0];
}

/* The variant is an activation_kind. */
static struct value *named(struct call *call)
{
    struct activation f = activation_default(call->variant);
    f.alpha = attr_float(call, "alpha", f.alpha);
    f.beta = attr_float(call, f.kind == ACTIVATION_SELU ? "gamma" : "beta", f.beta);
    return activate(f, call->inputs[0]);
}

static struct value *relu(struct call *call)
{
    v_expect(call->inputs[0], NUMBERS, "the input");
    return v_with(OP_MAX, call->inputs[0], 0);
}

static struct value *prelu(struct call *call)
{
    struct value *x = call->inputs[0], *slope = call->inputs[1];
    /* Before opset 7, a vector held a slope for each channel. */
    if (call->opset < 7 && slope->shape.rank == 1)
        while (slope->shape.rank < x->shape.rank - 1)
            slope = v_unsqueeze(slope, 1);
    return below_zero(x, v_mul(x, slope));
}

static struct value *celu(struct call *call)
{
    struct value *x = float_input(call);
    double alpha = attr_float(call, "alpha", 1);
    REQUIRE_BY_SPEC(call, alpha != 0, "alpha must not be 0");
    return below_zero(x, v_with(OP_MUL, v_unary(OP_EXPM1, v_with(OP_DIV, x, alpha)), alpha));
}

static struct value *self_gated(struct value *x, struct value *factor)
{
    return v_mul(x, v_unary(OP_SIGMOID, v_mul(x, factor)));
}

static struct value *swish(struct call *call)
{
    struct value *x = float_input(call);
    return self_gated(x, v_like(x, attr_float(call, "alpha", 1)));
}

static struct value *quick_gelu(struct call *call)
{
    struct value *x = float_input(call);
    return self_gated(x, v_like(x, attr_float(call, "alpha", 1.702)));
}

static struct value *scaled_silu(struct call *call)
{
    struct value *x = float_input(call), *scale = call_scalar(call, 1, "the scale");
    return silu(
        v_mul(x, scale ? v_cast(scale, x->dtype) : v_like(x, attr_float(call, "alpha", 1))));
}

enum {
    GELU_EXACT,
    GELU_TANH,
};

static struct value *gelu(struct call *call)
{
    struct value *x = float_input(call), *bias = call_input(call, 1);
    if (bias)
        x = v_add(x, v_expand(bias, x->shape));
    if (call->variant == GELU_TANH || attr_choice(call, "approximate", "none tanh") == GELU_TANH) {
        /* (1 + tanh(u)) / 2 is sigmoid(2 u), which is shorter and does not cancel. */
        double slope = 2 * sqrt(M_2_PI);
        return self_gated(x, v_with(OP_ADD, v_with(OP_MUL, v_mul(x, x), 0.044715 * slope), slope));
    }
    struct value *error_function = v_unary(OP_ERF, v_with(OP_MUL, x, M_SQRT1_2));
    return v_mul(v_with(OP_MUL, x, 0.5), v_with(OP_ADD, error_function, 1));
}

static struct value *mish(struct call *call)
{
    return v_mul(call->inputs[0], v_unary(OP_TANH, softplus(float_input(call))));
}

/* The attributes are floats, so ONNX computes in floats whatever the input is. */
static struct value *shrink(struct call *call)
{
    struct value *input = call->inputs[0];
    v_expect(input, NUMBERS, "the input");
    struct value *x = dtype_is_float(input->dtype) ? input : v_cast(input, DTYPE_FLOAT64);
    double bias = attr_float(call, "bias", 0), limit = attr_float(call, "lambd", 0.5);
    struct value *y = v_where(v_with(OP_GREATER, x, limit), v_with(OP_SUB, x, bias), v_like(x, 0));
    return v_cast(v_where(v_with(OP_LESS, x, -limit), v_with(OP_ADD, x, bias), y), input->dtype);
}

const struct op activation_ops[] = {
    {"Relu", 1, 1, 1, 1, "", relu},
    {"LeakyRelu", 1, 1, 1, 1, "alpha", named, ACTIVATION_LEAKY_RELU},
    {"PRelu", 1, 2, 2, 1, "", prelu},
    {"ThresholdedRelu", 10, 1, 1, 1, "alpha", named, ACTIVATION_THRESHOLDED_RELU},
    {"Elu", 1, 1, 1, 1, "alpha", named, ACTIVATION_ELU},
    {"Selu", 1, 1, 1, 1, "alpha gamma", named, ACTIVATION_SELU},
    {"Celu", 12, 1, 1, 1, "alpha", celu},
    {"HardSigmoid", 1, 1, 1, 1, "alpha beta", named, ACTIVATION_HARD_SIGMOID},
    {"HardSwish", 14, 1, 1, 1, "", named, ACTIVATION_HARD_SWISH},
    {"Swish", 24, 1, 1, 1, "alpha", swish},
    {"Gelu", 20, 1, 1, 1, "approximate", gelu, GELU_EXACT},
    {"Softplus", 1, 1, 1, 1, "", named, ACTIVATION_SOFTPLUS},
    {"Mish", 18, 1, 1, 1, "", mish},
    {"Softsign", 1, 1, 1, 1, "", named, ACTIVATION_SOFTSIGN},
    {"Shrink", 9, 1, 1, 1, "bias lambd", shrink},
    {"com.microsoft.Gelu", 1, 1, 1, 1, "", gelu, GELU_EXACT},
    {"com.microsoft.BiasGelu", 1, 2, 2, 1, "", gelu, GELU_EXACT},
    {"com.microsoft.FastGelu", 1, 1, 2, 1, "", gelu, GELU_TANH},
    {"com.microsoft.QuickGelu", 1, 1, 1, 1, "alpha", quick_gelu},
    {"com.microsoft.ScaledSiLU", 1, 1, 2, 1, "alpha", scaled_silu},
    {0},
};
