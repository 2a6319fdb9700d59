/* Control flow: If, Loop and Scan. */
#include <string.h>

#include "lower/container.h"
#include "ops/common/arguments.h"
#include "ops/common/recurrence.h"

static const struct block *required_block(const struct call *call, const char *name)
{
    attr_required(call, name);
    return attr_block(call, name);
}

/* The block must take `inputs` values, and give `extra` more than the node has outputs. */
static void check_block(const struct call *call, const struct block *block, int inputs, int extra)
{
    REQUIRE(call, block->input_count == inputs, "its graph must take %d inputs, but takes %d",
            inputs, block->input_count);
    REQUIRE(call, block->output_count >= call->output_count + extra,
            "its graph must give %d outputs, but gives %d", call->output_count + extra,
            block->output_count);
}

/* The node's inputs from `first` on, none of which may be omitted. */
static struct value **inputs_from(const struct call *call, int first)
{
    struct value **inputs = LOWER_NEW(call->lowering, struct value *, call->input_count + 1);
    for (int i = first; i < call->input_count; i++) {
        REQUIRE(call, call->inputs[i], "input %d is missing", i);
        inputs[i - first] = call->inputs[i];
    }
    return inputs;
}

static struct value *give_outputs(struct call *call, struct value **outputs)
{
    for (int i = 1; i < call->output_count; i++)
        call_output(call, i, outputs[i]);
    return outputs[0];
}

static struct value *as_scalar(const struct call *call, struct value *x, enum dtype_set set,
                               const char *what)
{
    v_expect(v_expect_tensor(x, what), set, what);
    REQUIRE(call, v_count(x) == 1, "%s must have one element, but has shape %s", what,
            shape_text(&x->shape).text);
    return v_reshape(x, SCALAR_SHAPE);
}

static struct value *lower_if(struct call *call)
{
    bool taken = call_read_int(call, as_scalar(call, call->inputs[0], BOOLS, "the condition"));
    const struct block *branch = required_block(call, taken ? "then_branch" : "else_branch");
    check_block(call, branch, 0, 0);
    return give_outputs(call, call_block(call, branch, NULL));
}

/* ---- Loop ---- */

/* What a loop carries. It is also what its body takes, followed by the scan outputs' stacks. */
enum {
    LOOP_TURN,
    LOOP_CONDITION,
    LOOP_STATES,
};

/* How a turn ends. After the last, the signal is instead the negated number of turns. */
enum {
    SIGNAL_AGAIN = 1,
    SIGNAL_FULL, /* Again, but the stacks must grow first. */
    SIGNAL_ENDLESS,
};

enum {
    FIRST_STACK_SIZE = 8
};

struct loop {
    struct call *call;
    const struct block *body;
    int state_count, stack_count;
    struct value **carried, **stacks;
};

/* Ends the segment. The device decides whether another turn follows. */
static noreturn void end_turn(const struct loop *loop)
{
    struct call *call = loop->call;
    struct value *turn = v_index(loop->carried[LOOP_TURN]);
    struct value *goes_on = as_scalar(call, loop->carried[LOOP_CONDITION], BOOLS, "the condition");
    if (call_input(call, 0)) {
        struct value *most = as_scalar(call, call->inputs[0], INTEGERS, "the trip count");
        goes_on = v_binary(OP_AND, goes_on, v_binary(OP_LESS, turn, v_index(most)));
    }
    int count = LOOP_STATES + loop->state_count;
    struct value *signal = v_like(turn, SIGNAL_AGAIN);
    if (loop->stack_count > 0 && loop->stacks[0]) {
        count += loop->stack_count;
        struct value *full = v_with(OP_EQUAL, turn, (double)loop->stacks[0]->shape.dims[0]);
        signal = v_where(full, v_like(turn, SIGNAL_FULL), signal);
    }
    signal = v_where(v_with(OP_EQUAL, turn, MAX_TURNS), v_like(turn, SIGNAL_ENDLESS), signal);
    call_repeat(call, loop->carried, count, v_where(goes_on, signal, v_unary(OP_NEG, turn)));
}

