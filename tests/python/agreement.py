"""Says in one line how a tensor differs from the expected one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def difference(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float = 1e-3, atol: float = 1e-7
) -> str | None:
    """None if they agree. Floats have a tolerance, by default ONNX's; the rest must be equal."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.type.__module__ == "ml_dtypes":  # so coarse that the bits must agree
        wrong = actual.view(f"u{actual.itemsize}") != expected.view(f"u{actual.itemsize}")
    elif expected.dtype.kind == "f":
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(actual, expected, rtol, atol, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{np.count_nonzero(wrong)} of {expected.size} values differ; "
        f"{list(first)} is {actual[first]!s}, not {expected[first]!s}"
    )
