/* The fused transformer layers that ONNX Runtime's optimiser and model builders write. */
#include <math.h>

#include "ops/common/normalize.h"
#include "ops/sequence/attention.h"

static struct value *column_range(struct value *x, int64_t start, int64_t count)
{
    return v_slice(x, x->shape.rank - 1, start, count, 1);
}

static struct value *per_row(const struct call *call, struct value *x, int64_t batch,
                             const char *what)
{
    REQUIRE(call, v_count(x) == batch, "%s must have %" PRId64 " elements, but has shape %s", what,
            batch, shape_text(&x->shape).text);
    return v_reshape(x, SHAPE(batch, 1, 1, 1));
}

/* ---- Attention and MultiHeadAttention ---- */

/* A mask holds each row's length, its lengths and then its starts, or 1 for each visible key. */
static struct value *unpadded_keys(const struct call *call, struct value *mask,
                                   const struct value *scores)
{
    int64_t batch = scores->shape.dims[0];
    v_expect(mask, INTEGERS, "the mask");
    mask = v_index(mask);
    if (mask->shape.rank == 2 || mask->shape.rank == 3)
        return v_with(OP_GREATER,
                      v_unsqueeze(mask->shape.rank == 2 ? v_unsqueeze(mask, 1) : mask, 1), 0);
    if (mask->shape.rank != 1 || (v_count(mask) != batch && v_count(mask) != 2 * batch))
        UNSUPPORTED(call, "a mask of shape %s is not supported for a batch of %" PRId64,
                    shape_text(&mask->shape).text, batch);
    struct value *ends = per_row(call, column_range(mask, 0, batch), batch, "the mask");
    struct value *visible = v_binary(OP_LESS, key_numbers(scores), ends);
    if (v_count(mask) == batch)
        return visible;
    struct value *starts = per_row(call, column_range(mask, batch, batch), batch, "the mask");
    return v_binary(OP_AND, visible, v_binary(OP_GREATER_EQUAL, key_numbers(scores), starts));
}

/* Padding costs a score a finite penalty, so a row that is all padding still has weights. */
static struct value *masked_scores(const struct call *call, struct value *query, struct value *key,
                                   int64_t past, struct value *mask)
{
    struct value *scores = bias_scores(attention_scores(call, query, key), call_input(call, 5));
    if (mask) {
        struct value *penalty = v_like(scores, attr_float(call, "mask_filter_value", -10000));
        scores = bias_scores(
            scores, v_where(unpadded_keys(call, mask, scores), v_like(scores, 0), penalty));
    }
    int64_t queries = scores->shape.dims[2], keys = scores->shape.dims[3];
    if (!attr_flag(call, "unidirectional", false) || queries == 1)
        return scores;
    struct value *own = v_with(OP_ADD, query_numbers(scores), (double)past);
    if (keys > past + queries) /* ONNX Runtime hides nothing from the last query. */
        own = v_where(v_with(OP_EQUAL, query_numbers(scores), (double)queries - 1),
                      v_like(own, (double)keys), own);
    return window_scores(scores, own, -1, 0);
}