static noreturn void begin_loop(const struct loop *loop)
{
    struct call *call = loop->call;
    struct value *condition = call_input(call, 1);
    loop->carried[LOOP_TURN] = v_integer(call->lowering, DTYPE_INT64, 0);
    loop->carried[LOOP_CONDITION] =
        condition ? condition : v_integer(call->lowering, DTYPE_BOOL, 1);
    memcpy(loop->carried + LOOP_STATES, inputs_from(call, 2),
           loop->state_count * sizeof(struct value *));
    end_turn(loop);
}

static struct value *doubled(struct value *stack)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {stack->shape.dims[0]};
    return v_copy(v_pad(stack, before, after, BORDER_CONSTANT, NULL));
}

static noreturn void take_turn(const struct loop *loop, bool grow)
{
    struct value **outputs = call_block(loop->call, loop->body, loop->carried);
    struct value *turn = loop->carried[LOOP_TURN];
    for (int i = 0; i < loop->stack_count; i++) {
        struct value *item = v_expect_tensor(outputs[1 + loop->state_count + i], "a scan output");
        if (!loop->stacks[i])
            loop->stacks[i] = empty_stack(item, FIRST_STACK_SIZE);
        else if (grow)
            loop->stacks[i] = doubled(loop->stacks[i]);
        stack_put(loop->stacks[i], v_index(turn), v_unsqueeze(item, 0));
    }
    loop->carried[LOOP_TURN] = v_with(OP_ADD, turn, 1);
    memcpy(loop->carried + LOOP_CONDITION, outputs,
           (1 + loop->state_count) * sizeof(struct value *));
    end_turn(loop);
}

/* Stands for an output of the body that was never computed. Its free dimensions are empty. */
static struct value *as_declared(const struct call *call, const struct declaration *declared)
{
    struct shape shape = declared->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = MAX(shape.dims[axis], 0);
    return v_expand(v_integer(call->lowering, declared->dtype, 0), call_checked_shape(call, shape));
}

/* For a loop of no turns. What its body does not declare, lowering an unused turn shows. */
static void make_empty_stacks(const struct loop *loop)
{
    struct value **outputs = NULL;
    for (int i = 0; i < loop->stack_count; i++) {
        int index = 1 + loop->state_count + i;
        const struct declaration *declared = &loop->body->results[index];
        if (!declared->has_shape && !outputs)
            outputs = call_block(loop->call, loop->body, loop->carried);
        loop->stacks[i] =
            empty_stack(declared->has_shape ? as_declared(loop->call, declared)
                                            : v_expect_tensor(outputs[index], "a scan output"),
                        0);
    }
}

static struct value *end_loop(const struct loop *loop, int64_t turns)
{
    if (turns == 0)
        make_empty_stacks(loop);
    for (int i = 0; i < loop->stack_count; i++)
        loop->stacks[i] = v_slice(loop->stacks[i], 0, 0, turns, 1);
    return give_outputs(loop->call, loop->carried + LOOP_STATES);
}

static struct value *lower_loop(struct call *call)
{
    struct loop loop = {call, required_block(call, "body"), MAX(call->input_count - 2, 0)};
    check_block(call, loop.body, LOOP_STATES + loop.state_count, 1);
    REQUIRE(call, loop.body->output_count > loop.state_count,
            "its graph must give a condition and %d carried values, but has %d outputs",
            loop.state_count, loop.body->output_count);
    loop.stack_count = MAX(call->output_count - loop.state_count, 0);
    loop.carried = LOWER_NEW(call->lowering, struct value *,
                             LOOP_STATES + loop.state_count + loop.stack_count);
    loop.stacks = loop.carried + LOOP_STATES + loop.state_count;

