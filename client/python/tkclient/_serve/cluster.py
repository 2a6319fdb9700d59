"""The models of a folder, run by Ray Serve on every node that has a daemon."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgpack
import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from .._connection import Map
from .._errors import Error
from .._model import _data_path
from .backend import Request, Tensors, no_such_model
from .ray_node import RESOURCE, route_towards
from .replica import Content, Edition, Replica, count_nodes

_log = logging.getLogger(__name__)

_APPLICATION = "tkd"
_PERIOD = 1.0  # seconds between looks at the replicas and at the folder
_PAUSES = (0, 0.05, 0.2, 0.5, 1)  # seconds before each further try of a request
_TRANSIENT = ("unavailable", "overloaded")

Stamp = dict[Path, tuple[int, ...] | None]


def _stamp(paths: Iterable[Path]) -> Stamp:
    stamp: Stamp = dict.fromkeys(paths)
    for path in stamp:
        with suppress(OSError):
            status = path.stat()
            stamp[path] = status.st_ino, status.st_size, status.st_ctime_ns
    return stamp


def _store(path: Path, locations: dict[str, Path]) -> Content:
    model = path.read_bytes(), {key: file.read_bytes() for key, file in locations.items()}
    digest = hashlib.sha256(msgpack.packb(model, unicode_errors="surrogateescape")).hexdigest()
    return Content(digest, ray.put(model))


@dataclass(frozen=True)
class _Served:
    content: Content
    description: Map


class Cluster:
    def __init__(self, handle: Any, folder: Path) -> None:
        self._handle, self._folder = handle, folder
        self._served: dict[str, _Served] = {}
        self._stamps: dict[str, Stamp] = {}  # of the files last tried, whether they loaded or not
        self._edition = Edition(0, frozenset())
        self._scanned = False
        self._deserted = asyncio.Event()
        self._deserted.set()

    async def models(self) -> dict[str, Map]:
        self._check_ready()
        return {name: served.description for name, served in self._served.items()}

    async def infer(self, request: Request) -> Tensors:
        """Inference has no side effects, so what one node fails to answer goes to another."""
        start = time.monotonic()
        for pause in _PAUSES:
            try:
                return await self._try(request, time.monotonic() - start)
            except Error as error:
                if error.code not in _TRANSIENT or self._deserted.is_set():
                    raise
            await asyncio.sleep(pause)
        return await self._try(request, time.monotonic() - start)

    async def watch_during(self, serving: Awaitable[None]) -> None:
        looks = self._count_replicas, self._scan
        watchers = [asyncio.ensure_future(self._repeat(look)) for look in looks]
        try:
            await serving
        finally:
            for watcher in watchers:
                watcher.cancel()

    def _check_ready(self) -> None:
        if self._deserted.is_set():
            raise Error("unavailable", "no node of the cluster has a daemon")
        if not self._scanned:
            raise Error("unavailable", "the models are being loaded")

    async def _try(self, request: Request, spent: float) -> Tensors:
        self._check_ready()
        if not (served := self._served.get(request.model)):
            raise no_such_model(request.model)
        if request.timeout:
            request = replace(request, timeout=max(request.timeout - spent, 1e-3))
        outputs: Tensors = await self._call("infer", request, served.content, self._edition)
        return outputs

    async def _call(self, method: str, *arguments: Any) -> Any:
        """Without a replica Ray would queue the call for ever."""
        response = getattr(self._handle, method).remote(*arguments)
        answer = asyncio.ensure_future(response)
        deserted = asyncio.ensure_future(self._deserted.wait())
        try:
            await asyncio.wait([answer, deserted], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise Error("unavailable", "no node of the cluster has a daemon")
            result = answer.result()
        except (RayError, RayServeException) as error:
            raise Error("unavailable", f"a node failed: {type(error).__name__}") from None
        finally:
            deserted.cancel()
            if answer.cancel():
                answer.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
                response.cancel()
        if isinstance(result, Error):
            raise result
        return result

    async def _repeat(self, look: Any) -> None:
        while True:
            try:
                await look()
            except Exception as error:
                _log.warning("cannot follow the cluster or its models: %r", error)
            await asyncio.sleep(_PERIOD)

    async def _count_replicas(self) -> None:
        status = await asyncio.to_thread(serve.status)
        application = status.applications.get(_APPLICATION)
        deployments = application.deployments.values() if application else []
        if any(deployment.replica_states.get("RUNNING") for deployment in deployments):
            self._deserted.clear()
        else:
            self._deserted.set()

    async def _scan(self) -> None:
        if self._deserted.is_set():
            return
        files = (path for path in self._folder.iterdir() if path.suffix == ".onnx")
        paths = {path.stem: path for path in files if not path.name.startswith(".")}
        for name in self._stamps.keys() - paths.keys():
            del self._stamps[name]
            self._publish(name, None)
        for name, path in paths.items():
            if name not in self._stamps or self._stamps[name] != _stamp(self._stamps[name]):
                await self._refresh(name, path)
        self._scanned = True

    async def _refresh(self, name: str, path: Path) -> None:
        """As in the daemon, a file that fails to load leaves its earlier version serving."""
        stamp = _stamp([path])
        try:
            self._publish(name, await self._load(path, stamp))
        except (Error, OSError) as error:
            _log.warning("%s: %s", path, error)
            if isinstance(error, Error) and error.code in _TRANSIENT:
                stamp = {path: ()}  # like no file's, so that it is tried again
        self._stamps[name] = stamp

    async def _load(self, path: Path, stamp: Stamp) -> _Served:
        """Adds the model's external data to `stamp`, as a daemon asks for it."""
        locations: dict[str, Path] = {}
        while True:
            content = await asyncio.to_thread(_store, path, locations)
            if stamp != _stamp(stamp):
                raise Error("unavailable", "it changed while it was being read")
            try:
                return _Served(content, await self._call("describe", content))
            except Error as error:
                if locations or not error.missing_files:
                    raise
                locations = {key: _data_path(path, key) for key in error.missing_files}
                stamp |= _stamp(locations.values())

    def _publish(self, name: str, served: _Served | None) -> None:
        if served:
            self._served[name] = served
            _log.info('model "%s" is %.12s', name, served.content.digest)
        else:
            self._served.pop(name, None)
        digests = frozenset(each.content.digest for each in self._served.values())
        self._edition = Edition(self._edition.number + 1, digests)


def _deploy() -> Any:
    deployment = serve.deployment(
        Replica,
        ray_actor_options={"num_cpus": 0, "resources": {RESOURCE: 1}},
        max_ongoing_requests=64,  # enough for the daemon to fill its batches
        health_check_period_s=0.5,
        health_check_timeout_s=10,
        logging_config={"enable_access_log": False},
        autoscaling_config={
            "policy": {"policy_function": count_nodes},
            "min_replicas": 1,
            "max_replicas": 1024,
            "upscale_delay_s": 0,
            # Until Ray has found a lost node's replica dead, it might stop a live one instead.
            "downscale_delay_s": 60,
        },
    )
    serve.start(proxy_location="Disabled")  # its own HTTP ports would bypass the guard
    target = serve.RunTarget(deployment.bind(), _APPLICATION, route_prefix=None)
    return serve.run_many([target], wait_for_applications_running=False)[0]


@contextmanager
def deployed(address: str) -> Iterator[Any]:
    """A handle to the replicas, which end with it."""
    route_towards(address)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
    except (ConnectionError, RayError, ValueError) as error:
        raise Error("unavailable", f"cannot join Ray at {address}: {error}") from None
    try:
        yield _deploy()
    finally:
        serve.delete(_APPLICATION)
        ray.shutdown()
