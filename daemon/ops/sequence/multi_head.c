/* ONNX Runtime's Attention and MultiHeadAttention, and their quantised and decoding forms. */
#include "ops/common/arguments.h"
#include "ops/common/normalize.h"
#include "ops/quantized/quantize.h"
#include "ops/sequence/attention.h"

#define ROTARY_BASE 10000

/* What these ops have in common, in whatever order they take it. All after `value` may be NULL. */
struct operands {
    struct value *query, *key, *value;
    struct value *mask, *bias;
    struct value *past_key, *past_value;
    struct value *filled; /* Makes the past a buffer of fixed size, with so many tokens in it. */
    struct value *beams;  /* [batch / beams, beams, size]: which beam holds each past token. */
};

struct attended {
    struct value *y, *present_key, *present_value, *scores;
};

/* ---- Masks ---- */

/* Each row's length, and then either its start or offsets that only packed batches need. */
static struct value *keys_in_range(const struct call *call, struct value *mask,
                                   const struct value *scores)
{
    int64_t batch = scores->shape.dims[0], count = v_count(mask);
    if (mask->shape.rank != 1 || (count != batch && count != 2 * batch && count != 3 * batch + 2))
        UNSUPPORTED(call, "a mask of shape %s is not supported for a batch of %" PRId64,
                    shape_text(&mask->shape).text, batch);
    struct value *ends = per_row(call, column_range(mask, 0, batch), batch, "the mask");
    struct value *visible = v_binary(OP_LESS, key_numbers(scores), ends);
    if (count != 2 * batch)
        return visible;
    struct value *starts = per_row(call, column_range(mask, batch, batch), batch, "the mask");
    return v_binary(OP_AND, visible, v_binary(OP_GREATER_EQUAL, key_numbers(scores), starts));
}

/* A mask of more than one axis has 1 for each visible key. With 4, it covers the longest text. */
static struct value *unpadded_keys(const struct call *call, struct value *mask,
                                   const struct value *scores, struct value *own)
{
    v_expect(mask, INTEGERS, "the mask");
    mask = v_index(mask);
    if (mask->shape.rank < 2 || mask->shape.rank > 4)
        return keys_in_range(call, mask, scores);
    if (mask->shape.rank == 4) {
        REQUIRE(call, MIN(mask->shape.dims[2], mask->shape.dims[3]) >= scores->shape.dims[3],
                "a mask of shape %s does not cover %" PRId64 " keys", shape_text(&mask->shape).text,
                scores->shape.dims[3]);
        mask = v_lookup(column_range(mask, 0, scores->shape.dims[3]),
                        (struct value *[]){NULL, NULL, own, NULL});
    }
    while (mask->shape.rank < 4)
        mask = v_unsqueeze(mask, 1);
    return v_with(OP_GREATER, mask, 0);
}

/* Padding costs a score a finite penalty, so a row that is all padding still has weights. */
static struct value *masked_scores(const struct call *call, const struct operands *in,
                                   struct value *key, struct value *earlier)
{
    struct value *scores = bias_scores(attention_scores(call, in->query, key), in->bias);
    struct value *own = v_add(query_numbers(scores), earlier);
    if (in->mask) {
        struct value *penalty = v_like(scores, attr_float(call, "mask_filter_value", -10000));
        struct value *visible = unpadded_keys(call, in->mask, scores, own);
        scores = bias_scores(scores, v_where(visible, v_like(scores, 0), penalty));
    }
    int64_t queries = scores->shape.dims[2];
    if (!attr_flag(call, "unidirectional", false) || queries == 1)
        return scores;
    if (in->key->shape.dims[2] > queries) /* ONNX Runtime hides nothing from the last query. */
        own = v_where(v_with(OP_EQUAL, query_numbers(scores), (double)queries - 1),
                      v_like(own, (double)scores->shape.dims[3]), own);
    return window_scores(scores, own, -1, 0);
}

/* ---- The past ---- */

