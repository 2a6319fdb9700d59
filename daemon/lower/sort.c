/* Stable sorting, and the folds by segment that rest on it, out of scans and scatters. */
#include "lower/sort.h"

#include "lower/build.h"
#include "proto/util/size.h"

enum {
    DIGIT_BITS = 2,
    DIGITS = 1 << DIGIT_BITS,
    COUNTER_BITS = 32 / DIGITS, /* One word counts all four digits of a chunk at once. */
    CHUNK = 128,                /* Which no counter overflows on. */
    FEW_PAIRS = 1 << 20,        /* Up to here, comparing all pairs beats the passes' dispatches. */
};

/* The order that sends `items` [rows, n] to `places`, a permutation of each row. */
static struct value *placed(struct value *items, struct value *places)
{
    struct value *order =
        value_new(items->lowering, DTYPE_INT32, places->shape, layout_row_major(), false);
    v_scatter_into(order, 1, places, v_expand(items, places->shape));
    return order;
}

struct value *ranks_by_counting(struct value *keys)
{
    int64_t count = keys->shape.dims[1];
    struct value *own = v_unsqueeze(keys, 2), *other = v_unsqueeze(keys, 1);
    struct value *earlier = v_binary(OP_LESS, v_coordinate(keys->lowering, 3, 2, count),
                                     v_coordinate(keys->lowering, 3, 1, count));
    struct value *ahead = v_binary(OP_OR, v_binary(OP_LESS, other, own),
                                   v_binary(OP_AND, v_binary(OP_EQUAL, other, own), earlier));
    return count_at_once(v_cast(ahead, DTYPE_INT32));
}

static struct value *counter(struct value *counters, struct value *digit)
{
    struct value *shifted = v_binary(OP_SHIFT_RIGHT, counters, v_with(OP_MUL, digit, COUNTER_BITS));
    return v_bitcast(v_with(OP_AND, shifted, (1 << COUNTER_BITS) - 1), DTYPE_INT32);
}

static struct value *one_in_counter(struct value *digits)
{
    return v_binary(OP_SHIFT_LEFT, v_like(digits, 1), v_with(OP_MUL, digits, COUNTER_BITS));
}

/* Where a stable sort by `digits` [rows, n] sends each element. */
static struct value *places_by_digit(struct value *digits)
{
    int64_t rows = digits->shape.dims[0], chunks = digits->shape.dims[1] / CHUNK;
    struct value *chunked = v_reshape(digits, SHAPE(rows, 1, chunks, CHUNK));
    struct value *each = v_bitcast(v_coordinate(digits->lowering, 4, 1, DIGITS), DTYPE_UINT32);
    struct value *counts = counter(v_reduce(OP_ADD, one_in_counter(chunked), AXIS(3)), each);
    struct value *starts =
        v_scan(OP_ADD, v_reshape(counts, SHAPE(rows, DIGITS * chunks)), 1, SCAN_EXCLUSIVE);
    struct value *start = v_lookup(v_reshape(starts, counts->shape),
                                   (struct value *[MAX_RANK]){[1] = v_index(chunked)});
    struct value *within = v_scan(OP_ADD, one_in_counter(chunked), 3, SCAN_EXCLUSIVE);
    return v_reshape(v_add(start, counter(within, chunked)), digits->shape);
}

static struct value *order_by_digits(struct value *keys, int bits)
{
    int64_t count = keys->shape.dims[1], padded = round_up(count, CHUNK);
    keys = v_pad(keys, (int64_t[]){0, 0}, (int64_t[]){0, padded - count}, BORDER_CONSTANT,
                 v_like(keys, UINT32_MAX));
    struct value *order = v_iota(keys->lowering, padded), *ordered = keys;
    for (int shift = 0; shift < bits; shift += DIGIT_BITS) {
        struct value *digits = v_with(OP_AND, v_with(OP_SHIFT_RIGHT, ordered, shift), DIGITS - 1);
        order = placed(order, places_by_digit(digits));
        ordered = v_gather(keys, 1, order, 1);
    }
    return v_slice(order, 1, 0, count, 1);
}

/* For uint32 `keys` [rows, n] that differ only in their low `bits`. */
static struct value *order_by_keys(struct value *keys, int bits)
{
    /* The passes pad each row to a chunk, so for shorter rows pairs are less work at any count. */
    int64_t length = keys->shape.dims[1];
    if (v_count(keys) * length <= (length <= CHUNK ? MAX_ELEMENTS : FEW_PAIRS))
        return placed(v_iota(keys->lowering, length), ranks_by_counting(keys));
    return order_by_digits(keys, bits);
}

