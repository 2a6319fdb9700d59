"""Starts Ray on this machine, marked as a place for a replica, and with nothing that calls out."""

import importlib.util
import json
import os
import site
from argparse import Namespace
from pathlib import Path

from .._connection import socket_path
from .._errors import Error
from .address import Address

RESOURCE = "tkd"

_HEAD_PORT = 6379
_HEAD_FLAGS = ["--head", "--include-dashboard=false", "--no-monitor"]
# Ray would pick ports for these at random, which no firewall can follow.
_SERVICES = ["node-manager", "object-manager", "runtime-env-agent", "metrics-export"]
_SERVICES += ["dashboard-agent-grpc", "dashboard-agent-listen"]


def prepare(options: Namespace) -> None:
    """Sets what Ray reads from the environment, so it must precede importing Ray."""
    if not options.ray_token_file and not options.ray_open_to_anyone:
        remedy = "give --ray-token-file, or --ray-open-to-anyone"
        raise Error("invalid_argument", f"whoever reaches Ray's ports can run any code: {remedy}")
    if not importlib.util.find_spec("ray"):
        raise Error("unsupported", "Ray is missing: install the extra, tkclient[ray]")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_USAGE_STATS_REPORT_URL"] = ""  # or Ray reports that they are off
    if options.ray_token_file:
        os.environ.pop("RAY_AUTH_TOKEN", None)
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ["RAY_AUTH_TOKEN_PATH"] = options.ray_token_file


def _leave_home() -> None:
    """Even with its statistics off, a head asks three clouds' metadata addresses where it is.

    Only a cluster's configuration in its home stops that, so it gets a home with an empty one.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tkd", "ray")
    try:
        home.mkdir(parents=True, exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    except OSError as error:
        raise Error("unavailable", f"cannot write to {home}: {error.strerror}") from None
    os.environ |= {"PYTHONUSERBASE": site.getuserbase(), "HOME": str(home)}


def route_towards(address: str) -> None:
    """Ray learns its own address from the route to 8.8.8.8, even when it has been told it."""
    from ray._private import services

    find = services.node_ip_address_from_perspective
    services.node_ip_address_from_perspective = lambda peer=None: find(peer or address)
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # its children then do not look at all


def start(options: Namespace) -> None:
    prepare(options)
    _leave_home()
    route_towards(options.join or str(Address(options.host, _HEAD_PORT)))
    os.environ["TKD_SOCKET"] = os.path.abspath(socket_path())
    os.environ.setdefault("RAY_worker_niceness", "0")  # requests wait on the replica
    flags = [
        *([f"--address={options.join}"] if options.join else _HEAD_FLAGS),
        *(f"--{name}-port={port}" for port, name in enumerate(_SERVICES, _HEAD_PORT + 1)),
        f"--node-ip-address={options.host}",
        f"--resources={json.dumps({RESOURCE: 1})}",
        "--num-cpus=0",  # it starts an idle Python for each
        "--num-gpus=0",
        "--disable-usage-stats",
        "--block",
    ]
    from ray.scripts.scripts import cli

    cli(["start", *flags, *options.flags], prog_name="ray")
