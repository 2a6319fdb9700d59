"""The protocol's requests and responses, as tkd's.

KServe's own conversions pass each element of a binary tensor through a Python list, and know
neither BF16 nor Triton's priorities.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet
from kserve.constants.constants import GRPC_CONTENT_DATATYPE_MAPPINGS
from kserve.protocol.grpc.grpc_predict_v2_pb2 import ModelInferRequest, ModelInferResponse

from .._client import Priority
from .._connection import Map
from .._dtypes import WIRE_NAMES, numpy_dtype
from .._errors import Error
from .._tensors import Array
from .backend import Request, Tensors

JSON_LENGTH = "inference-header-content-length"

_DATATYPES = {f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)} | {"bfloat16": "BF16"}
_DATATYPES |= {f"{u}int{b}": f"{u}int{b}".upper() for u in ("", "u") for b in (8, 16, 32, 64)}
_DATATYPES |= {"bool": "BOOL"}
_DTYPES = {datatype: dtype for dtype, datatype in _DATATYPES.items()}
_LEVELS: tuple[Priority | None, ...] = (None, "high", "normal", "low")  # as Triton numbers them
_UINT64_PARAM = 5  # the field of a parameter that Triton has and KServe lacks
_MOST_JSON = 8 << 20  # parsing it holds up every other request
_MOST_NUMBERS = 1 << 20  # likewise, in a gRPC request's typed contents or a response's JSON
_LONGEST = 10**12  # microseconds


def describe(port: Map) -> Map:
    """The protocol cannot say that a rank is unknown, so that shows as one free dimension."""
    shape = [None] if port["shape"] is None else port["shape"]
    dtype = port.get("dtype") or ""
    return {
        "name": port["name"],
        "datatype": _DATATYPES.get(dtype, dtype.upper()),
        "shape": [size if isinstance(size, int) else -1 for size in shape],
    }


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Error("invalid_argument", f"{what}: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        code, cause = (error.code, error.message) if isinstance(error, Error) else (None, error)
        raise Error(code or "invalid_argument", f"{what}: {cause}") from None


def _natural(what: str, value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{what} must be an integer of 0 or more, not {value!r:.40}")
    return value


def _text(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} must be a string")
    value.encode()  # JSON lets half a surrogate pair through
    return value


def _from_numbers(numbers: list[Any], dtype: np.dtype[Any]) -> Array:
    given = np.array(numbers, object).ravel()
    exact = "float" not in dtype.name
    if not set(map(type, given)) <= ({bool, int} if exact else {int, float}):
        raise ValueError(f"the data must be {'integers' if exact else 'numbers'}")
    array = given.astype(dtype) if exact else given.astype(np.float64).astype(dtype)
    if exact and (array != given).any():
        raise ValueError(f"the data does not fit {dtype}")
    return array


def _check_numbers(count: int, form: str) -> None:
    if count > _MOST_NUMBERS:
        raise Error("too_large", f"over {_MOST_NUMBERS} elements as {form}: use binary tensors")


def _tensor(datatype: str, shape: Iterable[int], data: bytes | memoryview | list[Any]) -> Array:
    if datatype not in _DTYPES:
        raise Error("unsupported", f"tkd has no datatype {datatype!r:.40}")
    dtype = numpy_dtype(_DTYPES[datatype])
    flat = _from_numbers(data, dtype) if isinstance(data, list) else np.frombuffer(data, dtype)
    return flat.reshape([_natural("a dimension", size) for size in shape])


def _request(
    model: str, inputs: list[tuple[str, Array]], outputs: list[str], options: Map
) -> Request:
    if len(dict(inputs)) < len(inputs):
        raise ValueError("an input is given twice")
    priority = options.get("priority", 0)
    if priority not in _LEVELS[1:]:
        priority = _LEVELS[min(_natural("priority", priority), len(_LEVELS) - 1)]
    timeout = min(_natural("timeout", options.get("timeout", 0)), _LONGEST) / 1e6
    return Request(model, dict(inputs), outputs, priority, timeout or None)


def _check_output(parameters: Iterable[str]) -> None:
    for extension in {"classification", "shared_memory_region"}.intersection(parameters):
        raise Error("unsupported", f"the parameter {extension} is not supported")


def _header(name: str, array: Array) -> Map:
    dtype = WIRE_NAMES[array.dtype.name]
    if dtype not in _DATATYPES:
        raise Error("unsupported", f'output "{name}": the protocol has no datatype for {dtype}')
    return {"name": name, "datatype": _DATATYPES[dtype], "shape": array.shape}


class RestCall:
    """A request's body, and the form that it asks of the response."""

    def __init__(self, model: str, body: bytes, json_length: str | None) -> None:
        with _reading("the request"):
            length = _natural(JSON_LENGTH, int(json_length or len(body)))
            if length > len(body):
                raise ValueError(f"{JSON_LENGTH} is past the end of the body")
            if length > _MOST_JSON:
                raise Error("too_large", f"over {_MOST_JSON} bytes of JSON: use binary tensors")
            message = json.loads(body[:length])
            self._unread = memoryview(body)[length:]
            inputs = [self._input(tensor) for tensor in message["inputs"]]
            if self._unread:
                raise ValueError(f"{len(self._unread)} bytes belong to no input")
            options = message.get("parameters") or {}
            self._id = _text("id", message.get("id") or "")
            self._all_binary = options.get("binary_data_output", False)
            self._binary = dict(map(self._output, message.get("outputs") or []))
            self.request = _request(model, inputs, list(self._binary), options)

    def _input(self, tensor: Map) -> tuple[str, Array]:
        name = _text("a name", tensor["name"])
        with _reading(f'input "{name}"'):
            size = (tensor.get("parameters") or {}).get("binary_data_size")
            if size is None:
                return name, _tensor(tensor["datatype"], tensor["shape"], [tensor["data"]])
            if _natural("binary_data_size", size) > len(self._unread):
                raise ValueError("binary_data_size is past the end of the body")
            data, self._unread = self._unread[:size], self._unread[size:]
            return name, _tensor(tensor["datatype"], tensor["shape"], data)

    def _output(self, output: Map) -> tuple[str, bool]:
        parameters = output.get("parameters") or {}
        _check_output(parameters)
        return _text("a name", output["name"]), parameters.get("binary_data", self._all_binary)

    def respond(self, outputs: Tensors) -> tuple[bytes, int | None]:
        """The body, and the length of its JSON if binary tensors follow."""
        tensors, binary, numbers = [], [], 0
        for name in self._binary or outputs:
            array = outputs[name]
            if self._binary.get(name, self._all_binary):
                binary.append(array.tobytes())
                content: Map = {"parameters": {"binary_data_size": array.nbytes}}
            else:
                _check_numbers(numbers := numbers + array.size, "JSON")
                content = {"data": array.ravel().tolist()}
            tensors.append(_header(name, array) | content)
        message = {"model_name": self.request.model, "id": self._id, "outputs": tensors}
        text = json.dumps(message, separators=(",", ":")).encode()
        return b"".join([text, *binary]), len(text) if binary else None


