"""Attention in ONNX's forms and ONNX Runtime's, and the fused norms that go with it."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from oracle import Oracle, Weight, ints, node_model, onnx_runtime, seeded

BATCH, TOKENS, PAST, HEADS, WIDTH = 2, 5, 3, 4, 16
HIDDEN = HEADS * WIDTH


def int32(*values):
    return np.array(values, np.int32)


def tokens(width=HIDDEN, count=TOKENS, batch=BATCH, seed=0):
    return seeded(batch, count, width, seed=seed)


def cache(count, heads=HEADS, batch=BATCH, seed=0):
    return seeded(batch, heads, count, WIDTH, seed=seed)


def waves(pairs):
    angles = seeded(20, pairs)
    return [Weight(np.cos(angles)), Weight(np.sin(angles))]


def padding(*shape):
    return seeded(*shape, dtype=np.int32, low=0, high=2)


@pytest.mark.parametrize("causal", [0, 1])
def test_boolean_mask_that_hides_a_whole_row(oracle, causal):
    mask = seeded(TOKENS, TOKENS, dtype=bool)
    mask[2] = False
    inputs = [cache(TOKENS), cache(TOKENS, 2), cache(TOKENS, 2, seed=1), mask]
    oracle.check("Attention", inputs, {"is_causal": causal}, opset=23)


@pytest.mark.parametrize(("queries", "filled"), [(1, [4, 6]), (3, [5, 3]), (3, [2, 0])])
def test_causal_queries_are_the_last_of_a_static_cache(oracle, queries, filled):
    inputs = [cache(queries), cache(6), cache(6, seed=1), None, None, None, ints(*filled)]
    oracle.check("Attention", inputs, {"is_causal": 1}, opset=24)


@pytest.mark.parametrize(("left", "right", "causal"), [(2, -1, 1), (0, 1, 0), (-1, 2, 0)])
def test_sliding_window(oracle, left, right, causal):
    """The same as a mask with that band."""
    ahead = np.arange(PAST + TOKENS) - np.arange(PAST, PAST + TOKENS)[:, None]
    band = ((left < 0) | (ahead >= -left)) & (ahead <= (0 if causal else right))
    new, past = [cache(TOKENS, seed=seed) for seed in range(3)], [cache(PAST), cache(PAST, seed=1)]
    expected = onnx_runtime(*node_model("Attention", [*new, band, *past], outputs=3, opset=23))
    attrs = {"left_window_size": left, "right_window_size": right, "is_causal": causal}
    oracle.check("Attention", [*new, None, *past], attrs, outputs=3, opset=25, expected=expected)


@pytest.mark.parametrize(
    "mask",
    [None, int32(5, 2), int32(5, 4, 1, 2), padding(BATCH, TOKENS), padding(BATCH, TOKENS, TOKENS)],
)
@pytest.mark.parametrize("attrs", [{}, {"unidirectional": 1}, {"qkv_hidden_sizes": [80, 80, 32]}])
def test_self_attention(oracle, mask, attrs):
    weights = [Weight(seeded(7, 3 * HIDDEN) / 4), Weight(seeded(3 * HIDDEN))]
    attrs = {"num_heads": HEADS, "mask_filter_value": -50.0, **attrs}
    oracle.check("com.microsoft.Attention", [tokens(7), *weights, mask], attrs)


def test_self_attention_with_a_past(oracle):
    past = np.stack([cache(PAST), cache(PAST, seed=1)])
    inputs = [tokens(7), seeded(7, 3 * HIDDEN) / 4, seeded(3 * HIDDEN), None, past]
    attrs = {"num_heads": HEADS, "unidirectional": 1, "scale": 0.1}
    oracle.check("com.microsoft.Attention", inputs, attrs, outputs=2)


@pytest.mark.parametrize(
    ("rest", "attrs", "outputs"),
    [
        ([tokens(count=7), tokens(32, 7), seeded(2 * HIDDEN + 32), padding(BATCH, 7)], {}, 1),
        ([tokens(count=7), tokens(32, 7), None, int32(7, 3), seeded(1, HEADS, TOKENS, 7)], {}, 1),
        ([cache(7), cache(7, seed=1), seeded(3 * HIDDEN)], {"scale": 0.5}, 1),
        ([tokens(count=7), tokens(count=7, seed=1)], {"unidirectional": 1}, 1),
        ([tokens(count=2), tokens(count=2, seed=1)], {"unidirectional": 1}, 1),
        (
            [tokens(seed=1), tokens(seed=2), None, None, None, cache(PAST), cache(PAST, seed=1)],
            {"unidirectional": 1},
            3,
        ),
    ],
)
def test_multi_head_attention(oracle, rest, attrs, outputs):
    attrs = {"num_heads": HEADS, **attrs}
    oracle.check("com.microsoft.MultiHeadAttention", [tokens(), *rest], attrs, outputs=outputs)


def test_a_mask_with_offsets_or_for_the_longest_text(client):
    op, attrs = "com.microsoft.Attention", {"num_heads": HEADS}
    inputs, check = [tokens(7), seeded(7, 3 * HIDDEN) / 4, seeded(3 * HIDDEN)], Oracle(client).check
    check(op, [*inputs, int32(5, 2, 0, 5, 10, 0, 5, 10)], attrs)
    # ONNX Runtime's CPU provider takes only the part that is used.
    mask = padding(BATCH, 1, 9, 9) | np.eye(9, dtype=np.int32)
    expected = onnx_runtime(*node_model(op, [*inputs, mask[:, 0, :TOKENS, :TOKENS]], attrs))
    check(op, [*inputs, mask], attrs, expected=expected)


def test_self_attention_that_rotates_and_shares_its_buffer(client):
    """ONNX Runtime's CPU provider does neither, so it takes the steps apart."""

    def step(op, inputs, outputs=1, **attrs):
        model = node_model(
            f"com.microsoft.{op}", inputs, {"num_heads": HEADS, **attrs}, outputs=outputs
        )
        return onnx_runtime(*model)

    x, weights, bias = tokens(7), seeded(7, 3 * HIDDEN) / 4, seeded(3 * HIDDEN)
    angles = np.float32(np.arange(9)[:, None] / 10000 ** (np.arange(4) / 4))
    parts = np.split(x @ weights + bias, 3, axis=-1)
    for i in range(2):
        inputs = [parts[i], ints(PAST), np.cos(angles), np.sin(angles)]
        [parts[i]] = step("RotaryEmbedding", inputs, rotary_embedding_dim=8)
    past = np.stack([cache(9), cache(9, seed=1)])
    inputs = [*parts, None, None, None, *past[..., :PAST, :]]
    y, *present = step("MultiHeadAttention", inputs, 3, unidirectional=1)
    present = np.concatenate([present, past[..., PAST + TOKENS :, :]], axis=3)

    attrs = {"num_heads": HEADS, "unidirectional": 1, "past_present_share_buffer": 1}
    attrs |= {"do_rotary": 1, "rotary_embedding_dim": 8}
    inputs = [x, weights, bias, None, past, None, int32(PAST)]
    Oracle(client).check("com.microsoft.Attention", inputs, attrs, outputs=2, expected=[y, present])


