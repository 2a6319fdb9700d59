"""float64, int64 and uint64, which the device computes in pairs of words, against NumPy."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from oracle import Oracle, Weight, ints, node_model, seeded, text_model

LARGEST, SMALLEST = np.finfo(np.float64).max, np.finfo(np.float64).smallest_subnormal
SPECIAL = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 709.7, 710.4, 2**53 - 1, LARGEST, SMALLEST])
SPECIAL = np.concatenate([SPECIAL, [2.0**-1022, 2.0**63, np.inf, np.nan]])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL])


def any_bits(count, seed, dtype=np.float64):
    return np.random.default_rng(seed).integers(0, 2**64, count, np.uint64).view(dtype)


def with_pairs(special, x, y):
    grids = np.meshgrid(special, special)
    return [np.concatenate([grid.ravel(), rest]) for grid, rest in zip(grids, (x, y), strict=True)]


def run(oracle, op, inputs, attrs=None):
    return oracle.run(*node_model(op, inputs, attrs))[0]


def assert_ulps(actual, inputs, reference, ulps):
    with np.errstate(all="ignore"):
        exact = reference(*inputs)
        close = (np.abs(actual - exact) <= ulps * np.spacing(np.abs(exact))) & (exact != 0)
    same = actual.view(np.uint64) == exact.view(np.uint64)
    right = same | close | (np.isnan(actual) & np.isnan(exact))
    assert not [([x[i] for x in inputs], actual[i], exact[i]) for i in np.flatnonzero(~right)[:5]]


@pytest.mark.parametrize(
    ("op", "attrs", "reference"),
    [
        ("Add", {}, np.add),
        ("Sub", {}, np.subtract),
        ("Mul", {}, np.multiply),
        ("Div", {}, np.divide),
        ("Mod", {"fmod": 1}, np.fmod),
    ],
)
def test_arithmetic_is_right_to_the_bit(oracle, op, attrs, reference):
    """Any bits, numbers that cancel, and short ones whose results tie or are subnormal."""
    generator = np.random.default_rng(0)
    count = 1000 if op == "Mod" else 20000
    near = generator.uniform(-4, 4, (2, count))
    short = generator.integers(-(2**28), 2**28, (2, count)).astype(np.float64)
    x = np.concatenate([any_bits(count, 1), near[0], short[0] * 2.0**26, short[0] * SMALLEST])
    y = np.concatenate([any_bits(count, 2), near[1], short[1] / 8, np.rint(near[1] * 4) / 2])
    inputs = with_pairs(SPECIAL, x, y)
    assert_ulps(run(oracle, op, inputs, attrs), inputs, reference, 0)


def sweep():
    near_one = 1 + np.arange(-200, 200) * 2.0**-52
    parts = [np.linspace(-limit, limit, 2001) for limit in (1, 10, 750)]
    parts += [SPECIAL, any_bits(4000, 3), near_one, -near_one, np.arange(1000) * np.pi / 2]
    return np.concatenate([*parts, np.arange(1000.0) ** 2])


def libm(function):
    """Python's, since NumPy's vector versions are looser. It raises where C gives a special."""

    def each(x):
        try:
            return getattr(math, function)(x)
        except (ValueError, OverflowError):
            return getattr(np, function.replace("a", "arc", function[0] == "a"))(x)

    return np.vectorize(each, otypes=[np.float64])


FUNCTIONS = ["Exp", "Log", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan"]
FUNCTIONS += ["Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"]


@pytest.mark.parametrize(
    ("op", "reference", "ulps"),
    [
        ("Floor", np.floor, 0),
        ("Ceil", np.ceil, 0),
        ("Round", np.rint, 0),
        ("Sqrt", np.sqrt, 0),
        ("Abs", np.abs, 0),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), 4),
        ("Softplus", lambda x: np.logaddexp(x, 0), 4),
        ("Sigmoid", lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))), 4),
        *[(op, libm(op.lower()), 4) for op in FUNCTIONS],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_function(client, op, reference, ulps):
    assert_ulps(client.op(op, [sweep()])[0], [sweep()], reference, ulps)


def test_the_angle_nearest_to_a_quarter_turn(client):
    """Of all float64. The value is exact arithmetic's, since some C libraries miss it."""
    x = np.array([6381956970095103 * 2.0**797])
    assert client.op("Cos", [x])[0] == -4.6871659242546276e-19


