/* Ops on quantised tensors. Products are summed exactly, in int32, and the rest is in float32. */
#include "ops/common/normalize.h"
#include "ops/common/window.h"
#include "ops/math/linear.h"
#include "ops/quantized/quantize.h"
#include "ops/tensor/movement.h"

/* Where an input's numbers lie, if it has more than one. */
enum layout {
    PER_TENSOR,
    PER_ROW,
    PER_COLUMN,
};

/* A scale or zero point, shaped to broadcast against a matrix; NULL if it is omitted. */
static struct value *parameter(const struct call *call, int index, enum layout layout)
{
    struct value *x = call_input(call, index);
    if (!x || v_count(x) == 1)
        return x ? v_reshape(x, SCALAR_SHAPE) : NULL;
    REQUIRE(call, layout != PER_TENSOR, "input %d has shape %s, but must be a scalar", index,
            shape_text(&x->shape).text);
    return layout == PER_ROW && x->shape.rank == 1 ? v_unsqueeze(x, 1) : x;
}

static struct value *required(const struct call *call, int index)
{
    REQUIRE(call, call_input(call, index), "input %d is missing", index);
    return call->inputs[index];
}

static struct value *scale_at(const struct call *call, int index, enum layout layout)
{
    v_expect(required(call, index), FLOATS, "a scale");
    return v_cast(parameter(call, index, layout), DTYPE_FLOAT32);
}

/* Input `index` less the zero point in input `zero`. */
static struct value *centred(const struct call *call, int index, int zero, enum layout layout)
{
    return without_zero(required(call, index), parameter(call, zero, layout));
}

/* The real numbers of input `index`, whose scale and zero point follow it. */
static struct value *real_input(const struct call *call, int index)
{
    return dequantize(required(call, index), scale_at(call, index + 1, PER_TENSOR),
                      parameter(call, index + 2, PER_TENSOR));
}

/* Divides by `scale`, and gives the dtype of the zero point in input `zero`, or else of `like`. */
static struct value *quantized_output(const struct call *call, struct value *y, struct value *scale,
                                      int zero, const struct value *like)
{
    struct value *point = parameter(call, zero, PER_TENSOR);
    like = point ? point : like;
    v_expect(like, INTEGERS, "the output's zero point");
    return quantize(y, scale, point, like->dtype);
}

/* For the ops whose last two inputs, from `index`, are the output's scale and zero point. */
static struct value *real_output(const struct call *call, struct value *y, int index)
{
    return quantized_output(call, y, scale_at(call, index, PER_TENSOR), index + 1, call->inputs[0]);
}

/* Sums whose unit is `scale`. The scales are combined first, which decides how ties round. */
static struct value *requantize(const struct call *call, struct value *sums, struct value *scale,
                                int index)
{
    struct value *y = dequantize(sums, v_div(scale, scale_at(call, index, PER_TENSOR)), NULL);
    return quantized_output(call, y, v_like(y, 1), index + 1, call->inputs[0]);
}

/* ---- Matrix products ---- */

static struct value *integer_product(const struct call *call, int a_zero, int b, int b_zero)
{
    return matrix_product(call, centred(call, 0, a_zero, PER_ROW),
                          centred(call, b, b_zero, PER_COLUMN));
}

static struct value *product_scale(const struct call *call, int a_scale, int b_scale)
{
    return v_mul(scale_at(call, a_scale, PER_ROW), scale_at(call, b_scale, PER_COLUMN));
}

static struct value *lower_matmul_integer(struct call *call)
{
    return integer_product(call, 2, 1, 3);
}

static struct value *lower_qlinear_matmul(struct call *call)
{
    return requantize(call, integer_product(call, 2, 3, 5), product_scale(call, 1, 4), 6);
}

static struct value *lower_matmul_integer_to_float(struct call *call)
{
    struct value *y = dequantize(integer_product(call, 4, 1, 5), product_scale(call, 2, 3), NULL);
    return v_cast(scale_and_shift(y, NULL, call_input(call, 6)), call->inputs[2]->dtype);
}

static struct value *lower_dynamic_matmul(struct call *call)
{
    struct quantized a = quantize_to_fit(call->inputs[0]);
    struct value *sums =
        matrix_product(call, without_zero(a.y, a.zero), centred(call, 1, 3, PER_COLUMN));
    struct value *y = dequantize(sums, v_mul(a.scale, scale_at(call, 2, PER_COLUMN)), NULL);
    return scale_and_shift(y, NULL, call_input(call, 4));
}

static struct value *lower_qgemm(struct call *call)
{
    enum layout b_layout = attr_int(call, "transB", 0) ? PER_ROW : PER_COLUMN;
    struct value *sums =
        gemm_product(call, centred(call, 0, 2, PER_TENSOR), centred(call, 3, 5, b_layout));
    sums = scale_and_shift(sums, NULL, call_input(call, 6));
    struct value *scale = v_with(OP_MUL, product_scale(call, 1, 4), attr_float(call, "alpha", 1));
    return call_input(call, 7) ? requantize(call, sums, scale, 7) : dequantize(sums, scale, NULL);
}

