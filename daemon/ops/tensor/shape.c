/* Ops that report a tensor's shape, or see its elements in another. */
#include "ops/common/arguments.h"

/* A place from 0 to `rank`, counted from the end if negative, and clamped. */
static int clamped_place(int64_t place, int rank)
{
    return (int)(place < 0 ? MAX(place + rank, 0) : MIN(place, rank));
}

static struct value *shape_of(struct call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    int start = clamped_place(attr_int(call, "start", 0), shape->rank);
    int end = clamped_place(attr_int(call, "end", shape->rank), shape->rank);
    return v_integers(call->lowering, DTYPE_INT64, shape->dims + start, MAX(end - start, 0));
}

static struct value *size_of(struct call *call)
{
    return v_integer(call->lowering, DTYPE_INT64, v_count(call->inputs[0]));
}

static struct value *reshape(struct call *call)
{
    struct value *x = call->inputs[0];
    struct ints asked = call_read_ints(call, call->inputs[1]);
    bool zero_copies = !attr_flag(call, "allowzero", false);
    int64_t *dims = LOWER_NEW(call->lowering, int64_t, asked.count);
    int inferred = -1;
    for (int axis = 0; axis < asked.count; axis++) {
        dims[axis] = asked.items[axis];
        if (dims[axis] == -1) {
            REQUIRE(call, inferred < 0, "dimensions %d and %d are both -1", inferred, axis);
            inferred = axis;
            dims[axis] = 1;
        } else if (dims[axis] == 0 && zero_copies) {
            REQUIRE(call, axis < x->shape.rank, "0 copies dimension %d, which the shape %s lacks",
                    axis, shape_text(&x->shape).text);
            dims[axis] = x->shape.dims[axis];
        }
    }
    struct shape shape = call_shape(call, (struct ints){asked.count, dims});
    if (inferred >= 0) {
        int64_t others = shape_count(&shape);
        shape.dims[inferred] = -1;
        REQUIRE_BY_SPEC(call, others > 0 || v_count(x) > 0, "the -1 in %s could be any size",
                        shape_text(&shape).text);
        REQUIRE(call, others > 0 && v_count(x) % others == 0, "cannot reshape %s to %s",
                shape_text(&x->shape).text, shape_text(&shape).text);
        shape.dims[inferred] = v_count(x) / others;
    }
    return v_reshape(x, shape);
}

static struct value *flatten(struct call *call)
{
    struct value *x = call->inputs[0];
    int rank = x->shape.rank;
    int64_t asked = attr_int(call, "axis", 1);
    REQUIRE(call, asked >= -rank && asked <= rank, "axis %" PRId64 " is outside [%d, %d]", asked,
            -rank, rank);
    int axis = clamped_place(asked, rank);
    return v_reshape(x, SHAPE(v_extent(x, 0, axis), v_extent(x, axis, rank)));
}

static struct value *squeeze(struct call *call)
{
    struct value *x = call->inputs[0];
    struct ints list = call_list(call, "axes", 1);
    unsigned axes = call_axis_set(call, list, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool single = x->shape.dims[axis] == 1;
        if (list.count == 0 && single)
            axes |= AXIS(axis);
        REQUIRE(call, single || !(axes & AXIS(axis)), "axis %d of the shape %s is not 1", axis,
                shape_text(&x->shape).text);
    }
    return v_squeeze(x, axes);
}

static struct value *unsqueeze(struct call *call)
{
    struct value *x = call->inputs[0];
    REQUIRE(call, call_input(call, 1) || attr_given(call, "axes"), "axes is missing");
    struct ints list = call_list(call, "axes", 1);
    int rank = x->shape.rank + list.count;
    unsigned added = call_axes(call, list, rank).set;
    for (int axis = 0; axis < rank; axis++)
        if (added & AXIS(axis))
            x = v_unsqueeze(x, axis);
    return x;
}

static struct value *transpose(struct call *call)
{
    struct value *x = call->inputs[0];
    int rank = x->shape.rank;
    struct axes order = call_axes(call, attr_ints(call, "perm"), rank);
    if (!attr_given(call, "perm"))
        for (int axis = rank - 1; axis >= 0; axis--)
            order.items[order.count++] = axis;
    REQUIRE(call, order.count == rank, "perm has %d axes, but the shape %s has %d", order.count,
            shape_text(&x->shape).text, rank);
    return v_permute(x, order.items);
}

static struct value *expand(struct call *call)
{
    struct value *x = call->inputs[0];
    struct shape shape = call_shape(call, call_read_ints(call, call->inputs[1]));
    return v_expand(x, v_broadcast_shape(call->lowering, x->shape, shape));
}

static int64_t block_size(const struct call *call)
{
    call_expect_rank(call, call->inputs[0], 4, 4, "the input");
    attr_required(call, "blocksize");
    int64_t size = attr_int(call, "blocksize", 0);
    REQUIRE(call, size >= 1 && size <= INT16_MAX, "blocksize %" PRId64 " is outside [1, %d]", size,
            INT16_MAX);
    return size;
}

static struct value *depth_to_space(struct call *call)
{
    struct value *x = call->inputs[0];
    int64_t block = block_size(call);
    int64_t n = x->shape.dims[0], channels = x->shape.dims[1];
    int64_t h = x->shape.dims[2], w = x->shape.dims[3];
    REQUIRE(call, channels % (block * block) == 0,
            "the square of blocksize %" PRId64 " does not divide %" PRId64 " channels", block,
            channels);
    int64_t c = channels / (block * block);
    if (attr_choice(call, "mode", "DCR CRD") == 0)
        x = v_move_axis(v_reshape(x, SHAPE(n, block, block, c, h, w)), 3, 1);
    else
        x = v_reshape(x, SHAPE(n, c, block, block, h, w));
    return v_reshape(v_permute(x, (int[]){0, 1, 4, 2, 5, 3}), SHAPE(n, c, h * block, w * block));
}

static struct value *space_to_depth(struct call *call)
{
    struct value *x = call->inputs[0];
    int64_t block = block_size(call);
    REQUIRE(call, x->shape.dims[2] % block == 0 && x->shape.dims[3] % block == 0,
            "blocksize %" PRId64 " does not divide the height and width of %s", block,
            shape_text(&x->shape).text);
    int64_t n = x->shape.dims[0], c = x->shape.dims[1];
    int64_t h = x->shape.dims[2] / block, w = x->shape.dims[3] / block;
    x = v_permute(v_reshape(x, SHAPE(n, c, h, block, w, block)), (int[]){0, 3, 5, 1, 2, 4});
    return v_reshape(x, SHAPE(n, block * block * c, h, w));
}

const struct op shape_ops[] = {
    {"Shape", 1, 1, 1, 1, "start>=15 end>=15", shape_of},
    {"Size", 1, 1, 1, 1, "", size_of},
    {"Reshape", 5, 2, 2, 1, "allowzero>=14", reshape},
    {"Flatten", 1, 1, 1, 1, "axis", flatten},
    {"Squeeze", 1, 1, 2, 1, "axes<13", squeeze},
    {"Unsqueeze", 1, 1, 2, 1, "axes<13", unsqueeze},
    {"Transpose", 1, 1, 1, 1, "perm", transpose},
    {"Expand", 8, 2, 2, 1, "", expand},
    {"DepthToSpace", 1, 1, 1, 1, "blocksize mode>=11", depth_to_space},
    {"SpaceToDepth", 1, 1, 1, 1, "blocksize", space_to_depth},
    {0},
};