def _parameter(parameter: Any) -> Any:
    if kind := parameter.WhichOneof("parameter_choice"):
        return getattr(parameter, kind)
    unknown = {field.field_number: field.data for field in UnknownFieldSet(parameter)}
    return unknown.get(_UINT64_PARAM)


def _grpc_input(tensor: Any, data: bytes | list[Any] | None) -> tuple[str, Array]:
    with _reading(f'input "{tensor.name}"'):
        if data is None:
            field = GRPC_CONTENT_DATATYPE_MAPPINGS.get(tensor.datatype)
            data = list(getattr(tensor.contents, field)) if field else []
        return tensor.name, _tensor(tensor.datatype, tensor.shape, data)


def from_grpc(message: ModelInferRequest) -> Request:
    with _reading("the request"):
        raw = message.raw_input_contents or [None] * len(message.inputs)
        if len(raw) != len(message.inputs):
            raise ValueError(f"{len(raw)} raw contents for {len(message.inputs)} inputs")
        typed = (values for tensor in message.inputs for _, values in tensor.contents.ListFields())
        _check_numbers(sum(map(len, typed)), "typed contents")
        inputs = list(map(_grpc_input, message.inputs, raw))
        for output in message.outputs:
            _check_output(output.parameters)
        outputs = list(dict.fromkeys(output.name for output in message.outputs))
        options = {key: _parameter(value) for key, value in message.parameters.items()}
        return _request(message.model_name, inputs, outputs, options)


def to_grpc(message: ModelInferRequest, outputs: Tensors) -> ModelInferResponse:
    names = list(dict.fromkeys(output.name for output in message.outputs) or outputs)
    return ModelInferResponse(
        model_name=message.model_name,
        id=message.id,
        outputs=[_header(name, outputs[name]) for name in names],
        raw_output_contents=[outputs[name].tobytes() for name in names],
    )
