/*
 * Running folds in linear work. A long line is cut into chunks: their totals are scanned, and each
 * chunk then starts from its seed. Values here are [outer, length, inner], scanned along axis 1.
 */
#include "lower/build.h"
#include "proto/util/size.h"

enum {
    CHUNK = 128 /* A product of this many numbers in [0.75, 1.5) is far from float32's limits. */
};

struct scan {
    enum scalar_op op;
    bool exclusive;
    struct value *keys;  /* [1, length, 1] or NULL. */
    struct value *seeds; /* [outer, chunks, inner], or NULL to start from the identity. */
};

static int64_t length_of(const struct value *x)
{
    return x->shape.dims[1];
}

/* `count` chunks from chunk `first` on, as [outer, count, length, inner]. */
static struct value *chunks_of(struct value *x, int64_t first, int64_t count, int64_t length)
{
    return v_reshape(v_slice(x, 1, first * CHUNK, count * length, 1),
                     SHAPE(x->shape.dims[0], count, length, x->shape.dims[2]));
}

/* Every chunk but the last, which seeds no other. */
static struct value *seeding_chunks(struct value *x)
{
    return chunks_of(x, 0, (length_of(x) - 1) / CHUNK, CHUNK);
}

static struct value *chunk_totals(enum scalar_op op, struct value *chunks)
{
    return v_select(v_reduce(op, chunks, AXIS(2)), 2, 0);
}

/* What follows each chunk seeds the next. */
static struct value *shift_in(struct value *first, struct value *running)
{
    return v_pad(running, (int64_t[]){0, 1, 0}, (int64_t[]){0, 0, 0}, BORDER_CONSTANT, first);
}

static void scan_chunks(struct scan scan, struct value *x, struct value *out, int64_t first,
                        int64_t count, int64_t length)
{
    out = chunks_of(out, first, count, length);
    struct prim *prim = prim_begin(PRIM_SCAN, out);
    prim->dims[2].role = ROLE_SERIAL;
    prim->exclusive = scan.exclusive;
    prim->roots[ROOT_TERM] = prim_load(prim, chunks_of(x, first, count, length));
    struct value *seeds = value_identity(scan.op, x);
    if (scan.seeds)
        seeds = v_unsqueeze(v_slice(scan.seeds, 1, first, count, 1), 2);
    prim->roots[ROOT_SEED] = prim_load(prim, v_expand(seeds, out->shape));
    if (scan.keys)
        prim->roots[ROOT_KEY] =
            prim_load(prim, v_expand(chunks_of(scan.keys, first, count, length), out->shape));
    prim_set_fold(x->lowering, prim, scan.op, x->dtype);
    prim_finish(x->lowering, prim);
}

static void scan_into(struct scan scan, struct value *x, struct value *out)
{
    int64_t whole = scan.seeds || scan.keys ? length_of(x) / CHUNK : 0;
    int64_t rest = length_of(x) - whole * CHUNK;
    if (whole > 0)
        scan_chunks(scan, x, out, 0, whole, CHUNK);
    if (rest > 0)
        scan_chunks(scan, x, out, whole, 1, rest);
}

static struct value *result_like(struct value *x)
{
    return value_new(x->lowering, x->dtype, x->shape, layout_like(x), false);
}

static struct value *scanned(struct scan scan, struct value *x)
{
    x = value_within_reach(x, AXIS(1));
    struct value *out = result_like(x);
    scan_into(scan, x, out);
    return out;
}

static struct value *running_fold(enum scalar_op op, struct value *x);

static struct value *running_totals(enum scalar_op op, struct value *x)
{
    return running_fold(op, chunk_totals(op, seeding_chunks(x)));
}

static struct value *running_fold(enum scalar_op op, struct value *x)
{
    struct scan scan = {op};
    if (length_of(x) > LONGEST_FOLD)
        scan.seeds = shift_in(value_identity(op, x), running_totals(op, x));
    return scanned(scan, x);
}

/* A chunk's sum may overflow where no running sum does. Then the same in small units counts. */
static struct value *running_float_sums(struct value *x)
{
    struct value *plain = running_totals(OP_ADD, x);
    struct value *small = running_totals(OP_ADD, v_with(OP_MUL, x, 0x1p-32));
    struct value *lost = v_binary(OP_OR, v_unary(OP_IS_INF, plain), v_unary(OP_IS_NAN, plain));
    return v_where(lost, v_with(OP_MUL, small, 0x1p32), plain);
}

