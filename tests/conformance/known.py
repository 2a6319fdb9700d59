"""The list of known failures, and what it allows."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from cases import Verdict

LIST = Path(__file__).with_name("known-failures.txt")


@dataclass(frozen=True)
class KnownFailure:
    pattern: str
    reason: str

    @property
    def disputed(self) -> bool:
        """tests/python/ops/test_disputed.py holds such a case to another answer instead."""
        return self.reason.startswith("disputed:")

    def covers(self, name: str) -> bool:
        return fnmatchcase(name, self.pattern if "/" in self.pattern else f"*/{self.pattern}")


def read_known_failures() -> list[KnownFailure]:
    lines = (line.strip() for line in LIST.read_text().splitlines())
    return [KnownFailure(*line.split(maxsplit=1)) for line in lines if line and line[0] != "#"]


def allowed_verdicts(entry: KnownFailure | None) -> set[Verdict]:
    if entry is None:
        return {Verdict.PASSED}
    if entry.reason.startswith("random:"):  # another generator's draws can agree by chance
        return {Verdict.PASSED, Verdict.REFUSED, Verdict.WRONG}
    if entry.disputed:  # so can rounding noise, which follows the order of a kernel's sums
        return {Verdict.PASSED, Verdict.DISPUTED}
    return {Verdict.REFUSED}
