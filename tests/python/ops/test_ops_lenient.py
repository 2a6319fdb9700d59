"""Models that bend the specification and that ONNX Runtime runs. None is called invalid."""

import numpy as np
import pytest

from oracle import Oracle, Weight, floats, ints, node_model, onnx_runtime, seeded
from tkclient import Error

X = seeded(2, 3, 4)
LINE, KERNEL = seeded(1, 1, 5), seeded(1, 1, 2)
PACKED = [seeded(2, 32), Weight(seeded(3, 2, 8, dtype=np.uint8, high=256)), Weight(seeded(3, 2))]
NBITS = {"K": 32, "N": 3, "bits": 4, "block_size": 16}


def op_name(value):
    return value if isinstance(value, str) else ""


def shapeless(op, inputs, attrs):
    """Without declared shapes ONNX Runtime's checker sees nothing, and only its kernel judges."""
    model, feeds = node_model(op, inputs, attrs, opset=23)
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    return model, feeds


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Concat", [X, seeded(2, 0, 7)], {"axis": 1}),
        ("Concat", [seeded(0, 1, 1), X, seeded(0, 5, 0), X], {"axis": 0}),
        ("Concat", [seeded(0, 2), seeded(0, 3)], {"axis": 0}),
        ("ReduceSum", [X, ints(1, -2)], {}),
        ("ReduceMax", [X, ints(2, 0, 2, 2)], {"keepdims": 0}),
        ("ArgMax", [seeded(0, 0)], {"axis": 1}),
        ("ReduceL1", [np.float32(-3), ints(-1)], {}),
        ("MeanVarianceNormalization", [X], {"axes": [1, 1]}),
        ("Squeeze", [seeded(1, 2, 1), ints(0, -3)], {}),
        ("Pad", [X, ints(1, 2, 0, 1), None, ints(1, 1)], {}),
        ("Pad", [X, ints(), None, ints()], {}),
        ("Pad", [X, ints(0, 0, -5, 0, 0, 3), np.float32(7)], {}),
        ("Tile", [seeded(0, 2), ints(2**40, 1)], {}),
        (
            "Resize",
            [X, None, floats(1, 1, 2)],
            {"coordinate_transformation_mode": "tf_crop_and_resize"},
        ),
        ("MaxPool", [seeded(0, 1, 0)], {"kernel_shape": [1]}),
        ("QuantizeLinear", [X, np.float32(0.25)], {"precision": 0}),
        ("QuantizeLinear", [X, np.float32(0.25)], {"precision": 1}),
        ("com.microsoft.MatMulNBits", PACKED, NBITS | {"weight_prepacked": 0}),
        ("Relu", [X], {"__note": 1}),
    ],
    ids=op_name,
)
def test_runs(oracle, op, inputs, attrs):
    oracle.check_model(*shapeless(op, inputs, attrs))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("Concat", [seeded(2, 3), seeded(0, 3)], {"axis": 1}, "no elements to fill"),
        ("ReduceSum", [X], {"keepdims": 2}, "0 or 1"),
        ("ArgMax", [np.float32(1)], {}, "axis 0"),
        ("Reshape", [seeded(0, 3), ints(0, -1)], {"allowzero": 1}, "any size"),
        ("Gemm", [seeded(3), seeded(3, 2)], {}, "matrix"),
        ("GatherND", [seeded(1, 3), ints([0], [0])], {"batch_dims": 1}, "batch axis"),
        ("GatherND", [X, ints([], [])], {}, "empty tuples"),
        ("ScatterND", [seeded(3), ints([1]), seeded(1)], {"reduction": "sum"}, "one of"),
        ("OneHot", [ints(0).reshape([1] * 8), ints(3), floats(0, 1)], {}, "rank 9"),
        ("Compress", [X, np.ones((2, 1), bool)], {"axis": 0}, "vector"),
        ("Einsum", [seeded(*[1] * 5)] * 2, {"equation": "abcde,fghij"}, "more than 8"),
        ("Celu", [X], {"alpha": 0.0}, "alpha"),
        ("Conv", [LINE, KERNEL], {"pads": [-1, 0]}, "pads cannot hold -1"),
        ("Conv", [LINE, KERNEL], {"strides": [1, 1]}, "strides has 2"),
        ("MaxPool", [LINE], {"kernel_shape": [2], "strides": [2**40]}, "strides cannot hold"),
        ("LpPool", [LINE], {"kernel_shape": [2], "p": -1}, "at least 1"),
        ("LayerNormalization", [X, seeded(4)], {"note": 1}, "unknown attribute"),
        ("MeanVarianceNormalization", [X], {}, "axis 3"),
        ("RNN", [X, seeded(1, 2, 4), seeded(1, 2, 2)], {"hidden_size": 2, "clip": -1.0}, "clip"),
        ("DFT", [seeded(1, 4, 2)], {"onesided": 1}, "real signal"),
        ("NonMaxSuppression", [seeded(1, 3, 4), seeded(1, 1, 3), ints(2, 3)], {}, "one number"),
    ],
    ids=op_name,
)
def test_is_unsupported(client, op, inputs, attrs, match):
    model, feeds = shapeless(op, inputs, attrs)
    onnx_runtime(model, feeds)  # It raises if the model is invalid after all.
    with pytest.raises(Error, match=match) as refusal:
        Oracle(client).run(model, feeds)
    assert refusal.value.code == "unsupported"


@pytest.mark.parametrize(
    ("op", "attrs", "outputs", "match"),
    [
        ("MatMulNBits", {"weight_prepacked": 1}, 1, '"weight_prepacked" is supported only as 0'),
        ("LinearAttention", {"state_window": 2}, 1, "only as 0"),
        ("GatedDeltaNet", {}, 3, "at most 2 outputs"),
    ],
)
def test_a_feature_that_is_missing_refuses_the_load(client, op, attrs, outputs, match):
    model, _ = node_model(f"com.microsoft.{op}", PACKED, attrs, outputs=outputs)
    with pytest.raises(Error, match=match) as refusal:
        client.load(model.SerializeToString())
    assert refusal.value.code == "unsupported"


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "match"),
    [
        ("ReduceSum", [X], {"keepdim": 0}, "unknown attribute"),
        ("ReduceSum", [X], {"keepdims": 2}, "0 or 1"),
        ("BitShift", [ints(1), ints(1)], {"direction": "UP"}, "UP"),
        ("Conv", [LINE, KERNEL], {"dilations": [2**62]}, "dilations"),
    ],
    ids=op_name,
)
def test_a_single_op_is_held_to_the_specification(client, op, inputs, attrs, match):
    with pytest.raises(Error, match=match) as refusal:
        client.op(op, inputs, attrs)
    assert refusal.value.code == "invalid_argument"
