"""Seeded random graphs of views, maps and folds: fused, unfused and by NumPy."""

import os
from itertools import pairwise

import numpy as np
import pytest
from onnx import helper

from oracle import Oracle, graph_model, ints, node_model, onnx_runtime
from private_daemon import Daemon
from tkclient import Client

SIZES = [1, 2, 3, 4, 4, 5, 6, 8, 8, 12]
LARGEST = 20_000
GRAPHS = int(os.environ.get("TKD_TEST_GRAPHS", "30"))


class Graph:
    """Grows a graph node by node, computing each value as it goes.

    The values are small whole numbers, so that any order of summing gives exactly one result.
    """

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.feeds, self.weights, self.values = [], {}, {}, {}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, array):
        name = f"c{len(self.weights)}"
        self.weights[name] = array
        return name

    def source(self, shape):
        """A new input or weight."""
        name = f"s{len(self.values)}"
        self.values[name] = self.random.integers(-3, 4, shape).astype(np.float32)
        self.pick([self.feeds, self.weights])[name] = self.values[name]
        return name

    def like(self, shape):
        """An earlier value of this shape if there is one, which makes diamonds."""
        known = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.pick(known) if known and self.random.random() < 0.7 else self.source(shape)

    def node(self, op, inputs, value, **attrs):
        name = f"v{len(self.values)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attrs))
        self.values[name] = np.asarray(value, np.float32)
        return name

    def transpose(self, name, x, axis):
        order = self.random.permutation(x.ndim).tolist()
        return self.node("Transpose", [name], x.transpose(order), perm=order)

    def reshape(self, name, x, axis):
        shape, rest = [], x.size
        for _ in range(self.random.integers(4)):
            shape.append(self.pick([d for d in range(1, 17) if rest % d == 0]))
            rest //= shape[-1]
        shape.insert(self.random.integers(len(shape) + 1), rest)
        return self.node("Reshape", [name, self.constant(ints(*shape))], x.reshape(shape))

    def slice(self, name, x, axis):
        step = self.pick([1, 1, 2, -1, -2])
        start = self.random.integers((x.shape[axis] + 1) // 2)
        start, end = (start, 10**6) if step > 0 else (-1 - start, -(10**6))
        bounds = [self.constant(ints(n)) for n in (start, end, axis, step)]
        value = x[(slice(None),) * axis + (slice(start, end, step),)]
        return self.node("Slice", [name, *bounds], value)

    def pad(self, name, x, axis):
        widths = self.random.integers(3, size=(2, x.ndim)) * self.random.integers(2, size=x.ndim)
        mode = self.pick(["constant", "edge", "wrap"])
        value = np.pad(x, widths.T, mode)
        return self.node("Pad", [name, self.constant(widths.ravel())], value, mode=mode)

    def concat(self, name, x, axis):
        other = self.like(x.shape)
        value = np.concatenate([x, self.values[other]], axis)
        return self.node("Concat", [name, other], value, axis=axis)

    def gather(self, name, x, axis):
        indices = self.random.integers(x.shape[axis], size=self.pick(SIZES))
        return self.node("Gather", [name, self.constant(indices)], x.take(indices, axis), axis=axis)

    def unary(self, name, x, axis):
        op, function = self.pick([("Neg", np.negative), ("Abs", np.abs), ("Sign", np.sign)])
        return self.node(op, [name], function(x))

    def binary(self, name, x, axis):
        broadcast = self.random.random() < 0.5
        other = self.like([self.pick([1, n]) if broadcast else n for n in x.shape])
        op, function = self.pick([("Add", np.add), ("Sub", np.subtract), ("Max", np.maximum)])
        return self.node(op, [other, name], function(self.values[other], x))

    def reduce(self, name, x, axis):
        axes = sorted({axis, int(self.random.integers(x.ndim))})
        op, function = self.pick([("ReduceSum", np.sum), ("ReduceMax", np.max)])
        value = function(x, tuple(axes), keepdims=True)
        return self.node(op, [name, self.constant(ints(*axes))], value)

    def cumsum(self, name, x, axis):
        value = np.flip(np.flip(x, axis).cumsum(axis), axis)
        return self.node("CumSum", [name, self.constant(np.array(axis))], value, reverse=1)

    def matmul(self, name, x, axis):
        other = self.like([*self.pick([(), x.shape[:-2]]), x.shape[-1], self.pick(SIZES)])
        return self.node("MatMul", [name, other], x @ self.values[other])

    def grow(self, steps):
        name = self.source([self.pick(SIZES) for _ in range(self.random.integers(2, 5))])
        moves = [self.transpose, self.reshape, self.slice, self.pad, self.concat, self.gather]
        maps = [self.unary, self.binary, self.binary, self.transpose, self.reshape]
        folds = [self.reduce, self.cumsum, self.matmul, self.matmul]
        for _ in range(steps):
            x = self.values[name]
            if x.size > LARGEST or np.abs(x).sum() > 2**21:
                break
            name = self.pick(moves + maps + folds)(name, x, int(self.random.integers(x.ndim)))
        return name


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_fused_and_unfused_agree_with_numpy(oracle, seed):
    graph = Graph(seed)
    last = graph.grow(14)
    # An output is always stored, so with every value an output no two nodes fuse.
    for outputs in [last], [node.output[0] for node in graph.nodes]:
        model = graph_model(graph.nodes, graph.feeds, outputs, graph.weights)
        expected = [graph.values[name] for name in outputs]
        oracle.check_model(model, graph.feeds, expected=expected, rtol=0, atol=0)


class Network(Graph):
    """Of the patterns that the passes look for, with branches, so that the passes meet."""

    def apply(self, op, *inputs, **attrs):
        arrays = [(self.values | self.weights)[name] for name in inputs]
        (value,) = onnx_runtime(*node_model(op, arrays, attrs))
        return self.node(op, inputs, value, **attrs)

    def weight(self, *shape):
        return self.constant(self.random.integers(-1, 2, shape).astype(np.float32))

    def centre(self, name, x, axis):
        peak = self.apply("ReduceMax", name, self.constant(ints(axis)))
        return self.apply("Sub", self.like(x.shape), peak)

    def rejoin(self, name, x, axis):
        cuts = 0, max(x.shape[axis] // 2, 1), x.shape[axis]
        parts = [
            self.apply("Slice", name, *(self.constant(ints(n)) for n in (start, end, axis)))
            for start, end in pairwise(cuts)
        ]
        parts.append(self.apply("Relu", self.pick(parts)))
        return self.apply("Concat", *parts, axis=axis)

    def project(self, name, x, axis):
        width = self.pick([4, 8, 6])
        parts = [self.apply("MatMul", name, self.weight(x.shape[-1], width)) for _ in range(2)]
        parts[0] = self.apply("Add", parts[0], self.weight(width))
        if self.random.random() < 0.5:
            return self.apply("Concat", *parts, axis=axis)
        return self.apply("Max", *parts)

    def attend(self, name, x, axis):
        """The softmax picks the best keys, and the mean of their values is made whole again."""
        queries, keys = self.apply("Sign", name), self.apply("Sign", self.like(x.shape))
        order = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
        dots = self.apply("MatMul", queries, self.apply("Transpose", keys, perm=order))
        weights = self.apply("Softmax", self.apply("Mul", dots, self.constant(np.float32(200))))
        mean = self.apply("MatMul", weights, self.pick([queries, keys]))
        return self.apply("Floor", self.apply("Add", mean, self.constant(np.float32(1e-3))))

    def slide(self, name, x, axis):
        if x.ndim not in (3, 4):
            return name
        side = self.pick([1, 3])
        kernel, pads = [side] * (x.ndim - 2), [side // 2] * (2 * x.ndim - 4)
        channels, kind = x.shape[1], self.pick(["dense", "depthwise", "pool"])
        if kind == "pool":
            return self.apply("MaxPool", name, kernel_shape=kernel, pads=pads)
        shape = (8, channels) if kind == "dense" else (channels, 1)
        weights = self.weight(*shape, *kernel)
        return self.apply("Conv", name, weights, pads=pads, group=channels // shape[1])

    def grow(self, steps):
        """Gives the values that end a branch."""
        ends = [self.source([self.pick(SIZES) for _ in range(self.random.integers(2, 5))])]
        patterns = [self.centre, self.rejoin, self.project, self.attend, self.slide, self.concat]
        for _ in range(steps):
            if self.random.random() < 0.25:
                ends.append(self.pick(list(self.values)))
            x = self.values[ends[-1]]
            if 0 < x.size < LARGEST and x.ndim >= 2 and max(x.shape) < 200 and abs(x).max() < 2**12:
                step = self.pick([*patterns, self.transpose, self.slice, self.pad, self.binary])
                ends[-1] = step(ends[-1], x, int(self.random.integers(x.ndim)))
        return [self.apply("Neg", name) if name in self.weights else name for name in ends]


@pytest.fixture(scope="module", params=["llvmpipe", "amd"])
def family(request):
    with Daemon("--family", request.param) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


@pytest.mark.parametrize("seed", range(GRAPHS // 3))
def test_the_passes_together_keep_every_value(family, seed):
    network = Network(seed)
    outputs = list(dict.fromkeys(network.grow(10)))
    model = graph_model(network.nodes, network.feeds, outputs, network.weights)
    expected = [network.values[name] for name in outputs]
    family.check_model(model, network.feeds, expected=expected, rtol=0, atol=0)
