"""Resize, and the ops that sample an image at computed positions."""

import numpy as np
import pytest

from oracle import Weight, floats, ints, seeded

IMAGE = seeded(2, 3, 14, 9)
TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
TARGETS = [
    [Weight(floats(1, 1, 2, 3))],
    [floats(1, 1, 0.6, 1.7)],
    [None, ints(2, 3, 21, 1)],
    [None, ints(2, 3, 6, 30)],
]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "method",
    [
        {"nearest_mode": "round_prefer_floor"},
        {"nearest_mode": "round_prefer_ceil"},
        {"nearest_mode": "floor"},
        {"nearest_mode": "ceil"},
        {"mode": "linear"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ],
)
def test_resize(oracle, transform, method):
    attrs = method | {"coordinate_transformation_mode": transform}
    for target in TARGETS:
        oracle.check("Resize", [IMAGE, None, *target], attrs)


@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_ties_survive_a_rounded_scale(oracle, transform, rounding):
    attrs = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    for size in (2, 7, 14, 20):
        for wanted in range(1, 35):
            x = np.arange(size, dtype=np.float32)
            oracle.check("Resize", [x, None, None, Weight(ints(wanted))], attrs)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_antialias(oracle, mode, policy):
    attrs = {"mode": mode, "antialias": 1, "axes": [3, 2], "keep_aspect_ratio_policy": policy}
    oracle.check("Resize", [IMAGE, None, None, ints(4, 3)], attrs)


def test_antialias_leaves_an_axis_that_keeps_its_length(oracle):
    inputs = [IMAGE, None, floats(1, 1, 0.5, 1.1)]
    oracle.check("Resize", inputs, {"mode": "linear", "antialias": 1})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_crop(oracle, mode):
    region = floats(0, 0, -0.2, 0.3, 1, 1, 0.7, 1.2)
    attrs = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    oracle.check("Resize", [IMAGE, region, None, ints(2, 3, 5, 7)], attrs | {"mode": mode})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(oracle, mode):
    oracle.check("Upsample", [IMAGE], {"mode": mode, "scales": [1.0, 1.0, 1.5, 2.0]}, opset=7)
    oracle.check("Upsample", [IMAGE, floats(1, 1, 2.5, 1)], {"mode": mode}, opset=9)
    oracle.check("Resize", [IMAGE, floats(1, 1, 0.6, 0.4)], {"mode": mode}, opset=10)
    oracle.check("Resize", [IMAGE, floats(), floats(), ints(2, 3, 5, 5)], {"mode": mode}, opset=11)


def test_integers_are_rounded_and_saturated(oracle):
    x = np.array([[0, 0, 255, 255]], np.uint8)
    expected = np.array([[0, 0, 0, 58, 197, 255, 255, 255]], np.uint8)
    oracle.check("Resize", [x, None, floats(1, 2)], {"mode": "cubic"}, expected=[expected])


def test_empty(oracle):
    oracle.check("Resize", [seeded(0, 2, 3), None, floats(1, 1, 2)], expected=[seeded(0, 2, 6)])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize(
    ("mode", "x", "grid"),
    [
        ("linear", (2, 3, 5, 4), (2, 6, 7, 2)),
        ("nearest", (2, 3, 5, 4), (2, 6, 7, 2)),
        ("cubic", (2, 3, 5, 4), (2, 6, 7, 2)),
        ("linear", (2, 2, 3, 5, 4), (2, 2, 3, 4, 3)),
    ],
)
def test_grid_sample(oracle, mode, x, grid, padding, corners):
    attrs = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    oracle.check("GridSample", [seeded(*x), seeded(*grid, low=-3.5, high=3.5)], attrs, atol=1e-4)


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(oracle, corners):
    oracle.check("AffineGrid", [seeded(2, 2, 3), ints(2, 1, 5, 2)], {"align_corners": corners})


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(oracle, mode, ratio, opset):
    regions = floats(0, 0, 12, 24, -5, 3.3, 25, 9.1, 4, 4, 4, 4, 2.2, 7, 9, 40).reshape(4, 4)
    attrs = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5}
    attrs |= {"output_height": 3, "output_width": 2}
    oracle.check("RoiAlign", [IMAGE, regions, ints(1, 0, 1, 1)], attrs, opset=opset)


def test_roi_align_without_regions(oracle):
    oracle.check("RoiAlign", [IMAGE, seeded(0, 4), ints()], expected=[seeded(0, 3, 1, 1)])


@pytest.mark.parametrize(
    ("op", "inputs", "match"),
    [
        ("Resize", [IMAGE], "scales has 0 items"),
        ("Resize", [IMAGE, None, floats(1, 1, np.nan, 1)], "not above 0"),
        ("Resize", [IMAGE, None, floats(1, 1, np.inf, 1)], "too long"),
        ("Resize", [IMAGE, None, None, ints(2, 3, -1, 1)], "sizes holds -1"),
        ("Resize", [seeded(0), None, None, ints(2)], "empty axis"),
        ("GridSample", [IMAGE, seeded(2, 4, 4, 3)], "grid has shape"),
        ("AffineGrid", [seeded(1, 2, 3), ints(2, 1, 5, 2)], "theta has shape"),
        ("RoiAlign", [IMAGE, floats(0, 0, 1, 1)[None], ints(2)], "batch index 2"),
    ],
)
def test_bad_input(oracle, op, inputs, match):
    oracle.refuses(op, inputs, match=match)
