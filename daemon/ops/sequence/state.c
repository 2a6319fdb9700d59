/* Layers that keep a state of fixed size between calls: linear attention and causal convolution. */
#include "ops/common/activate.h"
#include "ops/common/normalize.h"
#include "ops/common/recurrence.h"
#include "ops/common/window.h"
#include "ops/sequence/attention.h"

enum {
    UNROLLED_TOKENS = 16
};

static struct value *with_shape(const struct call *call, struct value *x, struct shape shape,
                                const char *what)
{
    REQUIRE(call, x, "%s is missing", what);
    REQUIRE(call, shape_equal(&x->shape, &shape), "%s must have shape %s, but has %s", what,
            shape_text(&shape).text, shape_text(&x->shape).text);
    return x;
}

/* ---- Sequences of different lengths, packed one after another ---- */

/* int32 [batch, 1] each. */
struct packing {
    struct value *starts, *ends;
};

static struct packing read_packing(const struct call *call, struct value *offsets, int64_t tokens)
{
    int64_t batch = v_count(offsets) - 1;
    REQUIRE(call, offsets->shape.rank == 1 && batch > 0,
            "the sequences' offsets must have shape [batch + 1], not %s",
            shape_text(&offsets->shape).text);
    offsets = v_unsqueeze(v_check_range(offsets, 0, tokens, "offset"), 1);
    return (struct packing){v_slice(offsets, 0, 0, batch, 1), v_slice(offsets, 0, 1, batch, 1)};
}

/* From [tokens, ...] to [batch, tokens, ...], with zeros after each sequence. */
static struct value *unpacked(struct packing packing, struct value *x)
{
    struct value *token = v_add(packing.starts, v_iota(x->lowering, x->shape.dims[0]));
    struct value *exists = v_binary(OP_LESS, token, packing.ends);
    while (exists->shape.rank <= x->shape.rank)
        exists = v_unsqueeze(exists, 2);
    return v_where(exists, v_gather(x, 0, token, 0), v_like(x, 0));
}

/* The reverse, for [batch, tokens, width]. */
static struct value *packed(struct packing packing, struct value *x)
{
    struct value *token = v_coordinate(x->lowering, 2, 1, x->shape.dims[1]);
    struct value *ended = v_cast(v_binary(OP_LESS_EQUAL, packing.ends, token), DTYPE_INT32);
    struct value *row = v_reduce(OP_ADD, ended, AXIS(0));
    struct value *place = v_sub(token, v_gather(v_flatten(packing.starts), 0, row, 0));
    x = v_lookup(x, (struct value *[]){v_unsqueeze(row, 2), v_unsqueeze(place, 2), NULL});
    return v_select(x, 0, 0);
}

/* ---- Linear attention ---- */

/* All but the state, which is [batch, heads, key width, value width], have tokens as axis 2. */
struct linear_layer {
    struct value *state, *query, *key, *value;
    struct value *decay, *rate; /* NULL if the rule has none. The decay is a logarithm. */
};

enum {
    LINEAR_STATE,
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_GATES, /* The decay's factor and the update's rate, where the rule has them. */
};

enum rule {
    RULE_GATED_DELTA,
    RULE_LINEAR,
    RULE_GATED,
    RULE_DELTA,
};

/* The input that holds a gate, if the rule has it. Only the rule `alone` has no other. */
static struct value *gate_input(const struct call *call, int index, enum rule alone,
                                const char *name)
{
    enum rule rule = attr_choice(call, "update_rule", "gated_delta linear gated delta");
    bool needed = rule == RULE_GATED_DELTA || rule == alone;
    struct value *gate = call_input(call, index);
    REQUIRE(call, gate || !needed, "this update_rule needs %s", name);
    /* ONNX Runtime's own ops ignore one too many. */
    REQUIRE(call, !gate || needed || call->node->domain[0], "this update_rule takes no %s", name);
    return needed ? gate : NULL;
}

