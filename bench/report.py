"""Results as Markdown, ready for the docs."""

import os
import platform
from statistics import median

from bench.runner import Samples
from bench.system import System


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(results: dict[System, Samples]) -> str:
    measures = list(next(iter(results.values())))
    rows = []
    for system, samples in results.items():
        cells = [median_with_spread(samples[measure]) for measure in measures]
        rows.append([f"{system.name}, {system.durability}", *cells])
    return markdown(["system", *measures], rows)


def comparison(results: dict[System, Samples], ours: System, peer: System, measure: str) -> str:
    our_rates, peer_rates = results[ours][measure], results[peer][measure]
    ratios = [our / their for our, their in zip(our_rates, peer_rates, strict=True)]
    return (
        f"{measure}: {ours.name} runs at {median(our_rates) / median(peer_rates):.2f} times "
        f"the rate of {peer.name} ({min(ratios):.2f} to {max(ratios):.2f} in single repeats)"
    )


def median_with_spread(values: list[float]) -> str:
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def number(value: float) -> str:
    """Three significant digits, or the whole number if that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    if len(values) == 1:
        return number(values[0])
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"
