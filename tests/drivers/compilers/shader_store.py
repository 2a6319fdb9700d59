"""Collects the distinct shaders that the real models are planned into, for a family of GPUs."""

import hashlib
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from fetch import model_path
from private_daemon import Daemon
from tkclient import Client, InferenceSession
from workloads import WORKLOADS, Tensors

SELF_TEST = "self-test"


@dataclass
class Shader:
    path: Path  # named for its kernel and a hash of its whole text
    models: list[str]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def kernel(self) -> str:
        return self.name.partition("-")[0]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def drive(model: str, socket: str) -> None:
    session = InferenceSession(model_path(model), socket=socket)
    names = [output.name for output in session.get_outputs()]

    def infer(feeds: Tensors) -> Tensors:
        return dict(zip(names, session.run(None, feeds), strict=True))

    WORKLOADS[model].drive(infer)


class ShaderStore:
    """The shaders, and which models have which, kept for as long as the daemon is unchanged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shaders = folder / "shaders"
        self._index = folder / "plans" / digest((folder / "tkd").read_bytes())
        self._shaders.mkdir(exist_ok=True)
        self._index.mkdir(parents=True, exist_ok=True)

    def shaders(self, family: str, models: list[str]) -> list[Shader]:
        if missing := [model for model in models if not self._listing(family, model).exists()]:
            self._capture(family, missing)
        found: dict[str, Shader] = {}
        for model in [*models, SELF_TEST]:
            for name in json.loads(self._listing(family, model).read_text()):
                found.setdefault(name, Shader(self._shaders / name, [])).models.append(model)
        return [found[name] for name in sorted(found)]

    def _listing(self, family: str, model: str) -> Path:
        return self._index / f"{family}-{model}.json"

    def _capture(self, family: str, models: list[str]) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            inbox = Path(folder)
            os.environ["TKD_CAPTURE"] = folder
            with Daemon("--family", family, build=self._folder) as daemon:
                with Client(daemon.socket) as client:
                    client.info()  # Answered only after the self-test.
                self._file(inbox, family, SELF_TEST)
                (inbox / "idle").touch()
                for model in models:
                    print(f"planning {model} for {family}", file=sys.stderr)
                    drive(model, daemon.socket)
                    self._file(inbox, family, model)

    def _file(self, inbox: Path, family: str, model: str) -> None:
        """Moves what the daemon wrote into the store, and lists it as the model's."""
        names = []
        for path in list(inbox.glob("*.comp")):
            names.append(f"{Shader(path, []).kernel}-{digest(path.read_bytes())}.comp")
            path.replace(self._shaders / names[-1])
        if not names:
            raise RuntimeError(f"no shader of {model} was captured")
        (inbox / "listing").write_text(json.dumps(names))
        (inbox / "listing").replace(self._listing(family, model))