/* An int32 scalar: how many tokens come before the new ones. */
static struct value *earlier_tokens(const struct call *call, const struct operands *in)
{
    struct value *past = in->past_key;
    int64_t size = past && past->shape.rank == 4 && v_count(past) > 0 ? past->shape.dims[2] : 0;
    if (!in->filled || !past)
        return v_integer(call->lowering, DTYPE_INT32, size);
    int64_t room = size - in->key->shape.dims[2];
    REQUIRE(call, in->past_value && room >= 0,
            "the past's buffers have no room for the new tokens");
    return v_check_range(in->filled, 0, room, "past_sequence_length");
}

/* The buffer, with the tokens of x from position `start` on. */
static struct value *overwrite(struct value *buffer, struct value *x, struct value *start)
{
    struct shape shape = x->shape;
    shape.dims[2] = buffer->shape.dims[2];
    buffer = v_copy(v_expand(buffer, shape));
    v_scatter_into(buffer, 2, v_add(v_coordinate(x->lowering, 4, 2, x->shape.dims[2]), start), x);
    return buffer;
}

/* Gives each row the past tokens of the beams that it descends from. */
static struct value *follow_beams(const struct call *call, struct value *cache, struct value *beams,
                                  struct value *earlier)
{
    int64_t rows = cache->shape.dims[0], size = cache->shape.dims[2];
    REQUIRE(call,
            beams->shape.rank == 3 && v_extent(beams, 0, 2) == rows && beams->shape.dims[2] >= size,
            "cache_indirection %s does not cover a cache %s", shape_text(&beams->shape).text,
            shape_text(&cache->shape).text);
    int64_t width = beams->shape.dims[1];
    struct value *row = v_coordinate(call->lowering, 4, 0, rows);
    struct value *own = v_with(OP_MOD, row, (double)width);
    struct value *is_past = v_binary(OP_LESS, v_coordinate(call->lowering, 4, 2, size), earlier);
    beams = v_reshape(v_index(column_range(beams, 0, size)), SHAPE(rows, 1, size, 1));
    beams = v_check_range(v_where(is_past, beams, own), 0, width - 1, "beam");
    return v_lookup(cache, (struct value *[]){v_add(v_sub(row, own), beams), NULL, NULL, NULL});
}

/* How much of a buffer to attend to. All of it, unless a shape depends on how much is filled. */
static int64_t buffer_keys(struct call *call, const struct operands *in, int64_t size)
{
    if (has_output(call, 3))
        return MIN(call_read_int(call, v_index(in->filled)) + in->key->shape.dims[2], size);
    if (in->bias && in->bias->shape.rank == 4)
        return MIN(in->bias->shape.dims[3], size);
    if (in->mask && in->mask->shape.rank > 1)
        return MIN(in->mask->shape.dims[in->mask->shape.rank - 1], size);
    return size;
}

/* While the filled length stays on the device, every token has the same plan. */
static struct attended attend_to_buffer(struct call *call, const struct operands *in)
{
    struct value *earlier = earlier_tokens(call, in);
    int64_t fresh = in->key->shape.dims[2];
    int64_t keys = MAX(buffer_keys(call, in, in->past_key->shape.dims[2]), fresh);
    earlier = v_check_range(earlier, 0, keys - fresh, "past_sequence_length");
    struct attended out = {.present_key = overwrite(in->past_key, in->key, earlier)};
    REQUIRE(call,
            in->past_value->shape.dims[2] == in->past_key->shape.dims[2] &&
                in->value->shape.dims[2] == fresh,
            "the keys and the values differ in length");
    out.present_value = overwrite(in->past_value, in->value, earlier);

    struct value *key = v_slice(out.present_key, 2, 0, keys, 1);
    struct value *value = v_slice(out.present_value, 2, 0, keys, 1);
    if (in->beams && fresh == 1) {
        key = follow_beams(call, key, in->beams, earlier);
        value = follow_beams(call, value, in->beams, earlier);
    }
    out.scores = masked_scores(call, in, key, earlier);
    struct value *length = v_with(OP_ADD, earlier, (double)fresh);
    hide_unfilled(call, &out.scores, &value, v_reshape(length, SHAPE(1, 1, 1, 1)));
    out.y = join_heads(attend(call, softmax(out.scores, AXIS(3)), value));
    return out;
}

