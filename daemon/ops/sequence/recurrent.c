/*
 * RNN, GRU and LSTM. One matmul projects every step's input. The two directions then advance
 * together, as the first axis of each state and item: [directions, batch, width].
 */
#include <string.h>

#include "ops/common/activate.h"
#include "ops/common/recurrence.h"
#include "ops/quantized/quantize.h"

enum cell {
    CELL_RNN,
    CELL_GRU,
    CELL_LSTM,
};

enum direction {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
};

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES,
    INPUT_W_SCALE, /* In DynamicQuantizeLSTM. Its zero point follows each. */
    INPUT_R_SCALE = INPUT_W_SCALE + 2,
};

enum {
    UNROLLED_STEPS = 16,
    MOST_ACTIVATIONS = 3, /* In one direction. */
};

/* ---- Cells ---- */

struct layer {
    struct call *call;
    enum direction direction;
    int64_t directions, steps, batch, hidden;
    bool batch_first, reset_last, coupled;
    double clip; /* 0 for none. */
    struct activation activations[2][MOST_ACTIVATIONS];
    struct value *recurrent;      /* [directions, hidden, gates * hidden] */
    struct value *candidate_bias; /* The part of a GRU's bias that the reset gate scales. */
    struct value *peepholes, *lengths;
};

static struct value *direction_numbers(const struct layer *layer)
{
    return v_coordinate(layer->call->lowering, 3, 0, layer->directions);
}

static struct value *apply(const struct layer *layer, int slot, struct value *x)
{
    struct activation f = layer->activations[0][slot];
    struct activation g = layer->activations[layer->directions - 1][slot];
    if (f.kind == g.kind && f.alpha == g.alpha && f.beta == g.beta)
        return activate(f, x);
    return v_where(v_with(OP_EQUAL, direction_numbers(layer), 0), activate(f, x), activate(g, x));
}

static struct value *gate(const struct layer *layer, int slot, struct value *x)
{
    return apply(layer, slot, layer->clip > 0 ? v_clamp(x, -layer->clip, layer->clip) : x);
}

/* The columns of x that belong to `count` gates from `first` on. */
static struct value *columns(const struct layer *layer, struct value *x, int first, int count)
{
    return v_slice(x, 2, first * layer->hidden, count * layer->hidden, 1);
}

static void rnn_cell(const struct layer *layer, struct value *x, struct value **states)
{
    states[0] = gate(layer, 0, v_add(v_matmul(states[0], layer->recurrent), x));
}

static void gru_cell(const struct layer *layer, struct value *x, struct value **states)
{
    struct value *h = states[0];
    struct value *past = v_matmul(h, columns(layer, layer->recurrent, 0, 2 + layer->reset_last));
    struct value *gates = v_add(columns(layer, past, 0, 2), columns(layer, x, 0, 2));
    struct value *update = gate(layer, 0, columns(layer, gates, 0, 1));
    struct value *reset = gate(layer, 0, columns(layer, gates, 1, 1));
    if (layer->reset_last)
        past = v_mul(reset, v_add(columns(layer, past, 2, 1), layer->candidate_bias));
    else
        past = v_matmul(v_mul(reset, h), columns(layer, layer->recurrent, 2, 1));
    struct value *candidate = gate(layer, 1, v_add(past, columns(layer, x, 2, 1)));
    states[0] = v_add(v_mul(v_sub(v_like(h, 1), update), candidate), v_mul(update, h));
}

static struct value *lstm_gate(const struct layer *layer, struct value *sums, int index,
                               struct value *cell)
{
    struct value *sum = columns(layer, sums, index, 1);
    if (layer->peepholes)
        sum = v_add(sum, v_mul(columns(layer, layer->peepholes, index, 1), cell));
    return gate(layer, 0, sum);
}

