"""One socket to the daemon. Any thread may send; a thread of its own reads the replies."""

import itertools
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgpack

from ._errors import Error

Map = dict[str, Any]
T = TypeVar("T")

_REQUEST = 0
_BIN32 = 0xC6  # MessagePack's tag for bytes with a four-byte length
_READ_BYTES = 1 << 18


class UnsentError(Error):
    """None of a request was sent, so it is safe to send on a new connection."""


class Pending(Generic[T]):
    """A request that has been sent."""

    def __init__(
        self, connection: "Connection", request: int, decode: Callable[[Map | Error], T]
    ) -> None:
        self._connection, self._request, self._decode = connection, request, decode
        self._future: futures.Future[T] = futures.Future()
        self.report: Map = {}
        """Once done, what came beside the outputs: queue_ns, compute_ns, batch_size, profile."""

    def done(self) -> bool:
        return self._future.done()

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it is done by then, and does not cancel it."""
        return bool(futures.wait([self._future], timeout).done)

    def result(self, timeout: float | None = None) -> T:
        """Waits for the reply. A wait that times out or is interrupted cancels the request."""
        try:
            return self._future.result(timeout)
        except futures.TimeoutError:
            raise Error("deadline_exceeded", f"tkd gave no answer in {timeout:g} s") from None
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Unless it is done, the request ends with the error "cancelled"."""
        if not self.done():
            with suppress(Error):
                self._connection.send("cancel", {"id": self._request})

    def _settle(self, reply: Map | Error) -> None:
        try:
            if not isinstance(reply, Error):
                self.report = {key: value for key, value in reply.items() if key != "outputs"}
            self._future.set_result(self._decode(reply))
        except (Error, MemoryError) as error:
            self._future.set_exception(error)
        except Exception as error:
            self._future.set_exception(Error("internal", f"tkd sent a bad reply: {error!r}"))


def unwrap(reply: Map | Error) -> Map:
    if isinstance(reply, Error):
        raise reply
    return reply


def socket_path() -> str:
    """Where to find the daemon when the caller does not say."""
    if chosen := os.environ.get("TKD_SOCKET"):
        return chosen
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    if runtime and os.path.exists(path := f"{runtime}/tkd/tkd.sock"):
        return path
    return "/run/tkd/tkd.sock"


def _open_socket(path: str, timeout: float | None) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.setblocking(True)  # whatever the program's default timeout is
        if timeout:  # for connecting and sending only: the reader waits for ever
            interval = struct.pack("ll", *divmod(max(1, round(timeout * 1e6)), 10**6))
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, interval)
        stream.connect(path)
    except OSError:
        stream.close()
        raise
    return stream


def _connect(path: str, timeout: float | None, deadline: float) -> socket.socket:
    while True:
        try:
            return _open_socket(path, timeout)
        except OSError as error:
            if time.monotonic() >= deadline:
                cause = error.strerror or error
                raise Error("unavailable", f"cannot reach tkd at {path}: {cause}") from None
        time.sleep(0.05)


