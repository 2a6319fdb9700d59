"""Offloads ONNX Runtime's sessions as soon as it is imported.

`tkclient run` puts this folder on PYTHONPATH, so every interpreter that the program
starts runs this file. Those may be of any version and lack tkclient's dependencies, and most never
use ONNX Runtime, so nothing of weight is imported until they do.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType

_HERE = os.path.dirname(__file__)
_PACKAGES = os.path.dirname(os.path.dirname(_HERE))


def _offload(onnxruntime: ModuleType) -> None:
    try:
        from tkclient._offload import install
    except (ImportError, SyntaxError, TypeError) as error:  # the last two before Python 3.10
        print(f"tkclient: {sys.executable} keeps ONNX Runtime: {error}", file=sys.stderr)
    else:
        install(onnxruntime.InferenceSession)


def _offload_once_loaded(spec: ModuleSpec) -> None:
    assert spec.loader
    load = spec.loader.exec_module

    def exec_module(module: ModuleType) -> None:
        load(module)
        _offload(module)

    spec.loader.exec_module = exec_module  # type: ignore[method-assign]


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "tkclient":  # this copy, in whichever environment
            return PathFinder.find_spec(name, [_PACKAGES])
        if name == "onnxruntime":
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = finder.find_spec(name, path, target)
                if spec and spec.loader:
                    _offload_once_loaded(spec)
                    return spec
        return None


class _KitFinder:
    """A container's kit has a msgpack, for an image without one."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [_PACKAGES]) if name == "msgpack" else None


def _run_the_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec(__name__, sys.path[sys.path.index(_HERE) + 1 :])
    if spec and spec.loader:
        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _Finder())
sys.meta_path.append(_KitFinder())
_run_the_hidden_sitecustomize()
