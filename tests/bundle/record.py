"""Records what the bundle replays: record.py FOLDER, which is named "ops" or after a model."""

import shutil
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import onnx

from cases import SUITES, is_carried, read_tensors
from fetch import model_path
from known import read_known_failures
from recording import write_case
from seeding import write_seeded
from workloads import FLOAT32, timed_request

ONNX_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}
CASES_AN_OP = 3


def fits_npy(case: Path) -> bool:
    """That format lacks the dtypes of ml_dtypes."""
    tensors = (x for role in ("input", "output") for x in read_tensors(case, role))
    return is_carried(case) and all(x.dtype.type.__module__ == "numpy" for x in tensors)


def chosen_cases() -> list[Path]:
    """A few of ONNX's cases for each op. Every op's first comes early, as time may run out."""
    known, by_op = read_known_failures(), defaultdict(list)
    (suite,) = (suite for suite in SUITES if suite.name == "onnx")
    for name, case in suite.cases().items():
        if fits_npy(case) and not any(entry.covers(name) for entry in known):
            nodes = onnx.load(case / "model.onnx").graph.node
            if len(nodes) == 1:
                by_op[nodes[0].op_type].append(case)
    spread = (cases[:: max(len(cases) // CASES_AN_OP, 1)][:CASES_AN_OP] for cases in by_op.values())
    return [case for turn in zip_longest(*spread) for case in turn if case]


def record_ops(folder: Path) -> None:
    for index, case in enumerate(chosen_cases()):
        graph = onnx.load(case / "model.onnx").graph
        inputs, outputs = (
            {port.name: x for port, x in zip(ports, read_tensors(case, role), strict=True)}
            for role, ports in (("input", graph.input), ("output", graph.output))
        )
        target = folder / f"{index:04}-{case.name.removeprefix('test_')}"
        write_case(target, inputs, outputs, **ONNX_TOLERANCE)
        shutil.copy(case / "model.onnx", target)


def record_model(folder: Path) -> None:
    model = onnx.load(model_path(folder.name))
    write_seeded(folder, model, timed_request(folder.name), **FLOAT32.keywords)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    shutil.rmtree(destination, ignore_errors=True)
    (record_ops if destination.name == "ops" else record_model)(destination)
