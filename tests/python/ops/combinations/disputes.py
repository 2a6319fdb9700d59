"""Where ONNX Runtime 1.32 departs from the specification and tkd does not.

Each entry finds the right answer another way: from ONNX Runtime with the node put differently, or
from ONNX's reference implementation. Its example must go on showing the fault.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from onnx.reference import ReferenceEvaluator

from oracle import Weight, floats, ints, onnx_runtime, seeded

from .draw import Node

LINE, PAIR = seeded(1, 1, 5), seeded(1, 1, 2, 4)


@dataclass
class Dispute:
    fault: str
    covers: Callable[[Node], bool]
    answer: Callable[[Node], list]
    example: Node


def array(x):
    return x.value if isinstance(x, Weight) else x


def reference(node):
    model, feeds = node.model()
    return ReferenceEvaluator(model).run(None, feeds)


def restated(node, **attrs):
    return expected_outputs(replace(node, attrs=node.attrs | attrs))


def same_padding(node):
    """The total along each axis that SAME asks for, which may be negative. Empty without SAME."""
    if not node.attrs.get("auto_pad", "").startswith("SAME"):
        return np.array([], int)
    x = node.inputs[0]
    sizes = np.array(x.shape[1:-1] if node.attrs.get("channels_last") else x.shape[2:])
    weights = 3 if node.op == "QLinearConv" else 1
    kernel = np.array(node.attrs.get("kernel_shape") or array(node.inputs[weights]).shape[2:])
    strides, dilations = (np.array(node.attrs.get(name, 1)) for name in ("strides", "dilations"))
    spans = (kernel - 1) * dilations + 1
    if node.op == "ConvTranspose":
        return spans + node.attrs.get("output_padding", 0) - strides
    return (sizes - 1) // strides * strides + spans - sizes


def with_explicit_pads(node):
    wanted = same_padding(node)
    total = wanted.clip(0)
    before = total // 2 if node.attrs["auto_pad"] == "SAME_UPPER" else total - total // 2
    attrs = {"auto_pad": "NOTSET", "pads": [*before.tolist(), *(total - before).tolist()]}
    if node.op == "ConvTranspose":
        attrs["output_padding"] = (total - wanted + node.attrs.get("output_padding", 0)).tolist()
    return restated(node, **attrs)


def is_dilated(node):
    return max(node.attrs.get("dilations", [1])) > 1


def keeps_aspect(node):
    return node.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch"


def crops_an_axis_of_unchanged_length(node):
    if node.attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return False
    [y] = onnx_runtime(*node.model())
    return any(node.inputs[0].shape[axis] == y.shape[axis] for axis in (-2, -1))


def reference_crop(node):
    """With sizes, since the reference implementation spreads a crop over a fractional length."""
    [y] = onnx_runtime(*node.model())
    if node.attrs.get("antialias") and (len(node.inputs) == 3 or keeps_aspect(node)):
        raise NotImplementedError("sizes would change the filter's width")
    sizes = ints(*(y.shape[axis] for axis in node.attrs.get("axes", range(y.ndim))))
    attrs = node.attrs | {"keep_aspect_ratio_policy": "stretch"}
    return reference(Node(node.op, 19, [*node.inputs[:2], None, sizes], attrs))


def is_lone_query_after_a_past(node):
    return len(node.inputs) == 6 and node.inputs[0].shape[-2] == 1


def with_infinite_masks(node):
    *outputs, scores = onnx_runtime(*node.model())
    return [*outputs, np.where(scores < -1e38, np.float32(-np.inf), scores)]


DISPUTES = [
    Dispute(
        "SAME pads a pool as if it were not dilated",
        lambda node: "Pool" in node.op and is_dilated(node) and same_padding(node).size > 0,
        with_explicit_pads,
        Node(
            "MaxPool", 22, [LINE], {"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}
        ),
    ),
    Dispute(
        "SAME crops where a stride is longer than the kernel",
        lambda node: "output_shape" not in node.attrs and (same_padding(node) < 0).any(),
        with_explicit_pads,
        Node("Conv", 22, [LINE, seeded(1, 1, 1)], {"strides": [5], "auto_pad": "SAME_UPPER"}),
    ),
    Dispute(
        "Col2Im misplaces dilated blocks unless there are two spatial axes",
        lambda node: node.op == "Col2Im" and is_dilated(node) and array(node.inputs[1]).size != 2,
        reference,
        Node("Col2Im", 18, [seeded(1, 4, 6), ints(6), ints(2)], {"dilations": [2], "pads": [1, 1]}),
    ),
    Dispute(
        "Resize ignores negative axes under keep_aspect_ratio_policy",
        lambda node: keeps_aspect(node) and min(node.attrs.get("axes", [0])) < 0,
        lambda node: restated(node, axes=[a % node.inputs[0].ndim for a in node.attrs["axes"]]),
        Node(
            "Resize",
            19,
            [LINE, None, None, ints(9)],
            {"axes": [-1], "keep_aspect_ratio_policy": "not_larger"},
        ),
    ),
    Dispute(
        "Resize does not crop an axis that keeps its length",
        crops_an_axis_of_unchanged_length,
        reference_crop,
        Node(
            "Resize",
            19,
            [seeded(3, 5), floats(0, 0.1, 1, 0.6), None, ints(2, 5)],
            {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"},
        ),
    ),
    Dispute(
        "a one-sided inverse DFT misreads a spectrum that is too long or short for its length",
        lambda node: (
            node.op == "DFT"
            and node.attrs.get("inverse") == node.attrs.get("onesided") == 1
            and len(node.inputs) > 1
        ),
        reference,
        Node("DFT", 20, [seeded(1, 6, 2), np.array(3)], {"inverse": 1, "onesided": 1}),
    ),
    Dispute(
        "Attention is not causal for one query after a past, even with several new keys",
        lambda node: node.attrs.get("is_causal") and is_lone_query_after_a_past(node),
        lambda node: restated(replace(node, opset=25), is_causal=0, right_window_size=0),
        Node(
            "Attention", 23, [seeded(1, 1, 1, 4), PAIR, PAIR, None, PAIR, PAIR], {"is_causal": 1}, 3
        ),
    ),
    Dispute(
        "Attention shows a hidden key's score as the lowest float, not as -inf",
        lambda node: node.outputs == 4 and node.attrs.get("qk_matmul_output_mode") == 2,
        with_infinite_masks,
        Node("Attention", 23, [PAIR] * 3, {"is_causal": 1, "qk_matmul_output_mode": 2}, 4),
    ),
]


def expected_outputs(node):
    """Raises if ONNX Runtime does not run the node."""
    outputs = onnx_runtime(*node.model())
    return next((dispute.answer(node) for dispute in DISPUTES if dispute.covers(node)), outputs)