static struct value **linear_step(const struct recurrence *recurrence, struct value **inputs)
{
    const struct call *call = recurrence->call;
    const struct linear_layer *layer = recurrence->context;
    struct value *state = inputs[LINEAR_STATE], **gates = inputs + LINEAR_GATES;
    struct value *key = v_unsqueeze(inputs[LINEAR_KEY], 3);
    struct value *update = v_unsqueeze(inputs[LINEAR_VALUE], 2);
    if (layer->decay)
        state = v_mul(state, v_unsqueeze(*gates++, 3));
    if (layer->rate) {
        struct value *recalled = v_reduce(OP_ADD, v_mul(state, key), AXIS(2));
        update = v_mul(v_sub(update, recalled), v_unsqueeze(*gates, 3));
    }
    struct value **outputs = LOWER_NEW(call->lowering, struct value *, 2);
    outputs[0] = v_copy(v_add(state, v_mul(key, update)));
    struct value *query = v_unsqueeze(inputs[LINEAR_QUERY], 2);
    outputs[1] = v_select(grouped_matmul(call, query, outputs[0], "queries and state"), 2, 0);
    return outputs;
}

/* Repeats each head of x, so that there are at least `heads`. */
static struct value *spread_heads(const struct call *call, struct value *x, int64_t heads)
{
    const int64_t *dims = x->shape.dims;
    if (dims[1] >= heads)
        return x;
    REQUIRE(call, dims[1] > 0 && heads % dims[1] == 0, "%" PRId64 " heads cannot share %" PRId64,
            heads, dims[1]);
    struct shape copies = SHAPE(dims[0], dims[1], heads / dims[1], dims[2], dims[3]);
    return v_reshape(v_expand(v_unsqueeze(x, 2), copies), SHAPE(dims[0], heads, dims[2], dims[3]));
}

static struct value *by_token(struct value *x, enum dtype dtype)
{
    return v_move_axis(v_cast(x, dtype), 2, 0);
}

/* Returns [batch, tokens, heads * value width], and leaves the last state in the layer. */
static struct value *attend_linearly(struct call *call, struct linear_layer *layer)
{
    enum dtype dtype = real_dtype(call->inputs[0]->dtype);
    const int64_t *dims = layer->value->shape.dims;
    struct shape keys = SHAPE(dims[0], dims[1], dims[2], layer->query->shape.dims[3]);
    struct shape shape = SHAPE(dims[0], dims[1], keys.dims[3], dims[3]);
    struct value *past = layer->state ? layer->state : v_expand(v_like(call->inputs[0], 0), shape);
    struct value *key = spread_heads(call, layer->key, dims[1]);
    struct value *inputs[LINEAR_GATES + 2] = {
        v_cast(with_shape(call, past, shape, "the state"), dtype),
        by_token(spread_heads(call, layer->query, dims[1]), dtype),
        by_token(with_shape(call, key, keys, "the key"), dtype),
        by_token(layer->value, dtype),
    };
    int count = LINEAR_GATES;
    if (layer->decay)
        inputs[count++] =
            by_token(v_expand(v_unary(OP_EXP, v_cast(layer->decay, dtype)), keys), dtype);
    keys.dims[3] = 1;
    if (layer->rate)
        inputs[count++] = by_token(v_expand(layer->rate, keys), dtype);
    struct value **outputs = recur(&(struct recurrence){.call = call,
                                                        .state_count = 1,
                                                        .sequence_count = count - 1,
                                                        .result_count = 1,
                                                        .inputs = inputs,
                                                        .unroll = UNROLLED_TOKENS,
                                                        .step = linear_step,
                                                        .context = layer});
    layer->state = v_cast(outputs[0], past->dtype);
    struct value *y =
        v_with(OP_MUL, v_move_axis(outputs[1], 0, 2), attention_scale(call, layer->query));
    return join_heads(v_cast(y, call->inputs[0]->dtype));
}

static struct value *lower_linear_attention(struct call *call)
{
    int64_t heads = attr_heads(call, "kv_num_heads");
    struct value *key = call->inputs[1];
    struct value *decay = gate_input(call, 4, RULE_GATED, "decay");
    struct value *beta = gate_input(call, 5, RULE_DELTA, "beta");
    struct linear_layer layer = {
        .state = call_input(call, 3),
        .query = split_heads(call, call->inputs[0], attr_heads(call, "q_num_heads"), "the query"),
        .value = split_heads(call, call->inputs[2], heads, "the value"),
        .decay = decay ? split_heads(call, decay, heads, "decay") : NULL,
        .rate = beta ? split_heads(call, beta, beta->shape.dims[2], "beta") : NULL,
    };
    /* The keys are as wide as the queries, and may have fewer heads than the values. */
    int64_t width = layer.query->shape.dims[3];
    layer.key = split_heads(call, key, width > 0 ? key->shape.dims[2] / width : heads, "the key");
    struct value *y = attend_linearly(call, &layer);
    call_output(call, 1, layer.state);
    return y;
}

