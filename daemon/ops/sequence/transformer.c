/* Rotary embeddings and grouped attention, as ONNX Runtime's model builders write them. */
#include "ops/common/normalize.h"
#include "ops/common/window.h"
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

/* Each query sees its row's keys up to the `last`, up to its own, or only a window of those. */
static struct value *group_scores(const struct call *call, struct value *query, struct value *key,
                                  struct value *own, struct value *last, bool shares)
{
    struct value *scores = cap_scores(call, attention_scores(call, query, key));
    struct value *bias = call_input(call, GROUP_BIAS);
    if (bias && bias->shape.rank == 4) /* It may be as long as the cache. */
        bias = column_range(bias, 0, MIN(bias->shape.dims[3], scores->shape.dims[3]));
    struct value *end = attr_flag(call, "causal", true) ? v_binary(OP_MIN, own, last) : last;
    scores = bias_scores(scores, bias);
    if (!shares || scores->shape.dims[2] > 1) /* Else hide_unfilled() does as much. */
        scores = window_scores(scores, end, -1, 0);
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
    bool shares = shares_buffers(call, parts, total);
    for (int i = 1; i < 3; i++) {
        struct value *cache = call_input(call, GROUP_PAST_KEY + i - 1);
        cache = shares ? update_cache(cache, parts[i], own)
                       : extend_cache(cache, parts[i], fresh ? earlier : v_with(OP_ADD, last, 1),
                                      MAX(total, cached));
        call_output(call, i, cache);
        parts[i] = v_slice(cache, 2, 0, total, 1);
    }
    struct value *scores = group_scores(call, parts[0], parts[1], own, last, shares);
    if (shares)
        hide_unfilled(call, &scores, &parts[2], v_with(OP_ADD, last, 1));
    return join_heads(attend(call, sink_softmax(call, scores), parts[2]));
}

const struct op transformer_ops[] = {
    {"com.microsoft.GroupQueryAttention", 1, 1, 17, 3,
     "causal do_rotary k_quant_type=NONE kv_num_heads local_window_size num_heads qk_output=0 "
     "rotary_interleaved scale sliding_window_cache=0 smooth_softmax softcap v_quant_type=NONE "
     /* These concern only the inputs that are refused. */
     "k_norm_epsilon kv_cache_bit_width q_norm_epsilon qk_norm_epsilon",
     lower_group_query_attention},
    {"com.microsoft.MRotaryEmbedding", 1, 4, 4, 1,
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim "
     "scale",
     lower_rotary, true},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, 1,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", lower_rotary},
    {0},
};
