"""Reductions, softmax, running totals, losses and norms."""

import numpy as np
import pytest

from oracle import Weight, floats, ints, seeded

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduce(oracle, name):
    x = seeded(3, 5, 7, low=0.5, high=1.5)
    oracle.check(f"Reduce{name}", [x], {"axes": [0, -1], "keepdims": 0}, opset=11)
    oracle.check(f"Reduce{name}", [x, ints(1)])


@pytest.mark.parametrize("name", ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
def test_reduce_integers(oracle, name):
    x = seeded(4, 5, dtype=np.int64, low=-9, high=9)
    oracle.check(f"Reduce{name}", [x, Weight(ints(1))])


def test_log_sum_exp_of_extremes(oracle):
    x = floats(1000, 1000, -np.inf, -np.inf, np.inf, 0).reshape(3, 2)
    expected = [np.logaddexp.reduce(x, 1, keepdims=True)]
    oracle.check("ReduceLogSumExp", [x, ints(1)], expected=expected)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_arg_extreme_with_ties(oracle, op, last, dtype):
    x = seeded(3, 5001, 2, dtype=np.int32, low=-99, high=99).astype(dtype)
    oracle.check(op, [x], {"axis": 1, "select_last_index": last, "keepdims": 0})


def test_argmax_finds_nan(oracle):
    oracle.check("ArgMax", [floats(1, np.nan, 3)], expected=[ints(1)])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 2100, 1), (0, 3, 2)])
def test_softmax(oracle, op, opset, shape):
    oracle.check(op, [seeded(*shape, low=-90, high=90)], {"axis": 1}, opset=opset)


@pytest.mark.parametrize(
    ("op", "x", "parameters", "attrs", "opset"),
    [
        ("BatchNormalization", (2, 3), [(3,)] * 4, {}, 15),
        ("BatchNormalization", (2, 3, 4), [(3, 4)] * 4, {"spatial": 0}, 7),
        ("BatchNormalization", (2, 5, 3, 1, 2), [(5,)] * 4, {"epsilon": 0.5}, 9),
        ("InstanceNormalization", (2, 3, 2501), [(3,)] * 2, {}, 21),
        ("GroupNormalization", (2, 6, 3, 5), [(6,)] * 2, {"num_groups": 2}, 21),
        ("LayerNormalization", (2, 3, 5), [(3, 5)], {"axis": 1}, 17),
        ("LayerNormalization", (0, 5), [(5,)] * 2, {}, 17),
        ("LpNormalization", (3, 4, 5), [], {"axis": 1, "p": 1}, 21),
        ("MeanVarianceNormalization", (3, 4, 5), [], {"axes": [1]}, 13),
        ("LRN", (2, 7, 3, 3), [], {"size": 5, "alpha": 0.5}, 13),
    ],
)
def test_norm(oracle, op, x, parameters, attrs, opset):
    weights = [Weight(seeded(*shape, low=0.5, seed=i)) for i, shape in enumerate(parameters)]
    oracle.check(op, [seeded(*x), *weights], attrs, opset=opset)


def test_layer_norm_far_from_zero(oracle):
    x = seeded(2, 64) + 1000
    centred = x - x.mean(1, np.float64, keepdims=True)
    expected = (centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)).astype(np.float32)
    oracle.check("LayerNormalization", [x, np.ones(64, np.float32)], expected=[expected], atol=1e-3)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("ReduceSum", [seeded(2, 3), ints(2)], {}, "axis"),
        ("ArgMax", [seeded(0, 3)], {}, "no elements"),
        ("Softmax", [ints(1, 2)], {}, "floats"),
        ("CumSum", [seeded(2, 3), ints(-3)], {}, "axis"),
        ("NegativeLogLikelihoodLoss", [seeded(2, 3), ints(0, 3)], {}, r"label 3 .*\[0, 2\]"),
        ("SoftmaxCrossEntropyLoss", [seeded(2, 3), ints(0)], {}, "labels have shape"),
        ("BatchNormalization", [seeded(2, 3), *[seeded(2)] * 4], {}, "3 channels"),
        ("GroupNormalization", [seeded(2, 3), *[seeded(3)] * 2], {"num_groups": 0}, "divide"),
        ("LayerNormalization", [seeded(2, 3), seeded(2)], {}, "broadcast"),
        ("LRN", [seeded(1, 2, 3, 3)], {"size": 0}, "size"),
    ],
)
def test_bad_input(oracle, op, inputs, attrs, match):
    oracle.refuses(op, inputs, attrs, match=match)
