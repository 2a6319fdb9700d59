/*
 * The first k of each row's order, without sorting the row. They all lie in the k chunks whose own
 * first elements come first, and to find those is the same task on a shorter row. So one pass reads
 * the row, and all else works on a few times k elements.
 */
#include <math.h>

#include "lower/build.h"
#include "lower/sort.h"
#include "proto/util/size.h"

enum {
    SHORTEST_CHUNK = 4,
    LONGEST_CHUNK = 256,
    FEW_PAIRS = 1 << 20,    /* In all rows: these cost less than another round's dispatches. */
    PAIRS_PER_ELEMENT = 2,  /* Likewise, where there are many rows. */
    SORT_SETUP = 1 << 24,   /* In pairs compared: the price of a radix sort's dispatches, */
    SORT_PER_ELEMENT = 512, /* and of its passes. */
};

static bool pairs_beat_sorting(int64_t rows, int64_t length)
{
    int64_t elements = rows * length;
    return length <= LONGEST_COUNT && elements * length <= MAX_ELEMENTS &&
           elements * length <= SORT_SETUP + SORT_PER_ELEMENT * elements;
}

/* The elements to a chunk, or 0 if a row is best taken whole. */
static int64_t chunk_length(int64_t rows, int64_t length, int64_t k)
{
    int64_t balanced = (int64_t)ceil(sqrt((double)length / (double)k)); /* For a single round. */
    if (length <= k * SHORTEST_CHUNK)
        return 0;
    if (!pairs_beat_sorting(rows, k * SHORTEST_CHUNK))
        return balanced >= SHORTEST_CHUNK ? balanced : 0;
    int64_t pairs = MAX(FEW_PAIRS / rows, PAIRS_PER_ELEMENT * length);
    int64_t most = MIN((int64_t)sqrt((double)pairs), LONGEST_FOLD);
    if (length <= most)
        return 0;
    return MAX(MIN(MIN(most / k, round_up(balanced, 4)), LONGEST_CHUNK), SHORTEST_CHUNK);
}

/* The least key in each of `count` chunks from element `start` on. */
static struct value *least_keys(struct value *x, bool descending, int64_t start, int64_t count,
                                int64_t chunk)
{
    x = v_windows(v_slice(x, 1, start, count * chunk, 1), 1, chunk, chunk, 1);
    return v_select(v_reduce(OP_MIN, sort_keys(x, descending), AXIS(2)), 2, 0);
}

static struct value *least_of_each_chunk(struct value *x, bool descending, int64_t chunk)
{
    int64_t whole = x->shape.dims[1] / chunk, rest = x->shape.dims[1] % chunk;
    struct value *parts[2] = {least_keys(x, descending, 0, whole, chunk)};
    if (rest > 0)
        parts[1] = least_keys(x, descending, whole * chunk, 1, rest);
    return v_concat(parts, 1 + (rest > 0), 1);
}

/* Of the elements in these chunks. Each use computes them anew, so that they are never stored. */
static struct value *positions_in(struct value *chunks, int64_t chunk)
{
    int64_t rows = chunks->shape.dims[0], count = chunks->shape.dims[1];
    chunks = v_expand(v_unsqueeze(chunks, 2), SHAPE(rows, count, chunk));
    struct value *starts = v_with(OP_MUL, chunks, (double)chunk);
    return v_reshape(v_add(starts, v_iota(starts->lowering, chunk)), SHAPE(rows, count * chunk));
}

/* Those `items` whose `keys` are the k least of their row, in the keys' order. */
static struct value *first_by(struct value *items, struct value *keys, int64_t k)
{
    int64_t rows = keys->shape.dims[0];
    if (!pairs_beat_sorting(rows, keys->shape.dims[1]))
        return v_gather(items, 1, v_slice(v_argsort(keys, false), 1, 0, k, 1), 1);
    struct value *first =
        value_new(keys->lowering, DTYPE_INT32, SHAPE(rows, k), layout_row_major(), false);
    v_scatter_into(first, 1, ranks_by_counting(keys), items);
    return first;
}

static struct value *first_positions(struct value *x, bool descending, int64_t k)
{
    int64_t length = x->shape.dims[1], chunk = chunk_length(x->shape.dims[0], length, k);
    if (chunk == 0)
        return first_by(v_expand(v_iota(x->lowering, length), x->shape), sort_keys(x, descending),
                        k);
    struct value *best = first_positions(least_of_each_chunk(x, descending, chunk), false, k);
    best = first_by(best, best, k); /* In the row's order, which decides ties. */
    struct value *keys = sort_keys(v_gather(x, 1, positions_in(best, chunk), 1), descending);
    /* What fills up the last chunk comes last, and so loses even a tie. */
    struct value *real = v_with(OP_LESS, positions_in(best, chunk), (double)length);
    return first_by(positions_in(best, chunk), v_where(real, keys, value_identity(OP_MIN, keys)),
                    k);
}

struct value *v_top_k(struct value *x, int64_t k, bool descending)
{
    struct shape shape = x->shape;
    int64_t length = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = k;
    if (shape_count(&shape) == 0)
        return v_expand(v_integer(x->lowering, DTYPE_INT32, 0), shape);
    x = v_reshape(x, SHAPE(v_count(x) / length, length));
    return v_reshape(first_positions(x, descending, k), shape);
}
