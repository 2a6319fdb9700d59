/* The norms of a transformer, which ONNX Runtime fuses with sums, gates and embeddings. */
#include "ops/common/activate.h"
#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/quantized/quantize.h"
#include "ops/sequence/attention.h"

#define DEFAULT_EPSILON 1e-12

static struct value *lower_simplified_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", -1), x->shape.rank);
    struct normalized norm =
        rms_norm(x, axes_from(x, axis), attr_float(call, "epsilon", 1e-5), call->inputs[1], NULL);
    call_output(call, 1, v_cast(norm.inverse_deviation, DTYPE_FLOAT32));
    return norm.y;
}

/* The variant says whether it is the simplified one, which has neither mean nor beta. */
static struct value *lower_skip_norm(struct call *call)
{
    bool simplified = call->variant;
    struct value *sum =
        scale_and_shift(call->inputs[0], NULL, call_input(call, simplified ? 3 : 4));
    sum = scale_and_shift(sum, NULL, call->inputs[1]);
    unsigned axes = AXIS(call_axis(call, -1, sum->shape.rank));
    double epsilon = attr_float(call, "epsilon", DEFAULT_EPSILON);
    struct value *gamma = call->inputs[2];
    struct normalized norm = simplified
                                 ? rms_norm(sum, axes, epsilon, gamma, NULL)
                                 : layer_norm(sum, axes, epsilon, gamma, call_input(call, 3));
    struct value *inverse = v_cast(norm.inverse_deviation, DTYPE_FLOAT32);
    call_output(call, 1,
                simplified ? v_expand(v_like(inverse, 0), inverse->shape)
                           : v_cast(norm.mean, DTYPE_FLOAT32));
    call_output(call, 2, inverse);
    call_output(call, 3, sum);
    return norm.y;
}

/* Over each run of `size` elements along the last axis. `scale` has one run, several, or is NULL.
 */
static struct value *rms_norm_of_runs(const struct call *call, int64_t size, struct value *scale)
{
    struct value *x = call->inputs[0];
    int64_t width = x->shape.dims[call_axis(call, -1, x->shape.rank)];
    int64_t span = scale ? v_count(scale) : size;
    REQUIRE(call,
            size > 0 && width % size == 0 && span > 0 && span % size == 0 && v_count(x) % span == 0,
            "an input %s cannot be normalised in runs of %" PRId64 " with %" PRId64 " scales",
            shape_text(&x->shape).text, size, span);
    struct value *runs = v_reshape(x, SHAPE(v_count(x) / span, span / size, size));
    scale = scale ? v_reshape(scale, SHAPE(span / size, size)) : NULL;
    return v_reshape(rms_norm(runs, AXIS(2), attr_float(call, "epsilon", 1e-5), scale, NULL).y,
                     x->shape);
}

static struct value *lower_branchwise_norm(struct call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    int64_t width = shape->dims[call_axis(call, -1, shape->rank)];
    int64_t branches = MAX(attr_int(call, "num_branches", 0), 1);
    REQUIRE(call, width % branches == 0, "num_branches does not divide %" PRId64, width);
    return rms_norm_of_runs(call, width / branches, call_input(call, 1));
}

static struct value *lower_gated_norm(struct call *call)
{
    struct value *y = rms_norm_of_runs(call, v_count(call->inputs[1]), call->inputs[1]);
    struct value *gate = v_expand(call->inputs[2], y->shape);
    bool bounded = attr_choice(call, "activation", "silu sigmoid swish") == 1;
    return v_mul(y, bounded ? v_unary(OP_SIGMOID, gate) : silu(gate));
}

/* With weights, the gate is the sigmoid of a projection. */
static struct value *lower_gated_add(struct call *call)
{
    struct value *x = call->inputs[0], *gate = call->inputs[2];
    if (call_input(call, 3))
        gate = v_unary(OP_SIGMOID, v_matmul(gate, call->inputs[3]));
    return scale_and_shift(v_expand(call->inputs[1], x->shape), gate, x);
}

