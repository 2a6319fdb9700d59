"""Finds how much of a shader's inner loop multiplies and adds, from radeonsi's disassembly."""

import re
from itertools import dropwhile, takewhile

MULTIPLY_ADD = re.compile(r"\bv_(?:dual_)?(?:fma|fmac|mac|mad)_f32")
LABEL = re.compile(r"\s*BB[\d_]+:")
BRANCH = re.compile(r"\s*s_c?branch")
REPEAT = re.compile(r"\s*\(then repeated (\d+) times\)")


def blocks(said: list[str]) -> list[list[str]]:
    """The first shader's instructions, from each label to the last branch before the next."""
    listing = dropwhile(lambda line: "main disassembly" not in line, said)
    found: list[list[str]] = [[]]
    for line in takewhile(lambda line: "s_endpgm" not in line, listing):
        if LABEL.match(line):
            found.append([])
        elif repeat := REPEAT.match(line):
            found[-1] += found[-1][-1:] * int(repeat[1])
        elif line.startswith("\t"):
            found[-1].append(line)
    return found


def multiply_adds(block: list[str]) -> int:
    return sum(bool(MULTIPLY_ADD.search(line)) for line in block)


def multiply_add_percent(said: list[str]) -> int | None:
    """LLVM names no branch's target, so the loop is the blocks from the first that holds the most
    multiply-adds to the first branch that may go back, which one that skips idle lanes does not."""
    listed = blocks(said)
    busiest = max(listed, key=multiply_adds)
    loop: list[str] = []
    for block in listed[listed.index(busiest) :]:
        for line in block:
            loop.append(line)
            done = multiply_adds(loop) >= multiply_adds(busiest)
            if done and BRANCH.match(line) and "execz" not in line:
                return 100 * multiply_adds(loop) // len(loop)
    return None
