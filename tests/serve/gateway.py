"""A gateway of the tests' own, small models for it, and Triton's clients."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tritonclient.grpc
import tritonclient.http
from onnx import TensorProto, helper, numpy_helper
from tritonclient.utils import np_to_triton_dtype

from tkclient import Array

PROTOCOLS = {"http": tritonclient.http, "grpc": tritonclient.grpc}
SERVE = [sys.executable, "-m", "tkclient", "serve"]


def eventually(condition: Callable[[], Any], patience: float = 60) -> Any:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {patience} s"
        time.sleep(0.05)
    return result


def model(nodes: list[Any], inputs: list[Any], outputs: list[Any], weights: Any = ()) -> bytes:
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 21)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def scaling(factor: float) -> bytes:
    """y = factor * x, and z = -x."""
    x, y, z = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xyz")
    nodes = [helper.make_node("Mul", ["x", "k"], ["y"]), helper.make_node("Neg", ["x"], ["z"])]
    return model(nodes, [x], [y, z], [numpy_helper.from_array(np.array([factor], "f4"), "k")])


class Caller:
    """Triton's client, NumPy in and out. It belongs to the thread that made it."""

    def __init__(self, protocol: str, url: str, token: str = "", **settings: Any) -> None:
        self.module = PROTOCOLS[protocol]
        self.client = self.module.InferenceServerClient(url, **settings)
        self.headers = {"authorization": f"Bearer {token}"} if token else None

    def tensors(self, inputs: dict[str, Array], **form: bool) -> list[Any]:
        tensors = []
        for name, array in inputs.items():
            tensor = self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            tensor.set_data_from_numpy(array, **form)
            tensors.append(tensor)
        return tensors

    def infer(self, name: str, inputs: dict[str, Array], **options: Any) -> Any:
        return self.client.infer(name, self.tensors(inputs), headers=self.headers, **options)


class Gateway:
    def __init__(self, socket: str, *flags: str, command: Sequence[str] = SERVE) -> None:
        self._log = tempfile.NamedTemporaryFile(prefix="tkd-gateway-")  # noqa: SIM115
        self.process = subprocess.Popen(
            ["env", f"TKD_SOCKET={socket}", *command, "--http", "0", "--grpc", "0", *flags],
            stdout=self._log,
            stderr=self._log,
        )
        try:
            eventually(lambda: "gRPC on" in self.log() or self.process.poll() is not None, 180)
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.process.kill()
            raise
        found = re.findall(r"(HTTP|gRPC) on (\S+)", self.log())
        self.urls = {protocol.lower(): url for protocol, url in found}

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def caller(self, protocol: str, token: str = "", **settings: Any) -> Caller:
        return Caller(protocol, self.urls[protocol], token, **settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log:
            self.process.terminate()
            try:
                assert self.process.wait(60) == 0, self.log()
                assert "Traceback" not in self.log(), self.log()
            finally:
                self.process.kill()
