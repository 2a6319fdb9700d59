"""A stand-in for onnxruntime.InferenceSession."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ._client import Client, Priority
from ._dtypes import WIRE_NAMES
from ._errors import Error
from ._model import ModelMetadata, PathOrBytes, Port
from ._options import check_run_options, check_session_options
from ._tensors import Array
from .provider import NAME as PROVIDER

_GLANCE = 0.01  # seconds between looks at RunOptions.terminate
_ONNX_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes it."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(port: Port) -> NodeArg:
    dtype = "undefined" if port.dtype is None else WIRE_NAMES[port.dtype.name]
    return NodeArg(port.name, f"tensor({_ONNX_TYPES.get(dtype, dtype)})", list(port.shape or []))


class InferenceSession:
    """A private model on a connection of its own; both end when the session is collected.

    Those of ONNX Runtime's options that would change a result are refused.
    """

    def __init__(
        self,
        path_or_bytes: PathOrBytes,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        socket: str | os.PathLike[str] | None = None,
        priority: Priority | None = None,
        timeout: float | None = None,
        **kwargs: Any,
    ) -> None:
        check_session_options(path_or_bytes, sess_options)
        self._options = sess_options
        self._client = Client(socket, priority=priority, timeout=timeout)
        self._model = self._client.load(path_or_bytes)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[Array]:
        """Returns the named outputs, or without names all of them, in order."""
        names = output_names or [port.name for port in self._model.outputs]
        wanted = list(dict.fromkeys(names))
        if run_options is None:
            outputs = self._client.infer(self._model, input_feed, wanted)
        else:
            outputs = self._run_with(run_options, input_feed, wanted)
        return [outputs[name] for name in names]

    def _run_with(self, options: Any, feeds: Mapping[str, ArrayLike], wanted: list[str]) -> Any:
        check_run_options(options)
        pending = None
        try:
            while not getattr(options, "terminate", False):
                pending = pending or self._client.submit_infer(self._model, feeds, wanted)
                if pending.wait(_GLANCE):
                    return pending.result()
            raise Error("cancelled", "RunOptions.terminate is set")
        finally:
            if pending and not pending.done():
                pending.cancel()

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None are: tkd treats every initializer as a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Has no effect: the daemon chooses the device."""

    def enable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    def disable_fallback(self) -> None:
        """Has no effect: there is one provider."""
