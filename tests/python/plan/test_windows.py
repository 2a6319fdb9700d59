"""Padding in loads, windows of any size, and concatenation in place, as each family plans them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from oracle import Oracle, Weight, graph_model, ints, seeded
from private_daemon import Daemon
from tkclient import Client


@pytest.fixture(
    scope="module",
    params=["--family llvmpipe", "--family amd", "--family mali --baseline"],
    ids=["llvmpipe", "amd", "mali-baseline"],
)
def planned(request):
    with Daemon(*request.param.split()) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


def whole(*shape, seed=0):
    """Floats whose sums are exact in any order."""
    return seeded(*shape, dtype=np.int32, low=-2, high=3, seed=seed).astype(np.float32)


class Net:
    """A graph from one input x, of whole numbers."""

    def __init__(self, *shape):
        self.feeds, self.nodes, self.weights = {"x": whole(*shape)}, [], {}

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def node(self, op, *inputs, outputs=1, **attrs):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attrs))
        return names if outputs > 1 else names[0]

    def conv(self, x, channels, filters, side=1, **attrs):
        weights = self.constant(whole(filters, channels, side, side, seed=len(self.nodes)))
        y = self.node("Conv", x, weights, **{"pads": [side // 2] * 4} | attrs)
        return self.node("Clip", y, *(self.constant(np.float32(end)) for end in (-9, 9)))

    def concat(self, *parts, axis=1):
        return self.node("Concat", *parts, axis=axis)

    def check(self, oracle, *outputs):
        """Gives the number of dispatches."""
        model = graph_model(self.nodes, self.feeds, outputs, self.weights)
        oracle.check_model(model, self.feeds, rtol=0, atol=0)
        loaded = oracle.client.load(model.SerializeToString())
        request = oracle.client.submit_infer(loaded, self.feeds, profile=True)
        request.result()
        oracle.client.unload(loaded)
        return len(request.report["profile"])


@pytest.mark.parametrize(
    ("x", "w", "attrs"),
    [
        ((2, 8, 40), (20, 8, 3), {"dilations": [5], "pads": [11, 2]}),
        ((2, 8, 9, 7), (36, 4, 3, 2), {"group": 2, "pads": [4, 0, 1, 3], "strides": [2, 1]}),
        ((1, 4, 3, 4, 5), (20, 4, 3, 3, 3), {"pads": [1, 2, 0, 1, 0, 2]}),
        ((1, 128, 1, 1), (20, 128, 1, 1), {"pads": [1, 0, 0, 1]}),
        ((2, 8, 6, 14), (8, 1, 3, 3), {"group": 8, "pads": [1] * 4}),
        ((1, 8, 9, 21), (8, 1, 5, 5), {"group": 8, "pads": [2, 1, 0, 3], "strides": [2, 2]}),
        ((1, 6, 5, 37), (6, 1, 2, 9), {"group": 6, "pads": [0, 9, 1, 4], "strides": [1, 3]}),
        ((1, 3, 20, 70), (3, 1, 15, 15), {"group": 3, "pads": [7] * 4}),
        ((1, 4, 5, 6), (4, 1, 1, 1), {"group": 4, "pads": [1, 0, 2, 1], "strides": [2, 2]}),
        ((1, 4, 3, 4, 9), (4, 1, 3, 2, 3), {"group": 4, "pads": [1] * 6}),
        ((1, 2, 40, 40), (2, 1, 35, 35), {"group": 2, "pads": [3] * 4}),
    ],
)
def test_padded_convolution(planned, x, w, attrs):
    planned.check("Conv", [whole(*x), Weight(whole(*w))], attrs, rtol=0, atol=0)


@pytest.mark.parametrize("groups", [1, 8])
def test_padding_takes_no_nan_from_the_input(planned, groups):
    x = whole(1, 8, 6, 14)
    x[0, :, 0, 0] = x[0, :, 3, -1] = np.nan
    inputs = [x, Weight(whole(8 if groups > 1 else 24, 8 // groups, 3, 3))]
    planned.check("Conv", inputs, {"group": groups, "pads": [1] * 4}, rtol=0, atol=0)


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (5, 1), (11, 1)])
def test_a_maximum_passes_on_a_nan_of_either_sign(planned, side, stride):
    x = seeded(1, 2, 24, 40, low=-9, high=1)
    x[0, 1, :13, :13], x[0, 1, 20, 20] = -np.inf, np.inf
    x.view(np.uint32)[0, 0, [2, 2, 20, 20], [3, 30, 3, 30]] = [
        *(0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF)
    ]
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = sliding_window_view(padded, (side, side), (2, 3))[:, :, ::stride, ::stride]
    attrs = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [1] * 4}
    with np.errstate(invalid="ignore"):
        planned.check("MaxPool", [x], attrs, expected=[windows.max((4, 5))], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op", "attrs", "outputs"),
    [("MaxPool", {}, 2), ("AveragePool", {}, 1), ("LpPool", {"p": 2}, 1)],
)
def test_a_large_pool_goes_an_axis_at_a_time(planned, op, attrs, outputs):
    window = {"kernel_shape": [9, 12], "pads": [4, 3, 2, 5], "strides": [1, 2]}
    planned.check(op, [whole(2, 2, 19, 30)], attrs | window, outputs=outputs)


@pytest.mark.parametrize(("op", "side"), [("Conv", 15), ("MaxPool", 31)])
def test_more_terms_than_a_tensor_may_have(client, op, side):
    x = seeded(1, 3, 1080, 1920) if op == "MaxPool" else whole(1, 3, 1080, 1920)
    weights = whole(3, 1, side, side)
    attrs = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}
    inputs, attrs = ([x, weights], attrs | {"group": 3}) if op == "Conv" else ([x], attrs)
    (y,) = client.op(op, inputs, attrs)
    border = [(0, 0), (side // 2,) * 2, (side // 2,) * 2]
    padded = np.pad(x[0], border, constant_values=0 if op == "Conv" else -np.inf)
    windows = sliding_window_view(padded, (side, side), (1, 2))[:, ::83, ::19]
    expected = (windows * weights[:, None]).sum((3, 4)) if op == "Conv" else windows.max((3, 4))
    assert np.array_equal(y[0, :, ::83, ::19], expected)


@pytest.mark.parametrize(
    ("widths", "fill", "joins"),
    [
        ((0, 0, 1, 0, 0, 0, 2, 1), 0, True),
        ((0, 0, -1, 2, 0, 0, 2, -1), 0, True),
        ((0, 0, 1, 0, 0, 0, 2, 1), 1, False),
        ((1, 0, 1, 0, 0, 0, 2, 1), 0, False),
    ],
)
def test_zeros_put_ahead_of_a_convolution_are_its_padding(planned, widths, fill, joins):
    net = Net(1, 8, 9, 7)
    first = net.conv("x", 8, 8)
    plain = net.check(planned, net.conv(first, 8, 8, 3))
    padded = net.node("Pad", first, net.constant(ints(*widths)), net.constant(np.float32(fill)))
    assert net.check(planned, net.conv(padded, 8, 8, 3)) == plain + (not joins)


def test_zeros_put_ahead_of_an_average_count_in_it(planned):
    net = Net(1, 9, 7, 8)
    first = net.node("Pad", net.conv("x", 9, 6), net.constant(ints(0, 1, 2, 0, 0, 1, 0, 0)))
    turned = net.node("Transpose", first, perm=[0, 3, 1, 2])
    net.check(planned, net.node("AveragePool", turned, kernel_shape=[2, 4]))


def fire(net, x):
    return net.concat(net.conv(x, 16, 8), net.conv(x, 16, 24, 3)), 32, 2


def split_and_rejoined(net, x):
    first, second = net.node("Split", x, outputs=2, axis=1, num_outputs=2)
    third = net.node("Add", second, net.conv(second, 8, 8, 3))
    return net.concat(first, second, third, net.conv(third, 8, 8, 3)), 32, 2


def pyramid(net, x):
    parts = [x]
    for _ in range(3):
        parts.append(net.node("MaxPool", parts[-1], kernel_shape=[5, 5], pads=[2] * 4))
    return net.concat(*parts), 64, 3


def dense_by_nesting(net, x):
    for channels in (16, 24, 32):
        x = net.concat(x, net.conv(x, channels, 8, 3))
    return x, 40, 3


def dense_by_listing(net, x):
    parts = [x]
    for channels in (16, 24, 32):
        parts.append(net.conv(net.concat(*parts), channels, 8, 3))
    return net.concat(*parts), 40, 3


@pytest.mark.parametrize(
    "block", [fire, split_and_rejoined, pyramid, dense_by_nesting, dense_by_listing]
)
def test_parts_are_computed_in_place(planned, block):
    net = Net(2, 8, 6, 7)
    x = net.conv("x", 8, 16)
    around = net.check(planned, net.conv(x, 16, 8))
    joined, channels, layers = block(net, x)
    assert net.check(planned, net.conv(joined, channels, 8)) <= around + layers


@pytest.mark.parametrize(("axis", "channels"), [(0, 8), (1, 8), (1, 6), (2, 8), (3, 8)])
def test_parts_that_are_repeated_looked_up_or_given_out(planned, axis, channels):
    net = Net(2, 8, 6, 7)
    a = net.conv("x", 8, channels)
    b = net.conv(a, channels, channels, 3)
    c = net.node("Gather", b, net.constant(ints(5, 0, 3, 3, 1, 2)), axis=2)
    joined = net.concat(a, b, a, c, axis=axis)
    net.check(
        planned, joined, c, net.node("ReduceMax", a), net.conv(b, channels, 8, 2, pads=[0] * 4)
    )


def test_a_scatter_leaves_the_parts_of_its_target_alone(planned):
    net = Net(1, 8, 6, 7)
    a = net.conv("x", 8, 8)
    flat = net.node("Reshape", net.node("Abs", a), net.constant(ints(-1)))
    joined = net.concat(flat, net.node("Neg", flat), axis=0)
    updates = [net.constant(ints(3, 400)), net.constant(np.float32([50, 60]))]
    scattered = net.node("ScatterElements", joined, *updates)
    net.check(planned, net.node("Add", scattered, joined), net.node("ReduceSum", flat))
