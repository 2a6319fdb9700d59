/* The activation functions that are more than one scalar op. */
#include <math.h>

#include "walk/call.h"

static struct value *float_input(const struct call *call)
{
    v_expect(call->inputs[0], FLOATS, "the input");
    return call->inputs[0];
}

/* x, with `negative` in the places where x is negative. */
static struct value *below_zero(struct value *x, struct value *negative)
{
    return v_where(v_with(OP_LESS, x, 0), negative, x);
}

static struct value *relu(struct call *call)
{
    v_expect(call->inputs[0], NUMBERS, "the input");
    return v_with(OP_MAX, call->inputs[0], 0);
}

static struct value *leaky_relu(struct call *call)
{
    struct value *x = float_input(call);
    return below_zero(x, v_with(OP_MUL, x, attr_float(call, "alpha", 0.01)));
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

static struct value *thresholded_relu(struct call *call)
{
    struct value *x = float_input(call);
    return v_where(v_with(OP_GREATER, x, attr_float(call, "alpha", 1)), x, v_like(x, 0));
}

static struct value *exponential_linear(struct value *x, struct value *exponent, double alpha)
{
    return below_zero(x, v_with(OP_MUL, v_unary(OP_EXPM1, exponent), alpha));
}

static struct value *elu(struct call *call)
{
    struct value *x = float_input(call);
    return exponential_linear(x, x, attr_float(call, "alpha", 1));
}

static struct value *selu(struct call *call)
{
    struct value *x = float_input(call);
    return v_with(OP_MUL, exponential_linear(x, x, attr_float(call, "alpha", 1.6732632423543772)),
                  attr_float(call, "gamma", 1.0507009873554805));
}

static struct value *celu(struct call *call)
{
    struct value *x = float_input(call);
    double alpha = attr_float(call, "alpha", 1);
    REQUIRE_BY_SPEC(call, alpha != 0, "alpha must not be 0");
    return exponential_linear(x, v_with(OP_DIV, x, alpha), alpha);
}

static struct value *clamped_line(struct value *x, double slope, double offset)
{
    return v_clamp(v_with(OP_ADD, v_with(OP_MUL, x, slope), offset), 0, 1);
}

static struct value *hard_sigmoid(struct call *call)
{
    return clamped_line(float_input(call), attr_float(call, "alpha", 0.2),
                        attr_float(call, "beta", 0.5));
}

static struct value *hard_swish(struct call *call)
{
    struct value *x = float_input(call);
    return v_mul(x, clamped_line(x, 1.0 / 6, 0.5));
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

/* As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static struct value *softplus(struct call *call)
{
    struct value *x = float_input(call);
    struct value *small = v_unary(OP_EXP, v_unary(OP_NEG, v_unary(OP_ABS, x)));
    return v_add(v_with(OP_MAX, x, 0), v_unary(OP_LOG1P, small));
}

static struct value *mish(struct call *call)
{
    return v_mul(call->inputs[0], v_unary(OP_TANH, softplus(call)));
}

static struct value *softsign(struct call *call)
{
    struct value *x = float_input(call);
    return v_div(x, v_with(OP_ADD, v_unary(OP_ABS, x), 1));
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
    {"LeakyRelu", 1, 1, 1, 1, "alpha", leaky_relu},
    {"PRelu", 1, 2, 2, 1, "", prelu},
    {"ThresholdedRelu", 10, 1, 1, 1, "alpha", thresholded_relu},
    {"Elu", 1, 1, 1, 1, "alpha", elu},
    {"Selu", 1, 1, 1, 1, "alpha gamma", selu},
    {"Celu", 12, 1, 1, 1, "alpha", celu},
    {"HardSigmoid", 1, 1, 1, 1, "alpha beta", hard_sigmoid},
    {"HardSwish", 14, 1, 1, 1, "", hard_swish},
    {"Swish", 24, 1, 1, 1, "alpha", swish},
    {"Gelu", 20, 1, 1, 1, "approximate", gelu, GELU_EXACT},
    {"Softplus", 1, 1, 1, 1, "", softplus},
    {"Mish", 18, 1, 1, 1, "", mish},
    {"Softsign", 1, 1, 1, 1, "", softsign},
    {"Shrink", 9, 1, 1, 1, "bias lambd", shrink},
    {"com.microsoft.Gelu", 1, 1, 1, 1, "", gelu, GELU_EXACT},
    {"com.microsoft.BiasGelu", 1, 2, 2, 1, "", gelu, GELU_EXACT},
    {"com.microsoft.FastGelu", 1, 1, 2, 1, "", gelu, GELU_TANH},
    {"com.microsoft.QuickGelu", 1, 1, 1, 1, "alpha", quick_gelu},
    {0},
};
