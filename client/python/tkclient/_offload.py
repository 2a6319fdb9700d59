"""Sends the work of onnxruntime.InferenceSession to tkd, for `tkclient run`.

The class is changed in place, so every name for it, its subclasses and `isinstance` still hold.
Where the provider cannot be had, its methods go to the stand-in. Falling back is then running its
own constructor after all, which leaves an ordinary session.
"""

import inspect
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any

from . import _options, provider
from ._errors import Error
from ._model import PathOrBytes
from ._notices import say, say_offloaded, showing_waits
from ._session import InferenceSession

FALLBACK_VARIABLE = "TKD_FALLBACK"

Method = Callable[..., Any]

_falling_back = threading.RLock()


@dataclass(frozen=True)
class _Route:
    """What a session has while tkd serves it."""

    label: str
    session: InferenceSession
    construct: Callable[[Any], None]  # makes it ONNX Runtime's own


def _may_fall_back() -> bool:
    return bool(os.environ.get(FALLBACK_VARIABLE))


def _label(model: PathOrBytes) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    return f"a model of {len(model)} bytes"


def _load(model: PathOrBytes, options: Any) -> InferenceSession:
    if options is not None and options.optimized_model_filepath:
        raise Error("unsupported", "tkd does not write optimized_model_filepath")
    try:
        return InferenceSession(model, options)
    except OSError as error:
        if isinstance(error, FileNotFoundError):
            from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

            raise NoSuchFile(str(error)) from None
        raise Error("unavailable", f"cannot read the model: {error}") from None


def _constructor(original: Method) -> Method:
    @wraps(original)
    def construct(
        self: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        def natively(session: Any) -> None:
            with _options.saving_portably(sess_options):
                original(session, path_or_bytes, sess_options, *args, **kwargs)

        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            return natively(self)  # which refuses it
        label = _label(path_or_bytes)
        try:
            self._tkd = _Route(label, _load(path_or_bytes, sess_options), natively)
        except Error as error:
            if not _may_fall_back():
                say(f"cannot offload {label}: {error}")
                raise
            say(f"{label} falls back to ONNX Runtime: {error}")
            return natively(self)
        # Private, but Optimum and others read it.
        self._model_path = None if isinstance(path_or_bytes, bytes) else label
        say_offloaded(label)

    return construct


def _lacking(name: str, *_args: Any, **_kwargs: Any) -> None:
    raise Error("unsupported", f"tkd does not offer InferenceSession.{name}")


def _fall_back(session: Any, reason: Error) -> None:
    with _falling_back:
        if route := session._tkd:  # unless another thread has just done it
            say(f"{route.label} falls back to ONNX Runtime: {reason}")
            route.construct(session)
            session._tkd = None


def _routed(name: str, original: Method) -> Method:
    @wraps(original)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if route := self._tkd:
            try:
                return getattr(route.session, name, partial(_lacking, name))(*args, **kwargs)
            except Error as error:
                # The program's own doing is no reason to give up the GPU.
                if error.code in ("invalid_argument", "cancelled") or not _may_fall_back():
                    raise
                _fall_back(self, error)
        return original(self, *args, **kwargs)

    return method


def _install_stand_in(session_class: Any) -> None:
    for name, method in inspect.getmembers(session_class, inspect.isfunction):
        if not name.startswith("_"):
            setattr(session_class, name, _routed(name, method))
    session_class.__init__ = _constructor(session_class.__init__)
    session_class._tkd = None


@cache
def install(session_class: Any) -> None:
    _options.watch()
    try:
        provider.register()
        from ._providing import install as install_provider

        install_provider(session_class, _may_fall_back())
    except Error as error:
        say(f"using the stand-in for InferenceSession, since {error.message}")
        _install_stand_in(session_class)
    for name in ("run", "run_with_iobinding", "run_with_ort_values"):
        setattr(session_class, name, showing_waits(getattr(session_class, name)))


def _after_fork() -> None:
    global _falling_back
    _falling_back = threading.RLock()  # its holder, if any, is not in this process


os.register_at_fork(after_in_child=_after_fork)
