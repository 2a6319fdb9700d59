"""Finds and registers tkd's execution provider for ONNX Runtime."""

import os
import re
import sysconfig
from pathlib import Path
from typing import Any

from ._errors import Error
from ._options import note_provider

NAME = "TkdExecutionProvider"
LIBRARY = "libonnxruntime_providers_tkd.so"
_OLDEST = (1, 24)


def library_path() -> Path:
    """$TKD_PROVIDER, or else the library in this package, in its checkout, or installed."""
    if (chosen := os.environ.get("TKD_PROVIDER")) is not None:
        if not os.path.isfile(chosen):
            raise Error("not_found", f"TKD_PROVIDER is {chosen!r}, which is no file")
        return Path(chosen).absolute()
    package = Path(__file__).resolve().parent
    in_checkout = package.parts[-3:-1] == ("client", "python")
    folders: list[str | Path] = [
        package,
        *([package.parents[2] / "build"] if in_checkout else []),
        os.path.expanduser("~/.local/lib"),
        "/usr/local/lib",
        f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}",
        "/usr/lib",
    ]
    for folder in folders:
        if os.path.isfile(path := Path(folder, LIBRARY)):
            return path
    raise Error("not_found", f"{LIBRARY} is not installed; `make provider install` does that")


def _devices() -> list[Any]:
    import onnxruntime

    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def register() -> None:
    """Loads the library into ONNX Runtime, unless it is there."""
    import onnxruntime

    version = onnxruntime.__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise Error("unsupported", f"the provider needs ONNX Runtime 1.24, and this is {version}")
    if not _devices():
        path = library_path()
        try:
            onnxruntime.register_execution_provider_library(NAME, str(path))
        except Exception as error:  # ONNX Runtime's have no other base
            raise Error("unsupported", f"ONNX Runtime cannot load {path}: {error}") from None


def add_to(session_options: Any, **settings: object) -> None:
    """Gives the provider to the sessions that have these options and no list of `providers`."""
    register()
    note_provider(session_options)
    session_options.add_provider_for_devices(_devices(), {k: str(v) for k, v in settings.items()})
