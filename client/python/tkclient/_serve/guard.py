"""What stands between the network and the endpoints: the token, limits, and status codes."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .._connection import Map
from .._errors import Error

_log = logging.getLogger(__name__)

_STATUSES = {
    "invalid_argument": (400, grpc.StatusCode.INVALID_ARGUMENT),
    "unauthenticated": (401, grpc.StatusCode.UNAUTHENTICATED),
    "permission_denied": (403, grpc.StatusCode.PERMISSION_DENIED),
    "not_found": (404, grpc.StatusCode.NOT_FOUND),
    "too_slow": (408, grpc.StatusCode.DEADLINE_EXCEEDED),
    "too_large": (413, grpc.StatusCode.RESOURCE_EXHAUSTED),
    "cancelled": (499, grpc.StatusCode.CANCELLED),
    "internal": (500, grpc.StatusCode.INTERNAL),
    "unsupported": (501, grpc.StatusCode.UNIMPLEMENTED),
    "overloaded": (503, grpc.StatusCode.UNAVAILABLE),
    "unavailable": (503, grpc.StatusCode.UNAVAILABLE),
    "deadline_exceeded": (504, grpc.StatusCode.DEADLINE_EXCEEDED),
}
_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
# An orchestrator's probes carry no token, so nothing of their bodies is read.
_HTTP_PROBES = {"/v2/health/live", "/v2/health/ready"}
_GRPC_PROBES = {f"/inference.GRPCInferenceService/Server{state}" for state in ("Live", "Ready")}
_MOST_HEADER_BYTES = 64 << 10
_MOST_MESSAGE_CHARACTERS = 1000  # gRPC sends it in a header, and it may quote the request
_BODIES_HELD = 16

FAULT = "the gateway failed; see its log"


def _statuses(error: Error) -> tuple[int, Any]:
    return _STATUSES.get(error.code, _STATUSES["internal"])


def _message(error: Error) -> str:
    return error.message[:_MOST_MESSAGE_CHARACTERS].encode(errors="replace").decode()


def error_response(error: Error) -> JSONResponse:
    status, _ = _statuses(error)
    body = {"error": _message(error), "code": error.code}
    return JSONResponse(body, status, _EXTRA_HEADERS.get(status))


@dataclass
class Policy:
    token: bytes | None
    max_body: int
    read_timeout: float
    _held: int = 0

    def admit(self, authorization: str) -> None:
        if self.token is None:
            return
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self.token):
            raise Error("unauthenticated", "send the header Authorization: Bearer TOKEN")

    def check_size(self, size: int) -> None:
        if size > self.max_body:
            raise Error("too_large", f"a request may have {self.max_body} bytes (--max-body)")

    def too_slow(self) -> Error:
        return Error(
            "too_slow", f"a request has {self.read_timeout:g} s to arrive (--read-timeout)"
        )

    @contextmanager
    def account(self) -> Iterator[Callable[[int], None]]:
        """Charges one request for its bytes as they come, until it is answered."""
        mine = 0

        def charge(size: int) -> None:
            nonlocal mine
            self.check_size(mine + size)
            if self._held + size > _BODIES_HELD * self.max_body:
                raise Error("overloaded", "the requests in progress take all the room for bodies")
            mine += size
            self._held += size

        try:
            yield charge
        finally:
            self._held -= mine


class HttpGuard:
    """Middleware. The application sees only whole bodies, and is cancelled if its client leaves."""

    def __init__(self, application: ASGIApp, policy: Policy) -> None:
        self._application, self._policy = application, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check(scope, Headers(scope=scope))
            with self._policy.account() as charge:
                await self._answer(scope, await self._body(scope, receive, charge), receive, send)
        except Error as error:
            await error_response(error)(scope, receive, send)

    def _check(self, scope: Scope, headers: Headers) -> None:
        if scope["method"] != "GET" or scope["path"] not in _HTTP_PROBES:
            self._policy.admit(headers.get("authorization", ""))
        self._policy.check_size(size := int(headers.get("content-length", 0)))
        if scope["method"] != "POST" and (size or "transfer-encoding" in headers):
            raise Error("invalid_argument", "only a POST may have a body")
        if headers.get("content-encoding", "identity") != "identity":
            raise Error("unsupported", "compressed bodies are not supported")
        # Or any page in a browser on this machine could post to loopback.
        if self._policy.token is None and "origin" in headers:
            raise Error("permission_denied", "requests from web pages need a token")

    async def _body(self, scope: Scope, receive: Receive, charge: Callable[[int], None]) -> bytes:
        async def read() -> bytes:
            parts = []
            while (message := await receive())["type"] == "http.request":
                charge(len(message["body"]))
                parts.append(message["body"])
                if not message["more_body"]:
                    return b"".join(parts)
            raise Error("cancelled", "the client left")

        if scope["method"] != "POST":
            await receive()
            return b""
        try:
            body = await asyncio.wait_for(read(), self._policy.read_timeout)
        except asyncio.TimeoutError:
            raise self._policy.too_slow() from None
        if not body and scope["path"].endswith("/infer"):
            raise Error("invalid_argument", "the request has no body")
        return body

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        responding = False

        async def replay() -> Map:
            return {"type": "http.request", "body": body, "more_body": False}

        async def until_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            if not responding:
                work.cancel()

        async def respond(message: Any) -> None:
            nonlocal responding
            responding = True
            await send(message)

        # Whatever a body calls itself, FastAPI should hand it on as bytes.
        headers = [(b"content-type", b"application/octet-stream")]
        headers += [header for header in scope["headers"] if header[0] != b"content-type"]
        work = asyncio.ensure_future(
            self._application({**scope, "headers": headers}, replay, respond)
        )
        watch = asyncio.ensure_future(until_gone())
        try:
            await asyncio.wait([work])
            if not work.cancelled():
                work.result()
        finally:
            watch.cancel()
            work.cancel()


def http_protocol(policy: Policy) -> type:
    class Impatient(HttpToolsProtocol):
        """uvicorn alone waits for ever for a request's headers, and takes any amount of them."""

        _timer: asyncio.TimerHandle | None = None
        _header_bytes = 0

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._start_timer()

        def connection_lost(self, error: Exception | None) -> None:
            self._stop_timer()
            super().connection_lost(error)

        def data_received(self, data: bytes) -> None:
            if self.cycle is None or self.cycle.response_complete:
                self._start_timer()
            self._header_bytes += len(data)
            super().data_received(data)
            if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
                self.send_400_response("The headers are too long.")

        def on_headers_complete(self) -> None:
            self._stop_timer()
            self._header_bytes = 0
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._header_bytes = 0
            super().on_body(body)

        def _start_timer(self) -> None:
            if self._timer is None:
                self._timer = self.loop.call_later(policy.read_timeout, self.transport.abort)

        def _stop_timer(self) -> None:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None

    return Impatient


