/*
 * Gathers and scatters. A scatter is turned round into a gather: each element of the result finds
 * the updates that fall on it, so no two invocations write one place and the order is fixed.
 */
#include "ops/common/arguments.h"

/* Appends the dimensions of x from `first` up to, and without, `end`. */
static struct shape with_dims(const struct call *call, struct shape shape, const struct value *x,
                              int first, int end)
{
    if (shape.rank + end - first > MAX_RANK)
        UNSUPPORTED(call, "rank %d is past the limit of %d", shape.rank + end - first, MAX_RANK);
    for (int axis = first; axis < end; axis++)
        shape.dims[shape.rank++] = x->shape.dims[axis];
    return shape;
}

static struct value *gather(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", 0), x->shape.rank);
    struct value *positions = checked_positions(call->inputs[1], x->shape.dims[axis]);
    if (positions->shape.rank == 0 && v_known(positions))
        return v_select(x, axis, v_element(positions, 0).i);
    return v_gather(x, axis, positions, 0);
}

/* The axis of GatherElements and ScatterElements. Along the others, the indices lie within x. */
static int elements_axis(const struct call *call)
{
    const struct shape *data = &call->inputs[0]->shape, *indices = &call->inputs[1]->shape;
    int axis = call_axis(call, attr_int(call, "axis", 0), data->rank);
    call_expect_rank(call, call->inputs[1], data->rank, data->rank, "the indices");
    for (int other = 0; other < data->rank; other++)
        REQUIRE(call, other == axis || indices->dims[other] <= data->dims[other],
                "the indices %s are larger than the data %s along axis %d",
                shape_text(indices).text, shape_text(data).text, other);
    return axis;
}

static struct value *gather_elements(struct call *call)
{
    struct value *x = call->inputs[0], *indices = call->inputs[1];
    int axis = elements_axis(call);
    for (int other = 0; other < x->shape.rank; other++)
        if (other != axis)
            x = v_slice(x, other, 0, indices->shape.dims[other], 1);
    struct value *positions[MAX_RANK] = {0};
    positions[axis] = checked_positions(indices, x->shape.dims[axis]);
    return v_lookup(x, positions);
}

/* Extends row-major positions by one more axis. `outer` is NULL before the first. */
static struct value *nest(struct value *outer, struct value *inner, int64_t size)
{
    return outer ? v_add(v_with(OP_MUL, outer, (double)size), inner) : inner;
}

/* What the index tuples of GatherND and ScatterND pick out of x. */
struct picks {
    struct value *rows; /* For each tuple, its row-major position within the indexed axes. */
    int64_t row_count;  /* The product of those axes, */
    int64_t width;      /* and of the ones after them. */
    struct shape shape; /* Of all that is picked. */
};

static struct picks resolve_tuples(const struct call *call, int first_axis)
{
    struct value *x = call->inputs[0], *tuples = call->inputs[1];
    int last = tuples->shape.rank - 1, rank = x->shape.rank;
    int64_t length = tuples->shape.dims[last];
    REQUIRE_BY_SPEC(call, length > 0, "the indices %s are empty tuples",
                    shape_text(&tuples->shape).text);
    REQUIRE(call, length <= rank - first_axis,
            "the last dimension of the indices %s must be from 1 to %d",
            shape_text(&tuples->shape).text, rank - first_axis);
    int end = first_axis + (int)length;
    struct picks picks = {
        .row_count = v_extent(x, first_axis, end),
        .width = v_extent(x, end, rank),
        .shape = with_dims(call, with_dims(call, SCALAR_SHAPE, tuples, 0, last), x, end, rank),
    };
    for (int axis = first_axis; axis < end; axis++) {
        int64_t size = x->shape.dims[axis];
        struct value *index = v_select(tuples, last, axis - first_axis);
        picks.rows = nest(picks.rows, checked_positions(index, size), size);
    }
    return picks;
}

static struct value *gather_nd(struct call *call)
{
    struct value *x = call->inputs[0], *tuples = call->inputs[1];
    int64_t batch_dims = attr_int(call, "batch_dims", 0);
    REQUIRE(call, batch_dims >= 0 && batch_dims < MIN(x->shape.rank, tuples->shape.rank),
            "batch_dims %" PRId64 " must be below the ranks of the data %s and the indices %s",
            batch_dims, shape_text(&x->shape).text, shape_text(&tuples->shape).text);
    int first = (int)batch_dims;
    for (int axis = 0; axis < first; axis++)
        REQUIRE_BY_SPEC(call, x->shape.dims[axis] == tuples->shape.dims[axis],
                        "the data %s and the indices %s differ along batch axis %d",
                        shape_text(&x->shape).text, shape_text(&tuples->shape).text, axis);

    struct picks picks = resolve_tuples(call, first);
    int64_t batch = v_extent(x, 0, first);
    struct value *table = v_reshape(x, SHAPE(batch, picks.row_count, picks.width));
    struct value *rows =
        v_reshape(picks.rows, SHAPE(batch, v_extent(picks.rows, first, picks.rows->shape.rank)));
    return v_reshape(v_gather(table, 1, rows, 1), picks.shape);
}

