"""The whole protocol, as methods."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ._channel import Channel, Input
from ._connection import Connection, Map, Pending, T, UnsentError, socket_path
from ._errors import Error
from ._model import Model, PathOrBytes, Source
from ._tensors import Resident, as_array, attribute

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Priority = Literal["high", "normal", "low"]
Value = ArrayLike | Resident | None
Output = Any  # an Array, or a Resident where `keep` asked for one

_GRACE = 1.0  # seconds that the daemon gets to report a timeout itself


class RunOptions(TypedDict, total=False):
    keep: bool | Sequence[int] | Sequence[str]
    """Outputs to leave on the GPU: all, or by position (`op`) or name (`infer`)."""
    priority: Priority
    timeout: float | None
    profile: bool
    """Time each dispatch, for `Pending.report`."""


class OpOptions(RunOptions, total=False):
    opset: int
    num_outputs: int


def _checked_priority(priority: Priority | None) -> str | None:
    chosen = priority or os.environ.get("TKD_PRIORITY", "").lower() or None
    if chosen not in (None, "high", "normal", "low"):
        origin = "priority" if priority else "TKD_PRIORITY"
        raise Error("invalid_argument", f"{origin} must be high, normal or low, not {chosen!r}")
    return chosen


def _as_input(label: str, value: Value, dtype: np.dtype[Any] | None = None) -> Input:
    return value if value is None or isinstance(value, Resident) else as_array(label, value, dtype)


class Client:
    """A connection to tkd, which threads may share and a forked child may go on using.

    If the daemon goes away, the requests in flight fail and are not sent again. The next one
    connects afresh, waiting up to `reconnect_for` seconds, and loads its private model again.
    `timeout`, in seconds, and `priority` are the defaults of every request.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        timeout: float | None = None,
        priority: Priority | None = None,
        reconnect_for: float = 10.0,
    ) -> None:
        self.socket = os.path.abspath(socket or socket_path())
        self._timeout = timeout or None
        self._priority = _checked_priority(priority)
        self._reconnect_for = reconnect_for
        self._connecting = threading.Lock()
        self._closed = False
        self._connect(deadline=0)
        _clients.add(self)

    def close(self) -> None:
        """Stops this client's work, and frees its private models and resident tensors."""
        with self._connecting:
            self._closed = True
            self._hang_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, arguments: Mapping[str, Any] | None = None) -> Map:
        """Any method of the protocol, with arguments and result as they are on the wire."""
        return self._send(lambda channel: channel.connection.call(method, dict(arguments or {})))

    def ping(self) -> None:
        self.call("ping")

    def info(self) -> Map:
        return self.call("info")

    def stats(self) -> Map:
        return self.call("stats")

    def reload(self) -> Map:
        """Has the daemon read its folder of models again."""
        return self.call("reload")

    def models(self) -> dict[str, Model]:
        """The named models and this client's private ones, by name."""
        return {model["model"]: Model(model) for model in self.call("model.list")["models"]}

    def load(
        self,
        model: PathOrBytes,
        name: str | None = None,
        *,
        files: Mapping[str, bytes] | None = None,
    ) -> Model:
        """Loads an ONNX file. Without `name` it is private to this client.

        External data is read from beside a path; with bytes, give it as `files`, by location.
        """
        source = Source(model, files)
        arguments = source.read() | {"name": name}
        channel, result = self._send(lambda on: (on, source.load(on.connection, arguments)))
        loaded = Model(result)
        if name is None:
            loaded._source = source
            channel.private_names[loaded] = loaded.name
        return loaded

    def unload(self, model: Model | str) -> None:
        channel = self._open()
        name: str | None = model if isinstance(model, str) else model.name
        if isinstance(model, Model) and model._source:
            model._source = None
            name = channel.private_names.pop(model, None)
        if name is not None:
            channel.connection.call("model.unload", {"model": name})
            channel.forget(name)

    def op(
        self,
        op: str,
        inputs: Sequence[Value],
        attrs: Mapping[str, Any] | None = None,
        **options: Unpack[OpOptions],
    ) -> list[Output]:
        """Runs one op. None stands for an optional input that is left out."""
        return self.submit_op(op, inputs, attrs, **options).result(self._patience(options))

    def infer(
        self,
        model: Model | str,
        inputs: Mapping[str, Value],
        outputs: Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> dict[str, Output]:
        """Runs a model, for the named outputs or all of them."""
        return self.submit_infer(model, inputs, outputs, **options).result(self._patience(options))

    def submit_op(
        self,
        op: str,
        inputs: Sequence[Value],
        attrs: Mapping[str, Any] | None = None,
        **options: Unpack[OpOptions],
    ) -> Pending[list[Output]]:
        """Like `op`, but returns once it is sent. Inputs, unless shared, may then be changed."""
        arguments = self._run_arguments(options) | {
            "op": op,
            "inputs": [_as_input(f"input {index}", value) for index, value in enumerate(inputs)],
            "attrs": {name: attribute(name, value) for name, value in (attrs or {}).items()},
        }
        return self._send(lambda channel: channel.run("op", op, arguments))

    def submit_infer(
        self,
        model: Model | str,
        inputs: Mapping[str, Value],
        outputs: Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Pending[dict[str, Output]]:
        """Like `infer`, but returns once it is sent. Inputs, unless shared, may then be changed."""
        dtypes = {} if isinstance(model, str) else {port.name: port.dtype for port in model.inputs}
        tensors = {
            name: _as_input(f'input "{name}"', value, dtypes.get(name))
            for name, value in inputs.items()
        }

        def run(channel: Channel) -> Pending[dict[str, Output]]:
            name = channel.name_of(model)
            arguments = {"model": name, "inputs": tensors, "outputs": outputs}
            return channel.run("infer", name, self._run_arguments(options) | arguments)

        return self._send(run)

    def _run_arguments(self, options: RunOptions) -> Map:
        arguments: Map = {"priority": self._priority, **options}
        timeout = arguments.pop("timeout", self._timeout)
        arguments["timeout_ms"] = math.ceil(timeout * 1000) if timeout else None
        arguments["keep"] = arguments.get("keep") or None
        return arguments

    def _patience(self, options: RunOptions) -> float | None:
        timeout = options.get("timeout", self._timeout)
        return timeout + _GRACE if timeout else None

    def _connect(self, deadline: float) -> None:
        connection = Connection(self.socket, self._timeout, deadline)
        self._channel = Channel(connection)
        self._hang_up = weakref.finalize(self, connection.close)

    def _send(self, request: Callable[[Channel], T]) -> T:
        """A daemon that is stopping may turn a request away, which then goes to the next one."""
        try:
            return request(self._open())
        except UnsentError:
            return request(self._open())

    def _open(self) -> Channel:
        deadline = time.monotonic() + self._reconnect_for
        with self._connecting:
            if self._closed:
                raise Error("unavailable", "the client is closed")
            if not self._channel.connection.is_open():
                self._hang_up.detach()
                self._connect(deadline)
            return self._channel


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _after_fork() -> None:
    for client in _clients:
        client._connecting = threading.Lock()  # its holder, if any, is not in this process


os.register_at_fork(after_in_child=_after_fork)
