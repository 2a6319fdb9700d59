"""Activations, norms, products, recurrent layers, transforms and quantised ops."""

import numpy as np

from oracle import Weight

from .draw import FLAG, generates
from .images import convolution_shapes, pooled_shape

EPSILONS = [1e-3, 0.5]
ACTIVATIONS = [
    "Relu",
    "Tanh",
    "Sigmoid",
    "Affine",
    "LeakyRelu",
    "ThresholdedRelu",
    "ScaledTanh",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
]


@generates("Celu", "Clip", "Elu", "HardSigmoid", "IsInf", "LeakyRelu", "Selu", "Shrink")
def activation(draw):
    for name in ("alpha", "beta", "gamma", "bias", "lambd", "min", "max"):
        draw.vary(**{name: [-0.7, 0.3, 1.5]})
    draw.vary(detect_negative=FLAG, detect_positive=FLAG)
    x = draw.floats(20)
    return [np.append(x, np.float32([np.inf, -np.inf, np.nan])) if draw.op == "IsInf" else x]


@generates("BatchNormalization")
def batch_norm(draw):
    x = draw.floats(*draw.shape(2))
    draw.vary(epsilon=EPSILONS, momentum=[0.5], spatial=FLAG, training_mode=FLAG)
    draw.outputs = 3 if draw.attrs.get("training_mode") else 1
    shape = x.shape[1:2] if draw.attrs.get("spatial", 1) else x.shape[1:]
    return [x, *(draw.floats(*shape, low=0.1) for _ in range(4))]


@generates("GroupNormalization", since=21)
def group_norm(draw):
    groups, members = draw.sizes(2, 1, 3)
    draw.set(num_groups=groups, epsilon=draw.choice(EPSILONS))
    x = draw.floats(2, groups * members, *draw.shape(1, 2))
    return [x, draw.floats(x.shape[1]), draw.floats(x.shape[1])]


