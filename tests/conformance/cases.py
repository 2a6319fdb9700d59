"""Finds ONNX's published test cases, and runs one through tkd."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import onnx

from agreement import difference
from tkclient import Array, Client, Error, Port

DEBIAN = Path("/usr/share/libonnx-testdata/data")
PACKAGE = Path(onnx.__file__).parent / "backend/test/data"
REFUSALS = {"unsupported", "invalid_argument", "too_large"}


@dataclass(frozen=True)
class Suite:
    name: str
    folders: tuple[Path, ...]
    required: int  # passes

    def cases(self) -> dict[str, Path]:
        """Each case's folder, by its name: "debian/abs" for node/test_abs."""
        return {
            f"{self.name}/{case.name.removeprefix('test_')}": case
            for folder in self.folders
            for case in sorted(folder.iterdir())
        }


SUITES = (
    Suite("debian", (DEBIAN / "node",), 850),
    Suite("pytorch", (DEBIAN / "pytorch-converted", DEBIAN / "pytorch-operator"), 108),
    Suite("onnx", (PACKAGE / "node",), 1650),
)


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    UNCARRIED = "uncarried"  # refused, and the protocol cannot carry its inputs or outputs
    WRONG = "wrong"
    DISPUTED = "disputed"  # not the case's answer, which ONNX Runtime does not give either
    FAULT = "fault"  # an internal error
    CRASHED = "crashed"  # or hung


def ops_of(case: Path) -> set[str]:
    return {node.op_type for node in onnx.load(case / "model.onnx").graph.node}


def is_carried(case: Path) -> bool:
    """Whether all inputs and outputs are tensors of numbers."""
    graph = onnx.load(case / "model.onnx").graph
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return types.isdisjoint({onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING})


def read_tensors(case: Path, role: str) -> list[Array]:
    folder = case / "test_data_set_0"
    files = (folder / f"{role}_{index}.pb" for index in range(len(list(folder.glob(f"{role}_*")))))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def as_declared(tensor: Array, port: Port) -> Array:
    """Cases from before NumPy had a bfloat16 hold its bits in a uint16."""
    is_old = tensor.dtype == "uint16" and str(port.dtype) == "bfloat16"
    return tensor.view(port.dtype or tensor.dtype) if is_old else tensor


def first_difference(client: Client, case: Path) -> str | None:
    model = client.load(case / "model.onnx")
    inputs = zip(model.inputs, read_tensors(case, "input"), strict=True)
    outputs = client.infer(model, {port.name: as_declared(tensor, port) for port, tensor in inputs})
    client.unload(model)
    for port, expected in zip(model.outputs, read_tensors(case, "output"), strict=True):
        if found := difference(outputs[port.name], as_declared(expected, port)):
            return f'output "{port.name}": {found}'
    return None


def run_case(socket: str, case: Path, timeout: float) -> tuple[Verdict, str]:
    try:
        with Client(socket, timeout=timeout, reconnect_for=0) as client:
            found = first_difference(client, case)
    except Error as error:
        if error.code in ("unavailable", "deadline_exceeded"):
            return Verdict.CRASHED, error.message
        if error.code == "unsupported" and not is_carried(case):
            return Verdict.UNCARRIED, error.message
        return Verdict.REFUSED if error.code in REFUSALS else Verdict.FAULT, error.message
    except ValueError as error:
        return Verdict.WRONG, f"the inputs or outputs are not the case's: {error}"
    return (Verdict.WRONG, found) if found else (Verdict.PASSED, "")
