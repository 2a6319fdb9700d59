"""NonZero, Compress, TopK, Unique and NonMaxSuppression."""

import numpy as np
import pytest

from oracle import floats, ints, seeded


@pytest.mark.parametrize("shape", [(7,), (3, 1, 5), (2, 0, 3), (300, 1001)])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_non_zero(oracle, shape, dtype):
    oracle.check("NonZero", [seeded(*shape, dtype=np.int32).astype(dtype)])


def test_non_zero_of_special_values(oracle):
    oracle.check("NonZero", [floats(0, -0.0, np.nan, np.inf)])
    oracle.check("NonZero", [np.zeros((2, 3), np.float32)])


@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("length", [0, 3, 5, 99])
def test_compress(oracle, attrs, length):
    oracle.check("Compress", [seeded(5, 2, 7), seeded(length, dtype=bool)], attrs)


@pytest.mark.parametrize(
    ("shape", "k", "attrs"),
    [
        ((5, 33), 7, {}),
        ((5, 33), 0, {}),
        ((9, 4, 3), 9, {"axis": 0, "largest": 0}),
        ((1, 50257), 40, {}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k(oracle, shape, k, attrs, dtype):
    oracle.check("TopK", [seeded(*shape, dtype=dtype), ints(k)], attrs, outputs=2)


def check_top_k(oracle, x, k, largest):
    """Against a stable sort in which NaN is the largest; ONNX Runtime has no place for it."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    first = np.argsort(-ranks if largest else ranks, kind="stable")[..., :k]
    expected = [np.take_along_axis(x, first, -1), first]
    attrs = {"largest": largest}
    oracle.check("TopK", [x, ints(k)], attrs, outputs=2, expected=expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "k"),
    [
        *[((100_003,), 1), ((100_003,), 100), ((2, 24_000), 300)],  # rounds with short last chunks
        *[((3000, 67), 2), ((700, 9), 9)],  # many rows
        *[((40_001,), 1200), ((9000,), 5000)],  # too many to compare in pairs
    ],
)
def test_top_k_by_selection(oracle, shape, k):
    x = seeded(*shape, low=-50, high=50).round(1)
    x[..., 5::997], x[..., 3::1999], x[..., -1] = np.nan, -np.inf, np.inf
    check_top_k(oracle, x, k, largest=1)
    check_top_k(oracle, x, k, largest=0)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_takes_nothing_from_past_the_end(oracle, largest):
    """The last chunk is short, holds the winner, and all else has the worst key there is."""
    best, worst = (2**32 - 1, 0) if largest else (0, 2**32 - 1)
    x = np.full(5003, worst, np.uint32)
    x[-1] = best
    check_top_k(oracle, x, 40, largest)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint64, np.float16, np.float64])
def test_top_k_of_other_dtypes(oracle, dtype):
    high = 2**63 if dtype == np.uint64 else 100
    check_top_k(oracle, seeded(2, 3001, dtype=dtype, low=-100, high=high), 20, largest=1)


def test_top_k_as_an_attribute(oracle):
    oracle.check("TopK", [seeded(3, 6)], {"k": 2}, outputs=2, opset=9)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [((1,), {}), ((40, 30), {}), ((60, 5), {"axis": 0}), ((3, 50, 2), {"axis": -2})],
)
def test_unique(oracle, shape, attrs, is_sorted):
    x = seeded(*shape, dtype=np.int64, low=-1, high=1 if attrs else 200).astype(np.float32)
    oracle.check("Unique", [x], {**attrs, "sorted": is_sorted}, outputs=4)


def test_unique_of_nothing(oracle):
    oracle.check("Unique", [floats()], outputs=4, expected=[floats(), ints(), ints(), ints()])


@pytest.mark.parametrize(
    ("images", "classes", "count", "most", "overlap", "least", "centered"),
    [
        (1, 1, 0, 5, 0.5, None, 0),
        (1, 2, 9, 0, 0.5, None, 0),
        (1, 2, 9, 5, 0.5, 2, 0),
        (2, 3, 300, 2**62, 0.3, None, 0),
        (2, 3, 300, 70, 0.0, 0.1, 1),
        (1, 1, 1500, 1000, 0.6, 0.2, 1),
        (1, 80, 8400, 100, 0.45, 0.98, 1),
    ],
)
def test_suppression(oracle, images, classes, count, most, overlap, least, centered):
    boxes = seeded(images, count, 4, low=0, high=100)
    if centered:
        boxes[..., 2:] *= 0.3
    scores = seeded(images, classes, count, low=0, high=1).round(3)  # With ties.
    limits = [ints(most), floats(overlap), None if least is None else floats(least)]
    oracle.check("NonMaxSuppression", [boxes, scores, *limits], {"center_point_box": centered})


def test_suppression_of_a_chain(oracle):
    """Each box overlaps only its neighbours, so its fate hangs on all the boxes before it."""
    left = np.arange(150, dtype=np.float32)
    boxes = np.stack([0 * left, left, 0 * left + 1, left + 2], axis=-1)
    oracle.check("NonMaxSuppression", [boxes[None], -left[None, None], ints(150), floats(0.2)])


@pytest.mark.parametrize(
    ("op", "inputs", "match"),
    [
        ("TopK", [seeded(3), ints(4)], "from 0 to 3, not 4"),
        ("TopK", [seeded(3), ints(-1)], "from 0 to 3, not -1"),
        ("NonMaxSuppression", [seeded(1, 5, 4), seeded(1, 2, 6)], "expected boxes"),
        ("NonMaxSuppression", [seeded(1, 5, 4), seeded(1, 2, 5), ints(1), floats(2)], "0 to 1"),
    ],
)
def test_bad_input(oracle, op, inputs, match):
    oracle.refuses(op, inputs, match=match)
