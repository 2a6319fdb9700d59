/* The ops of sequences and of optionals. */
#include "lower/container.h"
#include "ops/common/arguments.h"
#include "ops/common/recurrence.h"
#include "ops/tensor/movement.h"

static struct value *sequence_input(const struct call *call)
{
    struct value *x = call->inputs[0];
    REQUIRE(call, v_is_sequence(x), "the input must be a sequence, not %s", v_kind_name(x));
    return x;
}

static struct value *position_input(const struct call *call, int index)
{
    if (call_input(call, index))
        v_expect(v_expect_tensor(call->inputs[index], "the position"), INTEGERS, "the position");
    return call_scalar(call, index, "the position");
}

/* Negative ones count from the end. If omitted, it is the `last` that is allowed. */
static int64_t read_position(struct call *call, int index, int64_t length, int64_t last)
{
    int64_t position =
        position_input(call, index) ? call_read_int(call, call->inputs[index]) : last;
    REQUIRE(call, position >= -length && position <= last,
            "position %" PRId64 " is outside a sequence of %" PRId64, position, length);
    return position < 0 ? position + length : position;
}

static struct value *lower_empty(struct call *call)
{
    attr_dtype(call, "dtype", DTYPE_FLOAT32);
    return v_sequence(call->lowering, NULL, 0);
}

static struct value *lower_construct(struct call *call)
{
    struct value **stacks = LOWER_NEW(call->lowering, struct value *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        REQUIRE(call, call->inputs[i], "input %d is omitted", i);
        stacks[i] = v_unsqueeze(call->inputs[i], 0);
    }
    return v_sequence(call->lowering, stacks, call->input_count);
}

static struct value *lower_length(struct call *call)
{
    return v_integer(call->lowering, DTYPE_INT64, sequence_length(sequence_input(call)));
}

static struct value *lower_at(struct call *call)
{
    struct value *sequence = sequence_input(call), *position = position_input(call, 1);
    int64_t length = sequence_length(sequence);
    /* Within one stack the device can choose, so planning need not pause for the position. */
    if (sequence->container->count == 1 && !v_known(position))
        return v_gather(sequence->container->stacks[0], 0, checked_positions(position, length), 0);
    return sequence_at(sequence, read_position(call, 1, length, length - 1));
}

static struct value *lower_insert(struct call *call)
{
    struct value *sequence = sequence_input(call);
    int64_t length = sequence_length(sequence);
    return sequence_splice(sequence, read_position(call, 2, length, length), 0,
                           v_expect_tensor(call->inputs[1], "the new item"));
}

static struct value *lower_erase(struct call *call)
{
    struct value *sequence = sequence_input(call);
    int64_t length = sequence_length(sequence);
    return sequence_splice(sequence, read_position(call, 1, length, length - 1), 1, NULL);
}

/* ---- SplitToSequence and ConcatFromSequence ---- */

/* A stack of `count` parts of `size`, which follow one another along the axis from `start`. */
static struct value *stack_parts(struct value *x, int axis, int64_t start, int64_t count,
                                 int64_t size)
{
    x = v_unsqueeze(v_slice(x, axis, start, count * size, 1), axis);
    struct shape shape = x->shape;
    shape.dims[axis] = count;
    shape.dims[axis + 1] = size;
    return v_move_axis(v_reshape(x, shape), axis, 0);
}

/* The last part may be shorter. */
static struct value *split_evenly(const struct call *call, int axis, int64_t size)
{
    REQUIRE(call, size > 0, "split must be positive, not %" PRId64, size);
    struct value *x = call->inputs[0];
    int64_t length = x->shape.dims[axis], count = length / size, rest = length % size;
    struct value *stacks[] = {stack_parts(x, axis, 0, count, MIN(size, length)),
                              stack_parts(x, axis, length - rest, rest > 0, rest)};
    return v_sequence(call->lowering, stacks, 2);
}

static struct value *split_as_listed(const struct call *call, int axis, struct ints sizes)
{
    struct value *x = call->inputs[0];
    int64_t length = x->shape.dims[axis], total = 0;
    for (int i = 0; i < sizes.count; total += sizes.items[i++])
        REQUIRE(call, sizes.items[i] >= 0 && sizes.items[i] <= length,
                "a part of %" PRId64 " does not fit a dimension of %" PRId64, sizes.items[i],
                length);
    REQUIRE(call, total == length, "split adds up to %" PRId64 ", but the dimension is %" PRId64,
            total, length);

    struct value **stacks = LOWER_NEW(call->lowering, struct value *, sizes.count);
    int count = 0;
    int64_t start = 0;
    for (int first = 0, end = 0; first < sizes.count; first = end) {
        while (end < sizes.count && sizes.items[end] == sizes.items[first])
            end++;
        stacks[count++] = stack_parts(x, axis, start, end - first, sizes.items[first]);
        start += (end - first) * sizes.items[first];
    }
    return v_sequence(call->lowering, stacks, count);
}

static struct value *lower_split(struct call *call)
{
    struct value *x = call->inputs[0], *split = call_input(call, 1);
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank);
    if (!split && !attr_flag(call, "keepdims", true))
        return v_sequence(call->lowering, (struct value *[]){v_move_axis(x, axis, 0)}, 1);
    if (!split || split->shape.rank == 0)
        return split_evenly(call, axis, split ? call_read_int(call, split) : 1);
    return split_as_listed(call, axis, call_read_ints(call, split));
}