static void lstm_cell(const struct layer *layer, struct value *x, struct value **states)
{
    struct value *sums = v_add(v_matmul(states[0], layer->recurrent), x);
    struct value *input = lstm_gate(layer, sums, 0, states[1]);
    struct value *forget =
        layer->coupled ? v_sub(v_like(x, 1), input) : lstm_gate(layer, sums, 2, states[1]);
    struct value *candidate = gate(layer, 1, columns(layer, sums, 3, 1));
    /* Stored, or each step's kernel would take in those of all the steps before it. */
    states[1] = v_copy(v_add(v_mul(forget, states[1]), v_mul(input, candidate)));
    states[0] = v_mul(lstm_gate(layer, sums, 1, states[1]), apply(layer, 2, states[1]));
}

static const struct cell_kind {
    int gates, states, activation_count;
    const char *activations[MOST_ACTIVATIONS];
    void (*advance)(const struct layer *layer, struct value *x, struct value **states);
} cells[] = {
    [CELL_RNN] = {1, 1, 1, {"Tanh"}, rnn_cell},
    [CELL_GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}, gru_cell},
    [CELL_LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell},
};

/* The items are the projected input and, if lengths are given, the time. */
static struct value **step(const struct recurrence *recurrence, struct value **inputs)
{
    const struct layer *layer = recurrence->context;
    int states = recurrence->state_count;
    struct value **outputs = LOWER_NEW(layer->call->lowering, struct value *, states + 1);
    memcpy(outputs, inputs, states * sizeof(struct value *));
    cells[layer->call->variant].advance(layer, inputs[states], outputs);
    outputs[states] = outputs[0];
    if (layer->lengths) {
        struct value *running = v_binary(OP_LESS, inputs[states + 1], layer->lengths);
        outputs[states] = v_where(running, outputs[0], v_like(outputs[0], 0));
        for (int i = 0; i < states; i++)
            outputs[i] = v_where(running, outputs[i], inputs[i]);
    }
    return outputs;
}

/* ---- The layer ---- */

/* Each function takes the next of a list's values, if it needs one and one is left. */
static void take_parameter(struct floats *list, bool needed, double *parameter)
{
    if (needed && list->count > 0) {
        *parameter = *list->items++;
        list->count--;
    }
}

static void read_activations(struct layer *layer)
{
    const struct call *call = layer->call;
    const struct cell_kind *cell = &cells[call->variant];
    int each = cell->activation_count, count = (int)layer->directions * each;
    const struct attribute *names = node_attribute(call->node, "activations");
    /* RNN's default list has two names, and exporters write it out for one direction too. */
    REQUIRE(call, !names || (names->kind == ATTRIBUTE_STRING && names->count >= count),
            "activations must list %d names", count);
    struct floats alphas = attr_floats(call, "activation_alpha");
    struct floats betas = attr_floats(call, "activation_beta");
    for (int i = 0; i < count; i++) {
        struct activation *f = &layer->activations[i / each][i % each];
        *f = activation_named(call, names ? names->strings[i] : cell->activations[i % each]);
        take_parameter(&alphas, f->parameters >= 1, &f->alpha);
        take_parameter(&betas, f->parameters >= 2, &f->beta);
    }
}

/* The input, or zeros if it is omitted. */
static struct value *operand(const struct call *call, int index, const char *name,
                             struct shape shape)
{
    struct value *x = call_input(call, index);
    if (!x)
        return v_expand(v_like(call->inputs[INPUT_X], 0), shape);
    REQUIRE(call, shape_equal(&x->shape, &shape), "%s must have shape %s, but has %s", name,
            shape_text(&shape).text, shape_text(&x->shape).text);
    return x;
}