/* ---- Convolutions ---- */

/* Input `index` less a zero point that may differ from filter to filter. */
static struct value *centred_weights(const struct call *call, int index, int zero)
{
    struct value *weights = call->inputs[index], *point = parameter(call, zero, PER_ROW);
    while (point && point->shape.rank < weights->shape.rank)
        point = v_unsqueeze(point, point->shape.rank);
    return without_zero(weights, point);
}

static struct value *lower_conv_integer(struct call *call)
{
    return convolve(call, centred(call, 0, 2, PER_TENSOR), centred_weights(call, 1, 3), NULL);
}

static struct value *lower_qlinear_conv(struct call *call)
{
    struct value *sums = convolve(call, centred(call, 0, 2, PER_TENSOR),
                                  centred_weights(call, 3, 5), call_input(call, 8));
    struct value *scale = v_mul(scale_at(call, 1, PER_TENSOR), scale_at(call, 4, PER_COLUMN));
    if (v_count(scale) != 1)
        scale = per_channel(call, scale, sums, "the weights' scale");
    return requantize(call, sums, scale, 6);
}

/* ---- What ONNX Runtime's quantiser puts between convolutions ---- */

static struct value *lower_qlinear_binary(struct call *call)
{
    return real_output(call, v_binary(call->variant, real_input(call, 0), real_input(call, 3)), 6);
}

static struct value *lower_qlinear_where(struct call *call)
{
    return real_output(call, v_where(call->inputs[0], real_input(call, 1), real_input(call, 4)), 7);
}

static struct value *lower_qlinear_sigmoid(struct call *call)
{
    return real_output(call, v_unary(OP_SIGMOID, real_input(call, 0)), 3);
}

static struct value *lower_qlinear_leaky_relu(struct call *call)
{
    struct value *x = real_input(call, 0);
    struct value *leak = v_with(OP_MUL, x, attr_float(call, "alpha", 0.01));
    return real_output(call, v_where(v_with(OP_LESS, x, 0), leak, x), 3);
}

static struct value *lower_qlinear_softmax(struct call *call)
{
    struct value *x = real_input(call, 0);
    int axis = call_axis(call, attr_int(call, "axis", -1), x->shape.rank);
    unsigned axes = attr_int(call, "opset", 13) < 13 ? axes_from(x, axis) : AXIS(axis);
    return real_output(call, softmax(x, axes), 3);
}

static struct value *lower_qlinear_pool(struct call *call)
{
    struct value *x = real_input(call, 0);
    int last = 1 + spatial_rank(call, x);
    int channels = attr_flag(call, "channels_last", false) ? last : 1;
    x = v_move_axis(x, channels, 1);
    bool global = call->variant;
    struct value *y = global ? mean_over(x, axes_from(x, 2)) : average_pool(call, x);
    return real_output(call, v_move_axis(y, 1, channels), 3);
}

static struct value *lower_qlinear_concat(struct call *call)
{
    REQUIRE(call, call->input_count % 3 == 2,
            "there are %d inputs, not 2 and then 3 for each tensor", call->input_count);
    attr_required(call, "axis");
    int count = call->input_count / 3;
    int axis = call_axis(call, attr_int(call, "axis", 0), call->inputs[2]->shape.rank);
    struct value **parts = LOWER_NEW(call->lowering, struct value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = real_output(call, real_input(call, 2 + 3 * i), 0);
    return concatenate(call, parts, count, axis);
}

const struct op qlinear_ops[] = {
    {"ConvInteger", 10, 2, 4, 1, CONV_ATTRIBUTES, lower_conv_integer},
    {"MatMulInteger", 10, 2, 4, 1, "", lower_matmul_integer},
    {"QLinearConv", 10, 8, 9, 1, CONV_ATTRIBUTES, lower_qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, 1, "", lower_qlinear_matmul},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, 5, 1, "", lower_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, 4, 7, 1, "", lower_matmul_integer_to_float},
    {"com.microsoft.QGemm", 1, 6, 9, 1, "alpha transA transB", lower_qgemm},
    /* Zero points may be omitted, so these count as required only the inputs before the first. */
    {"com.microsoft.QLinearAdd", 1, 2, 8, 1, "", lower_qlinear_binary, OP_ADD},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, 1,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     lower_qlinear_pool},
    {"com.microsoft.QLinearConcat", 1, 5, MANY, 1, "axis", lower_qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, 5, 1, "channels_last", lower_qlinear_pool,
     true},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, 1, "alpha", lower_qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 1, 2, 8, 1, "", lower_qlinear_binary, OP_MUL},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, 1, "", lower_qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, 1, "axis opset", lower_qlinear_softmax},
    {"com.microsoft.QLinearWhere", 1, 9, 9, 1, "", lower_qlinear_where},
    {0},
};