static struct value *lower_linear_gates(struct call *call)
{
    struct value *a = call->inputs[0];
    v_expect(a, FLOATS, "the input");
    if (call_input(call, 3))
        call_output(call, 1, v_unary(OP_SIGMOID, call->inputs[3]));
    struct value *steps = softplus(scale_and_shift(v_real(a), NULL, call->inputs[1]));
    return v_cast(scale_and_shift(steps, call->inputs[2], NULL), a->dtype);
}

/* ---- GatedDeltaNet: the same, with its gates' activations and its heads in the shapes ---- */

enum {
    DELTA_OFFSETS = 3,
    DELTA_DECAY,
    DELTA_BETA,
    DELTA_STATE,
    DELTA_LOG_SPEED,
    DELTA_DECAY_BIAS,
};

/* How the first axes of its inputs make up a batch. */
struct token_axes {
    int count; /* 1 for all the tokens, or 2 for [batch, tokens]. */
    int64_t batch, tokens;
    struct packing packing; /* If the lengths differ. Then `tokens` counts them all. */
};

static struct token_axes read_token_axes(const struct call *call)
{
    const struct value *query = call->inputs[0], *state = call_input(call, DELTA_STATE);
    struct token_axes axes = {.count = query->shape.rank - (call_input(call, 1) ? 2 : 1)};
    struct value *offsets = call_input(call, DELTA_OFFSETS);
    REQUIRE(call, axes.count == 1 || (axes.count == 2 && !offsets),
            "the query cannot have shape %s", shape_text(&query->shape).text);
    REQUIRE(call,
            state ? state->shape.rank == 4 : (offsets || axes.count == 2) && call_input(call, 1),
            "initial_state must be given, as [batch, heads, value width, key width]");
    axes.tokens = query->shape.dims[axes.count - 1];
    if (offsets) {
        axes.packing = read_packing(call, offsets, axes.tokens);
        axes.batch = v_count(axes.packing.starts);
    } else if (axes.count == 2) {
        axes.batch = query->shape.dims[0];
    } else {
        axes.batch = state->shape.dims[0];
        REQUIRE(call, axes.batch > 0 && axes.tokens % axes.batch == 0,
                "%" PRId64 " tokens do not make a batch of %" PRId64, axes.tokens, axes.batch);
        axes.tokens /= axes.batch;
    }
    return axes;
}

/* As [batch, tokens, the rest]. Padding has no key and no decay, and so leaves the state alone. */
static struct value *in_rows(const struct call *call, const struct token_axes *axes,
                             struct value *x)
{
    REQUIRE(call, x && x->shape.rank > axes->count,
            "an input is missing or has too few dimensions");
    int64_t width = v_extent(x, axes->count, x->shape.rank);
    if (axes->packing.starts)
        return unpacked(axes->packing, v_reshape(x, SHAPE(axes->tokens, width)));
    return v_reshape(x, SHAPE(axes->batch, axes->tokens, width));
}

static struct value *in_heads(const struct call *call, const struct token_axes *axes,
                              struct value *x)
{
    struct value *rows = in_rows(call, axes, x);
    return split_heads(call, rows, x->shape.dims[axes->count], "an input");
}

static void find_delta_heads(const struct call *call, const struct token_axes *axes,
                             struct value **parts)
{
    if (call_input(call, 1)) {
        for (int i = 0; i < 3; i++)
            parts[i] = in_heads(call, axes, call_input(call, i));
        return;
    }
    struct value *all = in_rows(call, axes, call->inputs[0]);
    const int64_t *state = call->inputs[DELTA_STATE]->shape.dims;
    int64_t values = state[1] * state[2], keys = (all->shape.dims[2] - values) / 2;
    int64_t heads = keys / MAX(state[3], 1);
    split_projections(call, all, (const int64_t[]){keys, keys, values},
                      (const int64_t[]){heads, heads, state[1]}, parts);
}

enum decay_activation {
    DECAY_AS_GIVEN,
    DECAY_SOFTPLUS,
    DECAY_SIGMOID,
};

