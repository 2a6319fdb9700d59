"""Answers the REQ sockets of Frigate's `zmq` detectors, any number of them on one endpoint.

Frigate asks whether its model is here, uploads it if not, and then sends pictures. When a reply is
late it starts over on a new socket. If its first upload fails, though, it never tries again.
"""

import asyncio
import hashlib
import json
import logging
import math
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import zmq
import zmq.asyncio

from .._connection import Map
from .._errors import Error
from .._tensors import Array
from .detector import Detector

_MOST_FRAME_BYTES = 512 << 20
_MOST_HEADER_BYTES = 4096
_MOST_MODELS = 8
_MOST_PEERS = 256
_MOST_PICTURES = 32  # being answered at once
_MOST_REQUESTS = _MOST_PICTURES + 8  # so that uploads are answered even if tkd has frozen
# Seconds. Frigate's watchdog gives a late picture and the upload after it 10 together.
_LONGEST_TIMEOUT = 4.0
_UPLOAD_PATIENCE = 4.0  # which leaves 2 for the file to arrive
_NOTHING_SEEN = bytes(20 * 6 * 4)

_log = logging.getLogger(__name__)

V = TypeVar("V")


class _Recent(Generic[V]):
    """A map that forgets what has gone unused for longest."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: OrderedDict[bytes, V] = OrderedDict()

    def get(self, key: bytes) -> V | None:
        if key in self._items:
            self._items.move_to_end(key)
        return self._items.get(key)

    def put(self, key: bytes, value: V) -> None:
        self._items[key] = value
        if len(self._items) > self._capacity:
            self._items.popitem(last=False)

    def forget(self, key: bytes) -> None:
        self._items.pop(key, None)


def _is_one_of(error: Exception, *codes: str) -> bool:
    return isinstance(error, Error) and error.code in codes


def _advice(seconds: float) -> str:
    """Twice the time leaves room for a busy device."""
    if seconds > _LONGEST_TIMEOUT:
        return "that is too slow for Frigate's watchdog, so use a smaller model"
    tenths = math.ceil(10 * min(max(2 * seconds, 0.2), _LONGEST_TIMEOUT))
    return f"set request_timeout_ms to at least {100 * tenths}"


class _Upload:
    """A model file, however many peers have sent it. Its name serves only in the log."""

    def __init__(self, name: object, model: bytes, socket: str) -> None:
        self.name = f"{name!a:.100}"
        self.refused = False
        self.running: set[asyncio.Task[Array]] = set()
        self._model, self._socket = model, socket
        self._detector: Detector | None = None
        self._complaint = ""
        self._last_arrival = 0.0
        self._warming: asyncio.Task[None] | None = None

    async def settle(self, seconds: float) -> None:
        """Waits until the next picture would run at once, or for at most this long.

        A picture that Frigate gave up on is still running, and would make the next one late too.
        """
        if not self._detector and not self.refused and not self._warming:
            self._warming = asyncio.create_task(self._warm_up())
        if work := [self._warming] if self._warming else list(self.running):
            await asyncio.wait(work, timeout=seconds)
        if self._warming:
            _log.info("model %s is still being prepared, and sees nothing yet", self.name)

    async def detect(self, header: Map, data: bytes) -> bytes | None:
        """Gives no reply if the model cannot run, so that Frigate starts over."""
        self._last_arrival = arrival = time.monotonic()
        if self._warming:
            await asyncio.wait([self._warming])
        # Frigate has given up on all but the last pictures of a long first run.
        if not self._detector or self._last_arrival - arrival > _LONGEST_TIMEOUT:
            return None
        run = asyncio.create_task(asyncio.to_thread(self._detector.detect, header, data))
        self.running.add(run)
        try:
            table = await run
        except (Error, ValueError) as error:
            if str(error) != self._complaint:  # a wrong setting fails every picture alike
                _log.error("model %s sees nothing: %s", self.name, error)
            self._complaint = str(error)
            return None if _is_one_of(error, "unavailable") else _NOTHING_SEEN
        finally:
            self.running.discard(run)
        self._complaint = ""
        return table.tobytes()

    async def _warm_up(self) -> None:
        try:
            self._detector = await asyncio.to_thread(Detector, self._model, self._socket)
        except (Error, ValueError) as error:
            self.refused = not _is_one_of(error, "unavailable", "overloaded", "deadline_exceeded")
            verdict = "is refused" if self.refused else "must wait"
            _log.error("model %s %s: %s", self.name, verdict, error)
        else:
            types, seconds = " or ".join(self._detector.model_types), self._detector.seconds
            message = "model %s is ready for model_type %s, and takes %.0f ms at %s: %s"
            _log.info(
                message, self.name, types, seconds * 1000, self._detector.size, _advice(seconds)
            )
        finally:
            self._warming = None


def _header(frame: bytes) -> Map:
    if len(frame) > _MOST_HEADER_BYTES:
        raise ValueError(f"its header has {len(frame)} bytes, of at most {_MOST_HEADER_BYTES}")
    try:
        header = json.loads(frame)
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    return header


class Bridge:
    def __init__(self, socket: str, late: float) -> None:
        self._socket, self._late = socket, late
        self._uploads: _Recent[_Upload] = _Recent(_MOST_MODELS)  # by the file's digest
        self._digests: _Recent[bytes] = _Recent(_MOST_PEERS)  # by peer
        self._pictures = 0

    async def answer(self, peer: bytes, frames: list[bytes]) -> Map | bytes | None:
        """Gives bytes for a picture. Raises ValueError for what Frigate would not send."""
        header = _header(frames[0] if frames else b"")
        if header.get("model_request"):
            # Only the name is given, and another file may have had it.
            return {"model_available": False, "model_loaded": False}
        if len(frames) != 2:
            raise ValueError(f"expected 2 frames, got {len(frames)}")
        if header.get("model_data"):
            taken = await self._take(peer, header.get("model_name"), frames[1])
            return {"model_saved": taken, "model_loaded": taken}
        return await self._detect(peer, header, frames[1])

    def note_reply(self, peer: bytes, seconds: float, delivered: bool) -> None:
        """Logs a reply to a picture if it was late."""
        upload = self._upload_of(peer)
        if upload and (not delivered or seconds > self._late):
            message = "model %s: a late reply, after %.0f ms: %s"
            _log.warning(message, upload.name, seconds * 1000, _advice(seconds))

    def _upload_of(self, peer: bytes) -> _Upload | None:
        return self._uploads.get(self._digests.get(peer) or b"")

    async def _take(self, peer: bytes, name: object, model: bytes) -> bool:
        """Says no only to a model that will never run, since Frigate takes no for final."""
        deadline = time.monotonic() + _UPLOAD_PATIENCE
        digest = (await asyncio.to_thread(hashlib.sha256, model)).digest()
        upload = self._uploads.get(digest) or _Upload(name, model, self._socket)
        self._uploads.put(digest, upload)
        self._digests.put(peer, digest)
        await upload.settle(deadline - time.monotonic())
        if upload.refused:
            self._uploads.forget(digest)
        return not upload.refused

    async def _detect(self, peer: bytes, header: Map, data: bytes) -> bytes | None:
        upload = self._upload_of(peer)
        if not upload:
            _log.warning("a picture came without a model: waiting for Frigate to send it")
            return None
        if self._pictures >= _MOST_PICTURES:
            _log.warning("a picture is dropped: tkd has not answered %d others", self._pictures)
            return None
        self._pictures += 1
        try:
            return await upload.detect(header, data)
        finally:
            self._pictures -= 1


async def _deliver(router: zmq.asyncio.Socket, peer: bytes, reply: bytes) -> bool:
    """False if the peer has gone: Frigate closes its socket when it gives up waiting."""
    try:
        await router.send_multipart([peer, b"", reply], zmq.DONTWAIT)
    except zmq.ZMQError:
        return False
    return True


async def _reply(router: zmq.asyncio.Socket, bridge: Bridge, message: list[bytes]) -> None:
    """A REQ socket's message is its identity, an empty frame, and what it sent."""
    peer, start = message[0], time.monotonic()
    reply: Map | bytes | None
    try:
        reply = await bridge.answer(peer, message[2:])
    except ValueError as error:
        _log.error("a request is not Frigate's: %s", error)
        reply = {"error": str(error)}
    if isinstance(reply, bytes):
        delivered = await _deliver(router, peer, reply)
        bridge.note_reply(peer, time.monotonic() - start, delivered)
    elif reply:
        await _deliver(router, peer, json.dumps(reply).encode())


