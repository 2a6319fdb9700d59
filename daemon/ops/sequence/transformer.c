/* Rotary embeddings and grouped attention, as ONNX Runtime's model builders write them. */
#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/common/window.h"
#include "ops/quantized/quantize.h"
#include "ops/sequence/attention.h"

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

/* Which of time, height and width turns each pair. They lie in runs, or take turns. */
static struct value *pair_sections(const struct call *call, int64_t pairs)
{
    struct ints sizes = attr_ints(call, "mrope_section");
    check_sizes(call, "mrope_section", sizes, 3, 0);
    REQUIRE(call, sizes.items[0] + sizes.items[1] + sizes.items[2] == pairs,
            "mrope_section must add up to %" PRId64, pairs);
    struct value *pair = v_iota(call->lowering, pairs);
    if (attr_flag(call, "mrope_layout", false)) {
        struct value *turn = v_with(OP_MOD, pair, 3);
        struct value *size =
            v_gather(v_integers(call->lowering, DTYPE_INT32, sizes.items, 3), 0, turn, 0);
        return v_where(v_binary(OP_LESS, v_with(OP_DIV, pair, 3), size), turn, v_like(turn, 0));
    }
    struct value *later = v_where(v_with(OP_LESS, pair, (double)(pairs - sizes.items[2])),
                                  v_like(pair, 1), v_like(pair, 2));
    return v_where(v_with(OP_LESS, pair, (double)sizes.items[0]), v_like(pair, 0), later);
}

/* [batch, tokens, pairs] of a table. With `scale`, which ONNX Runtime heeds only here. */
static struct value *sectioned_waves(const struct call *call, struct value *table,
                                     const struct value *x, int64_t pairs)
{
    struct value *positions =
        v_expand(call->inputs[1], SHAPE(3, x->shape.dims[0], x->shape.dims[2]));
    struct value *waves = table_rows(call, table, positions, "position");
    waves = v_lookup(waves, (struct value *[]){pair_sections(call, pairs), NULL, NULL, NULL});
    return v_with(OP_MUL, v_select(waves, 0, 0), attr_float(call, "scale", 1));
}