/* Splits the last axis of x into queries, keys and values of these widths and numbers of heads. */
static void split_projections(const struct call *call, struct value *x, const int64_t *widths,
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

static void project(const struct call *call, struct value **parts)
{
    struct value *x = call->inputs[0], *weights = call->inputs[1];
    REQUIRE(call, x->shape.rank == 3 && weights->shape.rank == 2,
            "expected an input [batch, tokens, width] and a matrix of weights, got %s and %s",
            shape_text(&x->shape).text, shape_text(&weights->shape).text);
    int64_t third = weights->shape.dims[1] / 3, heads = attr_heads(call, "num_heads");
    struct ints widths = attr_ints(call, "qkv_hidden_sizes");
    REQUIRE(call, widths.count == 0 || widths.count == 3,
            "qkv_hidden_sizes must have 3 items, but has %d", widths.count);
    const int64_t thirds[] = {third, third, third};
    x = scale_and_shift(v_matmul(x, weights), NULL, call_input(call, 2));
    split_projections(call, x, widths.count ? widths.items : thirds,
                      (const int64_t[]){heads, heads, heads}, parts);
}

static struct value *lower_self_attention(struct call *call)
{
    struct value *parts[3], *past = call_input(call, 4);
    project(call, parts);
    REQUIRE(call, !past || (past->shape.rank == 5 && past->shape.dims[0] == 2),
            "past must be [2, batch, heads, tokens, width], not %s", shape_text(&past->shape).text);
    for (int i = 0; past && i < 2; i++)
        parts[1 + i] = after_past(v_select(past, 0, i), parts[1 + i]);
    if (call->output_count > 1 && call->node->outputs[1] != NO_SLOT) {
        struct value *present[] = {v_unsqueeze(parts[1], 0), v_unsqueeze(parts[2], 0)};
        call_output(call, 1, v_concat(present, 2, 0));
    }
    int64_t earlier = parts[1]->shape.dims[2] - parts[0]->shape.dims[2];
    struct value *scores = masked_scores(call, parts[0], parts[1], earlier, call_input(call, 3));
    return join_heads(attend(call, softmax(scores, AXIS(3)), parts[2]));
}

/* The queries, keys or values, which may come packed as [batch, tokens, heads, 2 or 3, width]. */
static struct value *find_heads(const struct call *call, int index, const char *what)
{
    int source = index;
    while (!call_input(call, source))
        source--;
    struct value *x = call->inputs[source];
    if (x->shape.rank == 5 && x->shape.dims[3] == 3 - source)
        return v_move_axis(v_select(x, 3, index - source), 2, 1);
    REQUIRE(call, source == index, "%s are missing", what);
    return x->shape.rank == 4 ? x : split_heads(call, x, attr_heads(call, "num_heads"), what);
}

/* Keys and values that come with their heads apart are a cache, and have their bias already. */
static void add_projection_bias(const struct call *call, struct value *bias, struct value **parts)
{
    int64_t start = 0;
    for (int i = 0; i < 3; i++) {
        int64_t heads = parts[i]->shape.dims[1], width = parts[i]->shape.dims[3];
        REQUIRE(call, bias->shape.rank == 1 && start + heads * width <= v_count(bias),
                "a bias of shape %s does not cover the queries, keys and values",
                shape_text(&bias->shape).text);
        struct value *part = column_range(bias, start, heads * width);
        if (!call_input(call, i) || call->inputs[i]->shape.rank != 4)
            parts[i] = v_add(parts[i], v_reshape(part, SHAPE(heads, 1, width)));
        start += heads * width;
    }
}

static struct value *lower_multi_head_attention(struct call *call)
{
    if (call_input(call, 8) || call_input(call, 9))
        UNSUPPORTED(call, "past_sequence_length and cache_indirection are not supported");
    struct value *parts[] = {find_heads(call, 0, "the queries"), find_heads(call, 1, "the keys"),
                             find_heads(call, 2, "the values")};
    if (call_input(call, 3))
        add_projection_bias(call, call->inputs[3], parts);
    struct value *key = after_past(call_input(call, 6), parts[1]);
    struct value *value = after_past(call_input(call, 7), parts[2]);
    int64_t earlier = key->shape.dims[2] - parts[1]->shape.dims[2];
    struct value *scores = masked_scores(call, parts[0], key, earlier, call_input(call, 4));
    call_output(call, 1, key);
    call_output(call, 2, value);
    call_output(call, 3, v_cast(scores, key->dtype));
    return join_heads(attend(call, softmax(scores, AXIS(3)), value));
}

/* ---- RotaryEmbedding ---- */

/* [batch, tokens]. A single number is the first of a run of positions. */
static struct value *token_positions(struct value *given, const struct value *x)
{
    int64_t batch = x->shape.dims[0], tokens = x->shape.dims[2];
    given = v_index(given);
    if (v_count(given) == 1)
        given = v_add(v_flatten(given), v_iota(x->lowering, tokens));
    return v_expand(given, SHAPE(batch, tokens));
}

static struct value *lower_rotary(struct call *call)
{
    struct value *x = call->inputs[0];
    if (attr_flag(call, "is_packed_batching", false) || attr_float(call, "scale", 1) != 1)
        UNSUPPORTED(call, "is_packed_batching and scale are not supported");
    REQUIRE(call, call->inputs[2]->shape.rank == 2, "cos_cache must have 2 dimensions, not %d",
            call->inputs[2]->shape.rank);
    int64_t cached = 2 * call->inputs[2]->shape.dims[1];
    int64_t width = attr_int(call, "rotary_embedding_dim", 0);
    width = width != 0 ? width : cached;
    REQUIRE(call, width > 0 && width <= cached,
            "the caches cover %" PRId64 " numbers, and cannot turn %" PRId64, cached, width);
    bool joined = x->shape.rank != 4;
    if (joined) {
        int64_t heads = attr_int(call, "num_heads", 0);
        x = split_heads(call, x, heads != 0 ? heads : x->shape.dims[2] / cached, "the input");
    }
    struct value *positions = token_positions(call->inputs[1], x), *waves[2];
    for (int i = 0; i < 2; i++) {
        waves[i] = table_rows(call, call->inputs[2 + i], positions, "position");
        REQUIRE(call, 2 * waves[i]->shape.dims[2] == cached, "the two caches differ in width");
        waves[i] = column_range(waves[i], 0, width / 2);
    }
    x = rotate_pairs(call, x, waves[0], waves[1], attr_flag(call, "interleaved", false));
    return joined ? join_heads(x) : x;
}

/* ---- GroupQueryAttention ---- */

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_KEYS,
    GROUP_TOTAL,
    GROUP_COS,
    GROUP_SIN,
    GROUP_POSITIONS,
    GROUP_BIAS,
    GROUP_SINK,
    GROUP_UNSUPPORTED, /* From here on: quantised caches, fused norms and padded chunks. */
};

