"""What `tkclient run` tells the user, from inside the program and after it."""

import os
import select
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from ._client import Client
from ._errors import Error

_WITNESS_VARIABLE = "TKD_WITNESS"
_PATIENCE = 2.0  # seconds
_runs: dict[int, float] = {}  # when each thread's began


def say(text: str) -> None:
    """Not through `logging`, which is the program's to configure and to silence."""
    with suppress(AttributeError, OSError, ValueError):  # it may have closed stderr
        sys.stderr.write(f"tkclient: {text}\n")
        sys.stderr.flush()


def say_offloaded(text: str) -> None:
    say(f"offloaded {text}")
    with suppress(KeyError, OSError):  # the witness leaves once it has heard
        os.close(os.open(os.environ[_WITNESS_VARIABLE], os.O_WRONLY | os.O_NONBLOCK))


def _witness(program: int, fifo: int, folder: str) -> None:
    os.setsid()
    os.closerange(0, 2)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        offloaded = fifo in select.select([program, fifo], [], [])[0]
    finally:
        shutil.rmtree(folder)
    if not offloaded:
        say(
            "the program ended, and nothing was offloaded. Only sessions of Python's onnxruntime "
            "are served: not those of a program with ONNX Runtime linked in"
        )


def start_witness() -> dict[str, str]:
    """Leaves a process to speak up if this one, in any later guise, ends having offloaded nothing.

    It is not a child, which the program might wait for. Returns what to add to the environment.
    """
    try:
        program = os.pidfd_open(os.getpid())
        folder = tempfile.mkdtemp(prefix="tkclient-")
    except (AttributeError, OSError):  # an old kernel, or nowhere to write
        return {}
    os.mkfifo(path := os.path.join(folder, "witness"))
    fifo = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if child := os.fork():
        with suppress(ChildProcessError):  # SIGCHLD may be ignored
            os.waitpid(child, 0)
        return {_WITNESS_VARIABLE: path}
    try:
        if not os.fork():
            _witness(program, fifo, folder)
    finally:
        os._exit(0)


def _programs_compiled() -> int | None:
    with suppress(Error), Client(timeout=1) as client:
        return int(client.stats()["programs_compiled"])
    return None


def _watch_runs() -> None:
    told, before = 0.0, None
    while True:
        time.sleep(_PATIENCE / 4)
        began = min(_runs.copy().values(), default=told)
        if began <= told or time.monotonic() - began < _PATIENCE / 4:
            before = None
        elif before is None:
            before = _programs_compiled()
        elif time.monotonic() - began > _PATIENCE and (_programs_compiled() or 0) > before:
            say("waiting for tkd to compile shaders, which later runs will not")
            told = began


@cache
def _start_watching(_pid: int) -> None:
    threading.Thread(target=_watch_runs, name="tkclient", daemon=True).start()


def showing_waits(original: Callable[..., Any]) -> Callable[..., Any]:
    """On a terminal, has a run say so if it takes long while the daemon is compiling."""
    if not os.isatty(2):
        return original

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        _start_watching(os.getpid())
        _runs[threading.get_ident()] = time.monotonic()
        try:
            return original(*args, **kwargs)
        finally:
            _runs.pop(threading.get_ident(), None)

    return method


os.register_at_fork(after_in_child=_runs.clear)
