"""The commands `serve` and `ray-node`. Nothing of the extras is imported until they run."""

import ipaddress
import logging
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from .._connection import socket_path
from .._errors import Error
from . import ray_node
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


def _token_path(path: str) -> str:
    _token(path)
    return os.path.abspath(path)


def _check(options: Namespace) -> None:
    for listener in filter(None, [options.http, options.grpc]):
        if not (listener.host.is_loopback or options.token or options.open_to_anyone):
            remedy = "give --token-file, or --open-to-anyone"
            raise Error("invalid_argument", f"other machines can reach {listener}: {remedy}")
    if bool(options.tls_cert) != bool(options.tls_key):
        raise Error("invalid_argument", "--tls-cert and --tls-key go together")
    if bool(options.ray) != bool(options.models):
        raise Error("invalid_argument", "--ray and --models go together")
    if options.models and not options.models.is_dir():
        raise Error("invalid_argument", f"{options.models} is not a folder")
    if options.ray_token_file and _token(options.ray_token_file) == options.token:
        raise Error("invalid_argument", "Ray's token runs any code: clients must have another")
    if not 0 < options.max_body < 2048:
        raise Error("invalid_argument", "--max-body must be from 1 to 2047")
    if not 0 < options.read_timeout <= 3600:
        raise Error("invalid_argument", "--read-timeout must be above 0, and at most 3600")


def _serve(options: Namespace) -> None:
    if not options.http and not options.grpc:
        options.http, options.grpc = address("8000"), address("8001")
    _check(options)
    if options.ray:
        ray_node.prepare(options)
    logging.basicConfig(format="tkclient: %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    del sys.argv[1:]  # KServe parses them as its own when it is imported
    try:
        import uvloop

        from .backend import Local
        from .server import serve
    except ModuleNotFoundError as error:
        raise Error("unsupported", f"{error}: install the extra, tkclient[serve]") from None
    if options.ray:
        from .cluster import Cluster, deployed

        with deployed(options.ray) as handle:
            cluster = Cluster(handle, options.models)
            uvloop.run(cluster.watch_during(serve(cluster, options)))
    else:
        uvloop.run(serve(Local(socket_path()), options))


def _add_ray_access(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--ray-token-file", type=_token_path, metavar="FILE", help="the cluster's own token")
    add("--ray-open-to-anyone", action="store_true", help="let whoever reaches Ray run any code")


def _add_serve(commands: Any) -> None:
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
    add("--ray", metavar="HOST:PORT", help="run the models on the cluster with this head")
    add("--models", type=Path, metavar="DIR", help="with --ray: serve each DIR/NAME.onnx")
    _add_ray_access(serve)


def _add_ray_node(commands: Any) -> None:
    node: ArgumentParser = commands.add_parser(
        "ray-node", help="add this machine's daemon to a Ray cluster", allow_abbrev=False
    )
    node.set_defaults(command=ray_node.start)
    add = node.add_argument
    add("--host", type=ipaddress.ip_address, required=True, help="this machine's IP address")
    add("--join", metavar="HOST:PORT", help="the head; without it, be one, on port 6379")
    _add_ray_access(node)
    add("flags", nargs="*", metavar="FLAG", help="after --, further flags for `ray start`")


def add_commands(commands: Any) -> None:
    _add_serve(commands)
    _add_ray_node(commands)
