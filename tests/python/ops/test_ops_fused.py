"""What ONNX Runtime's optimiser writes: fused activations, and files that are only for itself."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node, make_opsetid

from oracle import Oracle, Weight, graph_model, node_model, onnx_runtime, seeded
from tkclient import Error

MS = "com.microsoft."
LEVELS = onnxruntime.GraphOptimizationLevel
CONV = [seeded(1, 3, 5, 5), Weight(seeded(4, 3, 3, 3) / 2), Weight(seeded(4))]
GEMM = [seeded(2, 5), Weight(seeded(5, 3)), Weight(seeded(3))]
ACTIVATIONS = {
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
    "LeakyRelu": {"alpha": 0.3},
    "HardSigmoid": {"alpha": 0.4, "beta": 0.1},
}
ONLY_AFTER_GEMM = {
    "Elu": {"alpha": 0.5},
    "Selu": {"alpha": 1.5, "gamma": 2.0},
    "Softplus": {},
    "Softsign": {},
    "ThresholdedRelu": {"alpha": 0.7},
}


def save(model, path, level=LEVELS.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize(
    ("op", "inputs", "name", "attrs"),
    [
        *(("Conv", CONV, *entry) for entry in ACTIVATIONS.items()),
        *(("Gemm", GEMM, *entry) for entry in (ACTIVATIONS | ONLY_AFTER_GEMM).items()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_activation_that_the_optimiser_fuses(client, tmp_path, op, inputs, name, attrs):
    model, feeds = node_model(op, inputs, opset=17)
    model.graph.node[0].output[0] = "sums"
    model.graph.node.append(make_node(name, ["sums"], ["y0"], **attrs))
    save(model, tmp_path / "fused.onnx")
    fused = onnx.load(tmp_path / "fused.onnx")
    assert [node.op_type for node in fused.graph.node] == [f"Fused{op}"]
    Oracle(client).check_model(fused, feeds, expected=onnx_runtime(model, feeds))


@pytest.mark.parametrize(
    "attrs",
    [{}, {"activation": "Clip", "activation_params": [-1.0, 2.0]}, {"activation": "HardSwish"}],
)
def test_fused_conv_adds_before_it_activates(oracle, attrs):
    oracle.check(MS + "FusedConv", [*CONV, seeded(1, 4, 5, 5)], {"pads": [1] * 4, **attrs})


@pytest.mark.parametrize("name", ["ScaledTanh", "ParametricSoftplus"])
def test_fused_gemm_with_two_parameters(client, name):
    attrs = {"activation": name, "activation_alpha": 1.5, "activation_beta": 0.3, "alpha": 0.5}
    Oracle(client).check(MS + "FusedGemm", GEMM, attrs)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("TransposeMatMul", [seeded(2, 5, 3), seeded(5, 4)], {"transA": 1, "alpha": 0.5}),
        ("ScaledSiLU", [seeded(3, 4)], {"alpha": 0.5}),
        ("ScaledSiLU", [seeded(3, 4), np.float32(3)], {}),
        ("GatedAdd", [seeded(3, 4), seeded(3, 4, seed=1), seeded(3, 1)], {}),
        ("GatedRMSNorm", [seeded(3, 8), seeded(4), seeded(3, 8, seed=1)], {}),
        ("GatedRMSNorm", [seeded(3, 8), seeded(8), seeded(3, 8)], {"activation": "sigmoid"}),
        ("BranchwiseRMSNorm", [seeded(3, 2, 4), seeded(2, 4)], {"epsilon": 0.1}),
        ("BranchwiseRMSNorm", [seeded(3, 8), seeded(4)], {"num_branches": 2}),
        ("BranchwiseRMSNorm", [seeded(3, 8)], {"num_branches": 2}),
    ],
)
def test_small_fusions(client, op, inputs, attrs):
    Oracle(client).check(MS + op, inputs, attrs)


def test_bad_activations(client):
    refuses, op = Oracle(client).refuses, MS + "FusedConv"
    refuses(op, CONV, {"activation": "Wobble"}, match='"Wobble" is not', code="unsupported")
    refuses(op, CONV, {"activation": "Clip", "activation_params": [0.0]}, match="takes 2")


def test_an_ort_file_is_named(client, tmp_path):
    save(node_model("Conv", CONV)[0], tmp_path / "model.ort")
    with pytest.raises(Error, match=r"\.ort format; use the \.onnx file"):
        client.load((tmp_path / "model.ort").read_bytes())


@pytest.mark.parametrize(
    ("domain", "op"),
    [
        ("com.microsoft.nchwc", "ReorderInput"),
        ("com.ms.internal.nhwc", "Conv"),
        ("com.microsoft", "NhwcMaxPool"),
        ("com.microsoft", "QLinearConv"),
    ],
)
def test_a_model_for_one_cpu_is_named(client, domain, op):
    model = graph_model([make_node(op, ["x"], ["y"], domain=domain)], {"x": CONV[0]}, ["y"])
    if domain != "com.microsoft":
        model.opset_import.append(make_opsetid(domain, 1))
    with pytest.raises(Error, match=f"particular CPU.*ORT_ENABLE_EXTENDED.*{op}") as refusal:
        client.load(model.SerializeToString())
    assert refusal.value.code == "unsupported"
