"""Shapes, movement, patterns and indexing, where ONNX's own cases do not reach."""

import numpy as np
import pytest

from oracle import Weight, floats, ints, seeded, text_model

HUGE = 2**63 - 1
X = seeded(3, 4, 5)
EMPTY = seeded(3, 0, 5)


def indices(*shape, size):
    return seeded(*shape, dtype=np.int64, low=-size, high=size)


def int64s(*values):
    return [np.int64(value) for value in values]


def op_name(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Shape", [X], {"start": -HUGE, "end": HUGE}),
        ("Shape", [X], {"start": 2, "end": 1}),
        ("Reshape", [EMPTY, ints(-1, 5)], {}),
        ("Reshape", [seeded(1), ints()], {}),
        ("Flatten", [EMPTY], {"axis": 3}),
        ("Squeeze", [seeded(1, 3, 1)], {}),
        ("Unsqueeze", [X, ints(-1, 0, 3, 2, -2)], {}),
        ("Transpose", [seeded(2, 3, 2, 3, 2, 3, 2, 3)], {"perm": [7, 0, 5, 2, 3, 1, 6, 4]}),
        ("Expand", [seeded(3, 1), ints(2, 1, 0)], {}),
        ("DepthToSpace", [seeded(2, 18, 3, 5)], {"blocksize": 3, "mode": "CRD"}),
        ("DepthToSpace", [seeded(2, 18, 3, 5)], {"blocksize": 3}),
        ("SpaceToDepth", [seeded(2, 2, 6, 9)], {"blocksize": 3}),
        ("Concat", [X, EMPTY, Weight(X)], {"axis": -2}),
        ("Concat", [seeded(2, n) for n in range(40)], {"axis": 1}),
        ("Slice", [X, ints(HUGE, 1), ints(-HUGE - 1, HUGE), ints(2, 0), ints(-2, HUGE)], {}),
        ("Slice", [X, ints(-HUGE), ints(-HUGE), ints(1), ints(-1)], {}),
        ("Slice", [X, ints(3), ints(1)], {}),
        ("Slice", [X, ints(2, -1), ints(HUGE, 2**31 - 1), ints(1, 2), ints(-1, -2)], {}),
        ("Slice", [X, ints(2), ints(HUGE - 1), ints(1), ints(-1)], {}),
        ("Slice", [EMPTY, ints(-1), ints(-HUGE), ints(1), ints(-1)], {}),
        ("Tile", [seeded(2, 1, 2, 1, 2, 1, 2, 3), ints(2, 3, 1, 1, 2, 1, 1, 2)], {}),
        ("Tile", [X, ints(2, 0, 1)], {}),
        ("Pad", [X, ints(1, -1, 2, -2, 3, 0), np.float32(7)], {}),
        ("Pad", [EMPTY, ints(1, 2), None, ints(-2)], {}),
        ("Pad", [X, ints(0, -1, 4, 2, 2, -1)], {"mode": "edge"}),
        ("Pad", [X, ints(2, 0, 4, 1, 3, 0)], {"mode": "reflect"}),
        ("Pad", [X, ints(0, 9, 1, 0, 2, 11)], {"mode": "wrap"}),
        ("CenterCropPad", [X, ints(2, 6)], {"axes": [-1, 0]}),
        ("ReverseSequence", [X, ints(3, 1, 2, 3)], {}),
        ("ConstantOfShape", [ints()], {"value": ints(7)}),
        ("Range", int64s(10, -7, -3), {}),
        ("Range", int64s(3, 3, 1), {}),
        ("Range", int64s(-5, 100000, 1), {}),
        ("Range", list(floats(0, 1, 0.1)), {}),
        ("EyeLike", [seeded(3, 5)], {"k": -1, "dtype": 7}),
        ("Trilu", [X, np.int64(-(2**40))], {}),
        ("OneHot", [ints(0, -1, 3, -4, 2**40), np.int64(3), floats(-1, 5)], {"axis": 0}),
        ("Gather", [X, Weight(np.int64(-1))], {"axis": 1}),
        ("Gather", [X, indices(2, 0, size=3)], {}),
        ("Gather", [Weight(X), indices(2, 7, size=5).astype(np.int32)], {"axis": -1}),
        ("GatherElements", [X, indices(2, 9, 3, size=4)], {"axis": 1}),
        ("GatherND", [X, indices(3, 7, 2, size=4)], {"batch_dims": 1}),
        ("GatherND", [X, indices(2, size=3)], {}),
        ("GatherND", [X, indices(0, 2, size=3)], {}),
        ("ScatterND", [X, indices(0, 1, size=3), seeded(0, 4, 5)], {}),
    ],
    ids=op_name,
)
def test_like_onnx_runtime(oracle, op, inputs, attrs):
    oracle.check(op, inputs, attrs)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("Squeeze", {"axes": [1]}),
        ("Unsqueeze", {"axes": [3, 0]}),
        ("Slice", {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Pad", {"pads": [0, 1, 2, 1, 0, 0], "value": 1.5}),
    ],
)
def test_attributes_that_became_inputs(oracle, op, attrs):
    oracle.check(op, [seeded(3, 1, 5)], attrs, opset=9)


