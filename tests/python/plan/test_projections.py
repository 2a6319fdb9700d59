"""Projections of one input, merged into one matmul where that saves work."""

import numpy as np
import pytest
from onnx import helper

from oracle import Oracle, graph_model, ints, seeded
from private_daemon import DEFAULT_BUILD, daemon_command

node = helper.make_node


def whole(*shape, seed=0):
    return seeded(*shape, dtype=np.int32, low=-3, high=4, seed=seed).astype(np.float32)


def check(client, nodes, feeds, outputs, weights):
    """Compares the answers, and gives the number of matmuls that they took."""
    model = graph_model(nodes, feeds, outputs, weights)
    Oracle(client).check_model(model, feeds, rtol=0, atol=0)
    tensors = {
        name: {"dtype": "float32", "shape": x.shape, "data": x.tobytes()}
        for name, x in feeds.items()
    }
    name = client.load(model.SerializeToString()).name
    rows = client.call("infer", {"model": name, "inputs": tensors, "profile": True})["profile"]
    return sum(row["kernel"].startswith("matmul") for row in rows)


@pytest.mark.parametrize("rows", [1, 7])
def test_widths_biases_and_scales_may_differ(client, rows):
    weights = {"wq": whole(10, 24), "wk": whole(10, 8, seed=1), "packed": whole(12, 10, seed=2)}
    weights |= {"bq": whole(24), "bv": whole(12), "half": np.float32(0.5), "last": ints(-1)}
    nodes = [
        node("MatMul", ["x", "wq"], ["q0"]),
        node("Add", ["bq", "q0"], ["q1"]),
        node("Mul", ["q1", "half"], ["q"]),
        node("ReduceSum", ["q", "last"], ["sum"]),
        node("MatMul", ["x", "wk"], ["k"]),
        node("CumSum", ["k", "last"], ["running"]),
        node("Neg", ["packed"], ["wv"]),  # Computed after the first product has been read.
        node("Gemm", ["x", "wv", "bv"], ["v"], transB=1),
        node("ReduceMax", ["v", "last"], ["most"]),
    ]
    matmuls = check(client, nodes, {"x": whole(rows, 10)}, ["sum", "running", "most"], weights)
    # Four buffers leave no room for a scale, which keeps Q apart.
    assert matmuls == (2 if "--baseline" in daemon_command(DEFAULT_BUILD) else 1)


def test_pointwise_convolutions(client):
    weights = {"wa": whole(8, 12, 1), "wb": whole(8, 12, 1, seed=1), "bias": whole(8)}
    nodes = [
        node("Conv", ["x", "wa", "bias"], ["a"]),
        node("Conv", ["x", "wb"], ["b"]),
        node("Transpose", ["b"], ["turned"], perm=[0, 2, 1]),
        node("MatMul", ["a", "turned"], ["y"]),
    ]
    nodes.insert(0, node("Conv", ["given", "mix"], ["x"]))
    weights["mix"] = whole(12, 4, 1)
    assert check(client, nodes, {"given": whole(1, 4, 9)}, ["y"], weights) == 3


def test_epilogues_and_outputs_stay_apart(client):
    weights = {name: whole(8, 16, seed=i) for i, name in enumerate(["wg", "wu", "wo"])}
    nodes = [
        node("MatMul", ["x", "wg"], ["gate"]),
        node("Relu", ["gate"], ["open"]),
        node("MatMul", ["x", "wu"], ["up"]),
        node("Mul", ["open", "up"], ["y"]),
        node("MatMul", ["x", "wo"], ["other"]),
    ]
    assert check(client, nodes, {"x": whole(5, 8)}, ["y", "other"], weights) == 3


def test_matrices_that_the_model_also_joins_later(client):
    weights = {"wa": whole(12, 8), "wb": whole(12, 8, seed=1), "last": ints(-1)}
    nodes = [
        node("Gemm", ["x", "wa"], ["a"], transB=1),
        node("Gemm", ["x", "wb"], ["b"], transB=1),
        node("CumSum", ["a", "last"], ["y"]),
        node("CumSum", ["b", "last"], ["z"]),
        node("Concat", ["wa", "wb"], ["both"], axis=0),
    ]
    assert check(client, nodes, {"x": whole(5, 8)}, ["y", "z", "both"], weights) == 1