static void find_groups(const struct call *call, struct value **parts)
{
    int64_t shared = attr_heads(call, "kv_num_heads");
    const int64_t heads[] = {attr_heads(call, "num_heads"), shared, shared};
    struct value *packed = call->inputs[0];
    REQUIRE(call, !call_input(call, 1) == !call_input(call, 2), "key and value come together");
    if (call_input(call, 1)) {
        for (int i = 0; i < 3; i++)
            parts[i] = split_heads(call, call->inputs[i], heads[i], "a projection");
        return;
    }
    int64_t width = split_heads(call, packed, heads[0] + 2 * shared, "the query")->shape.dims[3];
    const int64_t widths[] = {heads[0] * width, shared * width, shared * width};
    split_projections(call, packed, widths, heads, parts);
}

/* A cache of `size` tokens: in each row, `earlier` of the past, then those of x, then zeros. */
static struct value *extend_cache(struct value *past, struct value *x, struct value *earlier,
                                  int64_t size)
{
    struct value *token = v_coordinate(x->lowering, 4, 2, size);
    struct value *fresh = v_sub(token, earlier);
    struct shape shape = x->shape;
    shape.dims[2] = size;
    struct value *cache = v_expand(v_like(x, 0), shape);
    if (v_count(x) > 0)
        cache = v_where(v_with(OP_LESS, fresh, (double)x->shape.dims[2]),
                        v_lookup(x, (struct value *[]){NULL, NULL, fresh, NULL}), cache);
    if (!past || v_count(past) == 0)
        return cache;
    shape.dims[2] = past->shape.dims[2];
    past = v_lookup(v_expand(past, shape), (struct value *[]){NULL, NULL, token, NULL});
    return v_where(v_with(OP_LESS, fresh, 0), past, cache);
}

/* Each query sees its row's keys up to the `last`, up to its own, or only a window of those. */
static struct value *group_scores(const struct call *call, struct value *query, struct value *key,
                                  struct value *own, struct value *last)
{
    struct value *scores = cap_scores(call, attention_scores(call, query, key));
    struct value *bias = call_input(call, GROUP_BIAS);
    if (bias && bias->shape.rank == 4) /* It may be as long as the cache. */
        bias = column_range(bias, 0, MIN(bias->shape.dims[3], scores->shape.dims[3]));
    struct value *end = attr_flag(call, "causal", true) ? v_binary(OP_MIN, own, last) : last;
    scores = window_scores(bias_scores(scores, bias), end, -1, 0);
    int64_t window = attr_int(call, "local_window_size", -1);
    REQUIRE_BY_SPEC(call, window != 0, "a local_window_size of 0 hides every key");
    return window > 0 ? window_scores(scores, own, window - 1, -1) : scores;
}

