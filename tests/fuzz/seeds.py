"""Writes a fuzzer's first inputs: seeds.py TARGET FOLDER.

Models and op requests are made from ONNX's test cases, so that mutations start beside every op's
lowering. The same packages always give the same seeds.
"""

import io
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

CASES = (Path("/usr/share/libonnx-testdata/data"), Path(onnx.__file__).parent / "backend/test/data")
HERE = Path(__file__).parent
LARGEST_SEED = 8192
LONGEST_LIST = 16

Map = dict[str, Any]
Case = tuple[onnx.ModelProto, list[onnx.TensorProto]]


def ones(port: onnx.ValueInfoProto) -> onnx.TensorProto:
    declared = port.type.tensor_type
    shape = [dim.dim_value or 2 for dim in declared.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
    return numpy_helper.from_array(np.ones(shape, dtype))


def cases() -> Iterator[Case]:
    """Each small model whose inputs are plain numeric tensors, with those inputs."""
    head = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    for graph in (HERE / "models.txt").read_text().split("\n\n")[1:]:
        model = parser.parse_model(head + graph)
        yield model, [ones(port) for port in model.graph.input]
    plain = {*range(1, 8), *range(9, 14)}
    for path in sorted(path for root in CASES for path in root.glob("*/*/model.onnx")):
        if path.stat().st_size > LARGEST_SEED:
            continue
        model = onnx.load(path)
        files = sorted(path.parent.glob("test_data_set_0/input_*.pb"))
        if all(port.type.tensor_type.elem_type in plain for port in model.graph.input):
            yield model, [onnx.load_tensor(file) for file in files]


def with_weights(model: onnx.ModelProto, inputs: list[onnx.TensorProto], first: int) -> bytes:
    """With its small inputs from `first` on as initializers, which planning can read."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for port, tensor in list(zip(model.graph.input, inputs, strict=False))[first:]:
        if np.prod(tensor.dims) <= LONGEST_LIST:
            tensor.name = port.name
            copy.graph.initializer.append(tensor)
            copy.graph.input.remove(port)
    return bytes(copy.SerializeToString())


def onnx_seeds() -> Iterator[bytes]:
    for model, inputs in cases():
        for first in (0, 1, len(inputs)):
            yield with_weights(model, inputs, first)


def wire_tensor(array: np.ndarray[Any, Any], *, listed: bool) -> Map:
    """Data in shared memory fits any shape; a list's values can be changed one by one."""
    place = {"data": array.ravel().tolist()} if listed else {"shm": 1}
    return {"dtype": array.dtype.name, "shape": array.shape, **place}


def wire_input(array: np.ndarray[Any, Any], position: int) -> Map:
    decides = array.dtype.kind == "i" or (position > 0 and array.ndim < 2)
    return wire_tensor(array, listed=decides and array.size <= LONGEST_LIST)


def wire_attribute(value: object) -> object:
    if isinstance(value, onnx.TensorProto):
        return wire_tensor(numpy_helper.to_array(value), listed=True)
    if isinstance(value, list):
        return [wire_attribute(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def op_arguments(model: onnx.ModelProto, inputs: list[onnx.TensorProto]) -> Map:
    (node,) = model.graph.node
    ports = zip(model.graph.input, inputs, strict=False)
    arrays = {port.name: numpy_helper.to_array(tensor) for port, tensor in ports}
    return {
        "op": f"{node.domain}.{node.op_type}".lstrip("."),
        "opset": None if node.domain else model.opset_import[0].version,
        "num_outputs": len(node.output),
        "attrs": {a.name: wire_attribute(helper.get_attribute_value(a)) for a in node.attribute},
        "inputs": [
            wire_input(arrays[name], at) if name in arrays else None
            for at, name in enumerate(node.input)
        ],
    }


def requests(*calls: tuple[str, Map]) -> bytes:
    return b"".join(
        msgpack.packb([0, number, method, [arguments]], default=str)
        for number, (method, arguments) in enumerate(calls)
    )


def request_seeds() -> Iterator[bytes]:
    for model, inputs in cases():
        if len(model.graph.node) == 1:
            yield requests(("op", op_arguments(model, inputs)))
    for line in (HERE.parent / "tfjs/tfjs.jsonl").read_text().splitlines()[::8]:
        vector = json.loads(line)
        arrays = [np.zeros(x["shape"], x["dtype"]) for x in vector["inputs"]]
        tensors = [wire_input(array, at) for at, array in enumerate(arrays)]
        yield requests(("op", {"op": vector["op"], "attrs": vector["attrs"], "inputs": tensors}))
    for line in (HERE / "requests.jsonl").read_text().splitlines():
        yield requests(*json.loads(line))
    model_file = next(cases())[0].SerializeToString()
    yield requests(("model.load", {"data": model_file, "name": "m", "files": {"w": b"1234"}}))


def reply_seeds() -> Iterator[bytes]:
    header = {"dtype": "int16", "shape": [2, 3]}
    places: list[Map] = [{"data": bytes(12)}, {"resident": 7}, {"shm": 0, "offset": 32768}]
    results: list[Map] = [{"a": [None, True, -1, 2**63, 0.5, "text", b"bytes", {"b": {}}]}]
    results += [{"outputs": [header | place]} for place in places]
    results += [{"outputs": {"y": header | place, "z": header | place}} for place in places]
    answers: list[list[object]] = [[None, result] for result in results]
    answers += [[{"code": code, "message": "why"}, None] for code in ("cancelled", "new")]
    for answer, first in itertools.product(answers, range(6)):
        yield b"".join(msgpack.packb([1, number, *answer]) for number in (first, first + 1))


def npy_seeds() -> Iterator[bytes]:
    shapes = ((), (0,), (2, 3), (2, 1, 3, 2))
    for dtype, shape, order, major in itertools.product(
        ("<f4", ">f8", "<f2", ">i2", "<u8", "?"), shapes, ("C", "F"), (1, 2, 3)
    ):
        array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        file = io.BytesIO()
        np.lib.format.write_array(file, array if order == "C" else array.T, (major, 0))
        yield file.getvalue()


def main(target: str, folder: str) -> None:
    makers = {"onnx": onnx_seeds, "request": request_seeds, "reply": reply_seeds, "npy": npy_seeds}
    Path(folder).mkdir(parents=True)
    for number, seed in enumerate(dict.fromkeys(makers[target]())):
        if len(seed) <= LARGEST_SEED:
            Path(folder, str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
