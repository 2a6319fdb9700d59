/* The parts of attention, and ONNX's own ops that are made of them. */
#include "ops/sequence/attention.h"

#include <math.h>

#include "ops/common/arguments.h"
#include "ops/common/normalize.h"

int64_t attr_heads(const struct call *call, const char *name)
{
    attr_required(call, name);
    int64_t heads = attr_int(call, name, 0);
    REQUIRE(call, heads > 0 && heads <= MAX_ELEMENTS, "%s cannot be %" PRId64, name, heads);
    return heads;
}

struct value *split_heads(const struct call *call, struct value *x, int64_t heads, const char *what)
{
    const int64_t *dims = x->shape.dims;
    v_expect(x, FLOATS, what);
    REQUIRE(call, x->shape.rank == 3 && heads > 0 && dims[2] % heads == 0,
            "%s must be [batch, tokens, %" PRId64 " heads * width], not %s", what, heads,
            shape_text(&x->shape).text);
    return v_move_axis(v_reshape(x, SHAPE(dims[0], dims[1], heads, dims[2] / heads)), 2, 1);
}

struct value *join_heads(struct value *x)
{
    const int64_t *dims = x->shape.dims;
    return v_reshape(v_move_axis(x, 1, 2), SHAPE(dims[0], dims[2], dims[1] * dims[3]));
}

struct value *column_range(struct value *x, int64_t start, int64_t count)
{
    return v_slice(x, x->shape.rank - 1, start, count, 1);
}

struct value *per_row(const struct call *call, struct value *x, int64_t batch, const char *what)
{
    REQUIRE(call, v_count(x) == batch, "%s must have %" PRId64 " elements, but has shape %s", what,
            batch, shape_text(&x->shape).text);
    return v_reshape(x, SHAPE(batch, 1, 1, 1));
}

void split_projections(const struct call *call, struct value *x, const int64_t *widths,
                       const int64_t *heads, struct value **parts)
{
    int64_t start = 0, total = x->shape.dims[2];
    for (int i = 0; i < 3; i++) {
        REQUIRE(call, widths[i] >= 0 && widths[i] <= total - start,
                "the queries, keys and values do not fit into %" PRId64 " columns", total);
        parts[i] = split_heads(call, column_range(x, start, widths[i]), heads[i], "a projection");
        start += widths[i];
    }
    REQUIRE(call, start == total,
            "the queries, keys and values fill only %" PRId64 " of %" PRId64 " columns", start,
            total);
}

struct value *after_past(struct value *past, struct value *x)
{
    /* An empty past is often given with whatever shape came to hand. */
    return past && v_count(past) > 0 ? v_concat((struct value *[]){past, x}, 2, 2) : x;
}

/* The rows of the heads that share become one matrix. */
struct value *grouped_matmul(const struct call *call, struct value *a, struct value *b,
                             const char *what)
{
    const int64_t *x = a->shape.dims, *y = b->shape.dims;
    REQUIRE(call, x[0] == y[0] && y[1] > 0 && x[1] % y[1] == 0 && x[3] == y[2],
            "%s do not fit together: as [batch, heads, rows, columns] they are %s and %s", what,
            shape_text(&a->shape).text, shape_text(&b->shape).text);
    struct value *rows = v_reshape(a, SHAPE(x[0], y[1], x[1] / y[1] * x[2], x[3]));
    struct value *product = v_matmul(v_real(rows), v_cast(b, real_dtype(rows->dtype)));
    return v_reshape(product, SHAPE(x[0], x[1], x[2], y[3]));
}

static void expect_heads(const struct call *call, const struct value *x, const char *what)
{
    v_expect(x, FLOATS, what);
    REQUIRE(call, x->shape.rank == 4, "%s must be [batch, heads, tokens, width], not %s", what,
            shape_text(&x->shape).text);
}

double attention_scale(const struct call *call, const struct value *query)
{
    double scale = attr_float(call, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)MAX(query->shape.dims[3], 1));
}

struct value *attention_scores(const struct call *call, struct value *query, struct value *key)
{
    expect_heads(call, query, "the queries");
    expect_heads(call, key, "the keys");
    struct value *products =
        grouped_matmul(call, query, v_move_axis(key, 2, 3), "queries and keys");
    return v_with(OP_MUL, products, attention_scale(call, query));
}

struct value *cap_scores(const struct call *call, struct value *scores)
{
    double cap = attr_float(call, "softcap", 0);
    return cap > 0 ? v_with(OP_MUL, v_unary(OP_TANH, v_with(OP_DIV, scores, cap)), cap) : scores;
}

struct value *bias_scores(struct value *scores, struct value *bias)
{
    return bias ? v_add(scores, v_expand(v_cast(bias, scores->dtype), scores->shape)) : scores;
}

struct value *mask_scores(struct value *scores, struct value *visible)
{
    return v_where(v_expand(visible, scores->shape), scores, v_like(scores, -INFINITY));
}

struct value *key_numbers(const struct value *scores)
{
    return v_coordinate(scores->lowering, 4, 3, scores->shape.dims[3]);
}