/* Axes `axis` and `axis + 1` as one. */
static struct value *merge_axes(struct value *x, int axis)
{
    struct shape shape = x->shape;
    shape.dims[axis + 1] *= shape.dims[axis];
    shape.dims[axis] = 1;
    return v_squeeze(v_reshape(x, shape), AXIS(axis));
}

static struct value *lower_concat(struct call *call)
{
    const struct container *list = sequence_input(call)->container;
    REQUIRE(call, list->count > 0, "the sequence is empty");
    attr_required(call, "axis");
    bool new_axis = attr_flag(call, "new_axis", false);
    int rank = list->stacks[0]->shape.rank - 1;
    int64_t asked = attr_int(call, "axis", 0);
    REQUIRE(call, asked >= -rank - new_axis && asked < rank + new_axis,
            "axis %" PRId64 " is out of range for rank %d", asked, rank + new_axis);
    int axis = call_axis(call, asked, rank + new_axis);

    struct value **parts = LOWER_NEW(call->lowering, struct value *, list->count);
    for (int i = 0; i < list->count; i++) {
        REQUIRE(call, list->stacks[i]->shape.rank - 1 == rank,
                "tensors of ranks %d and %d cannot be joined", rank,
                list->stacks[i]->shape.rank - 1);
        parts[i] = v_move_axis(list->stacks[i], 0, axis);
        if (!new_axis)
            parts[i] = merge_axes(parts[i], axis);
    }
    return concatenate(call, parts, list->count, axis);
}

/* ---- SequenceMap ---- */

/* Item `turn` of each sequence among the inputs, and each tensor itself. */
static struct value **map_arguments(const struct call *call, int64_t turn, int64_t length)
{
    struct value **arguments = LOWER_NEW(call->lowering, struct value *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        struct value *x = call->inputs[i];
        REQUIRE(call, x, "input %d is omitted", i);
        REQUIRE(call, !v_is_sequence(x) || sequence_length(x) == length,
                "the sequences must be equally long, but have %" PRId64 " and %" PRId64 " items",
                length, sequence_length(x));
        arguments[i] = v_is_sequence(x) ? sequence_at(x, turn) : x;
    }
    return arguments;
}

/* A loop that carries the results. Their length is its counter. */
static struct value *lower_map(struct call *call)
{
    attr_required(call, "body");
    const struct block *body = attr_block(call, "body");
    int count = MAX(call->output_count, 1);
    REQUIRE(call, body->input_count == call->input_count && body->output_count >= count,
            "its graph must take %d inputs and give %d outputs, but has %d and %d",
            call->input_count, count, body->input_count, body->output_count);
    int64_t length = sequence_length(sequence_input(call));
    if (length > MAX_TURNS)
        lower_fail(call->lowering, STATUS_TOO_LARGE,
                   "a sequence of %" PRId64 " items is past the limit of %d", length, MAX_TURNS);

    struct value **carried = call_resumed(call).carried;
    int64_t turn = carried ? sequence_length(carried[0]) : 0;
    struct value **items =
        length > 0 ? call_block(call, body, map_arguments(call, turn, length)) : NULL;
    struct value **results = LOWER_NEW(call->lowering, struct value *, count);
    for (int i = 0; i < count; i++) {
        results[i] = carried ? carried[i] : v_sequence(call->lowering, NULL, 0);
        if (items)
            results[i] = sequence_splice(results[i], turn, 0,
                                         v_expect_tensor(items[i], "what its graph gives"));
        call_output(call, i, results[i]);
    }
    if (turn + 1 < length)
        call_repeat(call, results, count, v_integer(call->lowering, DTYPE_INT32, 0));
    return results[0];
}

/* ---- Optionals ---- */

static struct value *lower_optional(struct call *call)
{
    return call_input(call, 0) ? call->inputs[0] : v_nothing(call->lowering);
}

static struct value *lower_has_element(struct call *call)
{
    const struct value *x = call_input(call, 0);
    return v_integer(call->lowering, DTYPE_BOOL, x && !v_is_nothing(x));
}

static struct value *lower_get_element(struct call *call)
{
    REQUIRE(call, !v_is_nothing(call->inputs[0]), "the optional is empty");
    return call->inputs[0];
}

const struct op container_ops[] = {
    {"SequenceEmpty", 11, 0, 0, 1, "dtype", lower_empty},
    {"SequenceConstruct", 11, 1, MANY, 1, "", lower_construct},
    {"SplitToSequence", 11, 1, 2, 1, "axis keepdims", lower_split},
    {"SequenceLength", 11, 1, 1, 1, "", lower_length, .takes_containers = true},
    {"SequenceAt", 11, 2, 2, 1, "", lower_at, .takes_containers = true},
    {"SequenceInsert", 11, 2, 3, 1, "", lower_insert, .takes_containers = true},
    {"SequenceErase", 11, 1, 2, 1, "", lower_erase, .takes_containers = true},
    {"ConcatFromSequence", 11, 1, 1, 1, "axis new_axis", lower_concat, .takes_containers = true},
    {"SequenceMap", 17, 1, MANY, MANY, "body", lower_map, .takes_containers = true},
    {"Optional", 15, 0, 1, 1, "type", lower_optional, .takes_containers = true},
    {"OptionalHasElement", 15, 0, 1, 1, "", lower_has_element, .takes_containers = true},
    {"OptionalGetElement", 15, 1, 1, 1, "", lower_get_element, .takes_containers = true},
    {0},
};
