"""The compilers' results as Markdown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from statistics import median

from mesa import COMPILERS, Result
from shader_store import Shader

Outcome = tuple[Shader, Result]
FIGURES = (
    *("Shaders", "Failed", "Most registers", "Least occupancy", "Spilling", "Most spills"),
    *("Most fills", "Multiply-adds", "Median time", "Longest"),
)


@dataclass(frozen=True)
class Run:
    compiler: str
    driver: str
    planned: list[Shader]  # of which only a sample may have been compiled
    outcomes: list[Outcome]


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*titles: str) -> str:
    return f"{row(*titles)}\n{'|---' * len(titles)}|"


def registers(result: Result) -> int:
    return result.statistics.get("registers", 0)


def spills(result: Result) -> int:
    return result.statistics.get("spills", 0)


def spread(percents: list[int]) -> str:
    known = [percent for percent in percents if percent]
    return f"{min(known)} to {max(known)}%, median {median(known):.0f}%" if known else ""


def figures(run: Run, kernel: str | None = None) -> list[object]:
    planned = sum(kernel in (None, shader.kernel) for shader in run.planned)
    results = [result for shader, result in run.outcomes if kernel in (None, shader.kernel)]

    def extreme(pick: Callable[[list[int]], int], name: str, unit: str = "") -> str:
        values = [result.statistics[name] for result in results if name in result.statistics]
        if not values:
            return ""
        value = pick(values)
        return f"{value} {unit.removesuffix('s') if value == 1 else unit}".strip()

    seconds = [result.seconds for result in results]
    return [
        planned if planned == len(results) else f"{len(results)} of {planned}",
        sum(bool(result.failure) for result in results),
        extreme(max, "registers"),
        extreme(min, "occupancy", COMPILERS[run.compiler].unit),
        sum(spills(result) > 0 for result in results),
        extreme(max, "spills"),
        extreme(max, "fills"),
        spread([result.statistics.get("multiply_adds", 0) for result in results]),
        f"{median(seconds):.2f} s",
        f"{max(seconds):.2f} s",
    ]


def by_compiler(runs: list[Run]) -> Iterator[str]:
    yield heading("Compiler", *FIGURES, "In all")
    for run in runs:
        name = run.compiler + (" (emulated)" if COMPILERS[run.compiler].emulated else "")
        yield row(name, *figures(run), f"{sum(result.seconds for _, result in run.outcomes):.0f} s")


def by_kernel(runs: list[Run]) -> Iterator[str]:
    yield heading("Compiler", "Kernel", *FIGURES)
    for run in runs:
        for kernel in sorted({shader.kernel for shader, _ in run.outcomes}):
            yield row(run.compiler, f"`{kernel}`", *figures(run, kernel))


def label(shader: Shader) -> str:
    others = len(shader.models) - 1
    return f"`{shader.name}` of {shader.models[0]}" + (f" and {others} more" if others else "")


def highest(run: Run, measure: Callable[[Result], float]) -> str:
    shader, result = max(run.outcomes, key=lambda outcome: measure(outcome[1]))
    return label(shader) if measure(result) else ""


def worst(runs: list[Run]) -> Iterator[str]:
    yield heading("Compiler", "Most registers", "Most spills", "Longest")
    measures = (registers, spills, attrgetter("seconds"))
    for run in runs:
        yield row(run.compiler, *(highest(run, measure) for measure in measures))


def drivers(runs: list[Run]) -> Iterator[str]:
    yield heading("Compiler", "Family", "Driver")
    for run in runs:
        yield row(run.compiler, f"`{COMPILERS[run.compiler].family}`", run.driver)


def tables(runs: list[Run]) -> str:
    return "\n\n".join("\n".join(table(runs)) for table in (drivers, by_compiler, by_kernel, worst))
