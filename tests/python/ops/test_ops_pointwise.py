"""Arithmetic, conversions and activations, where ONNX's own cases do not reach."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from oracle import Weight, floats, ints, seeded

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
DTYPES = [*INTEGERS, np.float16, np.float32, np.float64, np.bool_]
EXTREMES = floats(-1e30, -100, -20, -3, -1e-6, 0, 1e-6, 0.5, 3, 20, 100, 1e30, np.nan)


def cast_to(dtype):
    return {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}


@pytest.mark.parametrize(
    ("a", "b"),
    [((), ()), ((7,), ()), ((3, 1, 5), (4, 1)), ((0, 3), (3,)), ((2, 1) * 4, (1, 3) * 4)],
)
def test_broadcasting(oracle, a, b):
    oracle.check("Sub", [seeded(*a), seeded(*b, seed=1)])


@pytest.mark.parametrize("dtype", INTEGERS[:6])
@pytest.mark.parametrize(
    ("op", "reference"), [("Add", np.add), ("Mul", np.multiply), ("Mod", np.mod), ("Max", np.fmax)]
)
def test_integers_are_exact_and_wrap(oracle, op, reference, dtype):
    limits = np.iinfo(dtype)
    a, b = (seeded(99, dtype=dtype, low=limits.min, high=limits.max, seed=s) for s in (0, 1))
    oracle.check(op, [a, b | 1], expected=[reference(a, b | 1)])


@pytest.mark.parametrize("source", [np.asarray, Weight])
def test_integer_division(oracle, source):
    a, b = ints(7, -7, 7, -7, -(2**31), 0), ints(2, 2, -2, -2, 3, -5)
    oracle.check("Div", [source(a), source(b)])
    oracle.check("Mod", [source(a), source(b)])
    oracle.check("Mod", [source(a), source(b)], {"fmod": 1})


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, 0.5, -0.5, -1, -2, 1.5])
def test_known_exponent(oracle, exponent):
    oracle.check("Pow", [floats(-3, -0.5, 0, 0.25, 7), Weight(floats(exponent).reshape(1, 1))])


def test_a_power_of_a_half_is_not_quite_a_root(oracle):
    x = floats(-np.inf, -0.0, -4, 4, np.inf)
    oracle.check("Pow", [x, Weight(floats(0.5))], expected=[floats(np.inf, 0, np.nan, 2, np.inf)])
    oracle.check("Pow", [x, Weight(floats(-0.5))], expected=[floats(0, np.inf, np.nan, 0.5, 0)])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (ints(3, -3, 2, 10, 9), floats(19, 19, 0.5, 9, 0.5)),
        (ints(3, -3, 2, 1, -1), np.array([19, 19, -1, -4, -3], np.int32)),
        (floats(-2, 1.5, 0), ints(11, -3, 0)),
    ],
)
def test_power_of_mixed_dtypes(oracle, x, y):
    oracle.check("Pow", [x, y])


def test_old_broadcasting(oracle):
    a, b = seeded(2, 3, 4, 3), seeded(3)
    attrs = {"broadcast": 1, "axis": 1}
    oracle.check("Mul", [a, b], attrs, opset=6, expected=[a * b[:, None, None]])
    oracle.check("Mul", [a, b], {"broadcast": 1}, opset=6, expected=[a * b])


def test_many_operands(oracle):
    oracle.check("Mean", [seeded(3, 5, seed=seed) for seed in range(40)])


def test_clip(oracle):
    oracle.check("Clip", [EXTREMES], {"min": -1.0}, opset=6)
    oracle.check("Clip", [EXTREMES, np.float32(2), np.float32(1)])
    oracle.check("Clip", [ints(-5, 0, 5), Weight(np.int64(-1)), Weight(np.int64(2**63 - 1))])


@pytest.mark.parametrize("source", DTYPES)
def test_cast(oracle, source):
    x = floats(0, 0.4, 1, 1.9, 100.5, 127).astype(source)
    for target in DTYPES:
        oracle.check("Cast", [x], cast_to(target))


def test_cast_wraps_and_rounds(oracle):
    oracle.check("Cast", [ints(-1, 200, 70000, -70000)], cast_to(np.int8))
    oracle.check("Cast", [floats(-1.9, -0.5, 2**30)], cast_to(np.int64))
    oracle.check("Cast", [floats(np.nan, -0.0, 1e-30)], cast_to(np.bool_))
    oracle.check("Cast", [floats(1.0006, 2049, 65520, 1e-7)], cast_to(np.float16), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("source", "target"), [(np.float32, np.int32), (np.int32, np.uint32), (np.int8, np.uint8)]
)
def test_bit_cast(oracle, source, target):
    x = floats(-100, -1, 0, 3).astype(source)
    oracle.check("BitCast", [x], cast_to(target), opset=26, expected=[x.view(target)])


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("Relu", {}),
        ("LeakyRelu", {"alpha": 1.5}),
        ("Selu", {}),
        ("Celu", {"alpha": 0.5}),
        ("HardSigmoid", {}),
        ("HardSwish", {}),
        ("Gelu", {}),
        ("Gelu", {"approximate": "tanh"}),
        ("Mish", {}),
        ("Softsign", {}),
        ("Shrink", {"bias": 0.25}),
        ("ThresholdedRelu", {}),
        ("com.microsoft.Gelu", {}),
        ("com.microsoft.FastGelu", {}),
        ("com.microsoft.QuickGelu", {}),
    ],
)
def test_activation_at_extremes(oracle, op, attrs):
    oracle.check(op, [EXTREMES], attrs)


@pytest.mark.parametrize("op", ["BiasGelu", "FastGelu"])
def test_gelu_with_bias(oracle, op):
    oracle.check(f"com.microsoft.{op}", [seeded(2, 3, 5), Weight(seeded(5))])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("Add", [seeded(2, 3), seeded(4)], {}, r"\[2, 3\].*\[4\]"),
        ("Add", [seeded(2), ints(1, 2)], {}, "float32.*int64"),
        ("Sqrt", [ints(4)], {}, "int64"),
        ("And", [ints(1), ints(1)], {}, "int64"),
        ("Where", [seeded(2)] * 3, {}, "condition"),
        ("Sum", [seeded(2), None, seeded(2)], {}, "input 1"),
        ("Clip", [seeded(2), seeded(2)], {}, "min must have one element"),
        ("Cast", [seeded(2)], {}, "to"),
    ],
)
def test_bad_arguments(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, match=match)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("Cast", [seeded(2)], {"to": TensorProto.STRING}, "string"),
        ("BitCast", [np.ones(1, np.int16)], {"to": TensorProto.FLOAT16}, "float16"),
        ("Dropout", [seeded(2), np.float32(0.5), np.True_], {}, "training"),
    ],
)
def test_unsupported(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, opset=26, match=match, code="unsupported")