static struct layer describe_layer(struct call *call)
{
    struct value *x = call->inputs[INPUT_X], *r = call->inputs[INPUT_R];
    v_expect(x, FLOATS, "X");
    REQUIRE(call, x->shape.rank == 3 && r->shape.rank == 3,
            "X and R must have 3 dimensions, but have shapes %s and %s", shape_text(&x->shape).text,
            shape_text(&r->shape).text);
    struct layer layer = {
        .call = call,
        .direction = attr_choice(call, "direction", "forward reverse bidirectional"),
        .hidden = r->shape.dims[2],
        .batch_first = attr_flag(call, "layout", false),
        .reset_last = attr_int(call, "linear_before_reset", 0) != 0,
        .coupled = attr_flag(call, "input_forget", false),
        .clip = attr_float(call, "clip", 0),
    };
    REQUIRE(call, attr_int(call, "hidden_size", layer.hidden) == layer.hidden,
            "hidden_size does not match R, which has shape %s", shape_text(&r->shape).text);
    REQUIRE_BY_SPEC(call, layer.clip > 0 || !attr_given(call, "clip"),
                    "clip must be positive, not %g", layer.clip);
    layer.directions = layer.direction == BIDIRECTIONAL ? 2 : 1;
    layer.steps = x->shape.dims[layer.batch_first];
    layer.batch = x->shape.dims[!layer.batch_first];
    read_activations(&layer);

    int64_t width = cells[call->variant].gates * layer.hidden;
    r = operand(call, INPUT_R, "R", SHAPE(layer.directions, width, layer.hidden));
    layer.recurrent = v_move_axis(r, 1, 2);
    if (call_input(call, INPUT_PEEPHOLES))
        layer.peepholes = v_unsqueeze(
            operand(call, INPUT_PEEPHOLES, "P", SHAPE(layer.directions, 3 * layer.hidden)), 1);
    if (call_input(call, INPUT_LENGTHS)) {
        struct value *lengths = operand(call, INPUT_LENGTHS, "sequence_lens", SHAPE(layer.batch));
        layer.lengths = v_unsqueeze(v_check_range(lengths, 0, layer.steps, "sequence length"), 1);
    }
    return layer;
}

/* [directions, 1, width]: all the bias that can be added to the projected input. */
static struct value *input_bias(struct layer *layer)
{
    int gates = cells[layer->call->variant].gates;
    struct shape shape = SHAPE(layer->directions, 2 * gates * layer->hidden);
    struct value *bias = v_unsqueeze(operand(layer->call, INPUT_BIAS, "B", shape), 1);
    struct value *recurrent = columns(layer, bias, gates, gates);
    if (layer->reset_last) {
        layer->candidate_bias = columns(layer, recurrent, 2, 1);
        const int64_t before[3] = {0}, after[] = {0, 0, layer->hidden};
        recurrent = v_pad(columns(layer, recurrent, 0, 2), before, after, BORDER_CONSTANT, NULL);
    }
    return v_add(columns(layer, bias, 0, gates), recurrent);
}

/* [steps, directions, batch, width] */
static struct value *project_inputs(struct layer *layer)
{
    struct value *x = v_move_axis(layer->call->inputs[INPUT_X], layer->batch_first, 0);
    int64_t features = x->shape.dims[2], width = layer->recurrent->shape.dims[2];
    struct value *w = operand(layer->call, INPUT_W, "W", SHAPE(layer->directions, width, features));
    x = v_matmul(v_reshape(x, SHAPE(layer->steps * layer->batch, features)), v_move_axis(w, 1, 2));
    x = v_add(x, input_bias(layer));
    return v_move_axis(v_reshape(x, SHAPE(layer->directions, layer->steps, layer->batch, width)), 1,
                       0);
}

/* Turns the reverse direction of [steps, directions, batch, width] round in time. */
static struct value *turn_round(const struct layer *layer, struct value *x)
{
    if (layer->direction == FORWARD)
        return x;
    struct value *time = v_coordinate(x->lowering, 4, 0, layer->steps);
    struct value *length = layer->lengths ? layer->lengths : v_like(time, (double)layer->steps);
    struct value *reverse =
        v_with(OP_EQUAL, direction_numbers(layer), (double)layer->directions - 1);
    struct value *indices[4] = {v_where(reverse, reversed_time(time, length), time)};
    return v_lookup(x, indices);
}

