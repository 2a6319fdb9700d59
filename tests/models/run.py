"""Compares real models on a private tkd with ONNX Runtime, and prints a table of the results."""

import statistics
import sys
import tempfile
import time
import timeit
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
sys.path[:0] = [
    str(ROOT / "client/python"),
    str(ROOT / "client/examples"),
    str(ROOT / "tests/python"),
]

import numpy as np
import onnxruntime

import decoding
from agreement import difference
from derive import optimize
from fetch import model_path
from private_daemon import Daemon, DaemonFailure
from tkclient import Client, Error, InferenceSession
from workloads import WORKLOADS, Mismatch, Tensors, Tolerance, bert_feeds

LENGTHS = "minilm-lengths"
FIRST_LENGTHS = (1, 2, 7, 16, 33, 128, 512)
MOST_NEW_PROGRAMS = 5
STRICT = partial(difference, rtol=0, atol=1e-3)


class Recorder:
    """Runs a session, and remembers its outputs and times."""

    def __init__(self, session: Any) -> None:
        self.session = session
        self.history: list[Tensors] = []
        self.seconds: list[float] = []
        self.feeds: Tensors = {}

    def __call__(self, feeds: Tensors) -> Tensors:
        names = [output.name for output in self.session.get_outputs()]
        start = time.perf_counter()
        outputs = self.session.run(None, feeds)
        self.seconds.append(time.perf_counter() - start)
        self.history.append(dict(zip(names, outputs, strict=True)))
        self.feeds = feeds
        return self.history[-1]

    def latency(self, runs: int) -> float:
        """The median time of the last request, run again."""
        repeats = timeit.repeat(lambda: self.session.run(None, self.feeds), number=1, repeat=runs)
        return statistics.median(repeats or self.seconds[-1:])


def reference(name: str) -> Recorder:
    """ONNX Runtime on the graph as written: some of its fusions change the arithmetic."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    return Recorder(onnxruntime.InferenceSession(model_path(name), options))


def largest_error(label: str, actual: Tensors, expected: Tensors, tolerance: Tolerance) -> float:
    for name, wanted in expected.items():
        if found := tolerance(actual[name], wanted):
            raise Mismatch(f'{label}, output "{name}": {found}')
    return max(float(np.abs(actual[name] - expected[name]).max(initial=0)) for name in expected)


@contextmanager
def tested_file(name: str, optimized: bool) -> Iterator[Path]:
    """The file that tkd is given. The reference is always the original."""
    if not optimized:
        yield model_path(name)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{name}.onnx"
        optimize(model_path(name), path)
        yield path


def compare(name: str, path: Path, socket: str, runs: int) -> str:
    workload, theirs = WORKLOADS[name], reference(name)
    workload.drive(theirs)
    start = time.perf_counter()
    ours = Recorder(InferenceSession(path, socket=socket))
    load = time.perf_counter() - start
    workload.drive(ours)
    error = max(
        largest_error(f"request {index}", actual, expected, workload.tolerance)
        for index, (actual, expected) in enumerate(zip(ours.history, theirs.history, strict=True))
    )
    times = f"{load:.2f} s | {ours.seconds[0]:.2f} s | {ours.latency(runs) * 1000:.1f} ms"
    return f"| {name} | {workload.input} | {error:.1e} | {times} |"


def check_lengths(path: Path, socket: str) -> str:
    """MiniLM is within 1e-3 at any length, and new lengths seldom need new programs."""
    theirs = reference("minilm")
    ours = Recorder(InferenceSession(path, socket=socket))
    generator = np.random.default_rng(0)

    def error_at(batch: int, length: int) -> float:
        ids = generator.integers(1000, 30000, (batch, length))
        for row in range(1, batch):
            ids[row, generator.integers(1, length + 1) :] = 0
        feeds = bert_feeds(ids)
        return largest_error(f"batch {batch}, length {length}", ours(feeds), theirs(feeds), STRICT)

    errors = [error_at(batch, length) for batch in (1, 8) for length in FIRST_LENGTHS]
    further = [length for length in range(1, 105) if length not in FIRST_LENGTHS][:95]
    with Client(socket) as client:
        before = client.stats()["programs_compiled"]
        errors += [error_at(1, length) for length in [*further, 129, 200, 255, 384, 511]]
        compiled = client.stats()["programs_compiled"] - before
    summary = f"100 further lengths compiled {compiled} programs"
    if compiled > MOST_NEW_PROGRAMS:
        raise Mismatch(f"{summary}, and {MOST_NEW_PROGRAMS} are allowed")
    return f"\nMiniLM, batch 1 and 8, lengths 1 to 512: largest error {max(errors):.1e}; {summary}"


def parse_options() -> Namespace:
    known = [*WORKLOADS, LENGTHS, *decoding.CHECKS]
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"any of: {', '.join(known)}")
    Daemon.add_options(parser)
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each model")
    parser.add_argument(
        "--optimized",
        action="store_true",
        help="run each as ONNX Runtime saves it with extended optimisation",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no model named {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    return options


def passes(name: str, options: Namespace) -> bool:
    """Each model has a new daemon, so that none gains from the programs of another."""
    try:
        with (
            tested_file("minilm" if name == LENGTHS else name, options.optimized) as path,
            Daemon.from_options(options) as daemon,
        ):
            if name == LENGTHS:
                print(check_lengths(path, daemon.socket), flush=True)
            elif name in decoding.CHECKS:
                print(f"\n{decoding.CHECKS[name](daemon.socket)}", flush=True)
            else:
                print(compare(name, path, daemon.socket, options.runs), flush=True)
    except (Mismatch, Error, DaemonFailure) as failure:
        print(f"FAILED {name}: {failure}", flush=True)
        return False
    return True


def main() -> int:
    options = parse_options()
    if set(options.names) & set(WORKLOADS):
        print("| Model | Input | Largest error | Load | First answer | Latency |")
        print("|---|---|---|---|---|---|")
    failures = [name for name in options.names if not passes(name, options)]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
