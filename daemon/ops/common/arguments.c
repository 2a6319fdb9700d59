/* Arguments that ops of many families take. */
#include "ops/common/arguments.h"

#include "onnx/onnx.h"

enum dtype attr_dtype(const struct call *call, const char *name, enum dtype otherwise)
{
    enum dtype dtype = otherwise;
    struct error error;
    if (attr_given(call, name) && !onnx_dtype(attr_int(call, name, 0), &dtype, &error))
        lower_fail(call->lowering, error.code, "attribute %s: %s", name, error.message);
    return dtype;
}

struct ints call_list(struct call *call, const char *name, int input)
{
    struct value *value = call_input(call, input);
    REQUIRE(call, !value || !attr_given(call, name), "%s is given as an attribute and as an input",
            name);
    return value ? call_read_ints(call, value) : attr_ints(call, name);
}

struct shape call_checked_shape(const struct call *call, struct shape shape)
{
    struct error error;
    if (!shape_check(&shape, &error))
        lower_fail(call->lowering, error.code, "%s", error.message);
    return shape;
}

struct shape call_shape(const struct call *call, struct ints dims)
{
    if (dims.count > MAX_RANK)
        UNSUPPORTED(call, "rank %d is past the limit of %d", dims.count, MAX_RANK);
    struct shape shape = {.rank = dims.count};
    for (int axis = 0; axis < dims.count; axis++)
        shape.dims[axis] = dims.items[axis];
    return call_checked_shape(call, shape);
}

struct axes call_axes(const struct call *call, struct ints list, int rank)
{
    if (rank > MAX_RANK)
        UNSUPPORTED(call, "rank %d is past the limit of %d", rank, MAX_RANK);
    struct axes axes = {0};
    for (int i = 0; i < list.count; i++) {
        int axis = call_axis(call, list.items[i], rank);
        REQUIRE(call, !(axes.set & AXIS(axis)), "axis %d is given twice", axis);
        axes.set |= AXIS(axis);
        axes.items[axes.count++] = axis;
    }
    return axes;
}

unsigned call_axis_set(const struct call *call, struct ints list, int rank)
{
    unsigned set = 0;
    for (int i = 0; i < list.count; i++)
        set |= AXIS(call_axis(call, list.items[i], rank));
    return set;
}

struct axes call_axes_or_first(const struct call *call, struct ints list, int rank, int count)
{
    static const int64_t in_order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (list.count > 0)
        return call_axes(call, list, rank);
    REQUIRE(call, count <= rank, "%d axes are needed, but the rank is %d", count, rank);
    return call_axes(call, (struct ints){count, in_order}, rank);
}

struct value *call_scalar(const struct call *call, int input, const char *what)
{
    struct value *x = call_input(call, input);
    if (!x)
        return NULL;
    REQUIRE(call, v_count(x) == 1, "%s must have one element, not the shape %s", what,
            shape_text(&x->shape).text);
    return v_reshape(x, SCALAR_SHAPE);
}

void call_expect_rank(const struct call *call, const struct value *x, int low, int high,
                      const char *what)
{
    REQUIRE(call, x->shape.rank >= low && x->shape.rank <= high,
            "%s must have rank %s, not the shape %s", what,
            lower_format(call->lowering, low == high ? "%d" : "%d to %d", low, high),
            shape_text(&x->shape).text);
}

struct value *checked_positions(struct value *indices, int64_t size)
{
    v_expect(indices, INTEGERS, "the indices");
    struct value *index = v_check_range(indices, -size, size - 1, "index");
    return v_where(v_with(OP_LESS, index, 0), v_with(OP_ADD, index, (double)size), index);
}

bool has_output(const struct call *call, int index)
{
    return index < call->output_count && call->node->outputs[index] != NO_SLOT;
}
