"""Every kernel variant, at sizes that fill no tile, and the daemon's memory of the winners."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from oracle import Oracle, Weight, graph_model, ints, node_model, seeded
from private_daemon import DEFAULT_BUILD, Daemon
from tkclient import Client, Error

DIGITS = Path(__file__).parents[3] / "client/demo/digits.onnx"
TILINGS = ["shared", "shared-wide", "registers", "registers-wide"]
OFFERED = {
    "matmul": TILINGS,
    "convolution": TILINGS,
    "reduce": ["shared", "serial"],
    "scan": ["shared", "serial"],
    "loads": ["storage", "texture"],
    "windows": ["direct", "winograd"],
    "thin-matmul": ["same", *TILINGS],
    "thin-convolution": ["same", *TILINGS],
}


@pytest.fixture(params=TILINGS)
def tiled(client, request):
    client.call("tune", {"matmul": request.param, "convolution": request.param})
    return Oracle(client)


@pytest.fixture(scope="module", params=["amd", "mali", "videocore"])
def gpu(request):
    """The tiles depend on how many invocations and registers the family has."""
    with Daemon("--family", request.param) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


@pytest.fixture(params=OFFERED["reduce"])
def reducing(client, request):
    client.call("tune", {"reduce": request.param})
    return Oracle(client)


@pytest.fixture(params=OFFERED["scan"])
def scanning(client, request):
    client.call("tune", {"scan": request.param})
    return Oracle(client)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "made/here"))
    return tmp_path / "made/here"


def whole(*shape, seed=0):
    """Floats whose sums are exact in any order."""
    return seeded(*shape, dtype=np.int32, low=-4, high=5, seed=seed).astype(np.float32)


def profile(client, op, inputs, attrs):
    tensors = [{"dtype": "float32", "shape": x.shape, "data": x.tobytes()} for x in inputs]
    arguments = {"op": op, "inputs": tensors, "attrs": attrs, "profile": True}
    return client.call("op", arguments)["profile"]


def variants_at_start():
    with Daemon() as daemon, Client(daemon.socket) as client:
        return client.call("tune")["variants"], daemon.log()


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        *[(1, 131, 77), (3, 517, 300), (16, 1, 17), (67, 35, 31), (65, 19, 65), (129, 33, 263)],
        (37, 9, 250),
    ],
)
def test_matmul(tiled, rows, depth, columns):
    a, b = whole(2, rows, depth), whole(2, depth, columns, seed=1)
    tiled.check("MatMul", [a, b], expected=[a @ b], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        *[(1, 1101, 77), (3, 517, 300), (7, 700, 9), (301, 130, 13), (2, 60001, 3)],  # Split.
        *[(505, 21, 509), (1021, 23, 31), (190, 50, 93), (61, 101, 63), (59, 250, 61)],  # Staged.
    ],
)
def test_tiles_chosen_by_shape(gpu, rows, depth, columns):
    a, b = whole(rows, depth), whole(depth, columns, seed=1)
    a[-1, -1], b[0, -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        gpu.check("MatMul", [a, b], expected=[a @ b], rtol=0, atol=0)


@pytest.mark.parametrize(("channels", "side", "filters"), [(72, 5, 22), (300, 3, 70), (20, 9, 40)])
def test_padded_windows_with_their_depth_split(gpu, channels, side, filters):
    inputs = [whole(1, channels, side, side), Weight(whole(filters, channels, 3, 3))]
    gpu.check("Conv", [*inputs, Weight(whole(filters))], {"pads": [1, 1, 1, 1]}, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_deep_product_is_a_chain(tiled, dtype):
    a, b = whole(5, 45001).astype(dtype), whole(45001, 30, seed=1).astype(dtype)
    tiled.check("MatMul", [a, b], expected=[a @ b], rtol=0, atol=0)


@pytest.mark.parametrize("channels", [1500, 9000])
def test_a_deep_convolution_is_a_chain(client, channels):
    client.call("tune", {"convolution": "registers-wide"})
    inputs = [whole(1, channels, 3, 3), Weight(whole(5, channels, 3, 2)), Weight(whole(5))]
    Oracle(client).check("Conv", inputs, {"pads": [1, 1, 1, 0]}, rtol=0, atol=0)


def test_a_nan_stays_in_its_row_and_column(tiled):
    a, b = whole(2, 67, 35), whole(2, 35, 65, seed=1)
    a[0, 66, 34] = b[1, 0, 64] = np.nan
    tiled.check("MatMul", [a, b], expected=[a @ b])


@pytest.mark.parametrize(
    ("x", "weights", "attrs"),
    [
        ((2, 3, 13, 11), (70, 3, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 12, 17, 19), (66, 6, 5, 2), {"strides": [2, 1], "dilations": [1, 3], "group": 2}),
        ((1, 132, 1, 1), (40, 132, 1, 1), {}),
        ((1, 8, 7, 7), (270, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 4, 5, 10), (384, 2, 1, 1), {"group": 2}),
    ],
)
def test_convolution(tiled, x, weights, attrs):
    inputs = [whole(*x), Weight(whole(*weights)), Weight(whole(weights[0]))]
    tiled.check("Conv", inputs, attrs, rtol=0, atol=0)


def test_an_epilogue_with_columns_too_far_apart_for_a_binding(client):
    feeds = {"x": whole(1, 4, 520, 520), "residual": whole(1, 128, 520, 520)}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["convolved"]),
        helper.make_node("Add", ["convolved", "residual"], ["y"]),
    ]
    model = graph_model(nodes, feeds, ["y"], {"w": whole(128, 4, 1, 1)})
    Oracle(client).check_model(model, feeds, rtol=0, atol=0)


@pytest.fixture
def winograd(oracle):
    oracle.client.call("tune", {"windows": "winograd"})
    return oracle


@pytest.mark.parametrize(
    ("x", "filters", "attrs"),
    [
        ((1, 128, 14, 14), 128, {"pads": [1, 1, 1, 1]}),
        ((3, 130, 9, 7), 133, {"pads": [0, 2, 1, 0]}),
        ((1, 128, 6, 40), 128, {}),
    ],
)
def test_winograd(winograd, x, filters, attrs):
    inputs = [whole(*x), Weight(whole(filters, x[1], 3, 3)), Weight(whole(filters))]
    winograd.check("Conv", inputs, attrs, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_winograd_rounds_about_as_well_as_a_direct_sum(client, dtype):
    x, weights = seeded(1, 128, 14, 14, dtype=dtype), seeded(128, 128, 3, 3, dtype=dtype)
    windows = sliding_window_view(x.astype(np.float64), (3, 3), axis=(2, 3))
    exact = np.einsum("nchwij,mcij->nmhw", windows, weights.astype(np.float64), optimize=True)

    def error(variant):
        client.call("tune", {"windows": variant})
        return np.linalg.norm(client.op("Conv", [x, weights])[0] - exact)

    assert error("winograd") <= 1.5 * error("direct")


def test_winograd_keeps_a_nan_within_its_windows(winograd):
    x = whole(1, 128, 14, 14)
    x[0, 5, 6, 7] = x[0, 0, 13, 0] = np.nan
    winograd.check("Conv", [x, Weight(whole(128, 128, 3, 3))], {"pads": [1, 1, 1, 1]})


@pytest.mark.parametrize(
    ("inputs", "weights"),
    [
        ([np.inf, 1], [1, 1]),
        ([np.inf, -np.inf], [1, 1]),
        ([1, 1], [np.inf, 1]),
        ([1, 1], [1, np.nan]),
        ([3e38, -3e38], [1, 1]),  # Only their difference overflows.
    ],
)
def test_winograd_agrees_with_a_direct_sum_at_the_ends_of_the_range(winograd, inputs, weights):
    x, w = np.ones((1, 128, 14, 14), np.float32), np.ones((128, 128, 3, 3), np.float32)
    x[0, 0, 4, [4, 6]], w[0, 1, 1, :2] = inputs, weights
    windows = sliding_window_view(x.astype(np.float64), (3, 3), axis=(2, 3))
    with np.errstate(invalid="ignore"):
        exact = np.einsum("nchwij,mcij->nmhw", windows, w).astype(np.float32)
    (y,) = winograd.run(*node_model("Conv", [x, Weight(w)]))
    assert np.array_equal(y[~np.isfinite(exact)], exact[~np.isfinite(exact)], equal_nan=True)
    assert np.array_equal(np.isfinite(y), np.isfinite(exact))
    winograd.client.call("tune", {"windows": "direct"})
    winograd.check("Conv", [x, Weight(w)], expected=[y], rtol=0, atol=0)


def test_winograd_takes_fewer_products(client):
    def flops(variant):
        client.call("tune", {"windows": variant})
        rows = profile(client, "Conv", [whole(1, 128, 14, 14), whole(128, 128, 3, 3)], {})
        return sum(row["flops"] for row in rows if row["kernel"].startswith("matmul"))

    assert flops("winograd") * 36 == flops("direct") * 16


@pytest.mark.parametrize(("width", "stride"), [(3, 1), (4, 1), (7, 1), (13, 2)])
def test_strips_of_windows(oracle, width, stride):
    inputs = [whole(2, 8, 5, width), Weight(whole(8, 1, 3, 3)), Weight(whole(8))]
    attrs = {"group": 8, "pads": [1, 1, 1, 1], "strides": [stride, stride]}
    oracle.check("Conv", inputs, attrs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 5), (1,)), ((67, 131), (1,)), ((67, 132), (0,)), ((5, 7, 64), (0, 2)), ((70001,), (0,))],
)
def test_reduce(reducing, shape, axes):
    x, oracle = whole(*shape), reducing
    for op in ["ReduceSum", "ReduceMax"]:
        oracle.check(op, [x, Weight(ints(*axes))], rtol=0, atol=0)
    oracle.check("ArgMin", [x], {"axis": axes[-1]})


@pytest.mark.parametrize("shape", [(1, 16), (67, 33), (5, 12), (33, 1025), (3, 1156), (1, 70001)])
@pytest.mark.parametrize("attrs", [{}, {"exclusive": 1, "reverse": 1}])
def test_scan(scanning, shape, attrs):
    scanning.check("CumSum", [whole(*shape), Weight(np.array(1))], attrs, rtol=0, atol=0)


@pytest.mark.parametrize("attrs", [{}, {"exclusive": 1, "reverse": 1}])
def test_scan_down_many_columns(scanning, attrs):
    """Enough for llvmpipe's groups to go in lockstep on 64 cores; the last is not full."""
    x = whole(5, 64 * 512 + 12)
    scanning.check("CumSum", [x, Weight(np.array(0))], attrs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op", "start", "rest"),
    [("cumsum", [-3e38, 3e38, 3e38, -3e38], 0), ("cumprod", [1e-30, 1e30, 1e30, 1e-30], 1)],
)
def test_a_scan_takes_its_terms_in_order(scanning, op, start, rest):
    x = np.float32(start + [rest] * 28)
    np.testing.assert_allclose(scanning.client.op(op, [x])[0], getattr(np, op)(x), rtol=1e-6)