struct value *query_numbers(const struct value *scores)
{
    return v_coordinate(scores->lowering, 4, 2, scores->shape.dims[2]);
}

struct value *window_scores(struct value *scores, struct value *own, int64_t left, int64_t right)
{
    struct value *ahead = v_sub(key_numbers(scores), own);
    if (left >= 0)
        scores =
            mask_scores(scores, v_with(OP_GREATER_EQUAL, ahead, (double)-MIN(left, INT32_MAX)));
    if (right >= 0)
        scores = mask_scores(scores, v_with(OP_LESS_EQUAL, ahead, (double)MIN(right, INT32_MAX)));
    return scores;
}

/* fuse/attention.c knows this form. */
void hide_unfilled(const struct call *call, struct value **scores, struct value **value,
                   struct value *length)
{
    expect_heads(call, *value, "the values");
    struct value *filled = v_binary(OP_LESS, key_numbers(*scores), length);
    struct value *real = v_cast(*value, (*scores)->dtype);
    *scores = mask_scores(*scores, filled);
    *value = v_where(v_expand(v_move_axis(filled, 3, 2), real->shape), real, v_like(real, 0));
}

struct value *attend(const struct call *call, struct value *weights, struct value *value)
{
    expect_heads(call, value, "the values");
    enum dtype dtype =
        dtype_is_float(call->inputs[0]->dtype) ? call->inputs[0]->dtype : value->dtype;
    return v_cast(grouped_matmul(call, weights, value, "weights and values"), dtype);
}

struct value *table_rows(const struct call *call, struct value *table, struct value *positions,
                         const char *what)
{
    REQUIRE(call, table && table->shape.rank == 2, "%s needs a table with 2 dimensions", what);
    return v_gather(table, 0, v_check_range(positions, 0, table->shape.dims[0] - 1, what), 0);
}

struct value *rotate_pairs(const struct call *call, struct value *x, struct value *cos,
                           struct value *sin, bool interleaved)
{
    const int64_t *dims = x->shape.dims;
    int64_t pairs = cos->shape.dims[2];
    REQUIRE(call, cos->shape.rank == 3 && 2 * pairs <= dims[3],
            "the cosines must be [batch, tokens, at most %" PRId64 "], not %s", dims[3] / 2,
            shape_text(&cos->shape).text);
    /* As [batch, heads, tokens, pairs, 2] or [batch, heads, tokens, 2, pairs]. */
    int axis = interleaved ? 4 : 3;
    struct shape paired = SHAPE(dims[0], dims[1], dims[2], pairs, pairs);
    paired.dims[axis] = 2;
    struct shape angles = SHAPE(dims[0], dims[2], pairs);
    cos = v_unsqueeze(v_unsqueeze(v_expand(v_cast(cos, x->dtype), angles), 1), axis);
    sin = v_unsqueeze(v_unsqueeze(v_expand(v_cast(sin, x->dtype), angles), 1), axis);
    struct value *is_first = v_with(OP_EQUAL, v_coordinate(call->lowering, 5, axis, 2), 0);
    sin = v_where(is_first, v_unary(OP_NEG, sin), sin);

    struct value *points = v_reshape(v_slice(x, 3, 0, 2 * pairs, 1), paired);
    struct value *turned = v_add(v_mul(points, cos), v_mul(v_flip(points, axis), sin));
    struct value *parts[] = {v_reshape(turned, SHAPE(dims[0], dims[1], dims[2], 2 * pairs)),
                             v_slice(x, 3, 2 * pairs, dims[3] - 2 * pairs, 1)};
    return v_count(parts[1]) > 0 ? v_concat(parts, 2, 3) : parts[0];
}

/* ---- Attention ---- */

/* A mask with too few keys hides the others. */
static struct value *apply_mask(const struct call *call, struct value *scores, struct value *mask)
{
    int last = mask->shape.rank - 1;
    REQUIRE(call, last >= 0, "attn_mask cannot be a scalar");
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[last] = MAX(scores->shape.dims[3] - mask->shape.dims[last], 0);
    if (mask->dtype == DTYPE_BOOL)
        return mask_scores(scores, v_pad(mask, before, after, BORDER_CONSTANT, NULL));
    mask = v_cast(mask, scores->dtype);
    return bias_scores(scores,
                       v_pad(mask, before, after, BORDER_CONSTANT, v_like(mask, -INFINITY)));
}

static struct value *hide_keys(const struct call *call, struct value *scores, struct value **value,
                               int64_t past)
{
    struct value *mask = call_input(call, 3), *lengths = call_input(call, 6);
    if (mask)
        scores = apply_mask(call, scores, mask);
    struct value *own = v_with(OP_ADD, query_numbers(scores), (double)past);
    if (lengths) {
        lengths = v_check_range(lengths, 0, scores->shape.dims[3], "nonpad_kv_seqlen");
        lengths = v_reshape(lengths, SHAPE(scores->shape.dims[0], 1, 1, 1));
        /* In a cache that is kept outside the op, the queries are the last tokens filled. */
        if (!call_input(call, 4))
            own = v_add(own, v_with(OP_SUB, lengths, (double)scores->shape.dims[2]));
    }
    int64_t right =
        attr_flag(call, "is_causal", false) ? 0 : attr_int(call, "right_window_size", -1);
    scores = window_scores(scores, own, attr_int(call, "left_window_size", -1), right);
    if (lengths)
        hide_unfilled(call, &scores, value, lengths);
    return scores;
}