def test_pow(client):
    generator = np.random.default_rng(4)
    x = np.concatenate([np.abs(any_bits(2000, 5)), generator.uniform(0.5, 2, 2000)])
    with np.errstate(all="ignore"):
        y = generator.uniform(-1080, 1080, x.size) / np.log2(x)
    inputs = with_pairs(SPECIAL, np.concatenate([x, -x]), np.concatenate([y, np.rint(y)]))
    assert_ulps(client.op("Pow", inputs)[0], inputs, np.power, 16)
    exact = [np.full(23, 10.0), np.arange(23.0)]
    assert_array_equal(client.op("Pow", exact)[0], [10**n for n in range(23)] + np.zeros(1))


def wide_integers(dtype, seed):
    """Of every length."""
    bits = any_bits(3000, seed, dtype)
    return bits >> np.random.default_rng(seed + 1).integers(0, 64, bits.size).astype(dtype)


def truncated(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(
    ("op", "attrs", "reference"),
    [
        ("Add", {}, operator.add),
        ("Sub", {}, operator.sub),
        ("Mul", {}, operator.mul),
        ("Div", {}, truncated),
        ("Mod", {}, lambda a, b: b and a % b),
        ("Mod", {"fmod": 1}, lambda a, b: b and a - b * truncated(a, b)),
        ("Pow", {}, lambda a, b: pow(a, b, 2**64) if b >= 0 or abs(a) == 1 else 0),
        ("Min", {}, min),
        ("Max", {}, max),
        ("Less", {}, operator.lt),
        ("GreaterOrEqual", {}, operator.ge),
        ("Equal", {}, operator.eq),
        ("BitwiseXor", {}, operator.xor),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_integer_arithmetic(client, dtype, op, attrs, reference):
    edges = np.array([0, 1, 2, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 1], np.uint64).view(dtype)
    x, y = with_pairs(edges, wide_integers(dtype, 6), wide_integers(dtype, 8))
    expected = [reference(int(a), int(b)) % 2**64 for a, b in zip(x, y, strict=True)]
    assert client.op(op, [x, y], attrs)[0].astype(np.uint64).tolist() == expected


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(oracle, direction):
    x, places = any_bits(140, 10, np.uint64), np.arange(140, dtype=np.uint64) % 70
    shift = operator.lshift if direction == "LEFT" else operator.rshift
    expected = [shift(int(a), int(b)) % 2**64 for a, b in zip(x, places, strict=True)]
    assert run(oracle, "BitShift", [x, places], {"direction": direction}).tolist() == expected


@pytest.mark.parametrize("to", [np.float64, np.float32, np.int64, np.uint64, np.int32, bool])
@pytest.mark.parametrize(
    "origin", [np.float64, np.float32, np.int64, np.uint64, np.int8, np.uint32]
)
def test_casts(client, origin, to):
    with np.errstate(all="ignore"):
        x = np.concatenate([wide_integers(np.int64, 11), wide_integers(np.int64, 13)]).astype(
            origin
        )
        if x.dtype.kind == "f" and np.dtype(to).kind in "iu":
            x = (x / 3)[(x / 3 >= np.iinfo(to).min) & (x / 3 < np.iinfo(to).max)]
        elif x.dtype.kind == "f":
            x = np.concatenate([x, SPECIAL.astype(origin), any_bits(9000, 15).astype(origin)])
        attrs = {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))}
        assert_array_equal(client.op("Cast", [x], attrs)[0], x.astype(to), strict=True)


def test_the_host_and_the_device_saturate_alike(client):
    x = np.array([1e30, -1e30, np.nan, -2.5, 3e9, np.inf])
    for to in (np.int64, np.uint64, np.int32, np.uint32):
        attrs = {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))}
        model = client.load(node_model("Cast", [Weight(x)], attrs)[0].SerializeToString())
        assert_array_equal(client.op("Cast", [x], attrs)[0], client.infer(model, {})["y0"])


