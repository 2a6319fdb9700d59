/* Ops that cut tensors up, join, repeat and pad them. */
#include "ops/tensor/movement.h"

#include "ops/common/arguments.h"
#include "proto/util/size.h"

static void expect_length(const struct call *call, struct ints list, int length, const char *what)
{
    REQUIRE(call, list.count == length, "%s must have %d values, not %d", what, length, list.count);
}

/* Small enough for sums and products that cannot overflow. */
static int64_t bounded(const struct call *call, int64_t number, int64_t low, const char *what)
{
    REQUIRE(call, number >= low && number <= MAX_ELEMENTS,
            "%s %" PRId64 " is outside [%" PRId64 ", %" PRId64 "]", what, number, low,
            MAX_ELEMENTS);
    return number;
}

struct value *concatenate(const struct call *call, struct value *const *parts, int count, int axis)
{
    const struct value *model = parts[0];
    for (int i = 1; i < count && v_count(model) == 0; i++)
        if (v_count(parts[i]) > 0 && parts[i]->shape.rank == model->shape.rank)
            model = parts[i];
    struct value **fitted = LOWER_NEW(call->lowering, struct value *, count);
    for (int i = 0; i < count; i++) {
        fitted[i] = parts[i];
        if (v_count(parts[i]) > 0 || parts[i]->shape.rank != model->shape.rank)
            continue;
        struct shape shape = model->shape;
        shape.dims[axis] = parts[i]->shape.dims[axis];
        /* ONNX Runtime would leave that stretch of the result unwritten. */
        REQUIRE_BY_SPEC(call, shape_count(&shape) == 0, "%s has no elements to fill %s with",
                        shape_text(&parts[i]->shape).text, shape_text(&shape).text);
        fitted[i] = v_reshape(parts[i], shape);
    }
    return v_concat(fitted, count, axis);
}

static struct value *concat(struct call *call)
{
    attr_required(call, "axis");
    for (int i = 0; i < call->input_count; i++)
        REQUIRE(call, call->inputs[i], "input %d is omitted", i);
    int axis = call_axis(call, attr_int(call, "axis", 0), call->inputs[0]->shape.rank);
    return concatenate(call, call->inputs, call->input_count, axis);
}

/* From opset 18, the last parts may be shorter. */
static struct ints equal_parts(const struct call *call, int64_t size)
{
    int count = call->output_count;
    REQUIRE(call, call->opset >= 18 || size % count == 0,
            "%d outputs do not divide a dimension of %" PRId64, count, size);
    int64_t *parts = LOWER_NEW(call->lowering, int64_t, count);
    int64_t part = divide_up(size, count);
    for (int i = 0; i < count; i++)
        parts[i] = MIN(part, MAX(size - i * part, 0));
    return (struct ints){count, parts};
}

static struct value *split(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank);
    int64_t size = x->shape.dims[axis];
    int64_t declared = attr_int(call, "num_outputs", call->output_count);
    REQUIRE(call, declared == call->output_count,
            "the attribute num_outputs is %" PRId64 ", but %d outputs are asked for", declared,
            call->output_count);
    struct ints parts = call_list(call, "split", 1);
    if (parts.count == 0)
        parts = equal_parts(call, size);
    expect_length(call, parts, call->output_count, "split");

    int64_t end = 0;
    for (int i = 0; i < parts.count; i++)
        end += bounded(call, parts.items[i], 0, "the size");
    REQUIRE(call, end == size, "split adds up to %" PRId64 ", but the dimension is %" PRId64, end,
            size);
    for (int i = parts.count - 1; i > 0; i--) {
        end -= parts.items[i];
        call_output(call, i, v_slice(x, axis, end, parts.items[i], 1));
    }
    return v_slice(x, axis, 0, end, 1);
}

static int64_t slice_bound(int64_t bound, int64_t size, int64_t low, int64_t high)
{
    return MIN(MAX(bound < 0 ? bound + size : bound, low), high);
}

static struct value *slice_axis(struct value *x, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t size = x->shape.dims[axis];
    int64_t last = step > 0 ? size : size - 1;
    /* Exporters write these for "to the end", and ONNX Runtime reads them so in both directions. */
    if (step < 0 && (end == INT64_MAX || end == INT32_MAX))
        end = INT64_MIN;
    start = slice_bound(start, size, 0, last);
    end = slice_bound(end, size, step > 0 ? 0 : -1, last);
    int64_t distance = step > 0 ? end - start : start - end;
    if (distance <= 0)
        return v_slice(x, axis, 0, 0, 1);
    step = MIN(MAX(step, -distance), distance);
    return v_slice(x, axis, start, divide_up(distance, imaxabs(step)), step);
}

static struct value *slice(struct call *call)
{
    struct value *x = call->inputs[0];
    REQUIRE(call, call_input(call, 1) || attr_given(call, "starts"), "starts is missing");
    struct ints starts = call_list(call, "starts", 1);
    struct ints ends = call_list(call, "ends", 2);
    struct ints listed = call_list(call, "axes", 3);
    struct ints steps = call_read_ints(call, call_input(call, 4));
    struct axes axes = call_axes_or_first(call, listed, x->shape.rank, starts.count);
    expect_length(call, starts, axes.count, "starts");
    expect_length(call, ends, axes.count, "ends");
    if (steps.count > 0)
        expect_length(call, steps, axes.count, "steps");
    for (int i = 0; i < axes.count; i++) {
        int64_t step = steps.count > 0 ? steps.items[i] : 1;
        REQUIRE(call, step != 0, "the step along axis %d is 0", axes.items[i]);
        x = slice_axis(x, axes.items[i], starts.items[i], ends.items[i], step);
    }
    return x;
}