    struct resumed resumed = call_resumed(call);
    if (!resumed.carried)
        begin_loop(&loop);
    memcpy(loop.carried, resumed.carried, resumed.count * sizeof(struct value *));
    if (resumed.signal == SIGNAL_ENDLESS)
        lower_fail(call->lowering, STATUS_TOO_LARGE, "it is still running at the limit of %d turns",
                   MAX_TURNS);
    if (resumed.signal > 0)
        take_turn(&loop, resumed.signal == SIGNAL_FULL);
    return end_loop(&loop, -resumed.signal);
}

/* ---- Scan ---- */

/* Item `index` of a list with one for each of `count` values, which are all 0 if it is missing. */
static int64_t setting(const struct call *call, const char *name, int index, int count)
{
    struct ints list = attr_ints(call, name);
    REQUIRE(call, list.count == 0 || list.count == count, "%s must have %d items, but has %d", name,
            count, list.count);
    return list.count > 0 ? list.items[index] : 0;
}

static bool runs_backwards(const struct call *call, const char *name, int index, int count)
{
    int64_t direction = setting(call, name, index, count);
    REQUIRE(call, direction == 0 || direction == 1, "%s must hold 0 or 1, not %" PRId64, name,
            direction);
    return direction;
}

/* The Scan whose states and sequences begin at input `first`. */
static struct recurrence describe_scan(struct call *call, int first)
{
    const struct block *body = required_block(call, "body");
    int count = call->input_count - first;
    attr_required(call, "num_scan_inputs");
    int64_t sequences = attr_int(call, "num_scan_inputs", 0);
    REQUIRE(call, sequences >= 1 && sequences <= count,
            "num_scan_inputs must be from 1 to %d, not %" PRId64, count, sequences);
    int states = count - (int)sequences;
    check_block(call, body, count, 0);
    REQUIRE(call, body->output_count >= states, "its graph must give %d states, but has %d outputs",
            states, body->output_count);
    return (struct recurrence){.call = call,
                               .state_count = states,
                               .sequence_count = (int)sequences,
                               .result_count = body->output_count - states,
                               .inputs = inputs_from(call, first),
                               .unroll = 1, /* A call lowers one block at most. */
                               .context = body};
}

static struct value **scan_step(const struct recurrence *scan, struct value **inputs)
{
    return call_block(scan->call, scan->context, inputs);
}

static struct value *scan_along_axes(struct call *call)
{
    struct recurrence scan = describe_scan(call, 0);
    scan.step = scan_step;
    struct value **sequences = scan.inputs + scan.state_count;
    for (int i = 0; i < scan.sequence_count; i++) {
        int64_t axis = setting(call, "scan_input_axes", i, scan.sequence_count);
        sequences[i] =
            v_move_axis(sequences[i], call_axis(call, axis, sequences[i]->shape.rank), 0);
        if (runs_backwards(call, "scan_input_directions", i, scan.sequence_count))
            sequences[i] = v_flip(sequences[i], 0);
    }
    struct value **outputs = recur(&scan), **results = outputs + scan.state_count;
    for (int i = 0; i < scan.result_count; i++) {
        if (runs_backwards(call, "scan_output_directions", i, scan.result_count))
            results[i] = v_flip(results[i], 0);
        int64_t axis = setting(call, "scan_output_axes", i, scan.result_count);
        results[i] = v_move_axis(results[i], 0, call_axis(call, axis, results[i]->shape.rank));
    }
    return give_outputs(call, outputs);
}

/* ---- Scan at opset 8, which has a batch axis. Its rows are walked one after the other. ---- */

/* The last item says which row of the states this step belongs to, or is -1 for padding. */
static struct value **batch_step(const struct recurrence *scan, struct value **inputs)
{
    struct lowering *lowering = scan->call->lowering;
    int states = scan->state_count, count = states + scan->sequence_count - 1;
    struct value *row = inputs[count];
    struct value **arguments = LOWER_NEW(lowering, struct value *, count);
    for (int i = 0; i < count; i++)
        arguments[i] = i < states ? v_gather(inputs[i], 0, row, 0) : inputs[i];
    struct value **given = scan_step(scan, arguments);

