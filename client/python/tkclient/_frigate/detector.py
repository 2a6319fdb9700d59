"""An uploaded model, and the pictures that Frigate sends to it. Calls block, in any thread.

The daemon's op tkd.Detections turns the model's outputs into boxes, as it does for tkctl.
"""

import math
import time
from collections.abc import Sequence
from reprlib import repr as brief

import numpy as np

from .._client import Client
from .._connection import Map
from .._errors import Error
from .._model import Model, Port
from .._tensors import Array

# From the names in Frigate's messages to those in its configuration.
_MODEL_TYPES = {
    name.replace("-", ""): name
    for name in ("dfine", "rfdetr", "ssd", "yolo-generic", "yolonas", "yolox")
}
_DTYPES = {"float32": "float or float_denorm", "uint8": "int"}  # likewise
_USUAL_SIDE = 320  # for dimensions that the model leaves free
_MOST_ELEMENTS = 3 * 4096 * 4096
_PATIENCE = 300.0  # seconds, for a daemon that has frozen
_HIGHEST_SCORE = 1.01  # with room for a quantised model's rounding
_SIZES = "orig_target_sizes"  # D-FINE's second input


def _picture(header: Map, data: bytes) -> Array:
    dtype, shape = header.get("dtype"), header.get("shape")
    if not isinstance(dtype, str) or dtype not in _DTYPES:
        raise ValueError(f"dtype must be float32 or uint8, not {brief(dtype)}")
    if not isinstance(shape, list) or not all(type(side) is int and side > 0 for side in shape):
        raise ValueError(f"shape must be a list of sizes, not {brief(shape)}")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != size:
        raise ValueError(f"{dtype} {brief(shape)} takes {brief(size)} bytes, not {len(data)}")
    return np.frombuffer(data, dtype).reshape(shape)


def _layout(picture: Array) -> tuple[str, int, int]:
    """The order of the axes, the height and the width."""
    match picture.shape:
        case (1, 3, height, width):
            return "nchw", height, width
        case (1, height, width, 3):
            return "nhwc", height, width
    raise ValueError(f"input_tensor must be nchw or nhwc, but the shape is {list(picture.shape)}")


def _picture_port(model: Model) -> Port:
    match [port for port in model.inputs if port.name != _SIZES]:
        case [port] if len(port.shape or []) == 4 and str(port.dtype) in _DTYPES:
            return port
    taken = ", ".join(f"{port.dtype} {port.shape}" for port in model.inputs)
    raise ValueError(f"a detector takes one float32 or uint8 picture, not {taken!a:.200}")


def _blank_picture(port: Port) -> Array:
    declared, square = tuple(port.shape or ()), (_USUAL_SIDE, _USUAL_SIDE)
    usual = (1, *square, 3) if declared[-1:] == (3,) else (1, 3, *square)
    shape = [a if isinstance(a, int) else b for a, b in zip(declared, usual, strict=True)]
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError(f"its input, {shape}, is larger than a picture of 4096 x 4096")
    return np.zeros(shape, port.dtype)


def _blank_output(port: Port) -> Array | None:
    """None unless its shape is declared in full."""
    sides = [side for side in port.shape or () if isinstance(side, int)]
    known = sides and len(sides) == len(port.shape or ()) and math.prod(sides) <= _MOST_ELEMENTS
    return np.zeros(sides, port.dtype) if known else None


def _has_pixel_centres(output: Array, picture: Array) -> bool:
    """YOLOX has the shape of a transposed YOLOv8, but its centres are offsets within a cell."""
    return bool(output[0, :, 0].max() > _layout(picture)[2] / 2)


def _check_settings(port: Port, picture: Array) -> None:
    """Says what the model wants in the words of Frigate's configuration."""
    if picture.dtype != port.dtype:
        raise ValueError(f"input_dtype must be {_DTYPES[str(port.dtype)]}")
    sides = zip(port.shape or (), picture.shape, strict=True)
    if any(isinstance(wanted, int) and wanted != given for wanted, given in sides):
        order, height, width = _layout(_blank_picture(port))
        raise ValueError(f"it needs input_tensor: {order}, width: {width} and height: {height}")


class Detector:
    """Loads a model and makes it ready to run. Raises ValueError if it is no detector."""

    def __init__(self, model: bytes, socket: str) -> None:
        self._client = Client(socket, priority="high", timeout=_PATIENCE)
        try:
            self._model = self._client.load(model)
            self._port = _picture_port(self._model)
            blank = _blank_picture(self._port)
            # A refusal has to come soon to reach Frigate, and a first run may take long.
            outputs = [x for x in map(_blank_output, self._model.outputs) if x is not None]
            if len(outputs) == len(self._model.outputs):
                self._fitting_types(outputs, blank)
            outputs = self._infer(blank)
            self.model_types = self._fitting_types(outputs, blank)
            self._mistaken = None
            if {"yolox", "yolo-generic"} <= set(self.model_types):
                self._mistaken = (
                    "yolox" if _has_pixel_centres(outputs[0], blank) else "yolo-generic"
                )
                self.model_types.remove(self._mistaken)
            start = time.monotonic()
            self._decode(self.model_types[0], self._infer(blank), blank)
            self.seconds = time.monotonic() - start  # for a picture
            self.size = "{2} x {1}".format(*_layout(blank))  # of that
        except BaseException:
            self._client.close()
            raise

    def detect(self, header: Map, data: bytes) -> Array:
        name = header.get("model_type")
        if not isinstance(name, str) or _MODEL_TYPES.get(name) in (None, self._mistaken):
            raise ValueError(
                f"model_type must be {' or '.join(self.model_types)}, not {brief(name)}"
            )
        picture = _picture(header, data)
        _layout(picture)
        _check_settings(self._port, picture)
        return self._decode(_MODEL_TYPES[name], self._infer(picture), picture)

    def _infer(self, picture: Array) -> list[Array]:
        inputs = {self._port.name: picture}
        for port in self._model.inputs:
            if port.name == _SIZES:
                inputs[_SIZES] = np.array([_layout(picture)[1:]], port.dtype)
        outputs = self._client.infer(self._model, inputs)
        return [outputs[port.name] for port in self._model.outputs]

    def _decode(self, model_type: str, outputs: Sequence[Array], picture: Array) -> Array:
        _, height, width = _layout(picture)
        attributes = {"model_type": model_type, "height": height, "width": width}
        table = np.asarray(self._client.op("tkd.Detections", outputs, attributes)[0])
        if table[0, 1] > _HIGHEST_SCORE:
            cause = "the outputs may hold key points or logits"
            raise Error(
                "invalid_argument", f"a score of {table[0, 1]:.2f} is no detector's: {cause}"
            )
        return table

    def _fitting_types(self, outputs: Sequence[Array], picture: Array) -> list[str]:
        """Frigate names the type only with a picture, after it has been told yes or no."""
        _layout(picture)
        fitting = []
        for model_type in _MODEL_TYPES.values():
            try:
                self._decode(model_type, outputs, picture)
                fitting.append(model_type)
            except Error as error:
                if error.code != "invalid_argument":
                    raise
        if not fitting:
            shapes = ", ".join(str(list(output.shape)) for output in outputs)
            raise ValueError(f"no model_type has outputs of {shapes:.200}")
        return fitting
