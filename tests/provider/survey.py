"""Runs ONNX's published cases, or the real models, through the provider on a private tkd."""

import ctypes
import os
import re
import statistics
import sys
import timeit
from argparse import ArgumentParser, Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
FOLDERS = ("client/python", "tests/python", "tests/conformance", "tests/models")
sys.path[:0] = [str(ROOT / folder) for folder in FOLDERS]

import numpy as np
import onnx
import onnxruntime

from agreement import difference
from cases import SUITES
from fetch import model_path
from private_daemon import Daemon
from tkclient import Client, InferenceSession, provider
from workloads import WORKLOADS, Tensors


def open_session(path: Path, settings: dict[str, Any] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if settings:
        provider.add_to(options, **settings)
    else:  # some of its fusions change the arithmetic
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, enable_fallback=0)


def assignment(session: Any) -> tuple[int, list[str]]:
    """The number of tkd's parts, and the ops that ONNX Runtime keeps."""
    groups = session.get_provider_graph_assignment_info()
    others = [group for group in groups if group.ep_name != provider.NAME]
    return len(groups) - len(others), [n.op_type for group in others for n in group.get_nodes()]


def read_values(folder: Path, role: str, ports: list[Any]) -> list[Any]:
    def read(file: Path, port: Any) -> Any:
        if port.type.startswith("seq"):
            return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
        if port.type.startswith("optional"):
            return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
        return onnx.numpy_helper.to_array(onnx.load_tensor(file))

    return [read(folder / f"{role}_{index}.pb", port) for index, port in enumerate(ports)]


def differs(actual: Any, expected: Any) -> str | None:
    if isinstance(expected, list):
        return next(filter(None, (differs(*p) for p in zip(actual, expected, strict=True))), None)
    if expected is None or expected.dtype == object:
        return None if np.array_equal(actual, expected) else "other contents"
    return difference(actual, expected)


def run_case(case: Path, settings: dict[str, Any] | None = None) -> tuple[Any, str | None]:
    """The session, and why the case fails."""
    try:
        session, folder = open_session(case / "model.onnx", settings), case / "test_data_set_0"
        ports = session.get_inputs()
        feeds = zip((port.name for port in ports), read_values(folder, "input", ports), strict=True)
        expected = read_values(folder, "output", session.get_outputs())
        return session, differs(session.run(None, dict(feeds)), expected)
    except Exception as error:  # ONNX Runtime's have no other base
        return None, str(error)


def survey_cases(daemon: Daemon, options: Namespace) -> bool:
    failures = 0
    for suite in SUITES:
        tally = Counter[str]()
        for name, case in suite.cases().items():
            if not re.search("|".join(options.names), name) or run_case(case)[1]:
                continue
            session, failure = run_case(case, {"socket": daemon.socket, "min_elements": 0})
            if failure:
                print(f"FAILED {name}: {failure}", flush=True)
                tally["failed"] += 1
            else:
                parts, left = assignment(session)
                tally["on the CPU" if not parts else "partly on tkd" if left else "on tkd"] += 1
        counts = ", ".join(f"{count} {kind}" for kind, count in tally.most_common())
        if tally:
            print(f"{suite.name}: the CPU passes {tally.total()}; {counts}", flush=True)
        failures += tally["failed"]
    return failures == 0


def resident_megabytes() -> float:
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def drive(name: str, session: Any) -> list[tuple[Tensors, Tensors]]:
    names, history = [port.name for port in session.get_outputs()], []

    def infer(feeds: Tensors) -> Tensors:
        history.append((feeds, outputs := dict(zip(names, session.run(None, feeds), strict=True))))
        return outputs

    WORKLOADS[name].drive(infer)
    return history


def dispatches(daemon: Daemon, session: Any, feeds: Tensors) -> int:
    """Of a run after the first, which also computes the weights."""
    session.run(None, feeds)
    with Client(daemon.socket) as client:
        before = client.stats()["dispatches"]
        session.run(None, feeds)
        return int(client.stats()["dispatches"] - before)


def race(sessions: list[Any], feeds: Tensors, seconds: float) -> tuple[float, float]:
    """The first's median time, and the median of the second's ratios to it. They take turns."""
    pairs: list[list[float]] = []
    while len(pairs) < 3 or sum(map(sum, pairs)) < seconds:
        pairs.append([timeit.timeit(partial(s.run, None, feeds), number=1) for s in sessions])
    return statistics.median(a for a, _ in pairs), statistics.median(b / a for a, b in pairs)


def survey_model(name: str, daemon: Daemon, seconds: float) -> bool:
    path = model_path(name)
    before = resident_megabytes()
    session = open_session(path, {"socket": daemon.socket, "random": 1})
    growth = resident_megabytes() - before
    ours, theirs = drive(name, session), drive(name, open_session(path))
    faults = [
        f"{output}: {found}"
        for (_, actual), (_, expected) in zip(ours, theirs, strict=True)
        for output in expected
        if (found := WORKLOADS[name].tolerance(actual[output], expected[output]))
    ]
    if (split := assignment(session)) != (1, []):
        faults.append(f"{split[0]} parts, without {Counter(split[1])}")
    stand_in, feeds = InferenceSession(path, socket=daemon.socket), ours[-1][0]
    counts = " / ".join(str(dispatches(daemon, each, feeds)) for each in (session, stand_in))
    time, ratio = race([stand_in, session], feeds, seconds)
    sizes = f"{path.stat().st_size / 1e6:.0f} MB | {growth:.0f} MB"
    print(f"| {name} | {sizes} | {time * 1000:.1f} ms | {ratio:.2f} | {counts} |", flush=True)
    if faults:
        print(f"FAILED {name}: {faults[0]}", flush=True)
    return not faults


def survey_models(daemon: Daemon, options: Namespace) -> bool:
    print("| Model | File | The program grows by | Stand-in | Provider / stand-in | Dispatches |")
    print("|---|---|---|---|---|---|")
    open_session(model_path("silero-vad"), {"socket": daemon.socket})  # pays for what all share
    passed = [survey_model(name, daemon, options.seconds) for name in options.names or WORKLOADS]
    return all(passed)


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("subject", choices=["cases", "models"])
    parser.add_argument("names", nargs="*", help="patterns of cases, or names of models")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each model")
    Daemon.add_options(parser)
    options = parser.parse_intermixed_args()
    os.environ["TKD_PROVIDER"] = str(options.build / provider.LIBRARY)
    onnxruntime.set_default_logger_severity(4)
    with Daemon.from_options(options) as daemon:
        survey = survey_cases if options.subject == "cases" else survey_models
        return 0 if survey(daemon, options) else 1


if __name__ == "__main__":
    sys.exit(main())