    struct value **outputs = LOWER_NEW(lowering, struct value *, states + scan->result_count);
    for (int i = 0; i < states; i++) {
        struct shape shape = inputs[i]->shape;
        struct value *rows = v_coordinate(lowering, shape.rank, 0, shape.dims[0]);
        outputs[i] = v_where(v_binary(OP_EQUAL, rows, row), v_expand(given[i], shape), inputs[i]);
    }
    for (int i = states; i < states + scan->result_count; i++)
        outputs[i] = v_where(v_with(OP_LESS, row, 0), v_like(given[i], 0), given[i]);
    return outputs;
}

/* Replaces the first `count` axes of x by `leading`. */
static struct value *regroup(const struct call *call, struct value *x, int count,
                             struct shape leading)
{
    if (leading.rank + x->shape.rank - count > MAX_RANK)
        UNSUPPORTED(call, "a result would have more than %d dimensions", MAX_RANK);
    for (int axis = count; axis < x->shape.rank; axis++)
        leading.dims[leading.rank++] = x->shape.dims[axis];
    return v_reshape(x, leading);
}

static struct value *scan_batch(struct call *call)
{
    struct recurrence scan = describe_scan(call, 1);
    struct value **sequences = scan.inputs + scan.state_count;
    struct shape first = sequences[0]->shape;
    for (int i = 0; i < scan.state_count + scan.sequence_count; i++) {
        struct shape shape = scan.inputs[i]->shape;
        int shared = i < scan.state_count ? 1 : 2;
        REQUIRE(call,
                first.rank >= 2 && shape.rank >= shared &&
                    memcmp(shape.dims, first.dims, shared * sizeof(int64_t)) == 0,
                "the inputs must share their batch and sequence axes, but have shapes %s and %s",
                shape_text(&first).text, shape_text(&shape).text);
    }
    int64_t batch = first.dims[0], steps = first.dims[1];
    struct value *lengths = call_input(call, 0)
                                ? v_check_range(call->inputs[0], 0, steps, "the sequence length")
                                : v_integer(call->lowering, DTYPE_INT32, steps);
    lengths = v_unsqueeze(v_expand(lengths, SHAPE(batch)), 1);
    struct value *time = v_coordinate(call->lowering, 2, 1, steps);
    for (int i = 0; i < scan.sequence_count; i++) {
        if (runs_backwards(call, "directions", i, scan.sequence_count))
            sequences[i] = v_gather(sequences[i], 1, reversed_time(time, lengths), 1);
        sequences[i] = regroup(call, sequences[i], 2, SHAPE(batch * steps));
    }
    struct value *rows = v_coordinate(call->lowering, 2, 0, batch);
    sequences[scan.sequence_count++] =
        v_flatten(v_where(v_binary(OP_LESS, time, lengths), rows, v_like(rows, -1)));
    scan.step = batch_step;

    struct value **outputs = recur(&scan);
    for (int i = scan.state_count; i < scan.state_count + scan.result_count; i++)
        outputs[i] = regroup(call, outputs[i], 1, SHAPE(batch, steps));
    return give_outputs(call, outputs);
}

static struct value *lower_scan(struct call *call)
{
    return call->opset < 9 ? scan_batch(call) : scan_along_axes(call);
}

const struct op control_ops[] = {
    {"If", 1, 1, 1, MANY, "then_branch else_branch", lower_if, .takes_containers = true},
    {"Loop", 1, 0, MANY, MANY, "body", lower_loop, .takes_containers = true},
    {"Scan", 8, 0, MANY, MANY,
     "body num_scan_inputs directions<9 scan_input_axes>=9 scan_input_directions>=9 "
     "scan_output_axes>=9 scan_output_directions>=9",
     lower_scan},
    {0},
};
