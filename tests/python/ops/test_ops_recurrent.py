"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from oracle import Weight, node_model, onnx_runtime, seeded

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BATCH, FEATURES, HIDDEN = 3, 5, 7


def layer(op, steps, attrs, lengths=None):
    """The op's inputs, attributes and number of outputs, with every optional input given."""
    directions = 2 if attrs.get("direction") == "bidirectional" else 1
    width = GATES[op] * HIDDEN
    inputs = [
        seeded(steps, BATCH, FEATURES),
        Weight(seeded(directions, width, FEATURES) / 4),
        Weight(seeded(directions, width, HIDDEN) / 8),
        Weight(seeded(directions, 2 * width) / 4),
        None if lengths is None else np.array(lengths, np.int32),
        seeded(directions, BATCH, HIDDEN),
    ]
    if op == "LSTM":
        inputs += [seeded(directions, BATCH, HIDDEN, seed=1), seeded(directions, 3 * HIDDEN) / 4]
    return inputs, {"hidden_size": HIDDEN, **attrs}, 3 if op == "LSTM" else 2


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("steps", "lengths"), [(1, None), (5, [5, 0, 2]), (32, None), (37, [20, 37, 1])]
)
def test_directions_and_lengths(oracle, op, direction, steps, lengths):
    inputs, attrs, outputs = layer(op, steps, {"direction": direction}, lengths)
    oracle.check(op, inputs, attrs, outputs=outputs)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("GRU", {"clip": 0.4}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"clip": 0.4}),
        ("RNN", {"activations": ["Relu", "Softsign"], "direction": "bidirectional"}),
        ("GRU", {"activations": ["HardSigmoid", "Softplus"]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.3]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh", "Sigmoid", "Elu", "Affine"],
                "activation_alpha": [0.1, 0.7, 0.9, 0.5],
                "activation_beta": [1.5, 0.2],
                "direction": "bidirectional",
            },
        ),
    ],
)
def test_attributes(oracle, op, attrs):
    inputs, attrs, outputs = layer(op, 3, attrs)
    oracle.check(op, inputs, attrs, outputs=outputs)


def test_batch_first(oracle):
    """ONNX Runtime lacks this layout, so its answer for the other one is transposed."""
    inputs, attrs, outputs = layer("LSTM", 4, {"direction": "bidirectional"}, [4, 1, 3])
    y, *states = onnx_runtime(*node_model("LSTM", inputs, attrs, outputs=outputs))
    expected = [np.moveaxis(y, 2, 0), *(state.swapaxes(0, 1) for state in states)]
    for index in (0, 5, 6):
        inputs[index] = inputs[index].swapaxes(0, 1)
    oracle.check("LSTM", inputs, {**attrs, "layout": 1}, outputs=outputs, expected=expected)


def test_ten_thousand_steps(oracle):
    inputs, attrs, outputs = layer("LSTM", 10_000, {})
    oracle.check("LSTM", inputs, attrs, outputs=outputs)


def test_no_steps(oracle):
    inputs, attrs, outputs = layer("GRU", 0, {})
    expected = [seeded(0, 1, BATCH, HIDDEN), inputs[5]]
    oracle.check("GRU", inputs, attrs, outputs=outputs, expected=expected)


@pytest.mark.parametrize(
    ("attrs", "lengths", "match"),
    [
        ({"hidden_size": 8}, None, "hidden_size does not match"),
        ({"activations": ["Tanh"]}, None, "must list 3 names"),
        ({}, [1, 2], r"sequence_lens must have shape \[3\]"),
        ({}, [1, 2, 5], r"5 is outside \[0, 4\]"),
    ],
)
def test_bad_input(oracle, attrs, lengths, match):
    inputs, attrs, _ = layer("LSTM", 4, attrs, lengths)
    oracle.refuses("LSTM", inputs, attrs, match=match)
