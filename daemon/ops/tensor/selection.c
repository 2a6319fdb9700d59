/* Ops that pick elements by their values: NonZero, Compress, TopK and Unique. */
#include "ops/tensor/selection.h"

static int last_axis(const struct value *x)
{
    return x->shape.rank - 1;
}

static int64_t last_size(const struct value *x)
{
    return x->shape.dims[last_axis(x)];
}

struct value *count_true(struct value *mask)
{
    return v_reduce(OP_ADD, v_cast(mask, DTYPE_INT32), AXIS(last_axis(mask)));
}

struct value *compact(struct value *items, struct value *mask, int64_t size, double fill)
{
    int axis = last_axis(mask);
    struct shape shape = mask->shape;
    shape.dims[axis] = size;
    struct value *places = v_scan(OP_ADD, v_cast(mask, DTYPE_INT32), axis, SCAN_EXCLUSIVE);
    struct value *packed = v_copy(v_expand(v_like(items, fill), shape));
    v_scatter_into(packed, axis, v_where(mask, places, v_like(places, -1)),
                   v_expand(items, mask->shape));
    return packed;
}

struct value *true_positions(struct value *mask, int64_t count)
{
    return compact(v_iota(mask->lowering, last_size(mask)), mask, count, -1);
}

struct value *take_along(struct value *x, struct value *positions)
{
    struct value *indices[MAX_RANK] = {0};
    indices[last_axis(x)] = positions;
    return v_lookup(x, indices);
}

/* All the true positions of a vector. Planning pauses to count them. */
static struct value *find_true(struct call *call, struct value *mask)
{
    return true_positions(mask, call_read_int(call, count_true(mask)));
}

static struct value *column_of(const struct call *call, const int64_t *items, int count)
{
    return v_unsqueeze(v_integers(call->lowering, DTYPE_INT32, items, count), 1);
}

static struct value *lower_non_zero(struct call *call)
{
    struct value *x = call->inputs[0];
    struct value *positions = find_true(call, v_flatten(v_cast(x, DTYPE_BOOL)));
    int rank = x->shape.rank;
    if (rank == 0 || v_count(positions) == 0)
        return v_expand(v_integer(call->lowering, DTYPE_INT64, 0), SHAPE(rank, v_count(positions)));
    int64_t strides[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = v_extent(x, axis + 1, rank);
    struct value *above = v_div(positions, column_of(call, strides, rank));
    return v_cast(v_binary(OP_MOD, above, column_of(call, x->shape.dims, rank)), DTYPE_INT64);
}

/* The axis that the op works along. Without the attribute, *x is flattened. */
static int optional_axis(const struct call *call, struct value **x)
{
    if (attr_given(call, "axis"))
        return call_axis(call, attr_int(call, "axis", 0), (*x)->shape.rank);
    *x = v_flatten(*x);
    return 0;
}

static struct value *lower_compress(struct call *call)
{
    struct value *x = call->inputs[0], *condition = call->inputs[1];
    int axis = optional_axis(call, &x);
    v_expect(condition, BOOLS, "the condition");
    REQUIRE_BY_SPEC(call, condition->shape.rank == 1,
                    "the condition must be a vector, but has shape %s",
                    shape_text(&condition->shape).text);
    condition = v_slice(condition, 0, 0, MIN(v_count(condition), x->shape.dims[axis]), 1);
    return v_gather(x, axis, find_true(call, condition), 0);
}

static struct value *lower_top_k(struct call *call)
{
    struct value *x = call->inputs[0];
    v_expect(x, NUMBERS, "the input");
    int axis = call_axis(call, attr_int(call, "axis", -1), x->shape.rank), last = last_axis(x);
    REQUIRE(call, call->opset < 10 ? attr_given(call, "k") : call_input(call, 1) != NULL,
            "k is missing");
    int64_t k = call->opset < 10 ? attr_int(call, "k", 0) : call_read_int(call, call->inputs[1]);
    REQUIRE(call, k >= 0 && k <= x->shape.dims[axis],
            "k must be from 0 to %" PRId64 ", not %" PRId64, x->shape.dims[axis], k);