static struct value *first_state(const struct layer *layer, int index)
{
    struct shape shape = layer->batch_first ? SHAPE(layer->batch, layer->directions, layer->hidden)
                                            : SHAPE(layer->directions, layer->batch, layer->hidden);
    struct value *state =
        operand(layer->call, INPUT_HIDDEN + index, index ? "initial_c" : "initial_h", shape);
    return v_move_axis(state, layer->batch_first, 0);
}

static struct value *lower_layer(struct call *call)
{
    struct layer layer = describe_layer(call);
    int states = cells[call->variant].states;
    struct value *inputs[4];
    for (int i = 0; i < states; i++)
        inputs[i] = first_state(&layer, i);
    inputs[states] = turn_round(&layer, project_inputs(&layer));
    inputs[states + 1] = v_iota(call->lowering, layer.steps);
    struct value **outputs = recur(&(struct recurrence){.call = call,
                                                        .state_count = states,
                                                        .sequence_count = layer.lengths ? 2 : 1,
                                                        .result_count = 1,
                                                        .inputs = inputs,
                                                        .unroll = UNROLLED_STEPS,
                                                        .step = step,
                                                        .context = &layer});
    for (int i = 0; i < states; i++) {
        struct value *last = outputs[i];
        if (layer.lengths) /* As in ONNX Runtime, an empty sequence ends in zeros. */
            last = v_where(v_with(OP_EQUAL, layer.lengths, 0), v_like(last, 0), last);
        call_output(call, 1 + i, v_move_axis(last, 0, layer.batch_first));
    }
    struct value *y = turn_round(&layer, outputs[states]);
    return layer.batch_first ? v_move_axis(y, 2, 0) : y;
}

/* W or R as LSTM has it, from [directions, depth, gates * hidden] in bytes. */
static struct value *dequantized(const struct call *call, int index, int scale)
{
    struct value *x = call->inputs[index], *parameters[2];
    REQUIRE(call, x->shape.rank == 3, "W and R must have 3 dimensions, not %d", x->shape.rank);
    for (int i = 0; i < 2; i++) {
        struct value *given = call_input(call, scale + i);
        REQUIRE(call, given && (given->shape.rank == 1 || given->shape.rank == 2),
                "input %d must have a number for each direction, or each of its columns",
                scale + i);
        parameters[i] = v_unsqueeze(given->shape.rank == 1 ? v_unsqueeze(given, 1) : given, 1);
    }
    return v_move_axis(dequantize(x, parameters[0], parameters[1]), 1, 2);
}

/* The input and the states stay floats: rounding them to bytes would cost time and accuracy. */
static struct value *lower_quantized_lstm(struct call *call)
{
    struct value *inputs[INPUT_W_SCALE];
    for (int i = 0; i < INPUT_W_SCALE; i++)
        inputs[i] = call_input(call, i);
    inputs[INPUT_W] = dequantized(call, INPUT_W, INPUT_W_SCALE);
    inputs[INPUT_R] = dequantized(call, INPUT_R, INPUT_R_SCALE);
    struct call plain = *call;
    plain.inputs = inputs;
    plain.input_count = INPUT_W_SCALE;
    return lower_layer(&plain);
}

#define LAYER_ATTRIBUTES                                                                  \
    "activation_alpha activation_beta activations clip direction hidden_size layout>=14 " \
    "output_sequence<7"

const struct op recurrent_ops[] = {
    {"RNN", 1, 3, 6, 2, LAYER_ATTRIBUTES, lower_layer, CELL_RNN},
    {"GRU", 1, 3, 6, 2, LAYER_ATTRIBUTES " linear_before_reset", lower_layer, CELL_GRU},
    {"LSTM", 1, 3, 8, 3, LAYER_ATTRIBUTES " input_forget", lower_layer, CELL_LSTM},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, 12, 3, LAYER_ATTRIBUTES " input_forget",
     lower_quantized_lstm, CELL_LSTM},
    {0},
};
