"""The protocol's dtypes as NumPy's. Those that NumPy lacks come from ml_dtypes, if it is there."""

import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

_NUMPY = ["bool", "float16", "float32", "float64"]
_NUMPY += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_ML_DTYPES = {name: name for name in ("bfloat16", "int4", "uint4", "int2", "uint2")}
_ML_DTYPES |= {f"float8{x}": f"float8_{x}" for x in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
_ML_DTYPES |= {"float8e8m0": "float8_e8m0fnu", "float4e2m1": "float4_e2m1fn"}
# The protocol packs these, where NumPy gives each element a byte.
_PACKED_BITS = {"float4e2m1": 4, "int4": 4, "uint4": 4, "int2": 2, "uint2": 2}

WIRE_NAMES = {name: name for name in _NUMPY} | {ml: wire for wire, ml in _ML_DTYPES.items()}


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES:
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(
            getattr(importlib.import_module("ml_dtypes"), _ML_DTYPES[name])
        )
    except (ImportError, AttributeError):
        raise Error("unsupported", f"{name} needs the package ml_dtypes, 0.5 or later") from None
    return dtype


def is_packed(dtype: np.dtype[Any]) -> bool:
    return WIRE_NAMES.get(dtype.name) in _PACKED_BITS


def pack(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The bytes that the protocol carries."""
    data = array.ravel().view(np.uint8)
    if bits := _PACKED_BITS.get(WIRE_NAMES[array.dtype.name]):
        each = np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little")
        return np.packbits(each, bitorder="little")
    return data


def unpack(name: str, shape: list[int], buffer: Any, offset: int) -> NDArray[Any]:
    """A copy, so that the caller owns it and may write to it."""
    dtype, count = numpy_dtype(name), math.prod(shape)
    if bits := _PACKED_BITS.get(name):
        data = np.frombuffer(buffer, np.uint8, (count * bits + 7) // 8, offset)
        each = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
        return np.packbits(each, axis=1, bitorder="little").view(dtype).reshape(shape)
    dtype = dtype if name in _ML_DTYPES else dtype.newbyteorder("<")
    return np.frombuffer(buffer, dtype, count, offset).reshape(shape).copy()
