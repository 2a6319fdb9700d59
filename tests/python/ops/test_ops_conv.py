"""Convolutions and pools."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from oracle import Weight, floats, ints, node_model, seeded, text_model


def check_with_bias(oracle, op, x, w, filters, attrs):
    inputs = [seeded(*x), Weight(seeded(*w, seed=1)), Weight(seeded(filters))]
    oracle.check(op, inputs, attrs, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "w", "attrs"),
    [
        ((2, 3, 17), (5, 3, 4), {"dilations": [3], "pads": [5, 0]}),
        ((1, 1, 640), (9, 1, 256), {"strides": [128]}),
        ((1, 5, 9, 7), (33, 5, 1, 1), {"strides": [2, 3]}),
        ((2, 3, 9, 8), (4, 3, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
        ((1, 3, 9, 8), (4, 3, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [4, 4]}),
        ((1, 6, 7, 7), (9, 2, 3, 3), {"group": 3, "pads": [0, 1, 2, 3]}),
        ((2, 5, 7, 6), (5, 1, 3, 3), {"group": 5, "pads": [1, 1, 1, 1], "strides": [2, 1]}),
        ((1, 3, 7, 6), (6, 1, 2, 3), {"group": 3, "dilations": [2, 1]}),
        ((2, 4, 4, 5, 6), (6, 2, 2, 3, 2), {"group": 2, "pads": [1, 0, 1, 0, 1, 1]}),
        ((1, 2, 4, 5, 6), (2, 1, 2, 3, 2), {"group": 2}),
        ((0, 3, 5, 5), (2, 3, 3, 3), {}),
    ],
)
def test_conv(oracle, x, w, attrs):
    check_with_bias(oracle, "Conv", x, w, w[0], attrs)


TRANSPOSED = pytest.mark.parametrize(
    ("x", "w", "attrs"),
    [
        ((1, 1, 5), (1, 1, 3), {"strides": [2]}),
        ((1, 2, 7), (2, 2, 4), {"strides": [3], "dilations": [2], "pads": [1, 2]}),
        ((2, 6, 11), (6, 3, 16), {"strides": [8], "pads": [4, 4]}),
        ((1, 3, 5), (3, 2, 2), {"strides": [5], "output_padding": [3]}),
        ((1, 3, 9), (3, 2, 3), {"dilations": [3], "pads": [7, 1]}),
        ((2, 4, 5, 3), (4, 3, 2, 2), {"strides": [2, 2]}),
        ((1, 4, 5, 4), (4, 3, 3, 4), {"strides": [2, 3], "dilations": [2, 2], "group": 2}),
        ((1, 3, 5, 4), (3, 1, 4, 4), {"strides": [2, 2], "pads": [1, 3, 2, 0], "group": 3}),
        ((1, 2, 4, 4), (2, 2, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 4), (2, 2, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 4, 4), (2, 2, 3, 3), {"strides": [2, 2], "output_shape": [8, 10]}),
        ((2, 4, 3, 2, 4), (4, 2, 3, 2, 3), {"strides": [2, 1, 3], "group": 2}),
    ],
)


@TRANSPOSED
def test_conv_transpose(oracle, x, w, attrs):
    check_with_bias(oracle, "ConvTranspose", x, w, w[1] * attrs.get("group", 1), attrs)


def spoiled(x):
    """With a NaN and both infinities, at the ends and in the middle."""
    x.flat[[0, x.size // 2, -1]] = np.inf, np.nan, -np.inf
    return x


@TRANSPOSED
def test_conv_transpose_keeps_a_nan_or_an_infinity_within_its_window(oracle, x, w, attrs):
    bias = Weight(seeded(w[1] * attrs.get("group", 1)))
    x, w = seeded(*x), seeded(*w, seed=1)
    oracle.check("ConvTranspose", [spoiled(x.copy()), Weight(w)], attrs, atol=1e-4)
    oracle.check("ConvTranspose", [x, Weight(spoiled(w)), bias], attrs, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "w", "attrs"),
    [
        ((1, 5, 9, 7), (3, 5, 2, 2), {"strides": [2, 3], "dilations": [2, 1]}),
        ((1, 6, 7, 7), (9, 2, 3, 3), {"group": 3}),
        ((1, 3, 7, 6), (6, 1, 2, 3), {"group": 3, "dilations": [2, 1]}),
    ],
)
def test_conv_keeps_a_nan_or_an_infinity_within_its_window(oracle, x, w, attrs):
    x, w = seeded(*x), seeded(*w, seed=1)
    oracle.check("Conv", [spoiled(x.copy()), Weight(w)], attrs, atol=1e-4)
    oracle.check("Conv", [x, Weight(spoiled(w))], attrs, atol=1e-4)


def test_an_infinity_that_arises_in_a_later_turn_of_a_loop(oracle):
    model = text_model("""g (int64 n, float[1,1,5] start, float[1,1,3] w)
        => (float[1,1,5] last, float[N,1,1,11] y) {
        last, y = Loop(n, "", start) <body = b (int64 i, bool c, float[1,1,5] x)
            => (bool d, float[1,1,5] square, float[1,1,11] wide)
            { d = Identity(c)  square = Mul(x, x)  wide = ConvTranspose <strides = [2]> (x, w) }>
    }""")
    start = floats(1, 1, 1e10, 1, 1).reshape(1, 1, 5)
    oracle.check_model(model, {"n": np.array(5), "start": start, "w": seeded(1, 1, 3, low=1)})


def test_a_nan_changes_nothing_for_the_rest_of_its_batch(client):
    clean, weights, attrs = seeded(1, 4, 9), seeded(4, 3, 3), {"strides": [2]}
    inputs = [[clean, weights], [spoiled(clean.copy()), weights]]
    alone = [client.op("ConvTranspose", each, attrs)[0] for each in inputs]
    pending = [client.submit_op("ConvTranspose", each, attrs) for each in inputs * 20]
    for request, expected in zip(pending, alone * 20, strict=True):
        assert np.array_equal(request.result()[0], expected, equal_nan=True)


@pytest.mark.parametrize(
    ("x", "image", "block", "attrs"),
    [
        ((1, 6, 4), (9,), (3,), {"strides": [2]}),
        ((1, 16, 6), (8, 12), (4, 4), {"strides": [4, 4]}),
        ((2, 12, 8), (3, 4, 5), (2, 3, 2), {"dilations": [1, 1, 3]}),
    ],
)
def test_col2im_moves_a_nan_or_an_infinity_to_one_place(oracle, x, image, block, attrs):
    """By ONNX's reference, since ONNX Runtime gets the last wrong even for finite numbers."""
    model, feeds = node_model("Col2Im", [spoiled(seeded(*x)), ints(*image), ints(*block)], attrs)
    oracle.check_model(model, feeds, expected=ReferenceEvaluator(model).run(None, feeds))


