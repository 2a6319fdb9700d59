"""Runs ONNX's published test cases through a private tkd, and prints those that need attention."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "client/python"), str(ROOT / "tests/python")]

from cases import SUITES, Suite, Verdict, ops_of, run_case
from known import LIST, allowed_verdicts, read_known_failures
from private_daemon import Daemon


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help="regular expressions to find in names such as debian/abs"
    )
    parser.add_argument(
        "--each-op-once", action="store_true", help="skip cases whose ops have all passed before"
    )
    Daemon.add_options(parser)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one request")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every case")
    return parser.parse_args()


class Run:
    def __init__(self, daemon: Daemon, options: Namespace) -> None:
        self.daemon, self.options = daemon, options
        self.known = read_known_failures()
        self.names: list[str] = []
        self.passed_ops: set[str] = set()
        self.problems = 0

    def complain(self, line: str) -> None:
        self.problems += 1
        print(line, flush=True)

    def selects(self, name: str, folder: Path) -> bool:
        if self.options.each_op_once and ops_of(folder) <= self.passed_ops:
            return False
        patterns = self.options.patterns or [""]
        return any(re.search(pattern, name, re.IGNORECASE) for pattern in patterns)

    def case(self, name: str, folder: Path) -> Verdict:
        self.names.append(name)
        verdict, detail = run_case(self.daemon.socket, folder, self.options.timeout)
        if verdict is Verdict.PASSED and self.options.each_op_once:
            self.passed_ops |= ops_of(folder)
        if verdict is Verdict.CRASHED:
            detail += "; " + self.daemon.post_mortem().replace("\n", "\n    ")
            self.daemon.restart()
        entry = next((entry for entry in self.known if entry.covers(name)), None)
        if verdict is Verdict.WRONG and entry and entry.disputed:
            verdict = Verdict.DISPUTED
        if verdict is Verdict.UNCARRIED or verdict in allowed_verdicts(entry):
            if self.options.verbose:
                print(f"{verdict.value:7} {name}", f"({entry.reason})" if entry else "", detail)
        elif entry and verdict is Verdict.PASSED:
            self.complain(f"PASSED  {name}: but {LIST.name} lists it, as {entry.pattern}")
        else:
            self.complain(f"{verdict.name:8}{name}: {detail}")
        return verdict

    def suite(self, suite: Suite) -> None:
        cases = suite.cases().items()
        tally = Counter(self.case(*case) for case in cases if self.selects(*case))
        total, uncarried = tally.total(), tally.pop(Verdict.UNCARRIED, 0)
        if total:
            counts = ", ".join(f"{tally[kind]} {kind.value}" for kind in Verdict if tally[kind])
            print(
                f"{suite.name}: {total} cases; the protocol cannot carry {uncarried}; "
                f"of the other {total - uncarried}: {counts or 'none'}",
                flush=True,
            )
        if total == len(cases) and tally[Verdict.PASSED] < suite.required:
            self.complain(f"{suite.name}: at least {suite.required} must pass")

    def check_selection(self) -> None:
        if not self.names:
            self.complain("no case matches")
        if not (self.options.patterns or self.options.each_op_once):
            for entry in self.known:
                if not any(map(entry.covers, self.names)):
                    self.complain(f"{LIST.name}: {entry.pattern} matches no case")


def main() -> int:
    options = parse_options()
    with Daemon.from_options(options) as daemon:
        run = Run(daemon, options)
        for suite in SUITES:
            run.suite(suite)
    run.check_selection()
    return 1 if run.problems else 0


if __name__ == "__main__":
    sys.exit(main())
