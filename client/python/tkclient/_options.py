"""ONNX Runtime's options that matter to tkd. The stand-in refuses those that change a result.

Most cannot be read back, so the calls that set them are watched.
"""

import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from ._errors import Error
from ._model import PathOrBytes

_RANDOM_OPS = re.compile(rb"Random(Normal|Uniform)|Bernoulli|Multinomial")
_REPLACING = "add_initializer"
_calls: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
_with_provider: WeakSet[Any] = WeakSet()
_seeded = False


def _unseen_weights() -> Error:
    return Error("unsupported", f"tkd does not take weights from SessionOptions.{_REPLACING}")


def _noting(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name == _REPLACING and self in _with_provider:
            raise _unseen_weights()
        _calls.setdefault(self, set()).add(name)
        return original(self, *args, **kwargs)

    return method


@cache
def _watch(onnxruntime: Any) -> None:
    for owner in (onnxruntime.SessionOptions, onnxruntime.RunOptions):
        for name in dir(owner):
            if name.startswith("add_") and ("initializer" in name or "adapter" in name):
                setattr(owner, name, _noting(name, getattr(owner, name)))
    original = onnxruntime.set_seed

    @wraps(original)
    def set_seed(seed: int) -> None:
        global _seeded
        original(seed)
        _seeded = True

    onnxruntime.set_seed = set_seed


def watch() -> None:
    """Does nothing until the program has imported ONNX Runtime."""
    if hasattr(onnxruntime := sys.modules.get("onnxruntime"), "set_seed"):
        _watch(onnxruntime)


def is_seeded() -> bool:
    return _seeded


def _may_draw(model: PathOrBytes) -> bool:
    if not isinstance(model, str | os.PathLike):
        return bool(_RANDOM_OPS.search(model))
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        return bool(_RANDOM_OPS.search(contents))


def _call_on(options: Any) -> str | None:
    is_real = type(options).__module__.startswith("onnxruntime")
    return min(_calls.get(options, ()), default=None) if is_real else None


def replaces_weights(options: Any) -> bool:
    """ONNX Runtime does so only after a provider has been given the file's."""
    return _REPLACING in _calls.get(options, ())


def note_provider(options: Any) -> None:
    watch()
    if replaces_weights(options):
        raise _unseen_weights()
    _with_provider.add(options)


def check_session_options(model: PathOrBytes, options: Any) -> None:
    watch()
    if call := _call_on(options):
        raise Error("unsupported", f"tkd does not take weights from SessionOptions.{call}")
    if _seeded and _may_draw(model):
        raise Error("unsupported", "tkd does not draw the random numbers that set_seed asks for")


def check_run_options(options: Any) -> None:
    if call := _call_on(options):
        raise Error("unsupported", f"tkd does not take weights from RunOptions.{call}")


@contextmanager
def saving_portably(options: Any) -> Iterator[None]:
    """Optimising past "extended" would save ops that only this CPU's provider has."""
    if not (options and options.optimized_model_filepath):
        yield
        return
    level = options.graph_optimization_level
    options.graph_optimization_level = min(level, type(level).ORT_ENABLE_EXTENDED, key=int)
    try:
        yield
    finally:
        options.graph_optimization_level = level


watch()
