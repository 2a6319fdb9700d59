"""Matrix products, Einsum and Det."""

import numpy as np
import pytest

from oracle import Weight, seeded


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((7,), (2, 7, 3)),
        ((2, 3, 7), (7,)),
        ((33, 65), (65, 17)),
        ((2, 1, 5, 3), (3, 3, 9)),
        ((0, 4), (4, 3)),
        ((3, 0), (0, 2)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_matmul(oracle, a, b, dtype):
    a, b = seeded(*a, dtype=dtype), seeded(*b, dtype=dtype, seed=1)
    oracle.check("MatMul", [a, b], expected=[a @ b])


@pytest.mark.parametrize("c", [(), (5,), (3, 1), (3, 5)])
def test_gemm(oracle, c):
    attrs = {"alpha": 0.5, "beta": -2.0, "transA": 1, "transB": 1}
    oracle.check("Gemm", [seeded(7, 3), Weight(seeded(5, 7)), seeded(*c)], attrs)


@pytest.mark.parametrize(
    ("a", "b", "attrs"),
    [
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1, "alpha": 0.25}),
        ((3, 2, 4), (4, 2, 5), {"transBatchA": 1, "transBatchB": 1}),
        ((4, 2, 3), (2, 4, 5), {"transBatchA": 1, "transA": 1}),
    ],
)
def test_fused_matmul(oracle, a, b, attrs):
    oracle.check("com.microsoft.FusedMatMul", [seeded(*a), seeded(*b)], attrs)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 4), (2, 3, 7, 4)]),
        ("bqnc,bnchw->bqnhw", [(1, 3, 2, 4), (1, 2, 4, 3, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("ij,ij,ij->j", [(2, 3), (2, 3), (2, 3)]),
        ("i,j", [(3,), (4,)]),
        ("bA", [(2, 3)]),
        ("ii", [(4, 4)]),
        ("iji->ji", [(3, 2, 3)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(oracle, equation, shapes):
    inputs = [seeded(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    expected = [np.einsum(equation, *inputs)]
    oracle.check("Einsum", inputs, {"equation": equation}, expected=expected, atol=1e-4)


@pytest.mark.parametrize(
    "x",
    [
        seeded(1, 1),
        seeded(2, 3, 5, 5),
        seeded(64, 64, low=-0.4, high=0.4),
        np.eye(4, dtype=np.float32)[[2, 0, 1, 3]],
        np.zeros((3, 3), np.float32),
    ],
)
def test_det(oracle, x):
    oracle.check("Det", [x], expected=[np.linalg.det(x)], atol=0)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "match"),
    [
        ("MatMul", [(2, 3), (4, 2)], {}, r"\[2, 3\].*\[4, 2\]"),
        ("MatMul", [(), (2,)], {}, "scalar"),
        ("Gemm", [(2, 2, 2), (2, 2)], {}, "must be matrices"),
        ("Gemm", [(1, 2), (2, 2), (3, 2)], {}, "broadcast"),
        ("Det", [(2, 3)], {}, "n, n"),
        ("Einsum", [(2, 3)], {"equation": "ijk"}, "3 labels"),
        ("Einsum", [(2,)], {"equation": "i...jk"}, "3 labels"),
        ("Einsum", [(2, 3)], {"equation": "ii"}, "sizes 2 and 3"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "no input has"),
        ("Einsum", [(2, 3)], {"equation": "ij->ii"}, "twice"),
        ("Einsum", [(2, 3)], {"equation": "ij,jk"}, "should end"),
        ("Einsum", [(2,), (2,)], {"equation": "i->i"}, "2 inputs"),
    ],
)
def test_bad_input(oracle, op, shapes, attrs, match):
    oracle.refuses(op, [seeded(*shape) for shape in shapes], attrs, match=match)
