"""What Ray Serve runs on each node: a client of its daemon, which knows models by content."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import ray

from .._connection import Map, socket_path
from .._errors import Error
from .backend import Lane, Local, Request, Tensors
from .ray_node import RESOURCE

_COUNTING_PERIOD = 1.0  # seconds


@dataclass(frozen=True)
class Content:
    digest: str
    stored: Any  # a reference into Ray's object store: the model's bytes, and its external data


@dataclass(frozen=True)
class Edition:
    """The digests that were being served at some time. A replica frees all other models."""

    number: int
    digests: frozenset[str]


def count_nodes(context: Any) -> tuple[int, Map]:
    """The scaling policy, which Serve's controller calls ten times a second."""
    state = dict(context.policy_state)
    if time.monotonic() >= state.get("stale", 0):
        nodes = int(ray.cluster_resources().get(RESOURCE, 0))
        state |= {"nodes": nodes, "stale": time.monotonic() + _COUNTING_PERIOD}
    return state["nodes"], state


class Replica:
    """Returns errors, because Ray would wrap and log any that were raised."""

    async def __init__(self) -> None:  # type: ignore[misc]
        """Lasts until the node has a daemon, and so keeps requests away."""
        self._daemon = Local(socket_path())
        self._loads: dict[str, asyncio.Future[tuple[Lane, Map]]] = {}
        self._edition = 0
        while True:
            try:
                return await self.check_health()
            except Error:
                await asyncio.sleep(0.5)

    async def check_health(self) -> None:
        await self._daemon.ask(lambda client: client.ping())

    async def describe(self, content: Content) -> Map | Error:
        try:
            return (await self._loaded(content))[1]
        except Error as error:
            return error

    async def infer(self, request: Request, content: Content, edition: Edition) -> Tensors | Error:
        if edition.number > self._edition:
            self._edition = edition.number
            self._loads = {key: load for key, load in self._loads.items() if key in edition.digests}
        try:
            lane, _ = await self._loaded(content)
            return await lane.infer(request)
        except Error as error:
            return error

    async def _loaded(self, content: Content) -> tuple[Lane, Map]:
        load = self._loads.get(content.digest)
        if load is None or (load.done() and load.exception()):
            load = self._loads[content.digest] = asyncio.ensure_future(self._load(content))
        return await asyncio.shield(load)

    async def _load(self, content: Content) -> tuple[Lane, Map]:
        """The model is private, so nothing on the node can replace it."""
        data, files = await content.stored
        client = await self._daemon.connect()
        model = await asyncio.to_thread(client.load, data, files=files)
        listing = await asyncio.to_thread(client.call, "model.list")
        description = next(each for each in listing["models"] if each["model"] == model.name)
        return Lane(client, model), description