/* A sink is one more score in each row, whose weight goes to no value. */
static struct value *sink_softmax(const struct call *call, struct value *scores)
{
    struct value *sink = call_input(call, GROUP_SINK);
    /* The window of a query that pads a prompt may hold only padding. */
    bool may_be_blind = attr_int(call, "local_window_size", -1) > 0 && scores->shape.dims[2] > 1;
    if (!sink && attr_int(call, "smooth_softmax", 0) != 1)
        return may_be_blind ? softmax_or_zeros(scores, AXIS(3)) : softmax(scores, AXIS(3));
    struct shape shape = scores->shape;
    shape.dims[3] = 1;
    sink = sink ? v_reshape(v_cast(sink, scores->dtype), SHAPE(shape.dims[1], 1, 1))
                : v_like(scores, 0);
    struct value *all = v_concat((struct value *[]){scores, v_expand(sink, shape)}, 2, 3);
    return column_range(softmax(all, AXIS(3)), 0, scores->shape.dims[3]);
}

static void rotate_groups(const struct call *call, struct value **parts, struct value *own,
                          bool is_prompt)
{
    struct value *positions = call_input(call, GROUP_POSITIONS);
    if (positions && is_prompt && v_count(positions) > 0) /* Only the first one counts. */
        positions = v_select(v_flatten(positions), 0, 0);
    positions =
        positions ? token_positions(positions, parts[0]) : v_squeeze(own, AXIS(1) | AXIS(3));
    struct value *cos = table_rows(call, call_input(call, GROUP_COS), positions, "position");
    struct value *sin = table_rows(call, call_input(call, GROUP_SIN), positions, "position");
    for (int i = 0; i < 2 && v_count(parts[i]) > 0; i++)
        parts[i] =
            rotate_pairs(call, parts[i], cos, sin, attr_flag(call, "rotary_interleaved", false));
}

