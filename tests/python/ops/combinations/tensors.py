"""Ops that move, pick and fold elements."""

import numpy as np
from onnx import parser

from oracle import Weight, ints

from .draw import FLAG, generates

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
FAR_BOUNDS = [2**63 - 1, 2**63 - 2, 2**31 - 1, -(2**31), -(2**63)]


@generates(*(f"Reduce{name}" for name in REDUCTIONS))
def reduce(draw):
    x = draw.floats(*draw.shape(0), low=0.1 if draw.op == "ReduceLogSum" else -2)
    draw.vary(keepdims=FLAG, noop_with_empty_axes=FLAG)
    return [x, draw.listed("axes", draw.maybe(draw.axes(max(x.ndim, 1), repeats=True), 0.7))]


@generates("ArgMax", "ArgMin")
def arg_extreme(draw):
    x = draw.tied(*draw.shape())
    draw.vary(axis=[draw.axis(x.ndim)], keepdims=FLAG, select_last_index=FLAG)
    return [x]


@generates("Hardmax", "LogSoftmax", "Softmax")
def softmax(draw):
    x = draw.floats(*draw.shape())
    draw.vary(axis=[draw.axis(x.ndim)])
    return [x]


@generates("CumProd", "CumSum")
def cumulative(draw):
    x = draw.tied(*draw.shape())
    draw.vary(exclusive=FLAG, reverse=FLAG)
    return [x, Weight(np.int64(draw.axis(x.ndim)))]


@generates("TopK")
def top_k(draw):
    x = draw.tied(*draw.shape())
    axis = draw.axis(x.ndim)
    k = draw.randint(0, x.shape[axis])
    draw.set(axis=axis, k=k)
    draw.vary(largest=FLAG, sorted=[1] if k > 1 else FLAG)  # Unsorted, any order is right.
    draw.outputs = 2
    return [x, None if draw.has("k") else Weight(ints(k))]


@generates("Unique")
def unique(draw):
    x = draw.floats(*draw.shape(1, 2), low=0, high=1).round()
    draw.vary(axis=[draw.axis(x.ndim)], sorted=FLAG)
    draw.outputs = 4
    return [x]


@generates("Slice", share=30)
def slices(draw):
    x = draw.tied(*draw.shape())
    axes = draw.axes(x.ndim)
    starts, ends = (draw.choices([*range(-5, 6), *FAR_BOUNDS], k=len(axes)) for _ in range(2))
    steps = draw.choices([1, 2, -1, -1, -2, 2**40], k=len(axes)) if draw.opset >= 10 else None
    lists = {"starts": starts, "ends": ends, "axes": draw.maybe(axes), "steps": steps}
    return [x, *(draw.listed(name, values) for name, values in lists.items())]


@generates("Pad", share=5)
def pad(draw):
    x = draw.floats(*draw.shape())
    draw.vary(mode=["constant", "edge", "reflect", "wrap"][: 3 + (draw.opset >= 19)], value=[3.0])
    axes = draw.maybe(draw.axes(x.ndim, repeats=True)) if draw.opset >= 18 else None
    pads = draw.listed("pads", draw.choices([0, 0, 0, 1, 2, 5, -1, -2], k=2 * len(axes or x.shape)))
    return [x, pads, pads and draw.maybe(np.float32(3)), draw.listed("axes", axes)]


@generates("Split")
def split(draw):
    shape = draw.shape()
    axis, parts = draw.axis(len(shape)), draw.sizes(draw.randint(1, 3), 0, 3)
    shape[axis], draw.outputs = sum(parts), len(parts)
    draw.set(axis=axis)
    if draw.chance():
        return [draw.floats(*shape), draw.listed("split", parts)]
    draw.set(num_outputs=len(parts))
    return [draw.floats(*shape)]


@generates("Concat", share=5)
def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    draw.set(axis=axis)
    for size in draw.sizes(3, 0, 2):
        dims = list(shape) if size else draw.sizes(len(shape))
        dims[axis] = size
        yield draw.floats(*dims)


@generates("Squeeze")
def squeeze(draw):
    x = draw.floats(*draw.sizes(4, 1, 2))
    return [x, draw.listed("axes", draw.maybe(draw.axes(4, repeats=True), 0.9))]


@generates("Shape")
def shape_of(draw):
    draw.vary(start=range(-5, 6), end=range(-5, 6))
    return [draw.floats(*draw.shape(0))]


@generates("ReverseSequence")
def reverse_sequence(draw):
    x, time = draw.floats(*draw.shape(2)), draw.choice(FLAG)
    draw.set(time_axis=time, batch_axis=1 - time)
    return [x, draw.integers(x.shape[1 - time], low=0, high=x.shape[time])]


@generates("ScatterElements")
def scatter_elements(draw):
    x = draw.tied(*draw.shape())
    axis = draw.axis(x.ndim)
    draw.set(axis=axis)
    draw.vary(reduction=["none", "add", "mul", "max", "min"])
    shape = [draw.randint(1, size) for size in x.shape]
    indices = draw.integers(*shape, low=-x.shape[axis], high=x.shape[axis] - 1)
    return [x, indices, draw.tied(*shape).astype(x.dtype)]


@generates("TensorScatter")
def tensor_scatter(draw):
    shape = draw.shape(3)
    cache, axis = draw.floats(*shape), draw.randrange(1, len(shape))
    shape[axis] = draw.randint(1, shape[axis])
    draw.set(axis=draw.choice([axis, axis - len(shape)]))
    draw.vary(mode=["linear", "circular"])
    return [cache, draw.floats(*shape), draw.maybe(draw.integers(shape[0], low=0, high=3), 0.8)]


@generates("Scan", since=9)
def scan(draw):
    shape, steps = draw.shape(0, 2), draw.randint(1, 4)
    axes = [draw.axis(len(shape) + 1) for _ in range(4)]
    body = """g (float s, float a, float b) => (float t, float y, float z) {
        y = Sub(s, a)  t = Mul(y, b)  z = Neg(t) }"""
    declared = f"float{shape}" if shape else "float"
    draw.set(body=parser.parse_graph(body.replace("float", declared)), num_scan_inputs=2)
    draw.vary(scan_input_axes=[axes[:2]], scan_output_axes=[axes[2:]])
    draw.vary(scan_input_directions=[draw.choices(FLAG, k=2)])
    draw.vary(scan_output_directions=[draw.choices(FLAG, k=2)])
    draw.outputs = 3
    yield draw.floats(*shape)
    for axis in draw.attrs.get("scan_input_axes", [0, 0]):
        yield np.moveaxis(draw.floats(steps, *shape), 0, axis).copy()


@generates("EyeLike")
def eye_like(draw):
    draw.vary(k=range(-5, 6), dtype=[1, 6])
    return [draw.floats(*draw.sizes(2))]


@generates("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(draw):
    batch, classes, *rest = draw.shape(2)
    draw.vary(ignore_index=[0, 1, -1], reduction=["mean", "sum", "none"])
    draw.outputs = draw.schema.max_output
    labels = draw.integers(batch, *rest, low=0, high=classes - 1)
    weights = draw.floats(classes, low=0.5)
    return [draw.floats(batch, classes, *rest), labels, draw.maybe(weights)]