def doubles(*shape, seed=0):
    return seeded(*shape, dtype=np.float64, seed=seed)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("ReduceSum", [doubles(3, 5000), Weight(ints(1))], {}),
        ("ReduceMax", [doubles(50, 8), Weight(ints(0))], {}),
        ("ReduceMean", [doubles(7, 41) + 1e9], {}),
        ("CumSum", [doubles(2, 3000) + 3, Weight(ints(1).reshape(()))], {}),
        ("MatMul", [doubles(5, 2100) + 3, Weight(doubles(2100, 7) + 3)], {}),
        ("Softmax", [doubles(4, 100)], {}),
        ("TopK", [doubles(2, 1500) * 1e-12 + 1, Weight(ints(9))], {}),
        ("TopK", [wide_integers(np.int64, 16)[None, :200], Weight(ints(200))], {}),
        ("ArgMax", [doubles(6, 90) * 1e-12 + 1], {"axis": 1}),
        ("Gather", [doubles(90, 3), ints(5, -1, 0)], {}),
        ("Pad", [doubles(9, 9), Weight(ints(1, 2, 3, 4)), Weight(np.array(1e300))], {}),
        ("MatMul", [wide_integers(np.int64, 17).reshape(500, 6), seeded(6, 4, dtype=int)], {}),
        ("CumSum", [wide_integers(np.int64, 18) >> 12, Weight(ints(0).reshape(()))], {}),
        ("Range", [np.array(0.0), np.array(0.3), np.array(0.01)], {}),
        ("Range", [np.array(2**62), np.array(2**62 + 2**40), np.array(2**33)], {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whole_ops(oracle, op, inputs, attrs):
    oracle.check(op, inputs, attrs, outputs=2 if op == "TopK" else 1, rtol=1e-12, atol=0)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolution(oracle, groups):
    x, w = doubles(1, 4, 6, 7) + 3, doubles(4, 4 // groups, 2, 3) + 3
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (2, 3))[:, :, ::2]
    windows = windows.reshape(groups, -1, *windows.shape[2:])
    y = np.einsum("gcyxij,gmcij->gmyx", windows, w.reshape(groups, -1, *w.shape[1:]))
    attrs = {"group": groups, "pads": [1, 0, 0, 2], "strides": [2, 1]}
    assert_allclose(run(oracle, "Conv", [x, w], attrs), y.reshape(1, 4, 3, 7), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_means_are_exact(client, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(19).integers(limits.min, limits.max, (40, 77), dtype)
    x[0], x[1], x[2] = limits.max, limits.min, x[2] % 5
    expected = [truncated(sum(row), 77) for row in x.tolist()]
    assert client.op("ReduceMean", [x, ints(1)], {"keepdims": 0})[0].tolist() == expected


def test_an_integer_norm_rounds_once(client):
    x = np.array([[3 * 50000001, 4 * 50000001]], np.int32)
    assert client.op("ReduceL2", [x])[0].item() == 5 * 50000001


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("ReduceL1", [np.int32([2**31 - 1, -5])], {}, [2**31 - 1]),
        ("ReduceL1", [ints(2**62, -(2**62), 7)], {}, [2**63 - 1]),
        ("ReduceL1", [ints(2**60, -1)], {}, [2**60 + 1]),
        ("ReduceSumSquare", [np.int32([70000, 5])], {}, [2**31 - 1]),
        ("Pow", [np.float32([-1, -1]), ints(2**24 + 1, 2**24 + 2)], {}, [-1, 1]),
        ("Pow", [np.int32([0, 3]), ints(2**32, 2)], {}, [0, 9]),
        ("pad", [ints(1)], {"paddings": [[1, 0]], "value": 2**60 + 1}, [2**60 + 1, 1]),
    ],
)
def test_large_integers_are_not_cut(client, op, inputs, attrs, expected):
    assert client.op(op, inputs, attrs)[0].tolist() == expected


def test_an_inverse_square_does_not_overflow_on_its_way(oracle):
    (y,) = oracle.run(*node_model("Pow", [np.array([1e155]), Weight(np.array(-2.0))]))
    assert_allclose(y, 1e-310, rtol=1e-12)


def test_large_logits_keep_their_difference(client):
    logits = np.array([[1e10, 1e10 + 30]])
    assert client.op("Multinomial", [logits], {"sample_size": 50})[0].all()


def test_a_mean_of_equal_floats_is_that_float(client):
    assert client.op("ReduceMean", [np.ones(41, np.float32)])[0].item() == 1


def test_a_widened_value_keeps_its_width_in_loops_and_on_the_device(oracle):
    model = text_model("""g (int32[100] x) => (int64[100] same, int64[100] y) {
        same = Cast<to=7>(x)  turns = Constant<value_int=3>()
        y = Loop(turns, , same) <body = b (int64 i, bool go, int64[N] a) => (bool on, int64[N] c) {
            on = Identity(go)  c = Mul(a, a) }> }""")
    x = np.arange(-50, 50, dtype=np.int32)
    oracle.check_model(model, {"x": x}, expected=[x.astype(np.int64), x.astype(np.int64) ** 8])
    (kept,) = oracle.client.op("Cast", [x], {"to": 7}, keep=True)
    assert_array_equal(oracle.client.op("Mul", [kept, ints(2**40)])[0], x * np.int64(2**40))


def positive(*shape, seed=0):
    return doubles(*shape, seed=seed) + 3


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Resize", [positive(1, 1, 4, 5), None, None, Weight(ints(1, 1, 7, 9))], {"mode": "cubic"}),
        ("GridSample", [positive(1, 2, 4, 5), doubles(1, 3, 3, 2) / 3], {}),
        ("AffineGrid", [positive(1, 2, 3), Weight(ints(1, 1, 3, 4))], {}),
        ("RoiAlign", [positive(1, 1, 6, 6), np.array([[0.3, 0.7, 4.1, 4.9]]), ints(0)], {}),
        ("DeformConv", [positive(1, 1, 4, 4), positive(1, 1, 2, 2), doubles(1, 8, 3, 3) / 9], {}),
        ("ConvTranspose", [positive(1, 2, 5), positive(2, 3, 3)], {"strides": [2]}),
        ("AveragePool", [positive(1, 2, 9)], {"kernel_shape": [3]}),
        ("DFT", [positive(1, 12, 2)], {}),
        ("Attention", [positive(1, 2, 3, 4), doubles(1, 2, 5, 4), positive(1, 2, 5, 4)], {}),
        ("LayerNormalization", [doubles(3, 7), positive(7)], {}),
        ("Einsum", [positive(3, 4), positive(4, 5)], {"equation": "ij,jk->ki"}),
        ("Det", [doubles(4, 4)], {}),
        ("Gelu", [positive(9)], {}),
        ("GRU", [doubles(2, 1, 3), doubles(1, 6, 3) / 4, doubles(1, 6, 2)], {"hidden_size": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_op_passes_through_float32(client, op, inputs, attrs):
    """Nudges far below float32's last place move the result, and by the same amount each."""
    model, feeds = node_model(op, inputs, attrs, opset=23)
    direction = np.abs(doubles(*inputs[0].shape, seed=1))
    nudged = [feeds | {"x0": inputs[0] + step * 1e-10 * direction} for step in range(3)]
    y = [Oracle(client).run(model, each)[0] for each in nudged]
    first, second = y[1] - y[0], y[2] - y[1]
    assert 1e-12 < np.abs(first).max() < 1e-8
    assert_allclose(first, second, rtol=0, atol=1e-13)
