"""The shaders' functions of floats, against NumPy in float64, in units of float32's last place."""

import math

import numpy as np
import pytest

from oracle import Oracle, floats, node_model, text_model

TINY = float(np.finfo(np.float32).tiny)
SPECIAL = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 9, 88.7, 89.4, 2**24 - 1, 3e38, np.inf, np.nan])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL]).astype(np.float32)


@pytest.fixture(params=["client", "baseline_client", "reciprocal_client"])
def oracle(request):
    """Also on a driver that divides and takes roots as roughly as a GPU."""
    return Oracle(request.getfixturevalue(request.param))


def any_floats(count, seed):
    """Normal numbers of every size."""
    generator = np.random.default_rng(seed)
    sizes = 2 ** generator.uniform(-125, 127.99, count)
    return (sizes * generator.choice([-1, 1], count)).astype(np.float32)


def sweep():
    near_one = 1 + np.arange(-2000, 2000) * 2.0**-24
    parts = [np.linspace(-limit, limit, 40001) for limit in (1, 10, 100)]
    parts += [SPECIAL, any_floats(100000, 0), near_one, -near_one, np.arange(20000) * np.pi / 2]
    return np.concatenate(parts).astype(np.float32)


def assert_within(oracle, op, inputs, reference, ulps, attrs=None):
    (actual,) = oracle.run(*node_model(op, inputs, attrs))
    with np.errstate(all="ignore"):
        exact = reference(*(x.astype(np.float64) for x in inputs))
        rounded = exact.astype(np.float32)
        close = np.abs(actual - exact) <= ulps * np.spacing(np.abs(rounded)).astype(np.float64)
    same = actual.view(np.uint32) == rounded.view(np.uint32)
    flushed = (exact != 0) & (np.abs(exact) < 4 * TINY) & (np.abs(actual) < 4 * TINY)
    right = same | (close & (exact != 0)) | flushed | (np.isnan(actual) & np.isnan(exact))
    wrong = [([x[i] for x in inputs], actual[i], exact[i]) for i in np.flatnonzero(~right)[:5]]
    assert not wrong


@pytest.mark.parametrize(
    ("op", "reference", "ulps"),
    [
        ("Floor", np.floor, 0),
        ("Ceil", np.ceil, 0),
        ("Round", np.rint, 0),
        ("Sqrt", np.sqrt, 0),
        ("Exp", np.exp, 2),
        ("Log", np.log, 3),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), 4),
        ("Erf", np.vectorize(math.erf), 4),
        ("Sin", np.sin, 4),
        ("Cos", np.cos, 4),
        ("Tan", np.tan, 6),
        ("Asin", np.arcsin, 4),
        ("Acos", np.arccos, 4),
        ("Atan", np.arctan, 4),
        ("Sinh", np.sinh, 4),
        ("Cosh", np.cosh, 4),
        ("Tanh", np.tanh, 4),
        ("Asinh", np.arcsinh, 6),
        ("Acosh", np.arccosh, 6),
        ("Atanh", np.arctanh, 6),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), 3),
        ("Softplus", lambda x: np.logaddexp(x, 0), 6),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_function(oracle, op, reference, ulps):
    assert_within(oracle, op, [sweep()], reference, ulps)


def with_special_pairs(x, y):
    grids = np.meshgrid(SPECIAL, SPECIAL)
    pairs = zip(grids, (x, y), strict=True)
    return [np.concatenate([grid.ravel(), rest]).astype(np.float32) for grid, rest in pairs]


def test_pow(oracle):
    generator = np.random.default_rng(1)
    x = np.concatenate([np.abs(any_floats(50000, 2)), generator.uniform(0.5, 2, 50000)])
    y = generator.uniform(-130, 130, x.size) / np.log2(x)
    x, y = np.concatenate([x, -x]), np.concatenate([y, np.rint(y)])
    assert_within(oracle, "Pow", with_special_pairs(x, y), np.power, 8)


def test_small_whole_powers_are_exact(oracle):
    x, y = np.meshgrid(np.arange(-10, 11, dtype=np.float32), np.arange(8, dtype=np.float32))
    assert_within(oracle, "Pow", [x.ravel(), y.ravel()], np.power, 0)


@pytest.mark.parametrize(("fmod", "reference"), [(1, np.fmod), (0, np.mod)])
def test_remainders_are_exact(oracle, fmod, reference):
    inputs = with_special_pairs(any_floats(100000, 3), any_floats(100000, 4))
    assert_within(oracle, "Mod", inputs, reference, 0, {"fmod": fmod})


def test_division_is_correctly_rounded(oracle):
    whole, divisors = np.meshgrid(np.arange(1, 400.0), np.arange(1, 400.0))
    near = np.random.default_rng(5).uniform(1, 2, (2, 200000))
    x = np.concatenate([any_floats(200000, 6), (whole * divisors).ravel(), near[0], [1e-40] * 2])
    y = np.concatenate([any_floats(200000, 7), divisors.ravel(), near[1], [1e-40, 1e-20]])
    assert_within(oracle, "Div", with_special_pairs(x, y), np.divide, 0)


def test_every_root_between_1_and_4_is_correctly_rounded(oracle):
    x = np.arange(0x3F800000, 0x40800000, dtype=np.uint32).view(np.float32)
    oracle.check("Sqrt", [x], expected=[np.sqrt(x)], rtol=0, atol=0)


def test_the_rough_driver_is_rough(client, reciprocal_client):
    x = np.linspace(-5, 5, 1000, dtype=np.float32)
    assert (client.op("Sigmoid", [x])[0] != reciprocal_client.op("Sigmoid", [x])[0]).any()


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Sub(x, x)",
        "n = Neg(x) y = Add(x, n)",
        "s = Add(x, k) y = Sub(s, k)",
        "s = Add(x, k) y = Sub(s, x)",
        "s = Sub(x, k) y = Add(s, k)",
        "p = Mul(x, k) y = Div(p, k)",
        "y = Div(x, x)",
        "r = Reciprocal(x) y = Reciprocal(r)",
        "r = Sqrt(x) y = Mul(r, r)",
        "p = Mul(x, x) y = Sqrt(p)",
        "p = Mul(x, j) q = Mul(j, x) y = Sub(p, q)",
        "p = Mul(x, j) y = Sub(p, x)",
        "p = Mul(x, j) q = Mul(x, k) y = Add(p, q)",
        "q = Div(x, j) y = Floor(q)",
        "d = Sub(x, x) n = IsNaN(d) y = Cast<to=1>(n)",
    ],
)
def test_fused_ops_round_as_they_do_alone(oracle, nodes):
    x = np.concatenate([SPECIAL, floats(1.3, 2.7, 1e-3), np.arange(1, 500, dtype=np.float32) * 41])
    weights = "<float k = {12582912.0}, float j = {41.0}>"
    model = text_model(f"g (float[N] x) => (float[N] y) {weights} {{ {nodes} }}")
    oracle.check_model(model, {"x": x}, rtol=0, atol=0)