static struct attended attend_with_past(struct call *call, const struct operands *in)
{
    if (in->filled && in->past_key) /* Cross-attention is given the decoder's length too. */
        return attend_to_buffer(call, in);
    struct attended out = {.present_key = after_past(in->past_key, in->key),
                           .present_value = after_past(in->past_value, in->value)};
    out.scores = masked_scores(call, in, out.present_key, earlier_tokens(call, in));
    out.y = join_heads(attend(call, softmax(out.scores, AXIS(3)), out.present_value));
    return out;
}

/* ---- Attention and QAttention, which project their input themselves ---- */

static void check_projection(const struct call *call)
{
    const struct value *x = call->inputs[0], *weights = call->inputs[1];
    REQUIRE(call, x->shape.rank == 3 && weights->shape.rank == 2,
            "expected an input [batch, tokens, width] and a matrix of weights, got %s and %s",
            shape_text(&x->shape).text, shape_text(&weights->shape).text);
}

static void split_thirds(const struct call *call, struct value *x, struct operands *in)
{
    int64_t third = x->shape.dims[2] / 3, heads = attr_heads(call, "num_heads");
    struct ints widths = attr_ints(call, "qkv_hidden_sizes");
    REQUIRE(call, widths.count == 0 || widths.count == 3,
            "qkv_hidden_sizes must have 3 items, but has %d", widths.count);
    const int64_t thirds[] = {third, third, third};
    struct value *parts[3];
    split_projections(call, x, widths.count ? widths.items : thirds,
                      (const int64_t[]){heads, heads, heads}, parts);
    in->query = parts[0];
    in->key = parts[1];
    in->value = parts[2];
}

/* GPT-NeoX's rotary embedding. */
static void rotate(const struct call *call, struct operands *in)
{
    const int64_t *dims = in->query->shape.dims;
    int64_t width = attr_int(call, "rotary_embedding_dim", 0);
    width = width != 0 ? width : dims[3];
    REQUIRE(call, width > 0 && width <= dims[3] && width % 2 == 0,
            "cannot turn %" PRId64 " of a head's %" PRId64 " numbers", width, dims[3]);
    struct value *pair = v_cast(v_iota(call->lowering, width / 2), DTYPE_FLOAT32);
    struct value *speed =
        v_binary(OP_POW, v_like(pair, ROTARY_BASE), v_with(OP_MUL, pair, -2 / (double)width));
    struct value *own =
        v_add(v_coordinate(call->lowering, 3, 1, dims[2]), earlier_tokens(call, in));
    struct value *angle = v_mul(v_cast(own, DTYPE_FLOAT32), speed);
    struct value *cos = v_unary(OP_COS, angle), *sin = v_unary(OP_SIN, angle);
    in->query = rotate_pairs(call, in->query, cos, sin, false);
    in->key = rotate_pairs(call, in->key, cos, sin, false);
}

/* `past` and the second output hold the keys and then the values. */
static struct value *attend_to_self(struct call *call, struct value *projected, struct value *past,
                                    struct operands *in)
{
    split_thirds(call, scale_and_shift(projected, NULL, call_input(call, 2)), in);
    if (past) {
        REQUIRE(call, past->shape.rank == 5 && past->shape.dims[0] == 2,
                "past must be [2, batch, heads, tokens, width], not %s",
                shape_text(&past->shape).text);
        in->past_key = v_select(past, 0, 0);
        in->past_value = v_select(past, 0, 1);
    }
    if (attr_flag(call, "do_rotary", false))
        rotate(call, in);
    struct attended out = attend_with_past(call, in);
    if (has_output(call, 1)) {
        struct value *present[] = {v_unsqueeze(out.present_key, 0),
                                   v_unsqueeze(out.present_value, 0)};
        call_output(call, 1, v_concat(present, 2, 0));
    }
    return out.y;
}

