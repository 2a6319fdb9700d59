"""Sends `op` and `infer` over one connection, choosing for each tensor how it travels."""

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ._connection import Connection, Map, Pending, unwrap
from ._dtypes import is_packed, pack
from ._errors import Error
from ._model import Model
from ._shared import Pool, Segment
from ._tensors import Array, Resident, from_buffer, header, inline

Input = Array | Resident | None

_LARGE = 64 << 10  # below this, the socket is as quick as shared memory
_ALIGNMENT = 64
# After these errors the request's batch may still be running, and writing to its room.
_ABANDONED = {"cancelled", "deadline_exceeded", "unavailable"}


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _footprint(tensors: Iterable[Any]) -> int:
    return sum(_aligned(tensor.nbytes) for tensor in tensors if isinstance(tensor, np.ndarray))


def _values(tensors: list[Any] | Map) -> Iterable[Any]:
    return tensors.values() if isinstance(tensors, dict) else tensors


def _each(convert: Callable[[Any], Any], tensors: list[Any] | Map) -> Any:
    """`op` has arrays of tensors, and `infer` maps."""
    if isinstance(tensors, dict):
        return {name: convert(tensor) for name, tensor in tensors.items()}
    return [convert(tensor) for tensor in tensors]


class _Transfer:
    """One request's tensors. In its segment, if it has one, the inputs precede the room."""

    def __init__(self, connection: Connection, segment: Segment | None) -> None:
        self.connection, self.segment = connection, segment
        self.used = 0
        self.donated: list[Map] = []

    def encode(self, tensor: Input | Map) -> Map | None:
        if tensor is None or isinstance(tensor, dict):
            return tensor
        if isinstance(tensor, Resident):
            return self._encode_resident(tensor)
        if not self.segment or not tensor.size:
            return inline(tensor)
        offset, self.used = self.used, self.used + _aligned(tensor.nbytes)
        data = pack(tensor) if is_packed(tensor.dtype) else tensor
        np.ndarray(data.shape, data.dtype, self.segment.memory, offset)[...] = data
        return header(tensor) | {"shm": self.segment.id, "offset": offset}

    def _encode_resident(self, tensor: Resident) -> Map:
        if tensor._donated and any(tensor._reference is given for given in self.donated):
            return tensor._reference
        reference = tensor._on(self.connection)
        if not tensor._donated:
            return reference
        tensor._collect.detach()
        self.donated.append(reference)
        return reference | {"donate": True}

    def room(self) -> Map | None:
        if not self.segment or self.used == len(self.segment.memory):
            return None
        size = len(self.segment.memory) - self.used
        return {"shm": self.segment.id, "offset": self.used, "size": size}

    def decode(self, tensor: Map) -> Array | Resident:
        if "resident" in tensor:
            return Resident(self.connection, tensor)
        if self.segment and "shm" in tensor:
            return from_buffer(tensor, self.segment.memory, tensor["offset"])
        return from_buffer(tensor, tensor["data"])


class Channel:
    """A connection, and all that ends with it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.private_names: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()
        self._loading = threading.Lock()
        self._pool = Pool(connection)
        self._output_bytes: dict[str, int] = {}  # of each op's or model's latest request

    def name_of(self, model: Model | str) -> str:
        """Loads a private model that this connection lacks, as after a restart or a fork."""
        if isinstance(model, str):
            return model
        if model._source is None:
            return model.name
        if model not in self.private_names:
            with self._loading:
                if model not in self.private_names:
                    loaded = model._source.load_again(self.connection)
                    self.private_names[model] = loaded["model"]
        return self.private_names[model]

    def forget(self, name: str) -> None:
        self._output_bytes.pop(name, None)

    def run(self, method: str, subject: str, arguments: Map) -> Pending[Any]:
        """`subject`, the op or model, predicts how much room the outputs need."""
        inputs = _each(self._pool.in_place, arguments["inputs"])
        input_bytes = _footprint(_values(inputs))
        output_bytes = self._output_bytes.get(subject, _footprint(_values(arguments["inputs"])))
        large = max(input_bytes, output_bytes) >= _LARGE
        segment = self._pool.borrow(input_bytes + output_bytes) if large else None
        transfer = _Transfer(self.connection, segment)

        def decode(reply: Map | Error) -> Any:
            try:
                outputs = _each(transfer.decode, unwrap(reply)["outputs"])
                transfer.donated.clear()
                self._output_bytes[subject] = _footprint(_values(outputs))
                return outputs
            finally:
                self._finish(transfer, not (isinstance(reply, Error) and reply.code in _ABANDONED))

        try:
            encoded = {"inputs": _each(transfer.encode, inputs), "room": transfer.room()}
            return self.connection.request(method, arguments | encoded, decode)
        except BaseException:
            self._finish(transfer, reusable=False)
            raise

    def _finish(self, transfer: _Transfer, reusable: bool) -> None:
        while transfer.donated:  # the daemon still has them if it refused the request outright
            self.connection.send_later("tensor.free", transfer.donated.pop())
        segment, transfer.segment = transfer.segment, None
        if segment and reusable:
            self._pool.give_back(segment)
        elif segment:
            self._pool.retire(segment)
