"""Loads a model past ONNX's 2 GiB from a client and from a folder, and watches the memory."""

import re
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from agreement import difference
from private_daemon import Daemon
from tkclient import Array, Client

WIDTH = 4096
LAYER_BYTES = 4 * WIDTH * WIDTH
MOST_MEMORY = 1.5  # times the file


def write_model(folder: Path, layers: int, x: Array) -> Array:
    """A chain of products, all of whose matrices differ. Returns its answer."""
    matrix = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
    nodes, weights = [], []
    with (folder / "weights.bin").open("wb") as file:
        for layer in range(layers):
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights.bin")
            weight.external_data.add(key="offset", value=str(file.tell()))
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", weight.name], [f"x{layer + 1}"]))
            matrix = np.roll(matrix, 1, axis=0)
            file.write(matrix.data)
            x = x @ matrix
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, WIDTH]) for n in (0, layers)
    )
    graph = helper.make_graph(nodes, "large", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return x


def peak_bytes(daemon: Daemon) -> int:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10


def passes(folder: Path, served: bool, x: Array, expected: Array) -> bool:
    start = time.perf_counter()
    flags = ["--models", str(folder)] if served else []
    with Daemon(*flags) as daemon, Client(daemon.socket) as client:
        model = "large" if served else client.load(folder / "large.onnx")
        (answer,) = client.infer(model, {"x0": x}).values()
        peak, seconds = peak_bytes(daemon), time.perf_counter() - start
    ratio = peak / (folder / "weights.bin").stat().st_size
    wrong = difference(answer, expected, rtol=1e-3, atol=1e-3)
    way = "From --models" if served else "As a descriptor"
    print(f"{way}: {wrong or 'right'} in {seconds:.0f} s; peak memory {ratio:.2f} times the file")
    return not wrong and ratio < MOST_MEMORY


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=3)
    size = parser.parse_args().gib << 30
    # The daemon keeps its own copy there too.
    if (free := shutil.disk_usage("/var/tmp").free) < 2 * size + (1 << 30):
        sys.exit(f"/var/tmp has only {free >> 30} GiB free")
    x = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        expected = write_model(Path(folder), size // LAYER_BYTES, x)
        results = [passes(Path(folder), served, x, expected) for served in (False, True)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