def _listen(endpoint: str) -> zmq.asyncio.Socket:
    router = zmq.asyncio.Context.instance().socket(zmq.ROUTER)
    router.setsockopt(zmq.MAXMSGSIZE, _MOST_FRAME_BYTES)
    router.setsockopt(zmq.ROUTER_MANDATORY, 1)
    router.setsockopt(zmq.RCVHWM, 2)  # for each peer, which has one request at a time
    try:
        router.bind(endpoint)
    except zmq.ZMQError as error:
        cause = zmq.strerror(error.errno or 0)
        raise Error("invalid_argument", f"cannot listen on {endpoint}: {cause}") from None
    _log.info("listening on %s", router.getsockopt_string(zmq.LAST_ENDPOINT))
    return router


async def _serve(endpoint: str, bridge: Bridge) -> None:
    # Enough threads for every request, beside warm-ups that have outlasted theirs.
    threads = ThreadPoolExecutor(_MOST_REQUESTS + _MOST_MODELS)
    asyncio.get_running_loop().set_default_executor(threads)
    router = _listen(endpoint)
    replies: set[asyncio.Task[None]] = set()
    while True:
        task = asyncio.create_task(_reply(router, bridge, await router.recv_multipart()))
        replies.add(task)
        task.add_done_callback(replies.discard)
        if len(replies) >= _MOST_REQUESTS:
            await asyncio.wait(replies, return_when=asyncio.FIRST_COMPLETED)


def serve(endpoint: str, socket: str, late: float) -> None:
    """Runs until the process is stopped. Replies that take over `late` seconds count as late."""
    _log.info("detections go to tkd at %s", socket)
    asyncio.run(_serve(endpoint, Bridge(socket, late)))
