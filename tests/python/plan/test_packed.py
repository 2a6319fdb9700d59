"""Narrow weights stay narrow on the device, and give what widened ones would."""

import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from oracle import MICROSOFT, Oracle, graph_model, onnx_runtime, seeded
from private_daemon import DEFAULT_BUILD, Daemon
from tkclient import Client

DEVICES = {
    "llvmpipe": ["--family", "llvmpipe"],
    "amd": ["--family", "amd"],
    "baseline": ["--family", "mali", "--baseline"],
}


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    with Daemon(*DEVICES[request.param]) as daemon, Client(daemon.socket, timeout=300) as client:
        yield Oracle(client)


def whole(*shape, low=-4, high=5, dtype=np.float32, seed=0):
    """Numbers whose sums of products are exact in any order."""
    return seeded(*shape, dtype=np.int32, low=low, high=high, seed=seed).astype(dtype)


def powers(*shape, dtype=np.float32):
    return (2.0 ** whole(*shape, low=-2, high=2, seed=7)).astype(dtype)


def node(op, inputs, output, **attributes):
    domain = MICROSOFT if op in ("MatMulNBits", "GatherBlockQuantized") else ""
    return helper.make_node(op, inputs.split(), output.split(), domain=domain, **attributes)


def in_bytes(numbers, bits):
    """Along the last axis, lowest bits first."""
    each = 8 // bits
    numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % each)])
    shifted = numbers.reshape(len(numbers), -1, each) << (bits * np.arange(each))
    return shifted.sum(-1).astype(np.uint8)


# Each of these gives nodes, feeds, weights, and the outputs by name.


def cast(dtype, rows, depth, columns):
    x, w = whole(rows, depth), whole(depth, columns, dtype=dtype)
    nodes = [node("Cast", "w", "v", to=1), node("MatMul", "x v", "y")]
    return nodes, {"x": x}, {"w": w}, {"y": x @ w.astype(np.float32)}