/* The last two each have a second name. */
static enum decay_activation read_decay_activation(const struct call *call)
{
    return (attr_choice(call, "gate_activation", "none softplus qwen sigmoid kda") + 1) / 2;
}

/* The decay's logarithm, as [token axes..., heads, 1 or key width]. */
static struct value *activated_decay(const struct call *call, const struct token_axes *axes,
                                     struct value *x)
{
    enum decay_activation activation = read_decay_activation(call);
    if (activation == DECAY_AS_GIVEN)
        return x;
    struct value *speed = call_input(call, DELTA_LOG_SPEED),
                 *bias = call_input(call, DELTA_DECAY_BIAS);
    REQUIRE(call, speed && bias, "this gate_activation needs a_log and dt_bias");
    int64_t heads = v_count(speed);
    x = v_real(x->shape.rank == axes->count + 1 ? v_unsqueeze(x, x->shape.rank) : x);
    x = v_add(x, v_reshape(bias, SHAPE(heads, v_count(bias) / MAX(heads, 1))));
    speed = v_unary(OP_EXP, v_reshape(speed, SHAPE(heads, 1)));
    if (activation == DECAY_SOFTPLUS)
        return v_mul(softplus(x), v_unary(OP_NEG, speed));
    return v_with(OP_MUL, v_unary(OP_SIGMOID, v_mul(x, speed)),
                  attr_float(call, "gate_lower_bound", -5));
}

/* The two epsilons are ONNX Runtime's. */
static struct value *unit_vectors(const struct call *call, struct value *x)
{
    double epsilon = read_decay_activation(call) == DECAY_SIGMOID ? 1e-6 : 1e-12;
    x = v_real(x);
    struct value *squares = v_with(OP_ADD, v_reduce(OP_ADD, v_mul(x, x), AXIS(3)), epsilon);
    return v_div(x, v_unary(OP_SQRT, squares));
}

static struct value *lower_gated_delta_net(struct call *call)
{
    struct token_axes axes = read_token_axes(call);
    struct value *parts[3], *state = call_input(call, DELTA_STATE);
    find_delta_heads(call, &axes, parts);
    for (int i = 0; i < 2 && attr_flag(call, "qk_l2_norm", false); i++)
        parts[i] = unit_vectors(call, parts[i]);
    const int64_t *dims = parts[2]->shape.dims;
    if (!state)
        state = v_expand(v_number(call->lowering, DTYPE_FLOAT32, 0),
                         SHAPE(dims[0], dims[1], dims[3], parts[1]->shape.dims[3]));
    struct linear_layer layer = {v_move_axis(state, 2, 3), parts[0], parts[1], parts[2]};
    struct value *decay = gate_input(call, DELTA_DECAY, RULE_GATED, "decay");
    struct value *beta = gate_input(call, DELTA_BETA, RULE_DELTA, "beta");
    if (decay)
        layer.decay = in_heads(call, &axes, activated_decay(call, &axes, decay));
    if (beta && attr_choice(call, "beta_activation", "none sigmoid"))
        beta = v_unary(OP_SIGMOID, beta);
    if (beta)
        layer.rate = in_heads(call, &axes, beta);

    struct value *y = attend_linearly(call, &layer);
    call_output(call, 1, v_move_axis(layer.state, 2, 3));
    struct shape shape = call->inputs[0]->shape;
    shape.rank = axes.count;
    shape.dims[shape.rank++] = MAX(dims[1], parts[0]->shape.dims[1]);
    shape.dims[shape.rank++] = dims[3];
    return v_reshape(axes.packing.starts ? packed(axes.packing, y) : y, shape);
}

/* ---- Causal convolution ---- */

/* How many earlier positions the convolution of x [batch, channels, length] reads. */
static int64_t kept_positions(const struct call *call, const struct value *x)
{
    const struct value *weights = call->inputs[1];
    int64_t channels = x->shape.dims[1], size = weights->shape.dims[2];
    int64_t dilation = attr_int(call, "dilation", 1);
    v_expect(x, FLOATS, "the input");
    check_sizes(call, "dilation", (struct ints){1, &dilation}, 1, 1);
    REQUIRE(call,
            x->shape.rank == 3 && channels > 0 && size > 0 &&
                shape_equal(&weights->shape, &SHAPE(channels, 1, size)),
            "expected an input [batch, channels, length] and weights [channels, 1, size], got %s "
            "and %s",
            shape_text(&x->shape).text, shape_text(&weights->shape).text);
    return (size - 1) * dilation;
}