static struct value *masked_softmax(const struct call *call, struct value *scores)
{
    bool may_be_blind =
        call_input(call, 3) || call_input(call, 6) || attr_int(call, "left_window_size", -1) >= 0;
    return may_be_blind ? softmax_or_zeros(scores, AXIS(3)) : softmax(scores, AXIS(3));
}

static struct value *lower_attention(struct call *call)
{
    struct value *query = call->inputs[0], *key = call->inputs[1], *value = call->inputs[2];
    bool joined = query->shape.rank == 3;
    if (joined) {
        query = split_heads(call, query, attr_heads(call, "q_num_heads"), "Q");
        key = split_heads(call, key, attr_heads(call, "kv_num_heads"), "K");
        value = split_heads(call, value, attr_heads(call, "kv_num_heads"), "V");
    }
    expect_heads(call, key, "K");
    expect_heads(call, value, "V");
    int64_t new_keys = key->shape.dims[2];
    key = after_past(call_input(call, 4), key);
    value = after_past(call_input(call, 5), value);
    call_output(call, 1, key);
    call_output(call, 2, value);

    struct value *stages[4] = {attention_scores(call, query, key)};
    stages[1] = cap_scores(call, stages[0]);
    stages[2] = hide_keys(call, stages[1], &value, key->shape.dims[2] - new_keys);
    stages[3] = masked_softmax(call, stages[2]);
    int64_t shown = attr_int(call, "qk_matmul_output_mode", 0);
    REQUIRE(call, shown >= 0 && shown <= 3,
            "qk_matmul_output_mode must be from 0 to 3, not %" PRId64, shown);
    call_output(call, 3, v_cast(stages[shown], query->dtype));
    struct value *y = attend(call, stages[3], value);
    return joined ? join_heads(y) : y;
}

/* ---- FlexAttention ---- */

static struct value *modify(struct call *call, const char *name, struct value *x)
{
    const struct block *block = attr_block(call, name);
    if (!block)
        return x;
    REQUIRE(call, block->input_count == 1 && block->output_count == 1,
            "%s must take one input and give one output", name);
    enum dtype usual = real_dtype(call->inputs[0]->dtype);
    x = v_cast(x, attr_dtype(call, "softmax_precision", usual));
    return v_expand(call_block(call, block, &x)[0], x->shape);
}

static struct value *lower_flex_attention(struct call *call)
{
    struct resumed resumed = call_resumed(call);
    struct value *scores = resumed.carried ? resumed.carried[0] : NULL;
    if (!scores) {
        scores =
            modify(call, "score_mod", attention_scores(call, call->inputs[0], call->inputs[1]));
        /* A call lowers one block at most, so the second waits for another. */
        if (attr_given(call, "score_mod") && attr_given(call, "prob_mod"))
            call_repeat(call, &scores, 1, v_integer(call->lowering, DTYPE_INT32, 0));
    }
    return attend(call, modify(call, "prob_mod", softmax(scores, AXIS(3))), call->inputs[2]);
}

/* ---- RotaryEmbedding ---- */

static struct value *lower_rotary(struct call *call)
{
    struct value *x = call->inputs[0], *cos = call->inputs[1], *sin = call->inputs[2];
    bool joined = x->shape.rank == 3;
    if (joined)
        x = split_heads(call, x, attr_heads(call, "num_heads"), "X");
    expect_heads(call, x, "X");
    if (call_input(call, 3)) {
        cos = table_rows(call, cos, call->inputs[3], "position");
        sin = table_rows(call, sin, call->inputs[3], "position");
    }
    int64_t width = attr_int(call, "rotary_embedding_dim", 0);
    width = width != 0 ? width : x->shape.dims[3];
    REQUIRE(call, cos->shape.rank == 3 && 2 * cos->shape.dims[2] == width,
            "turning %" PRId64 " numbers takes half as many cosines a token, not %s", width,
            shape_text(&cos->shape).text);
    x = rotate_pairs(call, x, cos, sin, attr_flag(call, "interleaved", false));
    return joined ? join_heads(x) : x;
}

const struct op attention_ops[] = {
    {"Attention", 23, 3, 7, 4,
     "is_causal kv_num_heads left_window_size>=25 q_num_heads qk_matmul_output_mode "
     "right_window_size>=25 scale softcap softmax_precision",
     lower_attention},
    {"RotaryEmbedding", 23, 3, 4, 1, "interleaved num_heads rotary_embedding_dim", lower_rotary},
    {"ai.onnx.preview.FlexAttention", 1, 3, 3, 1, "prob_mod scale score_mod softmax_precision",
     lower_flex_attention},
    {0},
};