@generates("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(draw):
    x = draw.floats(*draw.shape())
    draw.vary(axis=[draw.axis(x.ndim)], epsilon=EPSILONS)
    draw.outputs = draw.randint(1, draw.schema.max_output)
    shape = [size if draw.chance(0.8) else 1 for size in x.shape[draw.attrs.get("axis", -1) :]]
    return [x, *(draw.floats(*shape) for _ in range(draw.randint(2, draw.schema.max_input) - 1))]


@generates("LpNormalization", "MeanVarianceNormalization", since=9)
def axis_norm(draw):
    draw.vary(axis=[draw.axis(4)], p=[1, 2], axes=[draw.axes(4, repeats=True)])
    return [draw.floats(*draw.sizes(4, 3, 5))]


@generates("LRN")
def local_norm(draw):
    draw.set(size=draw.choice([1, 3, 5]))
    draw.vary(alpha=[0.3], beta=[0.5, 2.0], bias=[0.2])
    return [draw.floats(*draw.sizes(4))]


def matrices(draw, batch=()):
    """The shapes of A and B, as the trans attributes have them, and of their product."""
    rows, depth, columns = draw.sizes(3)
    draw.vary(alpha=[0.5, -2.0], transA=FLAG, transB=FLAG, transBatchA=FLAG, transBatchB=FLAG)
    shapes = []
    for name, dims in (("A", [rows, depth]), ("B", [depth, columns])):
        first, second = dims[::-1] if draw.attrs.get(f"trans{name}") else dims
        inside = draw.attrs.get(f"transBatch{name}")
        shapes.append([first, *batch, second] if inside else [*batch, first, second])
    return *shapes, [rows, columns]


@generates("Gemm")
def gemm(draw):
    a, b, (rows, columns) = matrices(draw)
    draw.vary(beta=[0.0, 0.5])
    c = draw.floats(*draw.choice([[], [columns], [rows, 1], [rows, columns]]))
    return [draw.floats(*a), draw.floats(*b), draw.maybe(c, 0.8)]


@generates("com.microsoft.FusedMatMul")
def fused_matmul(draw):
    a, b, _ = matrices(draw, draw.shape(0, 2))
    return [draw.floats(*a), draw.floats(*b)]


@generates("GRU", "LSTM", "RNN")
def recurrent(draw):
    gates, functions, states = {"RNN": (1, 1, 1), "GRU": (3, 2, 1), "LSTM": (4, 3, 2)}[draw.op]
    steps, batch, width, hidden = draw.sizes(4, 1, 3)
    draw.set(hidden_size=hidden)
    draw.vary(direction=["forward", "reverse", "bidirectional"], clip=[0.4, 9.0])
    draw.vary(linear_before_reset=FLAG, input_forget=FLAG)
    ways = 2 if draw.attrs.get("direction") == "bidirectional" else 1
    if draw.chance():
        count = ways * functions
        draw.set(activations=draw.choices(ACTIVATIONS, k=count))
        for name in ("activation_alpha", "activation_beta"):
            draw.set(**{name: draw.choices([0.25, 0.5, 0.75], k=count)})
    draw.outputs = 1 + states
    optional = [
        draw.floats(ways, 2 * gates * hidden),
        draw.integers(batch, low=0, high=steps, dtype=np.int32),
        *(draw.floats(ways, batch, hidden) for _ in range(states)),
        *(draw.floats(ways, 3 * hidden) for _ in range(states - 1)),
    ]
    weights = [draw.floats(ways, gates * hidden, size) / 2 for size in (width, hidden)]
    return [draw.floats(steps, batch, width), *weights, *map(draw.maybe, optional)]


@generates("BlackmanWindow", "HammingWindow", "HannWindow")
def taper(draw):
    draw.vary(periodic=FLAG, output_datatype=[1])
    return [np.int64(draw.randint(2, 20))]


@generates("DFT")
def fourier(draw):
    shape = draw.sizes(draw.randint(2, 3), 2, 8)
    axis = draw.choice([*range(len(shape)), *range(-len(shape) - 1, -1)])
    draw.vary(inverse=FLAG, onesided=FLAG, axis=[axis])
    real = not draw.attrs.get("inverse") if draw.attrs.get("onesided") else draw.chance()
    length = draw.maybe(Weight(np.int64(draw.randint(1, 10))))
    axis = None if draw.has("axis") else draw.maybe(Weight(np.int64(axis)))
    return [draw.floats(*shape, 1 if real else 2), length, axis]


# Scales are powers of two, so that no rounding error can move a value by a step.


def quantised(draw, *shape, dtype=np.uint8):
    low = 0 if dtype == np.uint8 else -30
    return draw.integers(*shape, low=low, high=low + 60, dtype=dtype)


def scales(draw, *shape):
    return np.asarray(2.0 ** draw.integers(*shape, low=-4, high=-2), np.float32)


@generates("DequantizeLinear", "QuantizeLinear")
def quantise(draw):
    shape, dtype = draw.shape(), draw.choice([np.uint8, np.int8])
    axis = draw.axis(len(shape))
    draw.set(axis=axis)
    draw.vary(block_size=[0, 2, 3], saturate=FLAG, precision=[0, 1])
    each = draw.choice([[], [shape[axis]]]) if draw.has("axis") else []
    if block := draw.attrs.get("block_size"):
        each = list(shape)
        each[axis] = -(-shape[axis] // block)
    zero = draw.maybe(quantised(draw, *each, dtype=dtype))
    if draw.op == "DequantizeLinear":
        draw.vary(output_dtype=[1])
        return [quantised(draw, *shape, dtype=dtype), scales(draw, *each), zero]
    draw.vary(output_dtype=[2 if dtype == np.uint8 else 3])
    return [draw.floats(*shape, low=-20, high=20), scales(draw, *each), zero]


@generates("ConvInteger", "QLinearConv")
def quantised_convolution(draw):
    x, w = (quantised(draw, *shape) for shape in convolution_shapes(draw))
    zeros = [quantised(draw) for _ in range(3)]
    if draw.op == "ConvInteger":
        return [x, w, *map(draw.maybe, zeros[:2])]
    w_scale = scales(draw, *draw.choice([[], w.shape[:1]]))
    bias = draw.maybe(draw.integers(len(w), low=-99, high=99, dtype=np.int32))
    return [x, scales(draw), zeros[0], w, w_scale, zeros[1], np.float32(1), zeros[2], bias]


@generates("com.microsoft.QGemm")
def quantised_gemm(draw):
    a, b, product = matrices(draw)
    each = draw.choice([[], product[1:]])
    inputs = [quantised(draw, *a), scales(draw), quantised(draw)]
    inputs += [quantised(draw, *b), scales(draw, *each), quantised(draw, *each)]
    inputs += [draw.maybe(draw.integers(*product, low=-99, high=99, dtype=np.int32))]
    return inputs + draw.choice([[], [np.float32(1), quantised(draw)]])


@generates("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def quantised_pool(draw):
    shape = pooled_shape(draw)
    draw.vary(channels_last=FLAG)
    if draw.attrs.get("channels_last"):
        # ONNX Runtime dies of a division by 0 if there is then no window.
        shape = [shape[0], *(size + 3 for size in shape[2:]), shape[1]]
    # With an irrational scale, no mean lies on a tie.
    return [
        quantised(draw, *shape),
        np.float32(np.pi),
        quantised(draw),
        np.float32(2),
        np.uint8(99),
    ]


@generates("com.microsoft.QLinearSoftmax")
def quantised_softmax(draw):
    """Of elements so far apart that the largest share all the weight."""
    x = draw.integers(*draw.shape(2), low=0, high=3, dtype=np.uint8)
    draw.set(opset=draw.choice([11, 13]), axis=draw.randrange(-x.ndim, x.ndim))
    return [x, np.float32(20), np.uint8(0), np.float32(1 / 256), np.uint8(0)]


@generates("com.microsoft.MatMulNBits")
def packed_matmul(draw):
    depth, columns = draw.randint(1, 70), draw.randint(1, 5)
    bits, block = draw.choice([2, 4, 8]), draw.choice([16, 32])
    draw.set(K=depth, N=columns, bits=bits, block_size=block)
    blocks = -(-depth // block)
    b = draw.integers(columns, blocks, block * bits // 8, low=0, high=255, dtype=np.uint8)
    packed = draw.integers(columns, -(-blocks * bits // 8), low=0, high=255, dtype=np.uint8)
    zeros = draw.choice([None, packed, draw.floats(columns, blocks)])
    inputs = [draw.floats(2, depth) / 8, Weight(b), Weight(scales(draw, columns, blocks)), zeros]
    return [*inputs, None, draw.maybe(draw.floats(columns))]
