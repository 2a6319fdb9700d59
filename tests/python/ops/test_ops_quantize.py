"""Quantised tensors and the ops on them."""

import numpy as np
import pytest

from oracle import Weight, floats, seeded

MS = "com.microsoft."


def quantised(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return seeded(*shape, dtype=dtype, low=limits.min, high=limits.max + 1, seed=seed)


def scales(*shape, around=0.02, seed=0):
    return Weight(seeded(*shape, low=around / 2, high=around * 2, seed=seed))


def tensor(*shape, seed=0):
    """A uint8 tensor, its scale and its zero point."""
    return [quantised(*shape, seed=seed), scales(seed=seed), Weight(np.uint8(120 + seed))]


def result(scale):
    return [Weight(np.float32(scale)), Weight(np.uint8(100))]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [((), {}), ((7,), {}), ((3,), {"axis": -3}), ((3, 2, 5), {"block_size": 4})],
)
def test_quantize_and_back(oracle, dtype, shape, attrs):
    parameters = [scales(*shape), quantised(*shape, dtype=dtype)]
    [y] = oracle.check("QuantizeLinear", [seeded(3, 7, 5), *parameters], attrs)
    oracle.check("DequantizeLinear", [y, *parameters], attrs)


def test_quantize_rounds_ties_to_even_and_saturates(oracle):
    oracle.check("QuantizeLinear", [floats(1, 3, 5, -3, 1e9, -1e9), np.float32(2), np.int8(1)])


@pytest.mark.parametrize("x", [seeded(70, 33), seeded(9, low=1), floats(0, 0)])
def test_dynamic_quantize(oracle, x):
    oracle.check("DynamicQuantizeLinear", [x], outputs=3)


def test_matmul_integer_is_exact(oracle):
    a, b = quantised(2, 3, 4001), quantised(4001, 5, dtype=np.int8)
    a[0, 0], b[:, 0] = 255, 127
    a_zero, b_zero = quantised(3), quantised(5, dtype=np.int8)
    expected = (a.astype(np.int32) - a_zero[:, None]) @ (b.astype(np.int32) - b_zero)
    oracle.check("MatMulInteger", [a, Weight(b), a_zero, Weight(b_zero)], expected=[expected])


MATRIX, COLUMNS = quantised(13, 6), [scales(6), Weight(quantised(6))]
BIAS = seeded(6, dtype=np.int32, low=-999, high=999)
IMAGE = tensor(2, 4, 7, 6)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("QLinearMatMul", [*tensor(2, 5, 13), MATRIX, *COLUMNS, *result(0.5)], {}),
        ("ConvInteger", [IMAGE[0], quantised(6, 4, 3, 3), IMAGE[2]], {"pads": [1] * 4}),
        (
            "QLinearConv",
            [*IMAGE, quantised(6, 2, 3, 3), scales(6), np.uint8(128), *result(0.5), BIAS],
            {"group": 2, "pads": [1] * 4},
        ),
        ("QLinearConv", [*IMAGE, *tensor(4, 1, 3, 3), *result(0.5)], {"group": 4}),
        (MS + "DynamicQuantizeMatMul", [seeded(2, 5, 13), MATRIX, *COLUMNS, seeded(6)], {}),
        (
            MS + "MatMulIntegerToFloat",
            [quantised(5, 13), MATRIX, scales(1), COLUMNS[0], np.uint8(9), COLUMNS[1], seeded(6)],
            {},
        ),
        (MS + "QGemm", [*tensor(5, 13), MATRIX.T, *COLUMNS, BIAS, *result(0.5)], {"transB": 1}),
        (MS + "QGemm", [*tensor(5, 13), MATRIX, *COLUMNS], {"alpha": 0.5}),
        (MS + "QLinearAdd", [*IMAGE, *tensor(4, 1, 1, seed=1), *result(0.05)], {}),
        (MS + "QLinearMul", [*IMAGE, *tensor(6, seed=1), *result(0.05)], {}),
        (MS + "QLinearSigmoid", [*IMAGE, *result(0.01)], {}),
        (MS + "QLinearLeakyRelu", [*IMAGE, *result(0.03)], {"alpha": 0.2}),
        (MS + "QLinearSoftmax", [*IMAGE, np.float32(1 / 256), np.uint8(0)], {"opset": 13}),
        (MS + "QLinearConcat", [*result(0.03), *IMAGE, *tensor(2, 1, 7, 6, seed=1)], {"axis": 1}),
        (MS + "QLinearAveragePool", [*IMAGE, *result(0.02)], {"kernel_shape": [3, 2]}),
        (MS + "QLinearGlobalAveragePool", [*IMAGE, *result(0.01)], {"channels_last": 0}),
        (MS + "QLinearGlobalAveragePool", [*IMAGE, *result(0.01)], {"channels_last": 1}),
    ],
)
def test_quantised_op(oracle, op, inputs, attrs):
    oracle.check(op, inputs, attrs)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_nbits(oracle, bits, has_zeros):
    zeros = Weight(quantised(5, -(-3 * bits // 8))) if has_zeros else None
    inputs = [seeded(2, 3, 40), Weight(quantised(5, 3, 2 * bits)), scales(5, 3), zeros]
    attrs = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    oracle.check(MS + "MatMulNBits", [*inputs, None, Weight(seeded(5))], attrs, atol=1e-4)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("QuantizeLinear", [seeded(2, 3), seeded(2)], {}, r"scale has shape \[2\], not \[3\]"),
        ("QuantizeLinear", [seeded(2, 3), seeded(2, 3)], {"block_size": 2}, r"not \[2, 2\]"),
        ("QuantizeLinear", [seeded(2), seeded(), seeded()], {}, "cannot be float32"),
        ("DequantizeLinear", [seeded(2), seeded()], {}, "integers"),
        ("MatMulInteger", [MATRIX.T, MATRIX, quantised(4)], {}, "broadcast"),
        (MS + "QLinearAdd", IMAGE, {}, "missing"),
        (
            MS + "MatMulNBits",
            [seeded(2, 16), quantised(4), seeded(2)],
            {"K": 16, "N": 2, "block_size": 16},
            "B has shape",
        ),
    ],
)
def test_bad_input(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, match=match)


def test_quantised_average_counts_an_overhang_as_padding(oracle):
    x, unit = np.uint8([[[8, 16, 40]]]), [np.float32(1), np.uint8(0)]
    attrs = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    oracle.check("com.microsoft.QLinearAveragePool", [x, *unit, *unit], attrs)
