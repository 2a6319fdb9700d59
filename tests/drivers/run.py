"""Runs workloads on drivers that need no hardware, and prints one table of the results."""

import re
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "client/python"), str(ROOT / "tests/python")]

from checks import WORKLOADS, Outcome, prove_layer, run_workload, start
from rig import DRIVERS, FAMILIES, FOLDER

LOGS = FOLDER / "logs"
QUOTED_LINES = 30

EVERY_DRIVER = [
    *(f"host:{family}" for family in FAMILIES),
    *("debian13", "debian13:amd", "zink", "virgl", "noop", "reciprocal:amd"),
    *("hazards", "hazards:amd", "hazards:mali"),
]
# Each family and each driver once, with models that need no exporting.
QUICK = {
    "host:intel": ["tfjs:edges"],
    "host:nvidia": ["models:ppocr-cls"],
    "host:videocore": ["ops:conv"],
    "debian13": ["models:ppocr-cls"],
    "zink": ["tfjs:edges", "ops:random", "models:minilm"],
    "virgl": ["tfjs:edges"],
    "noop": [],
    "reciprocal:mali": ["ops:pointwise", "onnx:debian/div,debian/mod,debian/resize"],
    "hazards:amd": ["ops:control", "models:minilm"],
}


class Table:
    def __init__(self) -> None:
        self.rows = ["| Driver | Check | Result | Time | Detail |", "|---|---|---|---|---|"]
        self.failed = False

    def add(self, driver: str, check: str, run: Callable[[Path], Outcome]) -> Outcome:
        """Runs a check, and tells of it at once, since the table may be hours away."""
        log = LOGS / (re.sub(r"\W+", "-", f"{driver} {check}")[:200] + ".log")
        began = time.monotonic()
        outcome = run(log)
        result = "passed" if outcome.passed else "FAILED"
        seconds = f"{time.monotonic() - began:.0f} s"
        self.rows.append(f"| {driver} | {check} | {result} | {seconds} | {outcome.detail} |")
        print(f"{driver} {check}: {result} in {seconds}", flush=True)
        if not outcome.passed:
            self.failed = True
            lines = log.read_text(errors="replace").splitlines()[-QUOTED_LINES:]
            print(*lines, f"The whole log is {log}", sep="\n", flush=True)
        return outcome


def try_driver(name: str, workloads: list[str], table: Table) -> None:
    base, _, family = name.partition(":")
    driver = replace(DRIVERS[base](), family=family)
    with driver.server():
        started = table.add(name, "start", partial(start, driver))
        if not (started.passed and started.serving):
            return
        if driver.validated:
            table.add(name, "layer", partial(prove_layer, driver))
        for workload in workloads:
            kind, _, parts = workload.partition(":")
            commands = WORKLOADS[kind](parts.split(",") if parts else [])
            table.add(name, workload, partial(run_workload, driver, commands))


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--drivers", nargs="*", metavar="NAME[:FAMILY]", help=", ".join(DRIVERS))
    parser.add_argument(
        "--workloads", nargs="*", metavar="NAME[:PART,...]", help=", ".join(WORKLOADS)
    )
    parser.add_argument("--quick", action="store_true", help="by default, run a small selection")
    options = parser.parse_args()
    for kind, known in (("drivers", DRIVERS), ("workloads", WORKLOADS)):
        for name in getattr(options, kind) or []:
            if name.partition(":")[0] not in known:
                parser.error(f"{name} is none of the {kind}: {', '.join(known)}")
    return options


def main() -> int:
    options = parse_options()
    LOGS.mkdir(parents=True, exist_ok=True)
    (FOLDER / "cache").mkdir(exist_ok=True)
    table = Table()
    for name in options.drivers or (QUICK if options.quick else EVERY_DRIVER):
        usual = QUICK.get(name, []) if options.quick else list(WORKLOADS)
        try_driver(name, options.workloads or usual, table)
    print("", *table.rows, sep="\n")
    return 1 if table.failed else 0


if __name__ == "__main__":
    sys.exit(main())