/* The variant says whether a token has three positions. */
static struct value *lower_rotary(struct call *call)
{
    struct value *x = call->inputs[0];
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
    REQUIRE(call, shape_equal(&call->inputs[2]->shape, &call->inputs[3]->shape),
            "the two caches differ in shape");
    struct value *waves[2];
    for (int i = 0; i < 2; i++) {
        struct value *table = column_range(call->inputs[2 + i], 0, width / 2);
        waves[i] = call->variant
                       ? sectioned_waves(call, table, x, width / 2)
                       : table_rows(call, table, token_positions(call->inputs[1], x), "position");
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
    GROUP_KEY_SCALE,
    GROUP_VALUE_SCALE,
    GROUP_QUERY_NORM,
    GROUP_KEY_NORM,
    GROUP_LENGTHS,
};

enum {
    NIBBLE_ZERO = 8 /* A cache of 4 bits has two numbers in a uint8, the first in its low half. */
};

/* Where a call's tokens lie among the keys. The values are int32, and broadcast to the scores. */
struct span {
    int64_t keys;
    struct value *earlier; /* How many keys of a row come before its new ones. */
    struct value *own;     /* Each query's key. */
    struct value *last;    /* Each row's last key that is not padding. */
    struct value *evicted; /* The position in the text of a sliding cache's first key, or NULL. */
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

static void normalize_groups(const struct call *call, struct value **parts)
{
    static const char *const names[] = {"q_norm_epsilon", "k_norm_epsilon"};
    for (int i = 0; i < 2; i++) {
        struct value *scale = call_input(call, GROUP_QUERY_NORM + i);
        double epsilon = attr_float(call, names[i], attr_float(call, "qk_norm_epsilon", 1e-6));
        if (scale)
            parts[i] = rms_norm(parts[i], AXIS(3), epsilon, scale, NULL).y;
    }
}

/* For part 1, the keys, or 2, the values, which are like x. NULL unless they are quantised. */
static struct value *cache_scale(const struct call *call, int part, const struct value *x)
{
    if (!attr_choice(call, part == 1 ? "k_quant_type" : "v_quant_type",
                     "NONE PER_TENSOR PER_CHANNEL"))
        return NULL;
    struct value *scale = call_input(call, GROUP_KEY_SCALE + part - 1);
    REQUIRE(call, scale, "a quantised cache needs k_scale and v_scale");
    return v_reshape(scale, v_count(scale) == 1 ? SCALAR_SHAPE
                                                : SHAPE(x->shape.dims[1], 1, x->shape.dims[3]));
}

/* x as the cache `past`, which may be NULL, holds it. */
static struct value *encode(const struct call *call, struct value *x, struct value *scale,
                            const struct value *past)
{
    if (attr_int(call, "kv_cache_bit_width", 8) != 4) {
        enum dtype dtype = past ? past->dtype : DTYPE_INT8;
        REQUIRE(call, dtype_bits(dtype) == 8, "a cache of 8 bits cannot be %s", dtype_name(dtype));
        return dtype_is_float(dtype) ? v_saturate(v_div(v_real(x), v_real(scale)), dtype)
                                     : quantize(x, scale, NULL, dtype);
    }
    const int64_t *dims = x->shape.dims;
    REQUIRE(call, dims[3] % 2 == 0, "a cache of 4 bits needs heads of even width");
    x = v_with(OP_MIN, quantize(x, scale, v_like(x, NIBBLE_ZERO), DTYPE_UINT8), 15);
    x = v_reshape(x, SHAPE(dims[0], dims[1], dims[2], dims[3] / 2, 2));
    return v_add(v_select(x, 4, 0), v_with(OP_SHIFT_LEFT, v_select(x, 4, 1), 4));
}

static struct value *decode(const struct call *call, struct value *x, struct value *scale)
{
    if (attr_int(call, "kv_cache_bit_width", 8) != 4)
        return dequantize(x, scale, NULL);
    struct shape shape = x->shape;
    shape.dims[3] *= 2;
    struct value *shifts = v_integers(x->lowering, x->dtype, (const int64_t[]){0, 4}, 2);
    x = v_with(OP_AND, v_binary(OP_SHIFT_RIGHT, v_unsqueeze(x, 4), shifts), 15);
    return dequantize(v_reshape(x, shape), scale, v_like(x, NIBBLE_ZERO));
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

/* The same in a cache that is long enough, whose later tokens stay as they are. */
static struct value *update_cache(struct value *past, struct value *x, struct value *own)
{
    if (v_count(x) == 0)
        return past;
    struct value *cache = v_copy(past);
    v_scatter_into(cache, 2, own, x);
    return cache;
}

/* As in ONNX Runtime when past and present are bound to one buffer. */
static bool shares_buffers(const struct call *call, struct value *const *parts, int64_t total)
{
    bool shares = call->lowering->options.donates;
    for (int i = 1; shares && i < 3; i++) {
        const struct value *past = call_input(call, GROUP_PAST_KEY + i - 1);
        struct shape shape = parts[i]->shape;
        shape.dims[2] = past ? call->inputs[GROUP_PAST_KEY]->shape.dims[2] : 0;
        shares = past && shape_equal(&past->shape, &shape) && shape.dims[2] >= total &&
                 past->dtype == parts[i]->dtype;
    }
    return shares;
}

/* The scores before any are hidden. */
static struct value *group_scores(const struct call *call, struct value *query, struct value *key,
                                  const struct span *span)
{
    struct value *scores = cap_scores(call, attention_scores(call, query, key));
    struct value *bias = call_input(call, GROUP_BIAS);
    if (!bias || bias->shape.rank != 4)
        return bias_scores(scores, bias);
    if (span->evicted)
        return bias_scores(
            scores, v_lookup(bias, (struct value *[]){NULL, NULL, NULL,
                                                      v_add(key_numbers(scores), span->evicted)}));
    /* It may be as long as the cache. */
    return bias_scores(scores, column_range(bias, 0, MIN(bias->shape.dims[3], span->keys)));
}

/* Each query sees its row's keys up to the last, up to its own, or only a window of those. */
static struct value *hide_from_groups(const struct call *call, struct value *scores,
                                      const struct span *span, bool shares)
{
    struct value *end =
        attr_flag(call, "causal", true) ? v_binary(OP_MIN, span->own, span->last) : span->last;
    if (!shares || scores->shape.dims[2] > 1) /* Else hide_unfilled() does as much. */
        scores = window_scores(scores, end, -1, 0);
    int64_t window = attr_int(call, "local_window_size", -1);
    REQUIRE_BY_SPEC(call, window != 0, "a local_window_size of 0 hides every key");
    return window > 0 ? window_scores(scores, span->own, window - 1, -1) : scores;
}

/* A sink is one more score in each row, whose weight goes to no value. */
static struct value *sink_softmax(const struct call *call, struct value *scores)
{
    struct value *sink = call_input(call, GROUP_SINK);
    /* The window of a query that pads a prompt may hold only padding. */
    bool may_be_blind = attr_int(call, "local_window_size", -1) > 0 &&
                        (scores->shape.dims[2] > 1 || call_input(call, GROUP_LENGTHS));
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

static int64_t cached_tokens(const struct call *call)
{
    const struct value *past = call_input(call, GROUP_PAST_KEY);
    return past && past->shape.rank == 4 ? past->shape.dims[2] : 0;
}

static struct span find_span(const struct call *call, struct value *const *parts, int64_t total)
{
    int64_t batch = parts[0]->shape.dims[0], tokens = parts[0]->shape.dims[2];
    /* A layer that shares another's cache brings no keys: its queries' are there already. */
    int64_t fresh = parts[1]->shape.dims[2], room = cached_tokens(call) + fresh;
    bool slides = attr_flag(call, "sliding_window_cache", false);
    struct value *lengths = call_input(call, GROUP_LENGTHS);
    REQUIRE_BY_SPEC(call, (fresh == tokens || fresh == 0) && parts[2]->shape.dims[2] == fresh,
                    "key and value must both have the query's %" PRId64 " tokens, or none", tokens);
    int64_t most = slides || lengths ? MAX_ELEMENTS : room;
    REQUIRE_BY_SPEC(call, total >= tokens && total <= most,
                    "total_sequence_length must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                    tokens, most, total);

    struct span span = {.keys = slides ? room : total};
    span.last = v_check_range(call->inputs[GROUP_LAST_KEYS], 0, total - 1, "seqlens_k");
    span.last = per_row(call, span.last, batch, "seqlens_k");
    span.earlier = v_with(OP_SUB, span.last, (double)tokens - 1);
    if (lengths) {
        lengths = per_row(call, v_check_range(lengths, 0, tokens, "query_seqlens"), batch,
                          "query_seqlens");
        span.earlier = v_check_range(v_with(OP_ADD, v_sub(span.last, lengths), 1), 0,
                                     slides ? total : cached_tokens(call), "the past's length");
    }
    span.earlier = v_with(OP_MAX, span.earlier, 0);
    span.own = v_add(span.earlier, v_coordinate(call->lowering, 4, 2, tokens));
    return span;
}

/* How many of a text's tokens a sliding cache has dropped. It drops all that it can spare at once.
 */
static struct value *evicted_from(const struct call *call, struct value *length)
{
    int64_t size = cached_tokens(call), window = attr_int(call, "local_window_size", -1);
    REQUIRE(call, window > 0 && window <= size,
            "a sliding cache of %" PRId64 " tokens cannot hold a local_window_size of %" PRId64,
            size, window);
    double spare = (double)(size - window + 1);
    struct value *excess = v_with(OP_MAX, v_with(OP_SUB, length, (double)window), 0);
    return v_with(OP_MUL, v_with(OP_DIV, excess, spare), spare);
}

/* Counts the keys from the first that a sliding cache holds. */
static void slide_span(const struct call *call, struct span *span)
{
    span->evicted = evicted_from(call, span->earlier);
    span->earlier = v_sub(span->earlier, span->evicted);
    span->own = v_sub(span->own, span->evicted);
    span->last = v_sub(span->last, span->evicted);
}

/* What stays in a sliding cache of all its keys and the new ones. */
static struct value *evict(const struct call *call, struct value *all, const struct span *span)
{
    struct value *length = v_with(OP_ADD, v_add(span->last, span->evicted), 1);
    struct value *token = v_add(v_coordinate(call->lowering, 4, 2, cached_tokens(call)),
                                v_sub(evicted_from(call, length), span->evicted));
    return v_where(v_binary(OP_LESS_EQUAL, token, span->last),
                   v_lookup(all, (struct value *[]){NULL, NULL, token, NULL}), v_like(all, 0));
}

/* Gives the presents, and replaces the new keys and values by all. True if it shares buffers. */
static bool add_to_caches(struct call *call, struct value **parts, const struct span *span)
{
    struct value *scales[3];
    for (int i = 1; i < 3; i++)
        if ((scales[i] = cache_scale(call, i, parts[i])))
            parts[i] = encode(call, parts[i], scales[i], call_input(call, GROUP_PAST_KEY + i - 1));
    bool shares = !span->evicted && shares_buffers(call, parts, span->keys);
    for (int i = 1; i < 3; i++) {
        struct value *cache = call_input(call, GROUP_PAST_KEY + i - 1);
        struct value *kept =
            parts[i]->shape.dims[2] ? span->earlier : v_with(OP_ADD, span->last, 1);
        cache = shares ? update_cache(cache, parts[i], span->own)
                       : extend_cache(cache, parts[i], kept, MAX(span->keys, cached_tokens(call)));
        call_output(call, i, span->evicted ? evict(call, cache, span) : cache);
        parts[i] = v_slice(cache, 2, 0, span->keys, 1);
        if (scales[i])
            parts[i] = decode(call, parts[i], scales[i]);
    }
    return shares;
}

/* The fourth output: the scores, with 0 for those that are hidden, or the weights. */
static void show_scores(struct call *call, struct value *scores, struct value *weights,
                        const struct span *span)
{
    int64_t shown = attr_int(call, "qk_output", 0);
    REQUIRE(call, shown >= 0 && shown <= 2, "qk_output must be 0, 1 or 2, not %" PRId64, shown);
    REQUIRE(call, shown > 0 || !has_output(call, 3), "output_qk needs a qk_output of 1 or 2");
    if (shown == 0)
        return;
    if (span->evicted)
        UNSUPPORTED(call, "qk_output is not supported with a sliding cache");
    struct value *zeros = v_expand(v_like(scores, 0), scores->shape);
    scores =
        v_where(v_with(OP_EQUAL, hide_from_groups(call, zeros, span, false), 0), scores, zeros);
    call_output(call, 3, v_cast(shown == 1 ? scores : weights, call->inputs[0]->dtype));
}

static struct value *lower_group_query_attention(struct call *call)
{
    REQUIRE(call, call_input(call, GROUP_LAST_KEYS) && call_input(call, GROUP_TOTAL),
            "seqlens_k and total_sequence_length are required");
    bool slides = attr_flag(call, "sliding_window_cache", false);
    /* No shape of a sliding cache depends on the total, so every token can have the same plan. */
    int64_t total = slides && !call_input(call, GROUP_POSITIONS)
                        ? MAX_ELEMENTS
                        : call_read_int(call, call->inputs[GROUP_TOTAL]);
    struct value *parts[3];
    find_groups(call, parts);
    normalize_groups(call, parts);
    struct span span = find_span(call, parts, total);
    bool chunked = call_input(call, GROUP_LENGTHS); /* Its padding may lie beyond the tables. */
    if (attr_flag(call, "do_rotary", false))
        rotate_groups(call, parts, chunked ? v_binary(OP_MIN, span.own, span.last) : span.own,
                      !chunked && total == parts[0]->shape.dims[2]);
    if (slides)
        slide_span(call, &span);
    bool shares = add_to_caches(call, parts, &span);

    struct value *all = group_scores(call, parts[0], parts[1], &span);
    struct value *scores = hide_from_groups(call, all, &span, shares);
    if (shares)
        hide_unfilled(call, &scores, &parts[2], v_with(OP_ADD, span.last, 1));
    struct value *weights = sink_softmax(call, scores);
    show_scores(call, all, weights, &span);
    return join_heads(attend(call, weights, parts[2]));
}

const struct op transformer_ops[] = {
    {"com.microsoft.GroupQueryAttention", 1, 1, 17, 4,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type",
     lower_group_query_attention},
    {"com.microsoft.MRotaryEmbedding", 1, 4, 4, 1,
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim "
     "scale",
     lower_rotary, true},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, 1,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", lower_rotary},
    {0},
};
