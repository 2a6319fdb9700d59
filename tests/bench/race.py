"""Times one model on every engine, in turns, and checks their answers."""

import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import convert
from fetch import model_path
from samples import Array
from workloads import WORKLOADS, Tensors, in_norm

HERE = Path(__file__).parent
ENGINES = {
    "tkd": "tkd",
    "ncnn": "ncnn Vulkan",
    "webgpu": "ONNX Runtime WebGPU",
    "tfjs": "TensorFlow.js WebGL",
    "cpu": "ONNX Runtime CPU",
}
CONVERTERS = {
    "ncnn": convert.for_ncnn,
    "webgpu": convert.for_onnxruntime,
    "tfjs": convert.for_tfjs,
    "cpu": convert.for_onnxruntime,
}
ROUNDS = 3
TURN_MS = 1000  # A turn is as many runs as begin within this time.
ENOUGH_MS = 15_000  # An engine that has been timed for this long takes no further turn.
PATIENCE = 300  # seconds, for any one answer
# ncnn's GELU is an approximation, which is further off than tkd may be.
PEER_TOLERANCE = partial(in_norm, 0.01)


class Failure(Exception):
    pass


@dataclass
class Result:
    times: list[float] = field(default_factory=list)  # ms; none if there is a `failure`
    device: str = ""
    on_cpu: list[str] = field(default_factory=list)
    error: float = 0
    failure: str = ""

    @property
    def ms(self) -> float:
        return statistics.median(self.times)


class Runner:
    """An engine's process. engines.py says how it speaks."""

    def __init__(self, engine: str, name: str, feeds: Tensors, folder: Path, socket: str) -> None:
        self.result = Result()
        self._output, self._log = folder / f"{engine}.output", folder / f"{engine}.log"
        self._tolerance = WORKLOADS[name].tolerance if engine == "tkd" else PEER_TOLERANCE
        np.savez(folder / f"{engine}.npz", allow_pickle=False, **feeds)
        program: list[str | Path] = ["node", HERE / "tfjs/tfjs_model.js"]
        if engine != "tfjs":
            program = [sys.executable, HERE / "engines.py", engine, folder / f"{engine}.npz"]
        converter = CONVERTERS.get(engine)
        model = convert.converted(name, feeds, converter) if converter else model_path(name)
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*program, model, self._output],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=os.environ | {"TKD_SOCKET": socket},
            )

    def close(self) -> None:
        """The end of its input ends it, which lets Chromium close."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=10)
        self._process.kill()
        self._process.wait()

    def _answer(self) -> bytes:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            self._process.terminate()
            raise Failure(f"no answer within {PATIENCE} s")
        if line := self._process.stdout.readline():
            return line
        if (status := self._process.wait()) < 0:
            raise Failure(f"it died of signal {-status}")
        raise Failure(self._log.read_text(errors="replace").strip().rpartition("\n")[2])

    def _run(self, expected: Array) -> float:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        ms = float(self._answer())
        actual = np.fromfile(self._output, expected.dtype)
        if found := self._tolerance(actual, expected.ravel()):
            raise Failure(f"a wrong answer: {found}")
        self.result.error = max(self.result.error, float(np.abs(actual - expected.ravel()).max()))
        return ms

    def warm_up(self, expected: Array) -> None:
        loaded = json.loads(self._answer())
        self.result.device, self.result.on_cpu = loaded["device"], loaded["on_cpu"]
        self._run(expected)

    def take_turn(self, expected: Array) -> None:
        times = self.result.times
        end = min(sum(times) + TURN_MS, ENOUGH_MS)
        while sum(times) < end:
            times.append(self._run(expected))


def attempt(runner: Runner, step: Callable[[Runner, Array], None], expected: Array) -> None:
    if not runner.result.failure:
        try:
            step(runner, expected)
        except Failure as failure:
            runner.result = Result(failure=str(failure) or "it exited without a reason")


@contextmanager
def runners_of(name: str, feeds: Tensors, socket: str) -> Iterator[dict[str, Runner]]:
    with ExitStack() as stack:
        folder, runners = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for engine in ENGINES:
            runners[engine] = Runner(engine, name, feeds, folder, socket)
            stack.callback(runners[engine].close)
        yield runners


def race(name: str, feeds: Tensors, socket: str) -> dict[str, Result]:
    """A machine's speed drifts, so the engines take short turns, while the others stand idle."""
    expected = onnxruntime.InferenceSession(model_path(name)).run(None, feeds)[0]
    with runners_of(name, feeds, socket) as runners:
        for step in (Runner.warm_up, *[Runner.take_turn] * ROUNDS):
            for runner in runners.values():
                attempt(runner, step, expected)
        return {engine: runner.result for engine, runner in runners.items()}