/* mantissa * 2^exponent, which no product of floats overflows. */
struct scaled {
    struct value *mantissa, *exponent;
};

static struct scaled normalize(struct value *x)
{
    struct value *exponent = v_unary(OP_EXPONENT, x);
    return (struct scaled){v_binary(OP_SCALE, x, v_unary(OP_NEG, exponent)), exponent};
}

/* The product of x up to the end of each seeding chunk. */
static struct scaled running_scaled_totals(struct value *x)
{
    /* Each use normalises anew, so that the reductions take it in and nothing is stored. */
    struct scaled totals = normalize(chunk_totals(OP_MUL, seeding_chunks(normalize(x).mantissa)));
    struct value *exponents = chunk_totals(OP_ADD, seeding_chunks(normalize(x).exponent));
    exponents = running_fold(OP_ADD, v_add(exponents, totals.exponent));
    struct scan scan = {OP_MUL};
    int64_t count = length_of(exponents);
    if (count > CHUNK) {
        struct scaled carried = running_scaled_totals(totals.mantissa);
        struct scaled seeds = normalize(carried.mantissa);
        scan.seeds = shift_in(v_like(x, 1), seeds.mantissa);
        struct value *owed = shift_in(v_like(x, 0), v_add(carried.exponent, seeds.exponent));
        struct value *chunk = v_with(OP_DIV, v_iota(x->lowering, count), CHUNK);
        exponents = v_add(exponents, v_gather(owed, 1, chunk, 0));
    }
    return (struct scaled){scanned(scan, totals.mantissa), exponents};
}

static struct value *seeds_for(enum scalar_op op, struct value *x)
{
    struct value *running;
    if (dtype_is_float(x->dtype) && op == OP_ADD) {
        running = running_float_sums(x);
    } else if (dtype_is_float(x->dtype) && op == OP_MUL) {
        struct scaled product = running_scaled_totals(x);
        running = v_binary(OP_SCALE, product.mantissa, product.exponent);
    } else {
        running = running_totals(op, x);
    }
    return shift_in(value_identity(op, x), running);
}

struct value *v_scan(enum scalar_op op, struct value *x, int axis, unsigned flags)
{
    v_expect(x, scalar_op_info(op)->takes, "the elements");
    if (v_count(x) == 0)
        return x;
    struct value *lines = value_within_reach(v_around(x, axis), AXIS(1));
    struct value *result = result_like(lines), *out = result;
    if (flags & SCAN_REVERSE) {
        lines = v_flip(lines, 1);
        out = v_flip(out, 1);
    }
    struct scan scan = {op, flags & SCAN_EXCLUSIVE};
    if (length_of(lines) > LONGEST_FOLD)
        scan.seeds = seeds_for(op, lines);
    scan_into(scan, lines, out);
    return v_reshape(result, x->shape);
}

/* Chunks are scanned with no seeds, so that x is read once; only the rows at `at` are completed. */
struct value *scan_by_key(enum scalar_op op, struct value *x, struct value *keys, struct value *at)
{
    struct scan scan = {op, .keys = v_around(keys, 0)};
    struct value *in_chunks = v_select(scanned(scan, v_unsqueeze(x, 0)), 0, 0);
    struct value *own = v_gather(in_chunks, 0, at, 0);
    int64_t seeding = (v_count(keys) - 1) / CHUNK;
    if (seeding == 0)
        return own;
    /* Only a chunk's last run can go on into the next chunk. */
    struct value *last_keys = v_slice(keys, 0, CHUNK - 1, seeding, CHUNK);
    struct value *totals = v_contiguous(v_slice(in_chunks, 0, CHUNK - 1, seeding, CHUNK));
    struct value *before = v_with(OP_SUB, v_with(OP_DIV, at, CHUNK), 1);
    struct value *same_key =
        v_binary(OP_EQUAL, v_gather(last_keys, 0, before, 0), v_gather(keys, 0, at, 0));
    struct value *goes_on = v_binary(OP_AND, same_key, v_with(OP_GREATER_EQUAL, before, 0));
    struct value *earlier = scan_by_key(op, totals, last_keys, before);
    return v_binary(op, v_where(v_unsqueeze(goes_on, 1), earlier, value_identity(op, x)), own);
}