static struct value *repeat_axis(struct value *x, int axis, int64_t times)
{
    struct shape shape = x->shape;
    shape.dims[axis] *= times;
    if (x->shape.dims[axis] == 1 || times == 1)
        return v_expand(x, shape);
    int64_t outer = v_extent(x, 0, axis), inner = v_extent(x, axis, shape.rank);
    x = v_expand(v_reshape(x, SHAPE(outer, 1, inner)), SHAPE(outer, times, inner));
    return v_reshape(x, shape);
}

static struct value *tile(struct call *call)
{
    struct value *x = call->inputs[0];
    struct ints repeats = call_read_ints(call, call->inputs[1]);
    expect_length(call, repeats, x->shape.rank, "repeats");
    struct shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] > 0 || repeats.items[axis] < 0)
            shape.dims[axis] *= bounded(call, repeats.items[axis], 0, "the repeat count");
    shape = call_checked_shape(call, shape);
    if (shape_count(&shape) == 0)
        return v_expand(v_like(x, 0), shape);
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        x = repeat_axis(x, axis, repeats.items[axis]);
    return x;
}

/* A crop at one end that takes the whole axis goes on into the padding of the other. */
static void crop_into_padding(int64_t size, int64_t *before, int64_t *after)
{
    int64_t length = *before + size + *after;
    if (MIN(*before, *after) < -size && length >= 0) {
        *before = -size;
        *after = length;
    }
}

static struct value *pad(struct call *call)
{
    static const enum border borders[] = {BORDER_CONSTANT, BORDER_REFLECT, BORDER_EDGE,
                                          BORDER_WRAP};
    enum border border = borders[attr_choice(call, "mode", "constant reflect edge wrap")];
    struct value *x = call->inputs[0];
    int rank = x->shape.rank;
    struct ints pads = call_list(call, "pads", 1);
    struct ints axes = call_read_ints(call, call_input(call, 3));
    int count = axes.count > 0 || (call_input(call, 3) && pads.count == 0) ? axes.count : rank;
    expect_length(call, pads, 2 * count, "pads");

    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) { /* Of an axis that is given twice, the last pads count. */
        int axis = axes.count > 0 ? call_axis(call, axes.items[i], rank) : i;
        before[axis] = bounded(call, pads.items[i], -MAX_ELEMENTS, "the pad");
        after[axis] = bounded(call, pads.items[count + i], -MAX_ELEMENTS, "the pad");
    }
    for (int axis = 0; border == BORDER_CONSTANT && axis < rank; axis++)
        crop_into_padding(x->shape.dims[axis], &before[axis], &after[axis]);
    struct value *fill = attr_given(call, "value") ? v_like(x, attr_float(call, "value", 0))
                                                   : call_scalar(call, 2, "constant_value");
    return v_pad(x, before, after, border, fill);
}

static struct value *center_crop_pad(struct call *call)
{
    struct value *x = call->inputs[0];
    int rank = x->shape.rank;
    struct ints sizes = call_read_ints(call, call->inputs[1]);
    struct axes axes = call_axes_or_first(call, attr_ints(call, "axes"), rank, rank);
    expect_length(call, sizes, axes.count, "shape");

    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        int64_t growth = bounded(call, sizes.items[i], 0, "the size") - x->shape.dims[axis];
        before[axis] = growth / 2;
        after[axis] = growth - before[axis];
    }
    return v_pad(x, before, after, BORDER_CONSTANT, NULL);
}

static struct value *reverse_sequence(struct call *call)
{
    struct value *x = call->inputs[0], *lengths = call->inputs[1];
    call_expect_rank(call, x, 2, MAX_RANK, "the input");
    int time = attr_flag(call, "time_axis", false), batch = attr_flag(call, "batch_axis", true);
    REQUIRE(call, time != batch, "time_axis and batch_axis are both %d", time);
    REQUIRE(call, shape_equal(&lengths->shape, &SHAPE(x->shape.dims[batch])),
            "sequence_lens must have the shape [%" PRId64 "], not %s", x->shape.dims[batch],
            shape_text(&lengths->shape).text);

    int64_t steps = x->shape.dims[time];
    lengths = v_unsqueeze(v_check_range(lengths, 0, steps, "sequence length"), time);
    while (lengths->shape.rank < x->shape.rank)
        lengths = v_unsqueeze(lengths, 2);
    struct value *step = v_coordinate(call->lowering, x->shape.rank, time, steps);
    struct value *mirrored = v_sub(v_with(OP_SUB, lengths, 1), step);
    struct value *indices[MAX_RANK] = {0};
    indices[time] = v_where(v_binary(OP_LESS, step, lengths), mirrored, step);
    return v_lookup(x, indices);
}

const struct op movement_ops[] = {
    {"Concat", 4, 1, MANY, 1, "axis", concat},
    {"Split", 2, 1, 2, MANY, "axis split<13 num_outputs>=18", split},
    {"Slice", 1, 1, 5, 1, "starts<10 ends<10 axes<10", slice},
    {"Tile", 6, 2, 2, 1, "", tile},
    {"Pad", 2, 1, 4, 1, "mode pads<11 value<11", pad},
    {"CenterCropPad", 18, 2, 2, 1, "axes", center_crop_pad},
    {"ReverseSequence", 10, 2, 2, 1, "batch_axis time_axis", reverse_sequence},
    {0},
};