def test_no_variant_goes_untested(client):
    assert client.call("tune")["offered"] == OFFERED


@pytest.mark.parametrize("last", [23, 22, 11])
def test_backward_slices_in_and_out_of_line_with_vec4s(oracle, last):
    bounds = [Weight(ints(value)) for value in (last, last - 8, 1, -1)]
    oracle.check("Slice", [whole(9, 24), *bounds], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("variants", "op", "shapes", "attrs", "kernel"),
    [
        ({"matmul": "shared"}, "MatMul", [(64, 8), (8, 64)], {}, "matmul_shared"),
        ({"matmul": "shared"}, "MatMul", [(1, 512), (512, 64)], {}, "matmul_split"),
        ({"matmul": "registers"}, "MatMul", [(64, 8), (8, 64)], {}, "matmul"),
        ({"scan": "shared"}, "cumsum", [(64, 64)], {"axis": 1}, "scan_shared"),
        ({"scan": "serial"}, "cumsum", [(64, 64)], {"axis": 1}, "scan"),
    ],
)
def test_a_variant_picks_its_kernel(client, variants, op, shapes, attrs, kernel):
    client.call("tune", variants)
    rows = profile(client, op, [whole(*shape) for shape in shapes], attrs)
    assert kernel in {row["kernel"] for row in rows}