/* ---- Embeddings ---- */

/* The inputs of EmbedLayerNormalization. */
enum {
    EMBED_WORD_IDS,
    EMBED_SEGMENT_IDS,
    EMBED_WORDS,
    EMBED_POSITIONS,
    EMBED_SEGMENTS,
    EMBED_GAMMA,
    EMBED_BETA,
    EMBED_MASK,
    EMBED_POSITION_IDS,
    /* In the quantised op, from a table, gamma or beta to its scale and to its zero point. */
    TO_SCALE = EMBED_POSITION_IDS - EMBED_WORDS,
    TO_ZERO = TO_SCALE + EMBED_MASK - EMBED_WORDS,
};

/* The real numbers of x, which is part of input `index`. The variant says if it is quantised. */
static struct value *real_numbers(const struct call *call, int index, struct value *x)
{
    if (!call->variant || !x)
        return x;
    struct value *scale = call_scalar(call, index + TO_SCALE, "a scale");
    REQUIRE(call, scale, "input %d has no scale", index);
    return dequantize(x, scale, call_scalar(call, index + TO_ZERO, "a zero point"));
}

/* The rows of the table in input `table`, for ids that broadcast to those of the words. */
static struct value *embed(const struct call *call, int table, struct value *ids, const char *what)
{
    ids = v_expand(ids, call->inputs[EMBED_WORD_IDS]->shape);
    return real_numbers(call, table, table_rows(call, call_input(call, table), ids, what));
}

static struct value *lower_embed_norm(struct call *call)
{
    struct value *words = call->inputs[EMBED_WORD_IDS], *mask = call_input(call, EMBED_MASK);
    REQUIRE(call, words->shape.rank == 2, "input_ids must be [batch, tokens], not %s",
            shape_text(&words->shape).text);
    struct value *positions = call->variant ? NULL : call_input(call, EMBED_POSITION_IDS);
    if (!positions)
        positions = v_iota(call->lowering, words->shape.dims[1]);
    struct value *sum = v_add(embed(call, EMBED_WORDS, words, "word id"),
                              embed(call, EMBED_POSITIONS, positions, "position"));
    if (call_input(call, EMBED_SEGMENT_IDS))
        sum =
            v_add(sum, embed(call, EMBED_SEGMENTS, call->inputs[EMBED_SEGMENT_IDS], "segment id"));

    struct value *ones = mask ? v_cast(v_with(OP_EQUAL, mask, 1), DTYPE_INT32)
                              : v_integer(call->lowering, DTYPE_INT32, 0);
    struct value *lengths = v_reduce(OP_ADD, v_expand(ones, words->shape), AXIS(1));
    call_output(call, 1, v_squeeze(lengths, AXIS(1)));
    call_output(call, 2, sum);
    struct value *gamma = real_numbers(call, EMBED_GAMMA, call_input(call, EMBED_GAMMA));
    struct value *beta = real_numbers(call, EMBED_BETA, call_input(call, EMBED_BETA));
    return layer_norm(sum, AXIS(2), attr_float(call, "epsilon", DEFAULT_EPSILON), gamma, beta).y;
}

const struct op fused_norm_ops[] = {
    {"SimplifiedLayerNormalization", 1, 2, 2, 2, "axis epsilon stash_type", lower_simplified_norm},
    {"com.microsoft.BranchwiseRMSNorm", 1, 1, 2, 1, "epsilon num_branches", lower_branchwise_norm},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, 3, "epsilon mask_index_type",
     lower_embed_norm},
    {"com.microsoft.GatedAdd", 1, 3, 4, 1, "", lower_gated_add},
    {"com.microsoft.GatedRMSNorm", 1, 3, 3, 1, "activation epsilon", lower_gated_norm},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1, 18, 2, "epsilon", lower_embed_norm, true},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, 4, "epsilon", lower_skip_norm, false},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, 4, "epsilon", lower_skip_norm,
     true},
    {0},
};
