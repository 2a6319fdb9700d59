"""Tensors as callers give them, and as the wire carries them."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._connection import Connection, Map
from ._dtypes import WIRE_NAMES, numpy_dtype, pack, unpack
from ._errors import Error

Array = NDArray[Any]


class Resident:
    """An output that stayed on the GPU, for use as an input on the same client.

    It is freed by `free()`, by garbage collection, or with its connection.
    """

    def __init__(self, connection: Connection, tensor: Map) -> None:
        self.dtype: np.dtype[Any] = numpy_dtype(tensor["dtype"])
        self.shape: tuple[int, ...] = tuple(tensor["shape"])
        self._connection = connection
        self._reference = {"resident": tensor["resident"]}
        self._donated = False
        self._collect = weakref.finalize(
            self, connection.send_later, "tensor.free", self._reference
        )

    def __repr__(self) -> str:
        return f"Resident({self.dtype}, {self.shape})"

    def numpy(self) -> Array:
        """Fetches the values."""
        arguments = {"op": "Identity", "inputs": [self._on(self._connection)]}
        (output,) = self._connection.call("op", arguments)["outputs"]
        return from_buffer(output, output["data"])

    def donate(self) -> "Resident":
        """Gives it up to the next request that has it as an input, which may update it in place."""
        self._donated = True
        return self

    def free(self) -> None:
        if self._collect.detach() and self._connection.is_open():
            self._connection.call("tensor.free", self._reference)

    def _on(self, connection: Connection) -> Map:
        if not self._collect.alive:
            raise Error("not_found", f"{self} has been freed or donated")
        if not self._connection.is_open():
            raise Error("not_found", f"{self} was lost with its connection to tkd")
        if connection is not self._connection:
            raise Error("not_found", f"{self} belongs to another client")
        return self._reference


def _from_python(value: ArrayLike, dtype: np.dtype[Any] | None) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, got {array.dtype.name}")
    if dtype is None:
        return array.astype(np.float32) if array.dtype.kind == "f" else array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if "float" not in dtype.name and (changed := converted != array).any():
        raise ValueError(f"{array[changed][0]} does not fit {dtype}")
    return converted


def as_array(label: str, value: ArrayLike, dtype: np.dtype[Any] | None = None) -> Array:
    """An array keeps its dtype. Lists and numbers take `dtype`, or else float32 or int64."""
    try:
        untyped = isinstance(value, list | tuple | int | float) and not hasattr(value, "dtype")
        array = _from_python(value, dtype) if untyped else np.asarray(value)
    except (ValueError, TypeError) as error:
        raise Error("invalid_argument", f"{label}: {error}") from None
    if array.dtype.name not in WIRE_NAMES:
        raise Error("unsupported", f"{label}: tkd has no dtype {array.dtype.name}")
    return array.astype(array.dtype.newbyteorder("<")) if array.dtype.str[0] == ">" else array


def header(array: Array) -> Map:
    return {"dtype": WIRE_NAMES[array.dtype.name], "shape": array.shape}


def inline(array: Array) -> Map:
    return header(array) | {"data": pack(array).data}


def from_buffer(tensor: Map, buffer: Any, offset: int = 0) -> Array:
    return unpack(tensor["dtype"], tensor["shape"], buffer, offset)


def attribute(name: str, value: Any) -> Any:
    """Arrays become tensors, and NumPy's scalars Python's."""
    if isinstance(value, np.ndarray):
        return inline(as_array(f'attribute "{name}"', value))
    if isinstance(value, list | tuple):
        return [attribute(name, item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