    x = v_move_axis(x, axis, last);
    struct value *best = v_top_k(x, k, attr_flag(call, "largest", true));
    call_output(call, 1, v_cast(v_move_axis(best, last, axis), DTYPE_INT64));
    return v_move_axis(take_along(x, best), last, axis);
}

/* ---- Unique ---- */

/* Where a run of equal elements begins, along the last axis. */
static struct value *run_starts(struct value *x)
{
    struct value *place = v_coordinate(x->lowering, x->shape.rank, last_axis(x), last_size(x));
    struct value *previous = take_along(x, v_with(OP_SUB, place, 1));
    return v_binary(OP_OR, v_with(OP_EQUAL, place, 0), v_binary(OP_NOT_EQUAL, x, previous));
}

/* Puts what `order` sorted along the last axis back where it came from. */
static struct value *unsort(struct value *sorted, struct value *order)
{
    struct value *restored = v_copy(sorted);
    v_scatter_into(restored, last_axis(order), order, sorted);
    return restored;
}

/* The number of each element's run, counted from 0. */
static struct value *run_numbers(struct value *starts)
{
    return v_with(OP_SUB, v_scan(OP_ADD, v_cast(starts, DTYPE_INT32), last_axis(starts), 0), 1);
}

/* Numbers that compare, along the last axis, as the pairs (major, minor) do. */
static struct value *rank_pairs(struct value *major, struct value *minor)
{
    struct value *order = v_argsort(minor, false);
    order = take_along(order, v_argsort(take_along(major, order), false));
    struct value *starts =
        v_binary(OP_OR, run_starts(take_along(major, order)), run_starts(take_along(minor, order)));
    return unsort(run_numbers(starts), order);
}

/* A vector whose elements compare as the slices along `axis` do. Each round halves their width. */
static struct value *slice_keys(struct value *x, int axis)
{
    int64_t count = x->shape.dims[axis];
    if (v_count(x) == 0)
        return v_expand(v_integer(x->lowering, DTYPE_INT32, 0), SHAPE(count));
    struct value *keys = v_move_axis(x, axis, last_axis(x));
    keys = v_reshape(x->dtype == DTYPE_BOOL ? v_cast(keys, DTYPE_INT32) : keys,
                     SHAPE(v_count(x) / count, count));
    while (keys->shape.dims[0] > 1) {
        const int64_t before[] = {0, 0}, after[] = {keys->shape.dims[0] % 2, 0};
        keys = v_pad(keys, before, after, BORDER_CONSTANT, NULL);
        int64_t pairs = keys->shape.dims[0] / 2;
        keys = rank_pairs(v_slice(keys, 0, 0, pairs, 2), v_slice(keys, 0, 1, pairs, 2));
    }
    return v_flatten(keys);
}

static struct value *lower_unique(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = optional_axis(call, &x);
    struct value *keys = slice_keys(x, axis);
    struct value *order = v_argsort(keys, false);
    struct value *starts = run_starts(take_along(keys, order));
    int64_t count = call_read_int(call, count_true(starts));

    struct value *bounds =
        compact(v_iota(call->lowering, v_count(keys)), starts, count + 1, (double)v_count(keys));
    struct value *begins = v_slice(bounds, 0, 0, count, 1);
    struct value *sizes = v_sub(v_slice(bounds, 0, 1, count, 1), begins);
    struct value *firsts = take_along(order, begins);
    struct value *inverse = unsort(run_numbers(starts), order);
    if (!attr_flag(call, "sorted", true)) {
        struct value *by_first = v_argsort(firsts, false);
        firsts = take_along(firsts, by_first);
        sizes = take_along(sizes, by_first);
        inverse = take_along(unsort(v_iota(call->lowering, count), by_first), inverse);
    }
    call_output(call, 1, v_cast(firsts, DTYPE_INT64));
    call_output(call, 2, v_cast(inverse, DTYPE_INT64));
    call_output(call, 3, v_cast(sizes, DTYPE_INT64));
    return v_gather(x, axis, firsts, 0);
}

const struct op selection_ops[] = {
    {"Compress", 9, 2, 2, 1, "axis", lower_compress},
    {"NonZero", 9, 1, 1, 1, "", lower_non_zero},
    {"TopK", 1, 1, 2, 2, "axis k<10 largest>=11 sorted>=11", lower_top_k},
    {"Unique", 11, 1, 1, 4, "axis sorted", lower_unique},
    {0},
};