static struct value *lower_self_attention(struct call *call)
{
    check_projection(call);
    struct operands in = {.mask = call_input(call, 3), .bias = call_input(call, 5)};
    if (attr_flag(call, "past_present_share_buffer", false) && call_input(call, 4)) {
        in.filled = call_scalar(call, 6, "past_sequence_length");
        REQUIRE(call, in.filled, "a shared buffer needs past_sequence_length");
    }
    return attend_to_self(call, v_matmul(call->inputs[0], call->inputs[1]), call_input(call, 4),
                          &in);
}

static struct value *lower_quantized_attention(struct call *call)
{
    check_projection(call);
    struct value *sums =
        v_matmul(without_zero(call->inputs[0], call_scalar(call, 6, "input_zero_point")),
                 without_zero(call->inputs[1], call_input(call, 7)));
    struct value *scale = v_mul(call_scalar(call, 3, "input_scale"), call->inputs[4]);
    struct value *projected = v_cast(dequantize(sums, scale, NULL), scale->dtype);
    return attend_to_self(call, projected, call_input(call, 8),
                          &(struct operands){.mask = call_input(call, 5)});
}

/* ---- MultiHeadAttention and DecoderMaskedMultiHeadAttention ---- */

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
static void add_projection_bias(const struct call *call, struct value *bias, struct operands *in)
{
    struct value **parts[] = {&in->query, &in->key, &in->value};
    int64_t start = 0;
    for (int i = 0; i < 3; i++) {
        int64_t heads = (*parts[i])->shape.dims[1], width = (*parts[i])->shape.dims[3];
        REQUIRE(call, bias->shape.rank == 1 && start + heads * width <= v_count(bias),
                "a bias of shape %s does not cover the queries, keys and values",
                shape_text(&bias->shape).text);
        struct value *part = column_range(bias, start, heads * width);
        if (!call_input(call, i) || call->inputs[i]->shape.rank != 4)
            *parts[i] = v_add(*parts[i], v_reshape(part, SHAPE(heads, 1, width)));
        start += heads * width;
    }
}

static void find_all_heads(const struct call *call, struct operands *in)
{
    in->query = find_heads(call, 0, "the queries");
    in->key = find_heads(call, 1, "the keys");
    in->value = find_heads(call, 2, "the values");
}

static struct value *attend_to_heads(struct call *call, struct value *bias, struct operands *in)
{
    if (bias)
        add_projection_bias(call, bias, in);
    struct attended out = attend_with_past(call, in);
    call_output(call, 1, out.present_key);
    call_output(call, 2, out.present_value);
    call_output(call, 3, v_cast(out.scores, in->key->dtype));
    return out.y;
}

static struct value *lower_multi_head_attention(struct call *call)
{
    struct operands in = {.mask = call_input(call, 4),
                          .bias = call_input(call, 5),
                          .past_key = call_input(call, 6),
                          .past_value = call_input(call, 7),
                          .filled = call_scalar(call, 8, "past_sequence_length"),
                          .beams = call_input(call, 9)};
    find_all_heads(call, &in);
    return attend_to_heads(call, call_input(call, 3), &in);
}

/* Input 8, the number of beams, is in the shape of input 9 too. */
static struct value *lower_decoder_attention(struct call *call)
{
    struct operands in = {.mask = call_input(call, 3),
                          .bias = call_input(call, 4),
                          .past_key = call_input(call, 5),
                          .past_value = call_input(call, 6),
                          .filled = call_scalar(call, 7, "past_sequence_length"),
                          .beams = call_input(call, 9)};
    if (!call_input(call, 1) && call->inputs[0]->shape.rank == 3)
        split_thirds(call, call->inputs[0], &in);
    else
        find_all_heads(call, &in);
    return attend_to_heads(call, call_input(call, 10), &in);
}

const struct op multi_head_ops[] = {
    {"com.microsoft.Attention", 1, 2, 7, 2,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     lower_self_attention},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", 1, 1, 11, 4,
     "mask_filter_value num_heads output_qk past_present_share_buffer scale",
     lower_decoder_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, 4,
     "mask_filter_value num_heads scale unidirectional", lower_multi_head_attention},
    {"com.microsoft.QAttention", 1, 5, 9, 2,
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 scale unidirectional",
     lower_quantized_attention},
    {0},
};
