"""ONNX Runtime's quantised layers: LSTM, attention, embeddings and block formats."""

import ml_dtypes
import numpy as np
import pytest

from oracle import Oracle, Weight, ints, node_model, onnx_runtime, seeded

MS = "com.microsoft."


def octets(*shape, dtype=np.uint8, seed=0):
    low = -60 if dtype == np.int8 else 0
    return seeded(*shape, dtype=dtype, low=low, high=low + 120, seed=seed)


def full_bytes(*shape):
    return seeded(*shape, dtype=np.uint8, high=256)


def scales(*shape, seed=0):
    return seeded(*shape, low=0.004, high=0.008, seed=seed)


@pytest.mark.parametrize(
    ("dtype", "directions", "each", "steps"), [(np.uint8, 1, (), 3), (np.int8, 2, (8,), 18)]
)
def test_quantized_lstm(client, dtype, directions, each, steps):
    weights = [octets(directions, depth, 8, dtype=dtype) for depth in (3, 2)]
    sizes = [scales(directions, *each, seed=seed) for seed in range(2)]
    zero = np.full((directions, *each), 60 * (dtype == np.uint8), dtype)
    x, bias = seeded(steps, 2, 3), Weight(seeded(directions, 16))
    attrs = {"hidden_size": 2, "direction": "bidirectional" if directions == 2 else "forward"}
    parameters = map(Weight, [sizes[0], zero, sizes[1], zero])
    inputs = [x, *map(Weight, weights), bias, None, None, None, None, *parameters]
    # ONNX Runtime rounds the activations to bytes too, and tkd does not.
    actual = Oracle(client).check(MS + "DynamicQuantizeLSTM", inputs, attrs, outputs=3, atol=1e-2)

    real = [
        (w.swapaxes(1, 2) - np.float32(zero.flat[0])) * size.reshape(directions, -1, 1)
        for w, size in zip(weights, sizes, strict=True)
    ]
    exact = onnx_runtime(*node_model("LSTM", [x, *real, bias], attrs, outputs=3))
    np.testing.assert_allclose(actual[0], exact[0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("each", "mask", "past"), [((), np.int32([3, 2]), None), ((24,), None, seeded(2, 2, 2, 2, 4))]
)
def test_quantized_attention(oracle, each, mask, past):
    inputs = [octets(2, 3, 8), Weight(octets(8, 24)), seeded(24), scales(), scales(*each, seed=1)]
    inputs += [mask, np.uint8(50), octets(*each), past]
    attrs = {"num_heads": 2, "unidirectional": int(past is not None)}
    oracle.check(MS + "QAttention", inputs, attrs, outputs=1 if past is None else 2)


def test_quantized_embed_norm(client):
    tables = [octets(9, 8), octets(6, 8), octets(2, 8), octets(8), octets(8, seed=1)]
    inputs = [np.int32([[1, 8, 0]]), np.int32([[0, 1, 1]]), *tables, np.int32([[1, 1, 0]])]
    inputs += [scales(seed=seed) for seed in range(5)] + [octets(seed=seed) for seed in range(5)]
    Oracle(client).check(MS + "QEmbedLayerNormalization", inputs, outputs=2)


def test_quantized_where(client):
    inputs = [seeded(3, 1, dtype=bool)]
    for seed, shape in enumerate([(3, 4), (4,)]):
        inputs += [octets(*shape), Weight(scales(seed=seed)), Weight(octets(seed=seed))]
    Oracle(client).check(MS + "QLinearWhere", [*inputs, Weight(scales(seed=2)), np.uint8(99)])


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, False), (4, True), (2, True), (8, False), (8, True)]
)
def test_gather_from_blocks(oracle, bits, zeros):
    inputs = [Weight(full_bytes(5, 2, 6 * bits)), ints([4, -1, 0], [2, 5, -6])]
    inputs += [
        Weight(seeded(5, 2, 3)),
        Weight(full_bytes(5, 2, -(-3 * bits // 8))) if zeros else None,
    ]
    attrs = {"bits": bits, "block_size": 16, "quantize_axis": -1}
    oracle.check(MS + "GatherBlockQuantized", inputs, attrs)


@pytest.mark.parametrize(
    ("dtype", "axis", "block", "parameters"),
    [
        (ml_dtypes.int4, 0, 16, (3, 2)),
        (ml_dtypes.uint4, 1, 16, (3, 2)),
        (ml_dtypes.float8_e4m3fn, 0, 0, (1, 1)),
    ],
)
def test_gather_from_blocks_of_narrow_dtypes(oracle, dtype, axis, block, parameters):
    data, zeros = (
        seeded(*shape, dtype=np.int8, low=0, high=8).astype(dtype)
        for shape in [(3, 20), parameters]
    )
    inputs = [
        Weight(data),
        ints(2, -1, 0),
        Weight(seeded(*parameters)),
        Weight(zeros) if block else None,
    ]
    oracle.check(MS + "GatherBlockQuantized", inputs, {"block_size": block, "gather_axis": axis})


def test_blocks_in_any_order(oracle):
    op, attrs = MS + "MatMulNBits", {"K": 32, "N": 3, "block_size": 16}
    inputs = [seeded(2, 32), Weight(full_bytes(3, 2, 8)), Weight(seeded(3, 2))]
    zeros, groups = full_bytes(3, 1), Weight(seeded(32, dtype=np.int32, low=0, high=2))
    oracle.check(op, [*inputs, None, groups], attrs)
    # With g_idx, ONNX Runtime heeds only zero points that are floats.
    expected = oracle.check(
        op, [*inputs, np.float32(np.hstack([zeros & 15, zeros >> 4])), groups], attrs
    )
    oracle.check(op, [*inputs, zeros, groups], attrs, expected=expected)


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_matmul(oracle, kind):
    """Its blocks cross the rows, and the last byte is half full."""
    op, weights = MS + "MatMulBnb4", [Weight(full_bytes(67)), Weight(seeded(9))]
    attrs = {"K": 19, "N": 7, "block_size": 16, "quant_type": kind}
    [matrix] = oracle.check(op, [np.eye(19, dtype=np.float32), *weights], attrs)
    # ONNX Runtime's CPU provider transposes whatever transB says.
    x = seeded(2, 7)
    oracle.check(op, [x, *weights], attrs | {"transB": 0}, expected=[x @ matrix.T])


def test_bad_input(client):
    refuses, table = Oracle(client).refuses, [full_bytes(5, 16), ints(0), seeded(5, 3)]
    refuses(MS + "GatherBlockQuantized", table, {"block_size": 16}, match=r"scales has shape \[5")
    attrs = {"K": 16, "N": 4, "block_size": 16}
    refuses(MS + "MatMulBnb4", [seeded(16), full_bytes(31), seeded(4)], attrs, match="B has 31")
    refuses(MS + "DynamicQuantizeLSTM", [seeded(1, 1, 2), *[octets(1, 2, 8)] * 2], match="input 8")