static struct value *replace_rows(struct value *table, struct value *rows, struct value *updates)
{
    struct value *last = v_segment_last(rows, table->shape.dims[0]);
    struct value *untouched = v_unsqueeze(v_with(OP_LESS, last, 0), 1);
    return v_where(untouched, table, v_gather(updates, 0, last, 0));
}

static struct value *fold_rows(enum scalar_op op, struct value *table, struct value *rows,
                               struct value *updates)
{
    if (table->dtype == DTYPE_BOOL)
        op = op == OP_ADD || op == OP_MAX ? OP_MAX : OP_MIN;
    return v_binary(op, table, v_segment_fold(op, updates, rows, table->shape.dims[0]));
}

static struct value *scatter(const struct call *call, struct picks picks)
{
    static const enum scalar_op folds[] = {OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    int reduction = attr_choice(call, "reduction", "none add mul max min");
    struct value *x = call->inputs[0], *updates = call->inputs[2];
    REQUIRE(call, shape_equal(&updates->shape, &picks.shape),
            "the updates must have the shape %s, not %s", shape_text(&picks.shape).text,
            shape_text(&updates->shape).text);
    REQUIRE(call, updates->dtype == x->dtype, "the updates must be %s like the data, not %s",
            dtype_name(x->dtype), dtype_name(updates->dtype));
    if (v_count(updates) == 0)
        return x;
    REQUIRE(call, v_count(x) > 0, "no index fits the empty data %s", shape_text(&x->shape).text);

    struct value *table = v_reshape(x, SHAPE(picks.row_count, picks.width));
    struct value *rows = v_flatten(picks.rows);
    updates = v_reshape(updates, SHAPE(v_count(rows), picks.width));
    return v_reshape(reduction ? fold_rows(folds[reduction - 1], table, rows, updates)
                               : replace_rows(table, rows, updates),
                     x->shape);
}

static struct value *scatter_elements(struct call *call)
{
    struct value *x = call->inputs[0], *indices = call->inputs[1];
    int indexed = elements_axis(call), rank = x->shape.rank;
    struct picks picks = {.row_count = v_count(x), .width = 1, .shape = indices->shape};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = x->shape.dims[axis];
        struct value *position =
            axis == indexed ? checked_positions(indices, size)
                            : v_coordinate(call->lowering, rank, axis, indices->shape.dims[axis]);
        picks.rows = nest(picks.rows, position, size);
    }
    return scatter(call, picks);
}

static struct value *scatter_nd(struct call *call)
{
    call_expect_rank(call, call->inputs[1], 1, MAX_RANK, "the indices");
    return scatter(call, resolve_tuples(call, 0));
}

/* Where TensorScatter starts to write in each row of the batch, at the cache's rank. */
static struct value *write_starts(const struct call *call, int64_t highest)
{
    const struct shape *cache = &call->inputs[0]->shape;
    struct value *starts = call_input(call, 2);
    if (!starts)
        return v_integer(call->lowering, DTYPE_INT32, 0);
    REQUIRE(call, shape_equal(&starts->shape, &SHAPE(cache->dims[0])),
            "write_indices must have the shape [%" PRId64 "], not %s", cache->dims[0],
            shape_text(&starts->shape).text);
    starts = v_check_range(starts, 0, highest, "write index");
    while (starts->shape.rank < cache->rank)
        starts = v_unsqueeze(starts, 1);
    return starts;
}

static struct value *tensor_scatter(struct call *call)
{
    struct value *cache = call->inputs[0], *update = call->inputs[1];
    bool circular = attr_choice(call, "mode", "linear circular");
    int rank = cache->shape.rank;
    int axis = call_axis(call, attr_int(call, "axis", -2), rank);
    REQUIRE(call, axis > 0, "axis must not be the batch's, 0");
    call_expect_rank(call, update, rank, rank, "the update");
    int64_t room = cache->shape.dims[axis], length = update->shape.dims[axis];
    struct shape fitting = cache->shape;
    fitting.dims[axis] = MIN(length, room);
    REQUIRE(call, shape_equal(&update->shape, &fitting),
            "the update %s does not fit the cache %s along axis %d",
            shape_text(&update->shape).text, shape_text(&cache->shape).text, axis);
    if (length == 0)
        return cache;

    /* INT32_MAX itself may stand for a larger index that has saturated. */
    struct value *starts = write_starts(call, circular ? INT32_MAX - 1 : room - length);
    if (circular)
        starts = v_with(OP_MOD, starts, (double)room);
    struct value *places = v_add(v_coordinate(call->lowering, rank, axis, length), starts);
    cache = v_copy(cache);
    v_scatter_into(cache, axis, circular ? v_with(OP_MOD, places, (double)room) : places, update);
    return cache;
}

const struct op indexing_ops[] = {
    {"Gather", 1, 2, 2, 1, "axis", gather},
    {"GatherElements", 11, 2, 2, 1, "axis", gather_elements},
    {"GatherND", 11, 2, 2, 1, "batch_dims>=12", gather_nd},
    {"Scatter", 9, 3, 3, 1, "axis", scatter_elements},
    {"ScatterElements", 11, 3, 3, 1, "axis reduction>=16", scatter_elements},
    {"ScatterND", 11, 3, 3, 1, "reduction>=16", scatter_nd},
    {"TensorScatter", 24, 2, 3, 1, "axis mode", tensor_scatter},
    {0},
};