static struct value *ascending_keys(struct value *x)
{
    enum dtype dtype = dtype_is_wide(x->dtype) ? DTYPE_UINT64 : DTYPE_UINT32;
    if (dtype_in(x->dtype, BOOLS) || dtype_is_unsigned(x->dtype))
        return v_cast(x, dtype);
    struct value *sign =
        v_integer(x->lowering, dtype, dtype_is_wide(dtype) ? INT64_MIN : INT32_MIN);
    struct value *bits = v_bitcast(v_cast(x, format_of(x->dtype)->dtype), dtype);
    if (dtype_is_signed(x->dtype))
        return v_binary(OP_XOR, bits, sign);
    struct value *keys = v_where(v_with(OP_LESS, x, 0), v_unary(OP_NOT, bits),
                                 v_binary(OP_OR, bits, sign)); /* So -0 equals 0. */
    return v_where(v_unary(OP_IS_NAN, x), value_identity(OP_MIN, keys), keys);
}

struct value *sort_keys(struct value *x, bool descending)
{
    return descending ? v_unary(OP_NOT, ascending_keys(x)) : ascending_keys(x);
}

/* By the low words, and then stably by the high ones. */
static struct value *order_by_wide_keys(struct value *keys)
{
    struct value *first = order_by_keys(v_cast(keys, DTYPE_UINT32), 32);
    struct value *high = v_cast(v_with(OP_SHIFT_RIGHT, keys, 32), DTYPE_UINT32);
    return v_gather(first, 1, order_by_keys(v_gather(high, 1, first, 1), 32), 1);
}

struct value *v_argsort(struct value *x, bool descending)
{
    if (v_count(x) == 0 || x->shape.rank == 0)
        return v_expand(v_integer(x->lowering, DTYPE_INT32, 0), x->shape);
    int64_t count = x->shape.dims[x->shape.rank - 1];
    struct value *keys = sort_keys(v_reshape(x, SHAPE(v_count(x) / count, count)), descending);
    return v_reshape(dtype_is_wide(x->dtype) ? order_by_wide_keys(keys) : order_by_keys(keys, 32),
                     x->shape);
}

struct grouping {
    struct value *order; /* [n]: the rows by segment, with the dropped ones last. */
    struct value *keys;  /* [n]: their segments. */
    struct value *ends;  /* [segments]: the last position of each in that order, or -1. */
};

static struct grouping group_rows(struct value *ids, int64_t segments)
{
    struct lowering *lowering = ids->lowering;
    int64_t count = v_count(ids);
    struct value *none = v_integer(lowering, DTYPE_INT32, -1);
    struct grouping groups = {.ends = v_copy(v_expand(none, SHAPE(segments)))};
    struct value *keys = v_with(OP_MIN, v_bitcast(v_index(ids), DTYPE_UINT32), (double)segments);
    int bits = 64 - __builtin_clzll((uint64_t)segments);
    groups.order = v_select(order_by_keys(v_unsqueeze(keys, 0), bits), 0, 0);
    groups.keys = v_bitcast(v_gather(keys, 0, groups.order, 0), DTYPE_INT32);

    struct value *next = v_pad(groups.keys, (int64_t[]){-1}, (int64_t[]){1}, BORDER_CONSTANT, none);
    struct value *ending = v_where(v_binary(OP_EQUAL, groups.keys, next), none, groups.keys);
    v_scatter_into(groups.ends, 0, ending, v_iota(lowering, count));
    return groups;
}

struct value *v_segment_fold(enum scalar_op op, struct value *x, struct value *ids,
                             int64_t segments)
{
    v_expect(x, scalar_op_info(op)->takes, "the elements");
    struct value *empty = v_expand(value_identity(op, x), SHAPE(segments, x->shape.dims[1]));
    if (v_count(x) == 0 || segments == 0)
        return empty;
    struct grouping groups = group_rows(ids, segments);
    struct value *folds =
        scan_by_key(op, v_gather(x, 0, groups.order, 0), groups.keys, groups.ends);
    return v_where(v_unsqueeze(v_with(OP_LESS, groups.ends, 0), 1), empty, folds);
}

static struct value *last_by_comparing(struct value *ids, int64_t segments)
{
    struct lowering *lowering = ids->lowering;
    struct value *own = v_coordinate(lowering, 2, 0, segments);
    struct value *places =
        v_where(v_binary(OP_EQUAL, v_index(ids), own), v_iota(lowering, v_count(ids)),
                v_integer(lowering, DTYPE_INT32, -1));
    return v_select(v_reduce(OP_MAX, places, AXIS(1)), 1, 0);
}

struct value *v_segment_last(struct value *ids, int64_t segments)
{
    struct value *none = v_expand(v_integer(ids->lowering, DTYPE_INT32, -1), SHAPE(segments));
    if (v_count(ids) == 0 || segments == 0)
        return none;
    if (v_count(ids) * segments <= FEW_PAIRS)
        return last_by_comparing(ids, segments);
    struct grouping groups = group_rows(ids, segments);
    return v_where(v_with(OP_LESS, groups.ends, 0), none,
                   v_gather(groups.order, 0, groups.ends, 0));
}