class Connection:
    def __init__(self, path: str, timeout: float | None, deadline: float) -> None:
        """Keeps trying to connect until `deadline`, on the monotonic clock."""
        self.timeout = timeout
        self._socket = _connect(path, timeout, deadline)
        self._process = os.getpid()
        self._ids = itertools.count()
        self._waiting: dict[int, Pending[Any]] = {}
        self._chores: deque[tuple[str, Map]] = deque()
        self._sending = threading.Lock()
        self._ending = "the connection to tkd was lost"
        self._turned_away = False
        _connections.add(self)
        threading.Thread(target=self._read_replies, name="tkclient", daemon=True).start()

    def is_open(self) -> bool:
        """Asks the socket, because the reader may not have seen a hang-up yet."""
        descriptor = self._socket.fileno()
        if descriptor < 0 or self._turned_away:
            return False
        poll = select.poll()
        poll.register(descriptor, select.POLLRDHUP)
        return not poll.poll(0) and self._socket.fileno() == descriptor

    def close(self) -> None:
        self._ending = "the connection to tkd was closed"
        # A forked child collects other threads' clients before any at-fork handler has run.
        if os.getpid() == self._process:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # the reader then releases everything

    def call(self, method: str, arguments: Map, descriptor: int | None = None) -> Map:
        return self.request(method, arguments, unwrap, descriptor).result(self.timeout)

    def send(self, method: str, arguments: Map) -> None:
        """Sends a request whose answer does not matter."""
        self.request(method, arguments, lambda _: None)

    def send_later(self, method: str, arguments: Map) -> None:
        """Sends it before the next request. For finalizers and the reader, which must not block."""
        self._chores.append((method, arguments))

    def request(
        self,
        method: str,
        arguments: Map,
        decode: Callable[[Map | Error], T],
        descriptor: int | None = None,
    ) -> Pending[T]:
        """The reader calls `decode` once, with the result or with why there is none."""
        if os.getpid() != self._process:
            raise Error("unavailable", "this connection to tkd belongs to the parent process")
        with self._sending:
            while self._chores:
                self._write(*self._chores.popleft(), lambda _: None, None)
            return self._write(method, arguments, decode, descriptor)

    def _write(
        self,
        method: str,
        arguments: Map,
        decode: Callable[[Map | Error], T],
        descriptor: int | None,
    ) -> Pending[T]:
        if self._socket.fileno() < 0:
            raise UnsentError("unavailable", self._ending)
        request = next(self._ids) % 2**32
        message, *rest = _pack_request(request, method, arguments)
        pending = self._waiting[request] = Pending(self, request, decode)
        rights = []
        if descriptor is not None:
            rights.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor)))
        sent = 0
        try:
            sent = self._socket.sendmsg([message], rights, socket.MSG_NOSIGNAL)
            if sent < len(message):
                self._socket.sendall(message[sent:], socket.MSG_NOSIGNAL)
            for part in rest:
                self._socket.sendall(part, socket.MSG_NOSIGNAL)
        except (BrokenPipeError, ConnectionResetError):
            if not sent:
                self._turned_away = True
                del self._waiting[request]
                raise UnsentError("unavailable", self._ending) from None
            # The reader settles it, with the daemon's reason if it gave one.
        except OSError as error:
            self.close()
            raise Error("unavailable", f"tkd takes no more requests: {error.strerror}") from None
        except BaseException:
            self.close()  # half a message would garble every later one
            raise
        return pending

    def _read_replies(self) -> None:
        unpacker = msgpack.Unpacker(max_buffer_size=0, unicode_errors="surrogateescape")
        try:
            while chunk := self._socket.recv(_READ_BYTES):
                unpacker.feed(chunk)
                for reply in unpacker:
                    self._deliver(*reply)
        except OSError:
            pass
        except Exception as error:
            self._ending = f"tkd sent a bad reply: {error!r}"
        self._release()

    def _deliver(self, _kind: int, request: int, error: Map | None, result: Map) -> None:
        reply = _as_error(error) if error else result
        self._waiting.pop(request)._settle(reply)

    def _release(self) -> None:
        ending = self._ending
        self.close()  # wakes a blocked sender
        with self._sending:
            self._socket.close()
        while self._waiting:
            self._waiting.popitem()[1]._settle(Error("unavailable", ending))

    def _leave_to_parent(self) -> None:
        """In a forked child: closes its copy of the socket, without hanging up on the daemon."""
        self._socket.close()
        for pending in self._waiting.values():
            pending._future = futures.Future()  # another thread may have held the old one's lock
            pending._future.set_exception(Error("unavailable", "the parent process has the reply"))
        self._waiting.clear()


def _as_error(error: Map) -> Error:
    missing = [
        location if isinstance(location, str) else str(location, "utf-8", "surrogateescape")
        for location in error.get("missing_files") or []
    ]
    return Error(error["code"], error["message"], missing)


def _pack(message: list[Any]) -> memoryview:
    packer = msgpack.Packer(autoreset=False, unicode_errors="surrogateescape")
    try:
        packer.pack(message)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error("invalid_argument", f"cannot send the request: {error}") from None
    return memoryview(packer.getbuffer())


def _pack_request(request: int, method: str, arguments: Map) -> list[memoryview | bytes]:
    """The message in parts. A model's bytes are one of their own, which saves copying them."""
    model = arguments.get("data")
    if not isinstance(model, bytes) or len(model) >= 2**32:
        return [_pack([_REQUEST, request, method, [arguments]])]
    others = {key: value for key, value in arguments.items() if key != "data"}
    ending_in_nil = _pack([_REQUEST, request, method, [others | {"data": None}]])
    return [ending_in_nil[:-1], struct.pack(">BI", _BIN32, len(model)), model]


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _after_fork() -> None:
    for connection in _connections:
        connection._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