class GrpcGuard(grpc.aio.ServerInterceptor):
    """Takes each call as a stream, since a unary handler starts only after its message is read."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    async def intercept_service(self, continuation: Any, call: Any) -> Any:
        if (handler := await continuation(call)) is None:
            return None

        async def guarded(_: AsyncIterator[bytes], context: Any) -> Any:
            try:
                if call.method in _GRPC_PROBES:
                    return await handler.unary_unary(handler.request_deserializer(b""), context)
                self._policy.admit(dict(call.invocation_metadata).get("authorization", ""))
                with self._policy.account() as charge:
                    message = await self._read(context, handler.request_deserializer, charge)
                    return await handler.unary_unary(message, context)
            except Error as cause:
                error = cause
            except Exception:
                _log.exception("%s failed", call.method)
                error = Error("internal", FAULT)
            await context.abort(_statuses(error)[1], _message(error))

        return grpc.stream_unary_rpc_method_handler(guarded, None, handler.response_serializer)

    async def _read(self, context: Any, parse: Any, charge: Callable[[int], None]) -> Any:
        try:
            data = await asyncio.wait_for(context.read(), self._policy.read_timeout)
            if data is grpc.aio.EOF:
                raise Error("invalid_argument", "the call has no message")
            charge(len(data))
            return parse(data)
        except asyncio.TimeoutError:
            raise self._policy.too_slow() from None
        except DecodeError as error:
            raise Error("invalid_argument", str(error)) from None