def nbits(bits, rows, depth, columns, block, zeros):
    blocks = -(-depth // block)
    codes = whole(columns, blocks * block, low=0, high=1 << bits, dtype=np.int32)
    zero = whole(columns, blocks, low=0, high=1 << bits, dtype=np.int32, seed=1)
    x, scales = whole(rows, depth), powers(columns, blocks)
    weights = {"b": in_bytes(codes, bits).reshape(columns, blocks, -1), "s": scales}
    if zeros:
        weights["z"] = in_bytes(zero, bits)
    centred = codes - (zero.repeat(block, 1) if zeros else 1 << bits - 1)
    w = (centred * scales.repeat(block, 1)).astype(np.float32)[:, :depth]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    product = node("MatMulNBits", "x " + " ".join(weights), "y", **sizes)
    return [product], {"x": x}, weights, {"y": x @ w.T}


def blocks_of_int4(rows, depth, columns):
    x, w = whole(rows, depth), whole(depth, columns, low=-8, high=8, dtype=ml_dtypes.int4)
    scales = powers(depth // 16, columns, dtype=np.float16)
    nodes = [
        node("DequantizeLinear", "w s", "h", axis=0, block_size=16),
        node("Cast", "h", "v", to=1),
        node("MatMul", "x v", "y"),
    ]
    wide = w.astype(np.float32) * scales.repeat(16, 0)
    return nodes, {"x": x}, {"w": w, "s": scales}, {"y": x @ wide}


def integers(rows, depth, columns):
    x = whole(rows, depth, low=0, high=256, dtype=np.uint8)
    w = whole(depth, columns, low=-128, high=128, dtype=np.int8)
    zeros = whole(columns, dtype=np.int8)
    product = helper.make_node("MatMulInteger", ["x", "w", "", "z"], ["y"])
    return [product], {"x": x}, {"w": w, "z": zeros}, {"y": x @ (w.astype(np.int32) - zeros)}


def convolution():
    feeds = {"x": whole(1, 24, 9, 9)}
    weights = {"w": whole(96, 12, 3, 3, low=0, high=256, dtype=np.uint8), "s": powers(96)}
    weights["z"] = whole(96, low=100, high=150, dtype=np.uint8)
    nodes = [
        node("DequantizeLinear", "w s z", "v", axis=0),
        node("Conv", "x v", "y", group=2, pads=[1] * 4),
    ]
    (y,) = onnx_runtime(graph_model(nodes, feeds, ["y"], weights), feeds)
    return nodes, feeds, weights, {"y": y}


def tied(dtype, transposed):
    """An embedding table that is also the output's projection."""
    table, ids = whole(250, 62, dtype=dtype), np.array([[249, 0, 64], [-1, 130, 63]])
    nodes = [
        node("Cast", "w", "v", to=1),
        node("Transpose", "v", "t"),
        node("Gather", f"{'t' if transposed else 'v'} i", "x"),
        node("MatMul", f"x {'v' if transposed else 't'}", "y"),
    ]
    wide = table.astype(np.float32)
    weights = {"w": table.T.copy() if transposed else table}
    return nodes, {"i": ids}, weights, {"x": wide[ids], "y": wide[ids] @ wide.T}


def tied_and_scaled():
    table, scales, ids = whole(256, 64, dtype=np.int8), powers(256), np.array([255, 3, 70])
    nodes = [
        node("DequantizeLinear", "w s", "v", axis=0),
        node("Gather", "v i", "x"),
        node("Gemm", "x v", "y", transB=1),
    ]
    wide = table * scales[:, None]
    return nodes, {"i": ids}, {"w": table, "s": scales}, {"y": wide[ids] @ wide.T}


def tied_in_blocks():
    (product,), _, weights, _ = nbits(4, 1, 64, 256, 32, zeros=False)
    weights["shape"] = np.array([256, 32])
    nodes = [
        node("Reshape", "b shape", "table"),
        node("GatherBlockQuantized", "table i s", "x", bits=4, block_size=32),
        product,
    ]
    feeds = {"i": np.array([201])}
    (y,) = onnx_runtime(graph_model(nodes, feeds, ["y"], weights), feeds)
    return nodes, feeds, weights, {"y": y}


CASES = {
    "float16": (cast, np.float16, 67, 70, 250),
    "bfloat16, one row": (cast, ml_dtypes.bfloat16, 1, 132, 128),
    "float8, thin": (cast, ml_dtypes.float8_e4m3fn, 3, 517, 64),
    "4 bits, one row": (nbits, 4, 1, 576, 120, 32, False),
    "4 bits, a chain": (nbits, 4, 1, 8288, 64, 32, True),
    "4 bits, part of a block": (nbits, 4, 40, 150, 128, 32, True),
    "2 bits, one row": (nbits, 2, 1, 256, 64, 64, True),
    "int4 in blocks": (blocks_of_int4, 5, 96, 64),
    "integers": (integers, 33, 131, 128),
    "convolution": (convolution,),
    "tied": (tied, np.float32, True),
    "tied float16": (tied, np.float16, False),
    "tied int8": (tied_and_scaled,),
    "tied 4 bits": (tied_in_blocks,),
}


def build(name):
    make, *arguments = CASES[name]
    nodes, feeds, weights, outputs = make(*arguments)
    return graph_model(nodes, feeds, list(outputs), weights, opset=21), feeds, weights, outputs


def planned(model, family, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    command = [DEFAULT_BUILD / "tkplan", "--family", family, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", CASES)
def test_results_are_exact(device, name):
    model, feeds, _, outputs = build(name)
    device.check_model(model, feeds, expected=list(outputs.values()), rtol=0, atol=0)


def test_padding_of_the_depth_does_not_overflow(device):
    codes, x = whole(17, 8, low=126, high=131, dtype=np.uint8), np.eye(2, 17, dtype=np.float16)
    weights = {"q": codes, "s": np.float16(1024), "z": np.uint8(128)}
    nodes = [node("DequantizeLinear", "q s z", "w"), node("MatMul", "x w", "y")]
    expected = ((codes[:2] - 128.0) * 1024).astype(np.float16)
    model = graph_model(nodes, {"x": x}, ["y"], weights, opset=21)
    device.check_model(model, {"x": x}, expected=[expected], rtol=0, atol=0)


def test_single_elements_of_a_tied_table_fetch_no_rows(device):
    table, x = whole(64, 1024), whole(1, 1024)
    feeds = {"i": whole(1024, 1024, low=0, high=64, dtype=np.int32), "x": x}
    nodes = [node("GatherElements", "w i", "g"), node("Gemm", "x w", "y", transB=1)]
    expected = [np.take_along_axis(table, feeds["i"], 0), x @ table.T]
    model = graph_model(nodes, feeds, ["g", "y"], {"w": table})
    device.check_model(model, feeds, expected=expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", CASES)
def test_no_weight_is_stored_wide_or_twice(name, tmp_path):
    model, *_ = build(name)
    regions, dispatches = planned(model, "llvmpipe", tmp_path).split("\nDispatches")
    sizes = {name: int(size) for name, size in re.findall(r"(r\d+) weight, (\d+)", regions)}
    bound = set(re.findall(r"r\d+", dispatches))
    most = 1.25 * sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    assert sum(size for name, size in sizes.items() if name in bound) <= most
    assert max(sizes.values()) <= most


def test_special_weights_keep_their_values(device):
    w = np.zeros((8, 16), np.float16)
    w[3, :6] = [np.inf, -np.inf, np.nan, 6e-8, -6e-5, 65504]
    x = np.eye(1, 8, 3, dtype=np.float32)
    nodes = [node("Cast", "w", "v", to=1), node("MatMul", "x v", "y")]
    model = graph_model(nodes, {"x": x}, ["y"], {"w": w})
    device.check_model(model, {"x": x}, expected=[w[3:4].astype(np.float32)], rtol=0, atol=0)


@pytest.mark.parametrize("source", ["an input", "a product", "NaN"])
def test_dynamic_range_is_found_on_the_way(device, source):
    """The product's last lanes are past its columns, and must not count."""
    x, weights = whole(5, 8, low=1), {"w": whole(8, 7, low=1), "b": np.float32(-40)}
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "t")]
    nodes += [node("DynamicQuantizeLinear", "x" if source == "an input" else "t", "y s z")]
    if source != "NaN":
        model = graph_model(nodes, {"x": x}, ["y", "s", "z"], weights)
        device.check_model(model, {"x": x}, rtol=0, atol=0)
        return
    x[3, 1] = np.nan
    assert np.isnan(device.run(graph_model(nodes, {"x": x}, ["s"], weights), {"x": x})[0])


def test_quantised_projections_merge(device, tmp_path):
    feeds, weights = {"x": whole(6, 32)}, {}
    nodes = [node("Neg", "x", "t"), node("DynamicQuantizeLinear", "t", "q s z")]
    for seed, name in enumerate("ab"):
        weights[f"w{name}"] = whole(32, 16, low=-64, high=64, dtype=np.int8, seed=seed)
        weights[f"s{name}"] = powers(16) if seed else np.float32(0.25)
        weights[f"b{name}"] = whole(16, seed=seed)
        nodes += [
            node("MatMulInteger", f"q w{name} z", f"i{name}"),
            node("Mul", f"s s{name}", f"m{name}"),
            node("Cast", f"i{name}", f"f{name}", to=1),
            node("Mul", f"f{name} m{name}", f"p{name}"),
            node("Add", f"p{name} b{name}", name),
        ]
    model = graph_model([*nodes, node("Gemm", "a b", "y", transB=1)], feeds, ["y"], weights)
    device.check_model(model, feeds, rtol=1e-5, atol=1)
    kernels = re.findall(r"([a-z]+)\w*-[0-9a-f]{16}", planned(model, "amd", tmp_path))
    assert kernels.count("matmul") == 2
    assert "reduce" not in kernels


def test_attention_finds_its_range(device):
    feeds = {name: seeded(2, 5, 12, seed=seed) for seed, name in enumerate("qkv")}
    nodes = [
        node("Transpose", "k", "t", perm=[0, 2, 1]),
        node("MatMul", "q t", "scores"),
        node("Softmax", "scores", "p"),
        node("MatMul", "p v", "a"),
        node("DynamicQuantizeLinear", "a", "y s z"),
        node("DequantizeLinear", "y s z", "b"),
    ]
    model = graph_model(nodes, feeds, ["s", "b"])
    scale, rounded = onnx_runtime(model, feeds)
    got = device.run(model, feeds)
    np.testing.assert_allclose(got[0], scale, rtol=1e-5)
    np.testing.assert_allclose(got[1], rounded, atol=1.01 * scale)
