"""Layers that keep a state of fixed size: linear attention and causal convolution."""

import numpy as np
import pytest

from oracle import Oracle, Weight, seeded

MS = "com.microsoft."
FILTERS = [Weight(seeded(6, 1, 3)), Weight(seeded(6))]
OFFSETS = np.array([0, 1, 4], np.int32)


@pytest.fixture
def oracle(client):
    """These ops have no kernels of their own, so one daemon is enough."""
    return Oracle(client)


@pytest.mark.parametrize(
    ("x", "past", "attrs"),
    [
        (seeded(2, 6, 5), seeded(2, 6, 2), {"activation": "silu", "ndim": 1}),
        (seeded(2, 6, 1), seeded(2, 6, 4), {"dilation": 2}),
        (seeded(2, 5, 2, 3), seeded(2, 2, 2, 3), {"channels_last": 1}),
        (seeded(2, 1, 6), None, {"channels_last": 1}),
    ],
)
def test_causal_conv(oracle, x, past, attrs):
    oracle.check(MS + "CausalConvWithState", [x, *FILTERS, past], attrs, outputs=2)


def test_causal_conv_of_packed_sequences(oracle):
    inputs = [seeded(4, 6), FILTERS[0], OFFSETS, FILTERS[1], seeded(2, 6, 4)]
    attrs = {"activation": "silu", "dilation": 2}
    oracle.check(MS + "VarlenCausalConvWithState", inputs, attrs, outputs=2)


@pytest.mark.parametrize(
    ("rule", "queries", "keys", "decays"),
    [("gated_delta", 2, 2, 4), ("gated", 8, 4, 16), ("delta", 4, 1, 4), ("linear", 4, 4, 4)],
)
def test_linear_attention(oracle, rule, queries, keys, decays):
    widths = [4 * queries, 4 * keys, 4 * 3]
    inputs = [seeded(2, 3, width, seed=seed) / 4 for seed, width in enumerate(widths)]
    inputs += [seeded(2, 4, 4, 3), seeded(2, 3, decays, high=0), seeded(2, 3, 4, low=0, high=1)]
    attrs = {"q_num_heads": queries, "kv_num_heads": 4, "update_rule": rule}
    oracle.check(MS + "LinearAttention", inputs, attrs, outputs=2)


def test_linear_attention_gate(oracle):
    inputs = [seeded(2, 3, 4), seeded(4), seeded(4, high=0), seeded(2, 3, 4, seed=1)]
    oracle.check(MS + "LinearAttentionGate", inputs, outputs=2)


@pytest.mark.parametrize(
    ("tokens", "offsets", "packed", "each_key", "attrs"),
    [
        ((4,), None, False, (), {}),
        ((2, 2), None, False, (), {"gate_activation": "softplus", "beta_activation": "sigmoid"}),
        ((2, 2), None, True, (4,), {"gate_activation": "kda", "qk_l2_norm": 1, "scale": 0.3}),
        ((4,), OFFSETS, False, (), {"gate_activation": "qwen", "qk_l2_norm": 1}),
        ((4,), OFFSETS, True, (4,), {"update_rule": "gated"}),
    ],
)
def test_gated_delta_net(oracle, tokens, offsets, packed, each_key, attrs):
    # Normalised vectors are tiny, so that the norm's epsilon shows.
    size = 1e-6 if "qk_l2_norm" in attrs else 0.25
    parts = [*(seeded(*tokens, 2, 4, seed=seed) * size for seed in range(2)), seeded(*tokens, 4, 3)]
    if packed:
        parts = [np.concatenate([x.reshape(*tokens, -1) for x in parts], -1), None, None]
    beta = None if "update_rule" in attrs else seeded(*tokens, 4, low=0, high=1)
    inputs = [*parts, offsets, seeded(*tokens, 4, *each_key, high=0), beta, seeded(2, 4, 3, 4)]
    inputs += [seeded(4), seeded(4, *each_key, seed=1)] if "gate_activation" in attrs else []
    oracle.check(MS + "GatedDeltaNet", inputs, attrs, outputs=2)


def test_bad_input(oracle):
    x, heads = seeded(4, 2, 4), {"q_num_heads": 2, "kv_num_heads": 3, "update_rule": "linear"}
    oracle.refuses(MS + "GatedDeltaNet", [x, x, x], match="initial_state must be given")
    oracle.refuses(MS + "GatedDeltaNet", [x, x, x, OFFSETS], match="needs decay")
    oracle.refuses(MS + "LinearAttention", [x, x, seeded(4, 2, 3)], heads, match="cannot share")
    inputs = [seeded(3, 6), FILTERS[0], OFFSETS, None, seeded(2, 6, 2)]
    oracle.refuses(MS + "VarlenCausalConvWithState", inputs, match="offset 4 is outside")
