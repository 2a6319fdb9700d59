"""Puts the real models' shaders through Mesa's compilers for real GPUs, and prints tables."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path

ROOT = Path(__file__).parents[3]
sys.path[:0] = [str(ROOT / folder) for folder in ("client/python", "tests/python", "tests/models")]

from compile_table import Run, label, tables
from mesa import COMPILERS, Result, Session
from private_daemon import DEFAULT_BUILD
from shader_store import Shader, ShaderStore, digest
from workloads import WORKLOADS

FOLDER = DEFAULT_BUILD / "drivers" / "compilers"


def result_of(shader: Shader, session: Session) -> Result:
    """A success is kept, so that no driver compiles a shader twice. A failure is tried again."""
    path = FOLDER / "results" / digest(session.identity.encode()) / f"{shader.name}.json"
    if path.exists():
        return Result(**json.loads(path.read_text()))
    result = session.compile(shader.path)
    if not result.failure:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(result)))
        draft.replace(path)
    return result


def sample(shaders: list[Shader], count: int | None) -> list[Shader]:
    """They are in the order of their hashes, so each kernel's first are as good as random."""
    kernels = groupby(shaders, lambda shader: shader.kernel)
    return [shader for _, group in kernels for shader in islice(group, count)]


def compile_all(name: str, planned: list[Shader], count: int | None) -> Run:
    chosen = sample(planned, count)
    print(f"compiling {len(chosen)} shaders with {name}", file=sys.stderr)
    with Session(COMPILERS[name], FOLDER) as session:
        run = Run(name, session.driver, planned, [])
        for shader in chosen:
            result = result_of(shader, session)
            if result.failure:
                print(f"FAILED {name}: {label(shader)}: {result.failure}", file=sys.stderr)
            run.outcomes.append((shader, result))
    return run


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sample", type=int, metavar="N", help="only N shaders of each kernel")
    options = parser.parse_args()
    if options.sample is not None and options.sample < 1:
        parser.error("--sample must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    store = ShaderStore(FOLDER)
    runs = [
        compile_all(name, store.shaders(COMPILERS[name].family, options.models), options.sample)
        for name in options.compilers
    ]
    print(tables(runs))
    return 1 if any(result.failure for run in runs for _, result in run.outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
