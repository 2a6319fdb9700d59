"""bfloat16, and the floats and integers of 8 bits and fewer, to the bit. ml_dtypes judges."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tkclient
from oracle import Weight, graph_model, node_model, seeded

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = ["bfloat16", *FLOAT8, "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
OPSET = 25

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(name):
    info = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(np.dtype(name))
    return np.arange(2**info.bits, dtype=f"u{np.dtype(name).itemsize}").view(name)


def edges(name):
    """Each value, each tie between two, and the floats on either side of those."""
    values = np.unique(every_value(name).astype(np.float64))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    x = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(np.float32)
    specials = np.array([np.nan, np.inf, -np.inf, -0.0, 3e38, -1e-30], np.float32)
    return np.concatenate([specials, x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def assert_same(actual, expected):
    """Zeros must have the same sign. NaN need not."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = (x.astype(np.float32) for x in (actual, expected))
    bits = [np.where(np.isnan(x), 1, x.view(np.uint32)) for x in (actual, expected)]
    np.testing.assert_array_equal(*bits)


def cast_there_and_back(oracle, x, dtype, weight=False, **attributes):
    """The way back shows what the device made of it: a reply would round once more."""
    nodes = [
        helper.make_node("Cast", ["x"], ["y"], to=number_of(dtype), **attributes),
        helper.make_node("Cast", ["y"], ["z"], to=number_of(np.float32)),
    ]
    feeds, weights = ({}, {"x": x}) if weight else ({"x": x}, {})
    y, z = oracle.run(graph_model(nodes, feeds, ["y", "z"], weights, OPSET), feeds)
    assert_same(z, y.astype(np.float32))
    return y


@pytest.mark.parametrize("name", [*FLOATS, E8M0.name, *INTEGERS])
@pytest.mark.parametrize("weight", [False, True], ids=["input", "weight"])
def test_every_value_widens(oracle, name, weight):
    x = np.resize(every_value(name), every_value(name).size + 67)
    assert_same(cast_there_and_back(oracle, x, np.float32, weight), x.astype(np.float32))


@pytest.mark.parametrize("name", FLOATS)
def test_rounding(oracle, name):
    x = edges(name)
    assert_same(cast_there_and_back(oracle, x, name, saturate=0), x.astype(name))
    few = np.concatenate([x[:6], x[6 :: len(x) // 50]])[:64]  # The host computes these.
    assert_same(cast_there_and_back(oracle, few, name, True, saturate=0), few.astype(name))
    if name in FLOAT8:
        saturated = numpy_helper.saturate_cast(x, np.dtype(name))
        assert_same(cast_there_and_back(oracle, x, name), saturated)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(oracle, mode):
    x = edges(E8M0.name)
    x = x[(x >= 2.0**-127) & (x <= 2.0**127)]
    expected = numpy_helper.to_float8e8m0(x, round_mode=mode)
    if mode == "up":  # ONNX's reference takes the least for inexact, as it is subnormal.
        expected[x == 2.0**-127] = E8M0.type(2.0**-127)
    if mode == "nearest":  # and has its first tie too early.
        expected[x < 1.5 * 2.0**-127] = E8M0.type(2.0**-127)
    assert_same(cast_there_and_back(oracle, x, E8M0, round_mode=mode), expected)
    outside = np.array([0, 1e-42, 3e38, np.inf, np.nan], np.float32)
    for saturate, codes in enumerate([[255] * 5, [0, 0, 254, 254, 255]]):
        y = cast_there_and_back(oracle, outside, E8M0, round_mode=mode, saturate=saturate)
        assert y.view(np.uint8).tolist() == codes


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap(oracle, name):
    x = np.arange(-40, 41, dtype=np.int32)
    assert_same(cast_there_and_back(oracle, x, name), x.astype(name))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("bfloat16", "float16"),
        ("float8_e5m2", "float8_e4m3fn"),
        ("float4_e2m1fn", "float8_e4m3fnuz"),
        ("int4", "uint4"),
        ("uint4", "int2"),
    ],
)
def test_between_narrow_dtypes(oracle, source, target):
    x = every_value(source)
    expected = x.astype(np.int32 if source in INTEGERS else np.float32).astype(target)
    assert_same(cast_there_and_back(oracle, x, target, saturate=0), expected)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float4_e2m1fn", "int4", "uint2"])
def test_quantising_in_blocks(oracle, name):
    scale = seeded(3, 3, low=0.1, high=1)
    zero = np.resize(every_value(name), (3, 3)) if name in INTEGERS else np.zeros((3, 3), name)
    x, attributes = seeded(3, 11, low=-9, high=9), {"axis": 1, "block_size": 4}
    for op in ("QuantizeLinear", "DequantizeLinear"):
        model, feeds = node_model(op, [x, Weight(scale), Weight(zero)], attributes, opset=OPSET)
        (x,) = oracle.check_model(model, feeds, expected=ReferenceEvaluator(model).run(None, feeds))


def test_the_precision_of_quantising(oracle):
    x, scale = np.array([2049, 100.52], np.float32), np.float32(1)
    attributes = {"precision": number_of(np.float16), "output_dtype": number_of(np.int16)}
    expected = [np.array([2048, 100], np.int16)]
    oracle.check("QuantizeLinear", [x, scale], attributes, opset=OPSET, expected=expected)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4", "uint2"])
def test_packed_weights_in_a_product(oracle, name):
    w, x = seeded(33, 5, low=0, high=4).astype(name), seeded(2, 33)
    widen = ["Cast", ["w"]] if name == "bfloat16" else ["DequantizeLinear", ["w", "one"]]
    nodes = [
        helper.make_node(*widen, ["d"], **({"to": 1} if name == "bfloat16" else {})),
        helper.make_node("MatMul", ["x", "d"], ["y"]),
    ]
    model = graph_model(nodes, {"x": x}, ["y"], {"w": w, "one": np.float32(1)}, OPSET)
    oracle.check_model(model, {"x": x}, expected=[x @ w.astype(np.float32)])


@pytest.mark.parametrize("name", ["bfloat16", "int4", "uint2"])
def test_large_tensors_travel_and_stay(client, name):
    x = tkclient.shared_array((1001, 301), name)
    x[...] = seeded(1001, 301, low=0, high=4).astype(name)
    assert_same(client.op("Transpose", [x])[0], x.T)
    assert_same(client.op("Identity", [x[1:]], keep=True)[0].numpy(), x[1:])
