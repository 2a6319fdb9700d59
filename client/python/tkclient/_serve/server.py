"""Binds uvicorn and gRPC where they are told to, and runs them until a signal comes."""

import asyncio
import logging
import signal
import socket
import ssl
from argparse import Namespace
from contextlib import AsyncExitStack, nullcontext
from typing import Any

import grpc
import uvicorn
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import (
    add_GRPCInferenceServiceServicer_to_server,
)

from .._errors import Error
from .address import Address
from .backend import Backend
from .endpoints import Plane, Servicer, rest_application
from .guard import GrpcGuard, HttpGuard, Policy, http_protocol

_log = logging.getLogger(__name__)

_GRACE = 10  # seconds that requests in progress get at the end
_IDLE = 65  # seconds; longer than proxies keep a connection


class _Uvicorn(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # they stop gRPC too


def _listen(address: Address, policy: Policy) -> socket.socket:
    family = socket.AF_INET6 if address.host.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address.host), address.port), family=family)
    except OSError as error:
        raise Error("unavailable", f"cannot listen on {address}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Drops a client that does not read its response.
    timeout_ms = round(policy.read_timeout * 1000)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return listener


def _start_http(stack: AsyncExitStack, plane: Plane, policy: Policy, options: Namespace) -> int:
    config = uvicorn.Config(
        HttpGuard(rest_application(plane), policy),
        http=http_protocol(policy),
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="error",
        timeout_keep_alive=_IDLE,
        timeout_graceful_shutdown=_GRACE,
        ssl_certfile=options.tls_cert,
        ssl_keyfile=options.tls_key,
    )
    server, listener = _Uvicorn(config), _listen(options.http, policy)
    serving = asyncio.ensure_future(server.serve([listener]))

    async def stop() -> None:
        server.should_exit = True
        await serving

    stack.push_async_callback(stop)
    return int(listener.getsockname()[1])


async def _start_grpc(
    stack: AsyncExitStack, plane: Plane, policy: Policy, options: Namespace
) -> int:
    settings = {
        "grpc.max_receive_message_length": policy.max_body,
        "grpc.max_connection_idle_ms": _IDLE * 1000,
        "grpc.server_handshake_timeout_ms": round(policy.read_timeout * 1000),
        "grpc.so_reuseport": 0,  # or a second gateway would silently share the port
    }
    server = grpc.aio.server(interceptors=[GrpcGuard(policy)], options=list(settings.items()))
    add_GRPCInferenceServiceServicer_to_server(Servicer(plane), server)
    try:
        if options.tls_cert:
            pair = options.tls_key.read_bytes(), options.tls_cert.read_bytes()
            port = server.add_secure_port(str(options.grpc), grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(str(options.grpc))
    except RuntimeError:
        raise Error("unavailable", f"cannot listen on {options.grpc}") from None
    await server.start()
    stack.push_async_callback(server.stop, _GRACE)
    return int(port)


def _check_certificate(options: Namespace) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        files = f"{options.tls_cert} and {options.tls_key}"
        raise Error("invalid_argument", f"cannot use {files} for TLS: {error}") from None


async def serve(backend: Backend, options: Namespace) -> None:
    if options.tls_cert:
        _check_certificate(options)
    plane = Plane(backend)
    policy = Policy(options.token, options.max_body << 20, options.read_timeout)
    stopping = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        if options.http:
            port = _start_http(stack, plane, policy, options)
            _log.info("HTTP on %s", options.http._replace(port=port))
        if options.grpc:
            port = await _start_grpc(stack, plane, policy, options)
            _log.info("gRPC on %s", options.grpc._replace(port=port))
        await stopping.wait()