def test_thin_products_have_a_choice_of_their_own(client):
    def kernel(rows):
        return profile(client, "MatMul", [whole(rows, 8), whole(8, 64)], {})[-1]["kernel"]

    client.call("tune", {"matmul": "shared", "thin-matmul": "registers"})
    assert (kernel(64), kernel(65)) == ("matmul", "matmul_shared")
    client.call("tune", {"thin-matmul": "same"})
    assert kernel(64) == "matmul_shared"


def test_a_choice_holds_for_one_connection(daemon, client):
    usual = client.call("tune")["variants"]
    other = next(name for name in TILINGS if name != usual["matmul"])
    assert client.call("tune", {"matmul": other})["variants"] == usual | {"matmul": other}
    with Client(daemon.socket) as neighbour:
        assert neighbour.call("tune")["variants"] == usual


def test_a_variant_that_is_not_offered_changes_nothing(baseline_client):
    before = baseline_client.call("tune")
    with pytest.raises(Error, match=r'loads .*offers.*"texture"'):
        baseline_client.call("tune", {"matmul": "registers", "loads": "texture"})
    assert baseline_client.call("tune") == before


def test_winners_outlive_the_daemon_but_not_damage(cache):
    winners = {"matmul": "shared-wide", "scan": "shared"}
    with Daemon() as daemon, Client(daemon.socket) as tuner, Client(daemon.socket) as neighbour:
        untuned = neighbour.call("tune")["untuned"]
        tuner.call("tune", winners | {"remember": True})
        assert neighbour.call("tune")["variants"] == untuned | winners
    assert variants_at_start()[0] == untuned | winners

    (file,) = cache.glob("variants-*")
    file.write_bytes(file.read_bytes()[:30])
    variants, log = variants_at_start()
    assert variants == untuned
    assert "is damaged or stale" in log


def test_tkctl_keeps_the_winner_until_reset(cache):
    with Daemon("--baseline") as daemon, Client(daemon.socket) as client:

        def tune(*words):
            command = [DEFAULT_BUILD / "tkctl", "--socket", daemon.socket, "tune", "--json", *words]
            return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

        trials = tune("reduce", "--dry-run")["reduce"]["ns"]
        assert set(trials) == {"shared", "serial"}
        assert not cache.exists()
        ((choice, result),) = tune("scan").items()
        assert result["ns"][result["chosen"]] <= min(result["ns"].values()) / 0.95
        assert client.call("tune")["variants"][choice] == result["chosen"]
        tiny = tune("reduce", "--dry-run", "--model", DIGITS, "--dim", "batch=2")["reduce"]["ns"]
        assert set(tiny) == set(trials) and min(tiny.values()) > 0
        tune("--reset")
        state = client.call("tune")
        assert state["variants"] == state["untuned"]
