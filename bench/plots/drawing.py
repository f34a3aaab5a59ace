"""Plots from saved samples: a line through the medians, in a band from least to most."""

from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from bench.results import Results


class Panel(NamedTuple):
    samples: str
    title: str
    x_label: str
    y_label: str
    columns_with: str = ""


_RATE = "messages a second, full cycle"
_CHURN = "nodes lost and replaced a minute"
FIGURES = {
    "throughput": [
        Panel("throughput-clients", "One message a call, 3 nodes", "clients", _RATE),
        Panel("throughput-nodes", "In batches, all on one machine", "nodes", _RATE),
    ],
    "survival": [Panel("survival", "A minute of churn (simulated)", _CHURN, "% surviving")],
    "fifo": [
        Panel("fifo", "Mean error from FIFO", "clients", "places", ": mean"),
        Panel("fifo", "Largest error from FIFO", "clients", "places", ": largest"),
    ],
    "node-share": [Panel("node-share", "CPU as nodes are added", "nodes", "µs a batch")],
}


def draw_all(directory: Path) -> list[Path]:
    """Draws every figure that has samples in the directory."""
    # Slow to load, and it starts threads, which the benchmarks' forks must not inherit.
    from matplotlib.figure import Figure

    drawn = []
    for name, wanted in FIGURES.items():
        panels = [each for each in wanted if (directory / f"{each.samples}.json").exists()]
        if not panels:
            continue
        figure = Figure(figsize=(5.5 * len(panels), 4), layout="constrained")
        for axes, panel in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            _draw(axes, panel, Results.load(directory / f"{panel.samples}.json"))
        drawn.append(directory / f"{name}.png")
        figure.savefig(drawn[-1], dpi=110)
    return drawn


def _draw(axes: Any, panel: Panel, results: Results) -> None:
    for column in sorted(each for each in results.columns if panel.columns_with in each):
        points = {int(x): row[column] for x, row in results.samples.items() if column in row}
        xs, samples = list(points), list(points.values())
        label = column.removesuffix(panel.columns_with)
        [line] = axes.plot(xs, list(map(median, samples)), marker="o", label=label, clip_on=False)
        least, most = list(map(min, samples)), list(map(max, samples))
        axes.fill_between(xs, least, most, color=line.get_color(), alpha=0.15, linewidth=0)
    if panel.x_label == "clients":
        axes.set_xscale("log", base=2)
    axes.set_xticks([int(x) for x in results.samples], list(results.samples))
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.grid(alpha=0.3)
    axes.legend()
