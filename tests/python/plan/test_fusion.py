"""Seeded random graphs of views, maps and folds: fused, unfused and by NumPy."""

import os

import numpy as np
import pytest
from onnx import helper

from oracle import graph_model, ints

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
