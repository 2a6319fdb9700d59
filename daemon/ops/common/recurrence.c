#include "ops/common/recurrence.h"

#include <string.h>

static struct shape with_length(const struct value *stack, int64_t length)
{
    struct shape shape = stack->shape;
    shape.dims[0] = length;
    return shape;
}

struct value *empty_stack(struct value *item, int64_t count)
{
    return v_copy(v_expand(v_like(item, 0), with_length(v_unsqueeze(item, 0), count)));
}

void stack_put(struct value *stack, struct value *start, struct value *items)
{
    struct lowering *lowering = stack->lowering;
    int64_t count = items->shape.dims[0];
    struct shape expected = with_length(stack, count);
    if (items->dtype != stack->dtype || !shape_equal(&items->shape, &expected))
        lower_fail(lowering, STATUS_INVALID_ARGUMENT,
                   "a scan output changes between turns, from %s %s to %s %s",
                   dtype_name(stack->dtype), shape_text(&expected).text, dtype_name(items->dtype),
                   shape_text(&items->shape).text);
    struct value *places = v_add(v_coordinate(lowering, expected.rank, 0, count), start);
    v_scatter_into(stack, 0, places, items);
}

struct value *reversed_time(struct value *time, struct value *length)
{
    struct value *mirrored = v_sub(v_with(OP_SUB, length, 1), time);
    return v_where(v_binary(OP_LESS, time, length), mirrored, time);
}

static struct value **copy_list(struct lowering *lowering, struct value **values, int count,
                                int room)
{
    struct value **copy = LOWER_NEW(lowering, struct value *, room);
    memcpy(copy, values, count * sizeof(struct value *));
    return copy;
}

/* Takes every step of `inputs` in this segment. There is at least one. */
static struct value **unroll(const struct recurrence *r, struct value **inputs)
{
    struct lowering *lowering = r->call->lowering;
    int states = r->state_count, steps = (int)inputs[states]->shape.dims[0];
    struct value **results = LOWER_NEW(lowering, struct value *, (size_t)r->result_count * steps);
    struct value **latest = inputs;
    for (int t = 0; t < steps; t++) {
        struct value **items = copy_list(lowering, latest, states, states + r->sequence_count);
        for (int i = states; i < states + r->sequence_count; i++)
            items[i] = v_select(inputs[i], 0, t);
        latest = r->step(r, items);
        for (int i = 0; i < r->result_count; i++)
            results[i * steps + t] = v_unsqueeze(latest[states + i], 0);
    }
    struct value **outputs = copy_list(lowering, latest, states, states + r->result_count);
    for (int i = 0; i < r->result_count; i++)
        outputs[states + i] = v_concat(results + (ptrdiff_t)i * steps, steps, 0);
    return outputs;
}

/* One step over zeros, which never runs, shows the results' dtypes and shapes. */
static struct value **take_no_steps(const struct recurrence *r)
{
    int states = r->state_count, count = states + r->sequence_count;
    struct value **inputs = copy_list(r->call->lowering, r->inputs, count, count);
    for (int i = states; i < count; i++)
        inputs[i] = v_copy(v_expand(v_like(inputs[i], 0), with_length(inputs[i], 1)));
    struct value **outputs = unroll(r, inputs);
    memcpy(outputs, inputs, states * sizeof(struct value *));
    for (int i = states; i < states + r->result_count; i++)
        outputs[i] = v_slice(outputs[i], 0, 0, 0, 1);
    return outputs;
}

/* Carries the time, the states, the sequences and the stacks. The signal counts the next steps. */
static struct value **replay(const struct recurrence *r, int64_t length)
{
    struct lowering *lowering = r->call->lowering;
    int states = r->state_count, count = states + r->sequence_count;
    int carried_count = 1 + count + r->result_count;
    struct resumed resumed = call_resumed(r->call);
    struct value **carried = LOWER_NEW(lowering, struct value *, carried_count);
    struct value **inputs = carried + 1, **stacks = inputs + count;
    if (resumed.carried) {
        memcpy(carried, resumed.carried, carried_count * sizeof(struct value *));
    } else {
        carried[0] = v_integer(lowering, DTYPE_INT32, 0);
        memcpy(inputs, r->inputs, count * sizeof(struct value *));
    }
    int64_t steps = resumed.carried ? resumed.signal : r->unroll;
    if (steps == 0) {
        memmove(inputs + states, stacks, r->result_count * sizeof(struct value *));
        return inputs;
    }

    struct value **part = copy_list(lowering, inputs, states, count);
    for (int i = states; i < count; i++)
        part[i] = v_gather(inputs[i], 0, v_add(v_iota(lowering, steps), carried[0]), 0);
    struct value **outputs = unroll(r, part);
    memcpy(inputs, outputs, states * sizeof(struct value *));
    for (int i = 0; i < r->result_count; i++) {
        if (!stacks[i])
            stacks[i] = empty_stack(v_select(outputs[states + i], 0, 0), length);
        stack_put(stacks[i], carried[0], outputs[states + i]);
    }
    carried[0] = v_with(OP_ADD, carried[0], (double)steps);
    struct value *left = v_sub(v_integer(lowering, DTYPE_INT32, length), carried[0]);
    call_repeat(r->call, carried, carried_count, v_with(OP_MIN, left, r->unroll));
}

struct value **recur(const struct recurrence *recurrence)
{
    struct value **sequences = recurrence->inputs + recurrence->state_count;
    int64_t length = sequences[0]->shape.dims[0];
    for (int i = 1; i < recurrence->sequence_count; i++)
        REQUIRE(recurrence->call, sequences[i]->shape.dims[0] == length,
                "the sequences must be equally long, but have %" PRId64 " and %" PRId64 " steps",
                length, sequences[i]->shape.dims[0]);
    if (length > MAX_TURNS)
        lower_fail(recurrence->call->lowering, STATUS_TOO_LARGE,
                   "a sequence of %" PRId64 " steps is past the limit of %d", length, MAX_TURNS);
    if (length == 0)
        return take_no_steps(recurrence);
    if (length <= recurrence->unroll)
        return unroll(recurrence, recurrence->inputs);
    return replay(recurrence, length);
}