def test_split(oracle):
    oracle.check("Split", [X], {"axis": 2, "split": [0, 4, 1]}, outputs=3, opset=11)
    oracle.check("Split", [X], {"axis": 2, "num_outputs": 3}, outputs=3)


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"value_int": 2**40}, np.int64(2**40)),
        ({"value_ints": [1, 2]}, ints(1, 2)),
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5, 2]}, floats(1.5, 2)),
    ],
)
def test_constant(client, attrs, expected):
    np.testing.assert_array_equal(client.op("Constant", [], attrs)[0], expected, strict=True)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_scatter_with_repeated_indices(oracle, reduction, dtype):
    x, attrs = seeded(3, 4, 5, dtype=dtype), {"reduction": reduction}
    updates = seeded(2, 9, 3, dtype=dtype)
    oracle.check("ScatterElements", [x, indices(2, 9, 3, size=4), updates], attrs | {"axis": 1})
    oracle.check("ScatterND", [x, indices(4, 6, 2, size=3), seeded(4, 6, 5, dtype=dtype)], attrs)


def test_the_last_of_many_updates_wins(oracle):
    count = 100000
    updates = np.arange(count, dtype=np.int32)
    inputs = [np.full(4, -1, np.int32), updates % 3, updates]
    oracle.check("ScatterElements", inputs, expected=[np.int32([99999, 99997, 99998, -1])])


def test_tensor_scatter_wraps(oracle):
    cache, update = np.zeros((2, 3, 1), np.float32), floats(1, 2, 3, 4).reshape(2, 2, 1)
    expected = [floats(2, 0, 1, 0, 3, 4).reshape(cache.shape)]
    inputs = [cache, update, ints(2, 7)]
    oracle.check("TensorScatter", inputs, {"mode": "circular"}, opset=24, expected=expected)
    oracle.refuses("TensorScatter", inputs, opset=24, match=r"index [27] is outside \[0, 1\]")


def test_shape_arithmetic_is_exact_past_32_bits(oracle):
    model = text_model("""g (float[A, B] x) => (int64[2] y)
        <int64 big = {4000000000000}, int64[2] order = {-1, 0}> {
        shape = Shape(x)  scaled = Mul(shape, big)  y = Gather(scaled, order)
    }""")
    oracle.check_model(model, {"x": seeded(3, 5)})


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("Reshape", [X, ints(7, -1)], {}, r"\[3, 4, 5\] to \[7, -1\]"),
        ("Reshape", [X, ints(-1, -1)], {}, "both -1"),
        ("Reshape", [X, ints(3, 4, 5, 0)], {}, "copies dimension 3"),
        ("Reshape", [X, ints(-2, -30)], {}, "negative"),
        ("Reshape", [X, ints(61)], {}, "61"),
        ("Flatten", [X], {"axis": 4}, "axis 4"),
        ("Squeeze", [X, ints(0)], {}, "is not 1"),
        ("Unsqueeze", [X, ints(0, -5)], {}, "twice"),
        ("Transpose", [X], {"perm": [1, 0]}, "perm has 2"),
        ("DepthToSpace", [seeded(1, 6, 2, 2)], {"blocksize": 2}, "does not divide 6"),
        ("SpaceToDepth", [seeded(1, 6, 2, 2)], {"blocksize": 0}, "blocksize 0"),
        ("Concat", [X, seeded(3, 4)], {"axis": 0}, r"\[3, 4\]"),
        ("Split", [X, ints(2)], {}, "adds up to 2"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "ends must have 2"),
        ("Tile", [X, ints(1, -1, 1)], {}, "-1"),
        ("Pad", [X, ints(1, 1)], {}, "pads must have 6"),
        ("Pad", [X, ints(0, 0, HUGE, 0, 0, HUGE)], {}, str(HUGE)),
        ("Pad", [X, ints(-2, 0, 0, -2, 0, 0)], {}, "3"),
        ("Pad", [EMPTY, ints(0, 1, 0, 0, 0, 0)], {"mode": "edge"}, "no elements"),
        ("ReverseSequence", [X, ints(1, 1, 4, 1)], {}, r"4 is outside \[0, 3\]"),
        ("Range", int64s(0, 5, 0), {}, "delta is 0"),
        ("Range", list(floats(0, np.nan, 1)), {}, "finite"),
        ("OneHot", [ints(0), np.int64(0), floats(0, 1)], {}, "depth 0"),
        ("Gather", [X, ints(0, 3)], {}, r"index 3 is outside \[-3, 2\]"),
        ("Gather", [X, Weight(np.int64(-4))], {}, r"index -4 is outside \[-3, 2\]"),
        ("Gather", [EMPTY, ints(0)], {"axis": 1}, "empty|outside"),
        ("Gather", [X, floats(0)], {}, "float32"),
        ("GatherElements", [X, indices(1, 5, 1, size=1)], {}, "along axis 1"),
        ("GatherND", [X, ints(0, 4)], {}, r"index 4 is outside \[-4, 3\]"),
        ("GatherND", [X, ints(0, 0, 0, 0)], {}, "from 1 to 3"),
        ("ScatterND", [X, ints(0, 0), seeded(4)], {}, r"shape \[5\], not \[4\]"),
        ("ScatterND", [X, ints(0, 9), seeded(5)], {}, r"index 9 is outside \[-4, 3\]"),
        ("ScatterElements", [seeded(2), ints(2), seeded(1)], {}, r"index 2 is outside \[-2, 1\]"),
    ],
    ids=op_name,
)
def test_bad_arguments(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, match=match)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Reshape", [X, ints(HUGE, HUGE, -1)]),
        ("Expand", [seeded(2**16, 1), ints(2**16)]),
        ("Tile", [X, ints(2**30, 2**30, 2**30)]),
        ("ConstantOfShape", [ints(2**20, 2**20)]),
        ("Range", int64s(-HUGE, HUGE, 1)),
        ("OneHot", [ints(0, 1), np.int64(2**30), floats(0, 1)]),
    ],
    ids=op_name,
)
def test_too_large(oracle, op, inputs):
    oracle.refuses(op, inputs, match="limit", code="too_large")