static struct value *lower_group_query_attention(struct call *call)
{
    for (int i = GROUP_UNSUPPORTED; i < call->input_count; i++)
        if (call->inputs[i])
            UNSUPPORTED(call, "input %d is not supported", i);
    REQUIRE(call, call_input(call, GROUP_LAST_KEYS) && call_input(call, GROUP_TOTAL),
            "seqlens_k and total_sequence_length are required");
    int64_t total = call_read_int(call, call->inputs[GROUP_TOTAL]);
    struct value *parts[3], *past = call_input(call, GROUP_PAST_KEY);
    find_groups(call, parts);
    int64_t batch = parts[0]->shape.dims[0], tokens = parts[0]->shape.dims[2];
    int64_t cached = past && past->shape.rank == 4 ? past->shape.dims[2] : 0;
    /* A layer that shares another's cache brings no keys: its queries' are there already. */
    int64_t fresh = parts[1]->shape.dims[2];
    REQUIRE_BY_SPEC(call, (fresh == tokens || fresh == 0) && parts[2]->shape.dims[2] == fresh,
                    "key and value must both have the query's %" PRId64 " tokens, or none", tokens);
    REQUIRE_BY_SPEC(call, total >= tokens && total <= cached + fresh,
                    "total_sequence_length must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                    tokens, cached + fresh, total);

    struct value *last = v_check_range(call->inputs[GROUP_LAST_KEYS], 0, total - 1, "seqlens_k");
    last = per_row(call, last, batch, "seqlens_k");
    struct value *earlier = v_with(OP_MAX, v_with(OP_SUB, last, (double)tokens - 1), 0);
    struct value *own = v_add(earlier, v_coordinate(call->lowering, 4, 2, tokens));
    if (attr_flag(call, "do_rotary", false))
        rotate_groups(call, parts, own, total == tokens);
    for (int i = 1; i < 3; i++) {
        struct value *cache =
            extend_cache(call_input(call, GROUP_PAST_KEY + i - 1), parts[i],
                         fresh ? earlier : v_with(OP_ADD, last, 1), MAX(total, cached));
        call_output(call, i, cache);
        parts[i] = v_slice(cache, 2, 0, total, 1);
    }
    struct value *scores = group_scores(call, parts[0], parts[1], own, last);
    return join_heads(attend(call, sink_softmax(call, scores), parts[2]));
}

/* ---- Norms ---- */

#define DEFAULT_EPSILON 1e-12

static struct value *lower_simplified_norm(struct call *call)
{
    struct value *x = call->inputs[0];
    int axis = call_axis(call, attr_int(call, "axis", -1), x->shape.rank);
    struct normalized norm =
        rms_norm(x, axes_from(x, axis), attr_float(call, "epsilon", 1e-5), call->inputs[1], NULL);
    call_output(call, 1, v_cast(norm.inverse_deviation, DTYPE_FLOAT32));
    return norm.y;
}

/* The variant says whether it is the simplified one, which has neither mean nor beta. */
static struct value *lower_skip_norm(struct call *call)
{
    bool simplified = call->variant;
    struct value *sum =
        scale_and_shift(call->inputs[0], NULL, call_input(call, simplified ? 3 : 4));
    sum = scale_and_shift(sum, NULL, call->inputs[1]);
    unsigned axes = AXIS(call_axis(call, -1, sum->shape.rank));
    double epsilon = attr_float(call, "epsilon", DEFAULT_EPSILON);
    struct value *gamma = call->inputs[2];
    struct normalized norm = simplified
                                 ? rms_norm(sum, axes, epsilon, gamma, NULL)
                                 : layer_norm(sum, axes, epsilon, gamma, call_input(call, 3));
    struct value *inverse = v_cast(norm.inverse_deviation, DTYPE_FLOAT32);
    call_output(call, 1,
                simplified ? v_expand(v_like(inverse, 0), inverse->shape)
                           : v_cast(norm.mean, DTYPE_FLOAT32));
    call_output(call, 2, inverse);
    call_output(call, 3, sum);
    return norm.y;
}

/* The rows of the table in input `table`, for ids that broadcast to those of the words. */
static struct value *embed(const struct call *call, int table, struct value *ids, const char *what)
{
    return table_rows(call, call_input(call, table), v_expand(ids, call->inputs[0]->shape), what);
}

static struct value *lower_embed_norm(struct call *call)
{
    struct value *words = call->inputs[0], *mask = call_input(call, 7);
    REQUIRE(call, words->shape.rank == 2, "input_ids must be [batch, tokens], not %s",
            shape_text(&words->shape).text);
    struct value *positions = call_input(call, 8);
    if (!positions)
        positions = v_iota(call->lowering, words->shape.dims[1]);
    struct value *sum =
        v_add(embed(call, 2, words, "word id"), embed(call, 3, positions, "position"));
    if (call_input(call, 1))
        sum = v_add(sum, embed(call, 4, call->inputs[1], "segment id"));

    struct value *ones = mask ? v_cast(v_with(OP_EQUAL, mask, 1), DTYPE_INT32)
                              : v_integer(call->lowering, DTYPE_INT32, 0);
    struct value *lengths = v_reduce(OP_ADD, v_expand(ones, words->shape), AXIS(1));
    call_output(call, 1, v_squeeze(lengths, AXIS(1)));
    call_output(call, 2, sum);
    double epsilon = attr_float(call, "epsilon", DEFAULT_EPSILON);
    return layer_norm(sum, AXIS(2), epsilon, call_input(call, 5), call_input(call, 6)).y;
}

const struct op transformer_ops[] = {
    {"SimplifiedLayerNormalization", 1, 2, 2, 2, "axis epsilon stash_type", lower_simplified_norm},
    {"com.microsoft.Attention", 1, 2, 7, 2,
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     lower_self_attention},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, 3, "epsilon mask_index_type",
     lower_embed_norm},
    {"com.microsoft.GroupQueryAttention", 1, 1, 17, 3,
     "causal do_rotary k_quant_type=NONE kv_num_heads local_window_size num_heads qk_output=0 "
     "rotary_interleaved scale sliding_window_cache=0 smooth_softmax softcap v_quant_type=NONE "
     /* These concern only the inputs that are refused. */
     "k_norm_epsilon kv_cache_bit_width q_norm_epsilon qk_norm_epsilon",
     lower_group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, 4,
     "mask_filter_value num_heads scale unidirectional", lower_multi_head_attention},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, 1,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", lower_rotary},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, 4, "epsilon", lower_skip_norm, false},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, 4, "epsilon", lower_skip_norm,
     true},
    {0},
};