@pytest.mark.parametrize("op", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
@pytest.mark.parametrize(
    ("mask", "bias", "beams", "outputs"),
    [
        (None, None, None, 3),
        (int32([1, 0, 1, 1], [0, 1, 1, 1]), seeded(1, HEADS, 1, PAST + 1), None, 4),
        (None, None, padding(1, BATCH, 6), 3),
    ],
)
def test_decoding_with_a_buffer_of_fixed_size(oracle, op, mask, bias, beams, outputs):
    new, past = [tokens(count=1, seed=seed) for seed in range(3)], [cache(6), cache(6, seed=1)]
    for buffer in past:
        buffer[:, :, PAST:] = np.nan
    attrs, rest = {"num_heads": HEADS}, [mask, bias, *past, int32(PAST)]
    if op == "MultiHeadAttention":
        inputs = [*new, seeded(3 * HIDDEN), *rest, beams]
    else:
        inputs = [*new, *rest, int32(1 if beams is None else BATCH), beams, seeded(3 * HIDDEN)]
        attrs |= {"past_present_share_buffer": 1, "output_qk": int(outputs == 4)}
    model, feeds = node_model(f"com.microsoft.{op}", inputs, attrs, outputs=outputs)
    model.graph.output[-1].type.tensor_type.elem_type = model.graph.input[
        0
    ].type.tensor_type.elem_type
    oracle.check_model(model, feeds)


def test_a_full_buffer_is_refused(client):
    inputs = [*[tokens(count=1)] * 3, None, None, None, cache(3), cache(3), int32(3)]
    op, attrs = "com.microsoft.MultiHeadAttention", {"num_heads": HEADS}
    Oracle(client).refuses(op, inputs, attrs, match="past_sequence_length 3 is outside")


@pytest.mark.parametrize("apart", [0, 1])
def test_packed_multi_head_attention(oracle, apart):
    """ONNX Runtime's CPU provider takes only the unpacked form."""
    op, attrs = "com.microsoft.MultiHeadAttention", {"num_heads": HEADS}
    parts = [tokens(seed=seed) for seed in range(3)]
    packed = np.stack([x.reshape(BATCH, TOKENS, HEADS, WIDTH) for x in parts[apart:]], axis=3)
    oracle.check(op, [*parts[:apart], packed], attrs, expected=oracle.check(op, parts, attrs))


@pytest.mark.parametrize(
    ("count", "cached", "last"), [(5, 0, [4, 4]), (1, 6, [6, 3]), (3, 6, [8]), (1, 9, [4, 2])]
)
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"do_rotary": 1, "softcap": 2.0},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention(oracle, count, cached, last, attrs):
    batch = len(last)
    new = [tokens(n * WIDTH, count, batch, seed) for seed, n in enumerate([HEADS, 2, 2])]
    if "softcap" in attrs:
        new = [np.concatenate(new, axis=-1), None, None]
    past = [cache(cached, 2, batch, seed) for seed in range(2)]
    inputs = [*new, *past, int32(*last), int32(max(last) + 1)]
    inputs += waves(WIDTH // 2) if "do_rotary" in attrs else []
    attrs = {"num_heads": HEADS, "kv_num_heads": 2, **attrs}
    oracle.check("com.microsoft.GroupQueryAttention", inputs, attrs, outputs=3)


@pytest.mark.parametrize(
    ("count", "fresh", "cached", "last", "attrs"),
    [
        (1, 0, 6, [3, 1], {}),  # The cache is another layer's, and holds these tokens already.
        (2, 0, 4, [3], {"do_rotary": 1}),
        (4, 0, 4, [3, 1], {}),
        (4, 4, 0, [3, 1], {}),  # The second prompt is padded.
        (4, 4, 0, [3, 1], {"local_window_size": 2}),
        (4, 4, 0, [3, 1], {"causal": 0}),
        (1, 1, 3, [3], {"causal": 1, "qk_output": 0, "k_quant_type": "NONE"}),
    ],
)
def test_the_keys_that_a_group_sees(oracle, count, fresh, cached, last, attrs):
    batch = len(last)
    new = [tokens(WIDTH, fresh, batch, seed) for seed in range(2)]
    past = [cache(cached, 1, batch, seed) for seed in range(2)]
    inputs = [tokens(HIDDEN, count, batch), *new, *past, int32(*last), int32(4), *waves(WIDTH // 2)]
    attrs = {"num_heads": HEADS, "kv_num_heads": 1, **attrs}
    oracle.check("com.microsoft.GroupQueryAttention", inputs, attrs, outputs=3)


def test_group_query_attention_with_positions_bias_and_sinks(oracle):
    inputs = [tokens(), tokens(seed=1), tokens(seed=2), None, None, int32(4, 4), int32(5)]
    inputs += [*waves(WIDTH // 2), seeded(BATCH, TOKENS, dtype=np.int64, low=0, high=15)]
    inputs += [seeded(1, HEADS, TOKENS, TOKENS), seeded(HEADS)]
    attrs = {"num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1}
    oracle.check("com.microsoft.GroupQueryAttention", inputs, attrs, outputs=3)


GROUPS = "com.microsoft.GroupQueryAttention"
TWO_GROUPS = {"num_heads": HEADS, "kv_num_heads": 2}


def group_step(count, cached, last, total):
    new = [tokens(n * WIDTH, count, len(last), seed) for seed, n in enumerate([HEADS, 2, 2])]
    past = [cache(cached, 2, len(last), seed) for seed in range(2)]
    return [*new, *past, int32(*last), int32(total), *waves(WIDTH // 2)]


@pytest.mark.parametrize("shown", [1, 2])
def test_the_scores_of_groups(client, shown):
    attrs = TWO_GROUPS | {"qk_output": shown, "softcap": 2.0, "local_window_size": 3}
    inputs = [*group_step(3, 6, [4], 5), None, seeded(1, 1, 3, 5)]
    Oracle(client).check(GROUPS, inputs, attrs, outputs=4)


@pytest.mark.parametrize(
    ("bits", "kind", "shape"), [(8, "PER_TENSOR", (1,)), (4, "PER_CHANNEL", (1, 2, 1, WIDTH))]
)
def test_a_quantized_cache(oracle, bits, kind, shape):
    inputs = group_step(2, 3, [4], 5)
    for i in (3, 4):
        octets = seeded(1, 2, 3, WIDTH * bits // 8, dtype=np.uint8, high=256, seed=i)
        inputs[i] = octets.view(np.int8) if bits == 8 else octets
    inputs += [None] * 3 + [seeded(*shape, low=2, high=4, seed=seed) / 2**bits for seed in range(2)]
    attrs = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits, "do_rotary": 1}
    oracle.check(GROUPS, inputs, TWO_GROUPS | attrs, outputs=3)


@pytest.mark.parametrize(("count", "last"), [(1, [4, 7]), (1, [5, 8]), (7, [6, 6]), (3, [11])])
def test_a_sliding_cache(client, count, last):
    """It holds 5 tokens and drops 3 at a time. What follows its tokens is unspecified."""
    inputs = [*group_step(count, 5, last, max(last) + 1), None, seeded(1, 1, count, max(last) + 1)]
    attrs = TWO_GROUPS | {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1}
    model, feeds = node_model(GROUPS, inputs, attrs, outputs=3)
    expected = onnx_runtime(model, feeds)
    for row, position in enumerate(last):
        for present in expected[1:]:
            present[row, :, 3 + (position - 2) % 3 :] = 0
    Oracle(client).check_model(model, feeds, expected=expected)


@pytest.mark.parametrize("attrs", [{}, {"sliding_window_cache": 1, "local_window_size": 7}])
def test_padded_chunks(client, attrs):
    """Only the rows that are not padding are specified."""
    last, lengths = [3, 4, 2], [2, 3, 0]
    inputs = [*group_step(3, 7, last, 7), *[None] * 7, int32(*lengths)]
    model, feeds = node_model(GROUPS, inputs, TWO_GROUPS | {"do_rotary": 1, **attrs}, outputs=3)
    actual, expected = Oracle(client).run(model, feeds), onnx_runtime(model, feeds)
    for got, wanted, ends in zip(actual, expected, [lengths, *[np.add(last, 1)] * 2], strict=True):
        assert got.shape == wanted.shape
        for row, end in enumerate(ends):
            np.testing.assert_allclose(
                got[row, ..., :end, :], wanted[row, ..., :end, :], 1e-3, 1e-5
            )


def test_groups_with_norms(client):
    """ONNX Runtime's CPU provider needs them done beforehand."""
    inputs, scales = group_step(2, 3, [4], 5), [seeded(WIDTH, seed=seed) for seed in range(2)]
    plain, attrs = list(inputs), TWO_GROUPS | {"do_rotary": 1}
    for i, epsilon in enumerate([0.5, 0.25]):
        x = inputs[i].reshape(-1, WIDTH)
        x = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + epsilon) * scales[i]
        plain[i] = x.reshape(inputs[i].shape)
    expected = onnx_runtime(*node_model(GROUPS, plain, attrs, outputs=3))
    attrs |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.25}
    Oracle(client).check(
        GROUPS, [*inputs, *[None] * 5, *scales], attrs, outputs=3, expected=expected
    )


@pytest.mark.parametrize("x", [tokens(), cache(TOKENS)])
@pytest.mark.parametrize("at", [ints(3), seeded(BATCH, TOKENS, dtype=np.int64, low=0, high=20)])
@pytest.mark.parametrize(
    ("pairs", "attrs"),
    [(8, {}), (8, {"interleaved": 1}), (3, {"rotary_embedding_dim": 6, "num_heads": HEADS})],
)
def test_rotary_embedding(oracle, x, at, pairs, attrs):
    oracle.check("com.microsoft.RotaryEmbedding", [x, at, *waves(pairs)], attrs)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("RotaryEmbedding", {"scale": 2.0, "is_packed_batching": 1}),
        ("MRotaryEmbedding", {"mrope_section": [1, 3, 2], "scale": 2.0}),
        ("MRotaryEmbedding", {"mrope_section": [3, 2, 1], "mrope_layout": 1, "interleaved": 1}),
    ],
)
def test_rotary_options(client, op, attrs):
    at = seeded(3, BATCH, TOKENS, dtype=np.int64, low=0, high=20)
    inputs = [tokens(), at if "mrope_section" in attrs else at[0], *waves(6)]
    attrs = {"num_heads": HEADS, "rotary_embedding_dim": 12, **attrs}
    Oracle(client).check(f"com.microsoft.{op}", inputs, attrs)


def test_long_linear_attention(oracle):
    inputs = [tokens(width, 37, seed=seed) / 4 for seed, width in enumerate([32, 16, 6])]
    inputs += [None, -np.abs(tokens(2, 37)), np.abs(tokens(1, 37)) / 2]
    attrs = {"q_num_heads": 4, "kv_num_heads": 2}
    model, feeds = node_model("LinearAttention", inputs, attrs, outputs=2, opset=27)
    oracle.check_model(model, feeds, expected=ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("skip", [tokens(seed=1), seeded(TOKENS, HIDDEN)])
@pytest.mark.parametrize(
    ("op", "vectors"), [("Skip", 1), ("Skip", 3), ("SkipSimplified", 1), ("SkipSimplified", 2)]
)
def test_skip_norm(oracle, skip, op, vectors):
    inputs = [tokens(), skip, *(seeded(HIDDEN, seed=seed) for seed in range(vectors))]
    model, feeds = node_model(f"com.microsoft.{op}LayerNormalization", inputs, outputs=4)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    oracle.check_model(model, feeds)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_norm(oracle, axis):
    inputs = [tokens(), seeded(*tokens().shape[axis:])]
    oracle.check("SimplifiedLayerNormalization", inputs, {"axis": axis, "epsilon": 0.1})


def embedding(words, segments=None, mask=None, positions=None):
    tables = [seeded(9, 8), seeded(6, 8), None if segments is None else seeded(2, 8)]
    return [words, segments, *tables, seeded(8), seeded(8, seed=1), mask, positions]


@pytest.mark.parametrize(
    "rest", [[], [padding(2, 3), int32([1, 1, 1], [1, 0, 0]), int32([5, 0, 2])]]
)
def test_embed_norm(oracle, rest):
    inputs = embedding(int32([1, 8, 0], [3, 3, 2]), *rest)
    oracle.check("com.microsoft.EmbedLayerNormalization", inputs, outputs=3)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("Attention", [cache(2), cache(2, 3), cache(2, 3)], {}, "do not fit together"),
        ("Attention", [cache(2), cache(2), cache(3)], {}, "do not fit together"),
        ("Attention", [tokens()] * 3, {"q_num_heads": 0}, "q_num_heads cannot be 0"),
        ("RotaryEmbedding", [cache(1), *waves(8), ints([20], [1])], {}, "20 is outside"),
        ("com.microsoft.MultiHeadAttention", [tokens()], {"num_heads": 4}, "keys are missing"),
        ("com.microsoft.EmbedLayerNormalization", embedding(int32([9])), {}, "word id 9"),
    ],
)
def test_bad_input(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, match=match, opset=23)
