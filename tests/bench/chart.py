"""The results of the model benchmark as a chart."""

from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from inside import Ceilings
from race import ENGINES
from tables import MODELS, Measured

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#999999")


def draw_groups(axes: Any, series: dict[str, list[float | None]], label: str, absent: str) -> None:
    """A group of bars for each model, with one bar of each series."""
    height = 0.85 / len(series)
    for place, (name, values) in enumerate(series.items()):
        rows = [row + (place - (len(series) - 1) / 2) * height for row in range(len(values))]
        widths = [value or 0 for value in values]
        bars = axes.barh(rows, widths, height, label=name, color=COLOURS[place])
        axes.bar_label(bars, [label.format(w) if w else "" for w in widths], padding=3, size=8)
        for row in (row for row, value in zip(rows, values, strict=True) if value is None):
            where = axes.get_yaxis_transform()
            axes.text(0.01, row, absent, transform=where, va="center", size=8, color=COLOURS[place])
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.12)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=3, frameon=False)


def draw_times(axes: Any, models: list[Measured]) -> None:
    series = {
        title: [None if m.results[engine].failure else m.results[engine].ms for m in models]
        for engine, title in ENGINES.items()
    }
    axes.set(xscale="log", title="Milliseconds a run (less is better)")
    draw_groups(axes, series, "{:,.0f}", "cannot run")
    axes.set_xlim(left=min(1, axes.get_xlim()[0]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))


def slowest_kernels(models: list[Measured]) -> list[str]:
    """As many as there are colours."""
    ns: Counter[str] = Counter()
    for model in models:
        ns.update({kernel: total.ns for kernel, total in model.primitives.items()})
    return [kernel for kernel, _ in ns.most_common(len(COLOURS))]


def draw_shares(axes: Any, models: list[Measured], ceilings: Ceilings) -> None:
    series = {
        kernel: [
            max(m.primitives[kernel].shares(ceilings)) if kernel in m.primitives else None
            for m in models
        ]
        for kernel in slowest_kernels(models)
    }
    limits = f"{ceilings.gflops:.0f} GFLOP/s or {ceilings.gbytes:.0f} GB/s"
    axes.set_title(f"tkd's share of the nearer ceiling,\n{limits}")
    draw_groups(axes, series, "{:.0%}", "")
    axes.set_xlim(0, max(1, axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def write_chart(models: dict[str, Measured], ceilings: Ceilings, path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tkd", "font.size": 9})
    figure = Figure((10, 1.8 + 0.9 * len(models)), layout="constrained")
    times, shares = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    measured = list(models.values())
    figure.suptitle(measured[0].results["tkd"].device)
    draw_times(times, measured)
    draw_shares(shares, measured, ceilings)
    times.set_yticks(range(len(models)), [MODELS[name] for name in models])
    times.invert_yaxis()
    figure.savefig(path, metadata={"Date": None})