/* Convolves x after the kept positions of `past`, which may be NULL. Gives the two as `history`. */
static struct value *convolve_causally(const struct call *call, struct value *x, struct value *past,
                                       struct value *bias, struct value **history)
{
    struct shape kept = SHAPE(x->shape.dims[0], x->shape.dims[1], kept_positions(call, x));
    *history = after_past(v_expand(past ? past : v_like(x, 0), kept), x);
    if (v_count(x) == 0)
        return x;
    struct convolution depthwise = {
        .groups = kept.dims[1], .strides = {1}, .dilations = {attr_int(call, "dilation", 1)}};
    struct value *y = v_convolve(*history, call->inputs[1], &depthwise);
    if (bias)
        y = v_add(y, per_channel(call, bias, y, "the bias"));
    return attr_choice(call, "activation", "none silu swish") ? silu(y) : y;
}

/* From [batch, length, channels...]. */
static struct value *channels_first(const struct call *call, struct value *x)
{
    REQUIRE(call, x->shape.rank >= 3, "expected [batch, length, channels...], got %s",
            shape_text(&x->shape).text);
    return v_move_axis(v_around(x, 1), 1, 2);
}

static struct value *lower_causal_conv(struct call *call)
{
    struct value *x = call->inputs[0], *past = call_input(call, 3), *history;
    struct shape shape = x->shape;
    bool last = attr_flag(call, "channels_last", false);
    if (last) {
        x = channels_first(call, x);
        past = past ? channels_first(call, past) : NULL;
    }
    struct value *y = convolve_causally(call, x, past, call_input(call, 2), &history);
    struct value *present = v_slice(history, 2, x->shape.dims[2], kept_positions(call, x), 1);
    if (last) {
        y = v_reshape(v_move_axis(y, 1, 2), shape);
        shape.dims[1] = present->shape.dims[2];
        present = v_reshape(v_move_axis(present, 1, 2), shape);
    }
    call_output(call, 1, present);
    return y;
}

static struct value *lower_packed_causal_conv(struct call *call)
{
    struct value *x = call->inputs[0], *history;
    REQUIRE(call, x->shape.rank == 2, "the input must be [tokens, channels], not %s",
            shape_text(&x->shape).text);
    struct packing packing = read_packing(call, call->inputs[2], x->shape.dims[0]);
    x = v_move_axis(unpacked(packing, x), 1, 2);
    struct value *y =
        convolve_causally(call, x, call_input(call, 4), call_input(call, 3), &history);
    struct value *kept =
        v_add(v_sub(packing.ends, packing.starts), v_iota(call->lowering, kept_positions(call, x)));
    call_output(call, 1, v_lookup(history, (struct value *[]){NULL, NULL, v_unsqueeze(kept, 1)}));
    return packed(packing, v_move_axis(y, 1, 2));
}

/* What is held to its default serves speculative decoding, or only ONNX Runtime's CUDA provider. */
const struct op state_ops[] = {
    {"CausalConvWithState", 27, 2, 4, 2, "activation", lower_causal_conv},
    {"LinearAttention", 27, 3, 6, 2, "chunk_size kv_num_heads q_num_heads scale update_rule",
     lower_linear_attention},
    {"com.microsoft.CausalConvWithState", 1, 2, 4, 2,
     "activation channels_last dilation input_channel_offset=0 input_channels=0 ndim=1 "
     "state_channels_last=-1 state_length=0 state_update_capacity=0 state_window=0",
     lower_causal_conv},
    {"com.microsoft.GatedDeltaNet", 1, 1, 9, 2,
     "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale "
     "state_update_capacity=0 update_rule",
     lower_gated_delta_net},
    {"com.microsoft.LinearAttention", 1, 3, 6, 2,
     "chunk_size kv_num_heads q_num_heads scale state_window=0 update_rule",
     lower_linear_attention},
    {"com.microsoft.LinearAttentionGate", 1, 3, 4, 2, "", lower_linear_gates},
    {"com.microsoft.VarlenCausalConvWithState", 1, 3, 5, 2,
     "activation delta_offset=0 dilation group_size=1 state_update_capacity=0",
     lower_packed_causal_conv},
    {0},
};
