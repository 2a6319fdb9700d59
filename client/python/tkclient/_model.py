"""A loaded model's description, and where to read the model again."""

import itertools
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._connection import Connection, Map
from ._dtypes import numpy_dtype
from ._errors import Error

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview

_SMALLEST_PASSED = 1 << 20  # bytes; a model may have thousands of small files
_file_ids = itertools.count()


@dataclass(frozen=True)
class Port:
    """An input or output. A free dimension is its name or None; so is an unknown `shape`."""

    name: str
    dtype: np.dtype[Any] | None
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class ModelMetadata:
    """Has the attributes of ONNX Runtime's class of this name."""

    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""


def _metadata(description: Map) -> ModelMetadata:
    header = description.get("header", {})
    return ModelMetadata(
        description["metadata"],
        producer_name=header.get("producer_name", ""),
        domain=header.get("domain", ""),
        version=header.get("model_version", 0),
        description=header.get("doc_string", ""),
        graph_name=header.get("graph_name", ""),
        graph_description=header.get("graph_doc_string", ""),
    )


def _data_path(model: Path, location: str) -> Path:
    """A model may not name files outside its folder.

    Hugging Face's cache links a model and its data into one other folder, so that counts too.
    """
    if "\0" not in location:
        path = (model.parent / location).resolve()
        if path.is_relative_to(model.parent.resolve()) or path.parent == model.resolve().parent:
            return path
    raise Error("invalid_argument", f"{model}: {location!r} is outside the model's folder")


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def program_name() -> str:
    """For the daemon's statistics, to which every script would be "python"."""
    path = Path(sys.argv[0] if getattr(sys, "argv", None) else "")
    name = path.parent.name if path.name == "__main__.py" else path.name
    return name[-60:] if name.isprintable() and name[:1] not in "-" else "python"


class Source:
    """Loads a model, as often as need be. It keeps a file's path, not its contents."""

    def __init__(self, model: PathOrBytes, files: Mapping[str, bytes] | None) -> None:
        self._model = (
            Path(model).absolute() if isinstance(model, str | os.PathLike) else bytes(model)
        )
        self._files = dict(files or {})
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._locations: list[str] = []  # of the external data that the daemon has asked for

    def read(self) -> Map:
        """The arguments of `model.load`, but for the external data that lies beside a path."""
        data = self._model if isinstance(self._model, bytes) else self._read_file(self._model)
        return {"data": data, "files": self._files}

    def load(self, connection: Connection, arguments: Map) -> Map:
        """Returns the description. A model that lacks external data is sent again with it."""
        file = b"" if isinstance(self._model, bytes) else os.fsencode(self._model)
        arguments = arguments | {"file": file.decode(errors="replace"), "program": program_name()}
        try:
            return self._send(connection, arguments)
        except Error as error:
            if not error.missing_files or isinstance(self._model, bytes):
                raise
            self._locations = sorted({*self._locations, *error.missing_files})
            error.__traceback__ = None  # or a cycle would keep this frame, and all the weights
        return self._send(connection, arguments)

    def load_again(self, connection: Connection) -> Map:
        try:
            return self.load(connection, self.read())
        except OSError as error:
            raise Error("unavailable", f"cannot load the model into tkd again: {error}") from None

    def _send(self, connection: Connection, arguments: Map) -> Map:
        with ExitStack() as registered:
            files = {
                location: self._pass_file(connection, _data_path(self._model, location), registered)
                for location in self._locations
                if isinstance(self._model, Path)
            }
            return connection.call("model.load", arguments | {"files": files | self._files})

    def _pass_file(self, connection: Connection, path: Path, registered: ExitStack) -> Map | bytes:
        """A large file goes as its descriptor, if the daemon will take that."""
        if path.stat().st_size < _SMALLEST_PASSED:
            return self._read_file(path)
        reference = {"file": next(_file_ids)}
        with path.open("rb") as file:
            self._check_unchanged(path)
            try:
                connection.call("file.register", reference, file.fileno())
            except Error as error:
                if error.code in ("unavailable", "deadline_exceeded"):
                    raise
                return self._read_file(path)
        registered.callback(_unregister, connection, reference)
        return reference

    def _read_file(self, path: Path) -> bytes:
        data = path.read_bytes()
        self._check_unchanged(path)
        return data

    def _check_unchanged(self, path: Path) -> None:
        stamp = _stamp(path)
        if self._stamps.setdefault(path, stamp) != stamp:
            raise Error("unavailable", f"cannot load the model into tkd again: {path} has changed")


def _unregister(connection: Connection, reference: Map) -> None:
    with suppress(Error):  # a connection that has ended has no files
        connection.send("file.unregister", reference)


def _ports(ports: list[Map]) -> list[Port]:
    return [
        Port(port["name"], numpy_dtype(port["dtype"]) if port.get("dtype") else None, port["shape"])
        for port in ports
    ]


class Model:
    """A model in the daemon."""

    def __init__(self, description: Map) -> None:
        self.name: str = description["model"]
        self.inputs = _ports(description["inputs"])
        self.outputs = _ports(description["outputs"])
        self.metadata = _metadata(description)
        self._source: Source | None = None  # of a private model, until it is unloaded

    def __repr__(self) -> str:
        return f"Model({self.name!r})"
