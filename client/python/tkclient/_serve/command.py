"""The command `serve`. Nothing of the extras is imported until it runs."""

import logging
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from .._connection import socket_path
from .._errors import Error
from .address import address

_SHORTEST_TOKEN = 16


def _token(path: str) -> bytes:
    try:
        token = Path(path).read_bytes().strip()
    except OSError as error:
        raise ArgumentTypeError(f"cannot read {path}: {error.strerror}") from None
    if len(token) < _SHORTEST_TOKEN or not all(0x20 < byte < 0x7F for byte in token):
        raise ArgumentTypeError(
            f"{path} must hold one word of {_SHORTEST_TOKEN} or more characters"
        )
    return token


def _check(options: Namespace) -> None:
    for listener in filter(None, [options.http, options.grpc]):
        if not (listener.host.is_loopback or options.token or options.open_to_anyone):
            remedy = "give --token-file, or --open-to-anyone"
            raise Error("invalid_argument", f"other machines can reach {listener}: {remedy}")
    if bool(options.tls_cert) != bool(options.tls_key):
        raise Error("invalid_argument", "--tls-cert and --tls-key go together")
    if not 0 < options.max_body < 2048:
        raise Error("invalid_argument", "--max-body must be from 1 to 2047")
    if not 0 < options.read_timeout <= 3600:
        raise Error("invalid_argument", "--read-timeout must be above 0, and at most 3600")


def _serve(options: Namespace) -> None:
    if not options.http and not options.grpc:
        options.http, options.grpc = address("8000"), address("8001")
    _check(options)
    logging.basicConfig(format="tkclient: %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    del sys.argv[1:]  # KServe parses them as its own when it is imported
    try:
        import uvloop

        from .backend import Local
        from .server import serve
    except ModuleNotFoundError as error:
        raise Error("unsupported", f"{error}: install the extra, tkclient[serve]") from None
    uvloop.run(serve(Local(socket_path()), options))


def add_commands(commands: Any) -> None:
    serve: ArgumentParser = commands.add_parser(
        "serve",
        help="offer the daemon's models by the Open Inference Protocol",
        description="With neither --http nor --grpc, listens on ports 8000 and 8001 of loopback.",
        allow_abbrev=False,
    )
    serve.set_defaults(command=_serve)
    add = serve.add_argument
    add("--http", type=address, metavar="[HOST:]PORT", help="where to listen for REST")
    add("--grpc", type=address, metavar="[HOST:]PORT", help="where to listen for gRPC")
    access = serve.add_mutually_exclusive_group().add_argument
    access("--token-file", dest="token", type=_token, metavar="FILE", help="require this token")
    access("--open-to-anyone", action="store_true", help="serve the network without a token")
    add("--tls-cert", type=Path, metavar="FILE", help="speak TLS, with this chain in PEM")
    add("--tls-key", type=Path, metavar="FILE", help="and this key")
    add("--max-body", type=int, default=64, metavar="MIB", help="the largest request (64)")
    add("--read-timeout", type=float, default=30, metavar="S", help="its time to arrive (30)")
