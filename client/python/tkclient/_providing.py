"""Puts tkd's execution provider first in every onnxruntime.InferenceSession of a program."""

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from ._errors import Error
from ._model import program_name
from ._notices import say, say_offloaded
from ._options import is_seeded, replaces_weights, saving_portably
from .provider import NAME, add_to

_RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"
_CPU = "CPUExecutionProvider"
_FAULT = re.compile(r"tkd: (\w+): (.*)")
_changed_options: WeakSet[Any] = WeakSet()
_leaving = threading.Lock()


def _label(session: Any) -> str:
    return str(session._model_path or f"a model of {len(session._model_bytes)} bytes")


def _configure(options: Any, key: str, value: str) -> None:
    with suppress(RuntimeError):  # it is not set
        if options.get_session_config_entry(key) == value:
            return  # ONNX Runtime would warn
    options.add_session_config_entry(key, value)


def _put_first(options: Any, chosen: dict[str, Any], fall_back: bool) -> list[Any] | None:
    """Returns the providers to make the session with."""
    # A session's generators take the seed as it is made, so a later one cannot matter.
    settings = {"random": not is_seeded(), "fallback": fall_back, "program": program_name()}
    settings |= chosen.pop(NAME, {})
    _configure(options, _RECORD_ASSIGNMENT, "1")
    if NAME in onnxruntime.get_available_providers():
        return [(NAME, settings), *(chosen | {_CPU: chosen.get(_CPU, {})}).items()]
    # Older releases take a plug-in only through the options, from which it cannot be removed.
    if options not in _changed_options:
        _changed_options.add(options)
        add_to(options)
    for key, value in settings.items():
        _configure(options, f"ep.{NAME.lower()}.{key}", str(value))
    return None


def _by_name(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> dict[str, Any]:
    if options:
        return dict(zip(providers or [], options, strict=True))
    return dict((entry, {}) if isinstance(entry, str) else entry for entry in providers or [])


def _report(session: Any) -> None:
    parts, left = [], Counter[str]()
    for group in session.get_provider_graph_assignment_info():
        ops = [node.op_type for node in group.get_nodes()]
        if group.ep_name == NAME:
            parts.append(len(ops))
        else:
            left.update(ops)
    rest = ", ".join(op if count == 1 else f"{count} {op}" for op, count in sorted(left.items()))
    if not parts:
        say(f"{_label(session)} has no part that tkd runs and that is worth the trip: {rest}")
        return
    say_offloaded(
        f"{_label(session)}: {sum(parts)} of {sum(parts) + left.total()} nodes, "
        f"in {len(parts)} part{'s' * (len(parts) > 1)}"
        + (f"; ONNX Runtime keeps {rest}" if rest else "")
    )


def _creator(original: Callable[..., None], fall_back: bool) -> Callable[..., None]:
    def without_tkd(self: Any, chosen: dict[str, Any], *rest: Any) -> None:
        others = [entry for entry in chosen.items() if entry[0] != NAME]
        original(self, others or [(_CPU, {})], None, *rest)

    def with_tkd(self: Any, chosen: dict[str, Any], *rest: Any) -> None:
        self._sess_options = self._sess_options or onnxruntime.SessionOptions()
        try:
            original(self, _put_first(self._sess_options, chosen, fall_back), None, *rest)
        except Exception as error:
            if not (fault := _FAULT.search(str(error))):
                raise
            if not fall_back:
                say(f"cannot offload {_label(self)}: {fault[2]}")
                self.disable_fallback()
                raise Error(fault[1], fault[2]) from None
            say(f"{_label(self)} falls back to ONNX Runtime: {fault[2]}")
            without_tkd(self, chosen, *rest)
        else:
            self.disable_fallback()  # which fails other threads' runs: see _falling_back()
            _report(self)

    @wraps(original)
    def create(self: Any, providers: Any, provider_options: Any, *rest: Any) -> None:
        options, chosen = self._sess_options, _by_name(providers, provider_options)
        if options and options.has_providers() and options not in _changed_options and not chosen:
            say(f"{_label(self)} keeps the providers of its SessionOptions")
            _configure(options, _RECORD_ASSIGNMENT, "1")
            original(self, providers, provider_options, *rest)
            if NAME in self.get_providers():
                _report(self)
        elif options and replaces_weights(options):
            say(f"{_label(self)} stays with ONNX Runtime, which hides add_initializer from tkd")
            without_tkd(self, chosen, *rest)
        elif options and options.optimized_model_filepath:  # which cannot hold a provider's parts
            say(f"{_label(self)} stays with ONNX Runtime in the session that saves it")
            with saving_portably(options):
                without_tkd(self, chosen, *rest)
        elif providers is getattr(self, "_fallback_providers", ()):
            say(f"{_label(self)} falls back to ONNX Runtime")
            without_tkd(self, chosen, *rest)
        else:
            with_tkd(self, chosen, *rest)

    return create


def _falling_back(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        used = self._sess
        try:
            return original(self, *args, **kwargs)
        except EPFail as error:
            if NAME not in used.get_providers():
                raise
            with _leaving:
                if self._sess is used:  # unless another thread has just left
                    say(f"{_label(self)}: {error}")
                    self._sess_options = self._sess_options_initial
                    self._create_inference_session(self._fallback_providers, None)
        return original(self, *args, **kwargs)

    return run


def _after_fork() -> None:
    global _leaving
    _leaving = threading.Lock()


def install(session_class: Any, fall_back: bool) -> None:
    """Both the constructor and set_providers() go through the method that this changes."""
    if not hasattr(session_class, "_create_inference_session"):
        raise Error("unsupported", "this ONNX Runtime makes its sessions in an unknown way")
    session_class._create_inference_session = _creator(
        session_class._create_inference_session, fall_back
    )
    for name in ("run", "run_with_ort_values"):
        setattr(session_class, name, _falling_back(getattr(session_class, name)))
    os.register_at_fork(after_in_child=_after_fork)
