"""What the gateway asks of whatever runs its models, and the daemon on this machine as one such."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from .._client import Client, Priority
from .._connection import Map, Pending, T
from .._errors import Error
from .._model import Model
from .._tensors import Array

Tensors = dict[str, Array]

_PATIENCE = 5.0  # seconds, for calls that the daemon answers without the GPU


@dataclass(frozen=True)
class Request:
    model: str
    inputs: Tensors
    outputs: list[str]
    priority: Priority | None = None
    timeout: float | None = None


class Backend(Protocol):
    async def models(self) -> dict[str, Map]:
        """Descriptions as the daemon gives them. Raises "unavailable" if nothing can be run."""

    async def infer(self, request: Request) -> Tensors:
        """Cancelling the call cancels the work."""


def no_such_model(name: str) -> Error:
    return Error("not_found", f'there is no model "{name}"')


async def _settled(future: Future[T]) -> T:
    """Unlike a bare wrap_future, leaves `future` alone if the wait is cancelled."""
    wrapped = asyncio.wrap_future(future)
    wrapped.add_done_callback(asyncio.Future.exception)  # nobody may be left to look at it
    return await asyncio.shield(wrapped)


class Lane:
    """One model's connection, so that its backlog or its compiling holds up no other model.

    Sending can block, so a thread does it. The connection closes with the last reference.
    """

    def __init__(self, client: Client, model: Model | str) -> None:
        self._client, self._model = client, model
        self._sender = ThreadPoolExecutor(1)
        # The executor's own queue would keep a cancelled request's tensors while the daemon stalls.
        self._turn = asyncio.Lock()

    async def infer(self, request: Request) -> Tensors:
        await self._turn.acquire()
        sending = self._sender.submit(self._submit, request)
        asyncio.wrap_future(sending).add_done_callback(self._end_turn)
        try:
            pending = await _settled(sending)
            return await _settled(pending._future)
        except asyncio.CancelledError:
            self._sender.submit(lambda: sending.result().cancel())
            raise

    def _end_turn(self, sent: asyncio.Future[Pending[Tensors]]) -> None:
        sent.exception()  # which infer() reports
        self._turn.release()

    def _submit(self, request: Request) -> Pending[Tensors]:
        return self._client.submit_infer(
            self._model,
            request.inputs,
            request.outputs,
            priority=request.priority or "normal",
            timeout=request.timeout,
        )


class Local:
    """The named models of one daemon, which may start later, and may restart."""

    def __init__(self, socket: str) -> None:
        self._socket = socket
        self._lanes: dict[str, Lane] = {}

    async def ask(self, question: Callable[[Client], T]) -> T:
        def call() -> T:
            with Client(self._socket, timeout=_PATIENCE, reconnect_for=0) as client:
                return question(client)

        return await asyncio.to_thread(call)

    async def connect(self) -> Client:
        return await asyncio.to_thread(Client, self._socket, reconnect_for=0)

    async def models(self) -> dict[str, Map]:
        listing = await self.ask(lambda client: client.call("model.list"))
        models = {model["model"]: model for model in listing["models"]}
        self._lanes = {name: lane for name, lane in self._lanes.items() if name in models}
        return models

    async def infer(self, request: Request) -> Tensors:
        name = request.model
        if name not in self._lanes:
            if name not in await self.models():
                raise no_such_model(name)
            lane = Lane(await self.connect(), name)
            self._lanes.setdefault(name, lane)
        return await self._lanes[name].infer(request)