def test_col2im(oracle):
    attrs = {"strides": [2, 3], "pads": [1, 0, 1, 1], "dilations": [2, 1]}
    oracle.check("Col2Im", [seeded(2, 3 * 6, 12), ints(8, 9), ints(2, 3)], attrs)


def test_deform_conv(oracle):
    inputs = [seeded(2, 4, 6, 5), seeded(6, 2, 2, 3), seeded(2, 24, 3, 5), seeded(6)]
    attrs = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [0, 1, 0, 1]}
    oracle.check("DeformConv", [*inputs, seeded(2, 12, 3, 5)], attrs, opset=22, atol=1e-4)


WINDOWS = [
    ((2, 3, 11), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((1, 2, 8, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 6, 5), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1, "pads": [1] * 4}),
    ((1, 2, 2, 2), {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 2, 8), {"kernel_shape": [3, 2], "strides": [3, 2]}),
    ((1, 2, 2, 8), {"kernel_shape": [3, 2]}),
    ((1, 2, 8, 7), {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_LOWER"}),
    ((2, 2, 5, 6, 7), {"kernel_shape": [2, 3, 2], "dilations": [2, 1, 3], "pads": [1] * 6}),
]


@pytest.mark.parametrize(("x", "attrs"), WINDOWS)
@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_with_ties(oracle, x, attrs, order):
    oracle.check("MaxPool", [seeded(*x).round()], attrs | {"storage_order": order}, outputs=2)


@pytest.mark.parametrize(("x", "attrs"), WINDOWS)
@pytest.mark.parametrize(
    ("op", "more"),
    [("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {"p": 3})],
)
def test_summing_pool(oracle, op, more, x, attrs):
    oracle.check(op, [seeded(*x)], attrs | more)


@pytest.mark.parametrize("padding_counts", [0, 1])
def test_window_larger_than_the_input_before_opset_19(oracle, padding_counts):
    attrs = {"kernel_shape": [3, 2], "strides": [3, 2], "count_include_pad": padding_counts}
    oracle.check("AveragePool", [seeded(1, 2, 2, 8)], attrs, opset=12)


def test_max_pool_pads_integers_with_their_lowest(oracle):
    x = seeded(1, 2, 4, 4, dtype=np.int8, low=-128, high=-100)
    oracle.check("MaxPool", [x], {"kernel_shape": [3, 3], "pads": [1] * 4})


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pool(oracle, op):
    oracle.check(op, [seeded(2, 3, 67, 45)])


def test_max_unpool_counts_indices_in_the_given_shape(oracle):
    x, attrs = seeded(2, 2, 5, 5), {"kernel_shape": [2, 2], "strides": [2, 2]}
    peaks, indices = oracle.check("MaxPool", [x], attrs, outputs=2)
    oracle.check("MaxUnpool", [peaks, indices, ints(*x.shape)], attrs)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "match"),
    [
        ("Conv", [(1, 4, 5), (4, 2, 3)], {"group": 3}, "does not divide"),
        ("Conv", [(1, 4, 5), (4, 2, 3)], {}, "4 channels.*take 2"),
        ("Conv", [(1, 2, 2), (4, 2, 3)], {}, "spans 3 .*only 2"),
        ("Conv", [(1, 2, 5), (4, 2, 3), (3,)], {}, "bias"),
        ("Conv", [(1, 2, 5), (4, 2)], {}, "rank"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"kernel_shape": [2]}, "kernel_shape"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"strides": [0]}, "strides"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"pads": [1]}, "pads has 1"),
        ("ConvTranspose", [(1, 2, 5), (2, 2, 3)], {"pads": [9, 9]}, "output's shape"),
        ("ConvTranspose", [(1, 2, 5), (2, 2, 3)], {"strides": [2**30]}, "output's shape"),
        ("MaxPool", [(1, 2, 5)], {"kernel_shape": [2, 2]}, "2 items, not 1"),
        ("MaxPool", [(1, 2, 2)], {"kernel_shape": [4]}, "spans 4 .*only 2"),
        ("AveragePool", [(2, 5)], {"kernel_shape": [2]}, "spatial"),
    ],
)
def test_bad_input(oracle, op, shapes, attrs, match):
    oracle.refuses(op, [seeded(*shape) for shape in shapes], attrs, match=match)


def test_max_unpool_checks_indices(oracle):
    inputs = [seeded(1, 1, 2), ints(0, 3).reshape(1, 1, 2)]
    oracle.refuses("MaxUnpool", inputs, {"kernel_shape": [2]}, match=r"index 3 .*\[0, 2\]")
