"""Replaces a model's large weights by seeded noise, and writes what sow.c needs to make them again.

Each layer is scaled, and a convolution's bias shifted, so that its result has the spread and the
channel means that it has in the real model. Without that the activations of a deep model overflow,
or settle to constants that hide any fault in the early layers.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from agreement import difference
from recording import Tensors, write_case
from samples import Array

WEIGHT_OPERAND = {"Conv": 1, "ConvTranspose": 1, "Gemm": 1, "MatMul": 1, "Gather": 0}
FEWEST_ELEMENTS = 1024  # Smaller weights are carried as they are.
SLIGHT_FAULT = 0.02  # of the first layer's weights, which the answer must show


@dataclass
class Layer:
    position: int  # of its node in the graph
    weight: onnx.TensorProto
    bias: onnx.TensorProto | None
    seed: int
    scale: float = 1.0

    def noise(self) -> Array:
        """As sow.c computes it, bit for bit."""
        count = int(np.prod(self.weight.dims))
        bits = (np.arange(count, dtype=np.uint64) + (self.seed << 32)) * 0x9E3779B97F4A7C15
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
        uniform: Array = (bits >> 40).astype(np.float32) / 2**23 - 1
        return (uniform * np.float32(self.scale)).reshape(self.weight.dims)


def find_layers(graph: onnx.GraphProto) -> list[Layer]:
    """In the order in which they run. A weight or bias that nodes share is left as it is."""
    uses = Counter(name for node in graph.node for name in node.input)
    own = {x.name: x for x in graph.initializer if uses[x.name] == 1 and x.data_type == x.FLOAT}
    layers: list[Layer] = []
    for position, node in enumerate(graph.node):
        operand = WEIGHT_OPERAND.get(node.op_type)
        weight = None if operand is None else own.get(node.input[operand])
        if weight and np.prod(weight.dims) >= FEWEST_ELEMENTS:
            biased = node.op_type.startswith("Conv") and len(node.input) > 2
            bias = own.get(node.input[2]) if biased else None
            layers.append(Layer(position, weight, bias, len(layers)))
    return layers


def store(tensor: onnx.TensorProto, value: Array) -> None:
    tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))


def answer(model: onnx.ModelProto, feeds: Tensors) -> Tensors:
    """ONNX Runtime's, on the graph as written: some of its fusions change the arithmetic."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, feeds), strict=True))


class Stepper:
    """Runs a model a layer at a time, so that a weight can be chosen once its input is known."""

    def __init__(self, model: onnx.ModelProto, feeds: Tensors) -> None:
        self.model, self.done = model, 0
        self.values = feeds | {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}

    def assign(self, tensor: onnx.TensorProto, value: Array) -> None:
        self.values[tensor.name] = value
        store(tensor, value)

    def run(self, nodes: Sequence[onnx.NodeProto]) -> Tensors:
        made = [name for node in nodes for name in node.output if name]
        read = {name for node in nodes for name in node.input if name} - set(made)
        feeds = {name: self.values[name] for name in read}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in made]
        part = helper.make_model(
            helper.make_graph(nodes, "part", inputs, outputs),
            opset_imports=self.model.opset_import,
            ir_version=self.model.ir_version,
        )
        return answer(part, feeds)

    def product(self, layer: Layer) -> Array:
        """The layer's result before any bias. Ask in the layers' order."""
        if earlier := self.model.graph.node[self.done : layer.position]:
            self.values |= self.run(earlier)
        self.done = layer.position
        node = self.model.graph.node[layer.position]
        unbiased = helper.make_node(node.op_type, node.input[:2], node.output)
        unbiased.attribute.extend(node.attribute)
        (product,) = self.run([unbiased]).values()
        return product


def moments(layer: Layer, product: Array) -> tuple[Array, float]:
    """The channel means, which only a bias can set, and the root mean square of what remains."""
    mean = np.zeros(1, np.float32)
    if layer.bias:
        mean = product.mean((0, *range(2, product.ndim)), keepdims=True)
    return mean.ravel(), float(np.sqrt(np.mean(np.square(product - mean))))


def seed_weights(model: onnx.ModelProto, layers: list[Layer], feeds: Tensors) -> None:
    real, seeded = Stepper(model, feeds), Stepper(model, feeds)
    for layer in layers:
        seeded.values[layer.weight.name] = layer.noise()
        real_mean, real_spread = moments(layer, real.product(layer))
        mean, spread = moments(layer, seeded.product(layer))
        layer.scale = float(np.float32(real_spread / spread))
        seeded.assign(layer.weight, layer.noise())
        if layer.bias:
            shift = real_mean - mean * layer.scale
            seeded.assign(layer.bias, real.values[layer.bias.name] + shift)


def write_skeleton(folder: Path, file: bytes, layers: list[Layer]) -> None:
    places = sorted((file.index(layer.weight.raw_data), layer.seed) for layer in layers)
    end = 0
    with (folder / "skeleton").open("wb") as skeleton, (folder / "recipe").open("w") as recipe:
        for start, seed in places:
            size = len(layers[seed].weight.raw_data)
            skeleton.write(file[end:start])
            print(start - end, size // 4, seed, layers[seed].scale.hex(), file=recipe)
            end = start + size
        skeleton.write(file[end:])
    (folder / "sha256").write_text(f"{hashlib.sha256(file).hexdigest()}  model.onnx\n")


def write_seeded(
    folder: Path, model: onnx.ModelProto, feeds: Tensors, rtol: float, atol: float
) -> None:
    """Changes `model`. Refuses one whose answer would not show a fault in its first layer."""
    layers = find_layers(model.graph)
    seed_weights(model, layers, feeds)
    file, expected = model.SerializeToString(), answer(model, feeds)
    if not all(np.isfinite(tensor).all() for tensor in expected.values()):
        raise ValueError(f"{folder.name}: the answer is not finite")

    first = layers[0]
    store(first.weight, first.noise() + replace(first, seed=len(layers)).noise() * SLIGHT_FAULT)
    other = answer(model, feeds)
    store(first.weight, first.noise())
    if not any(difference(other[name], expected[name], rtol, atol) for name in expected):
        raise ValueError(f"{folder.name}: the answer hides a fault in {first.weight.name}")

    write_case(folder, feeds, expected, rtol, atol)
    write_skeleton(folder, file, layers)
