"""`bin/bench plots` and `redraw`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from bench import report, timed
from bench.options import PLOTS, DirectoryOption, OutOption, RepeatsOption, SecondsOption
from bench.plots import drawing, fifo, survival, throughput
from bench.results import Results
from bench.system import BenchError


@dataclass(frozen=True)
class Evaluations:
    settings: dict[str, float]
    directory: Path
    out: Path

    def by_clients(self, counts: list[int]) -> None:
        results = Results("throughput-clients", self.settings)
        throughput.by_clients(results, self.directory, counts)
        about = "Messages a second through enqueue, dequeue and ack, one message a call."
        self._show(results, "clients", about)

    def by_nodes(self, counts: list[int]) -> None:
        rates, shares = (
            Results(name, self.settings) for name in ("throughput-nodes", "node-share")
        )
        throughput.by_nodes(rates, shares, self.directory, counts)
        load = f"{throughput.NODES_CLIENTS} clients with batches of {throughput.NODES_BATCH}"
        self._show(rates, "nodes", f"Messages a second through the same cycle, from {load}.")
        self._show(
            shares, "nodes", "µs of CPU for each batch that the cluster cycled in those runs."
        )

    def cpu(self) -> None:
        results = Results("cpu", self.settings)
        throughput.costs(results, self.directory)
        self._show(results, "process", "CPU for a full cycle, with a copy on each of three nodes.")
        print(throughput.projection(results), end="\n\n")

    def survival(self, rates: list[int]) -> None:
        results = Results("survival", self.settings)
        survival.by_churn(results, rates)
        about = (
            f"Simulated: % of {survival.BATCHES} one-message batches on {survival.NODES} nodes "
            f"that are read back after {survival.SECONDS} s of churn."
        )
        self._show(results, "nodes lost a minute", about)

    def fifo(self, counts: list[int], messages: int) -> None:
        results = Results("fifo", {**self.settings, "messages": messages})
        fifo.by_clients(results, self.directory, counts, messages)
        about = f"Places between queue order and order of arrival, over {messages:,} messages."
        self._show(results, "clients", about)

    def _show(self, results: Results, corner: str, about: str) -> None:
        results.save(self.out)
        print(about, results.table(corner), sep="\n\n", end="\n\n", flush=True)


def plots(
    clients: Annotated[str, typer.Option(help="Numbers of clients.")] = "1,2,4,8,16,32,64",
    nodes: Annotated[str, typer.Option(help="Cluster sizes.")] = "1,2,3,4,6,8",
    churn: Annotated[str, typer.Option(help="Nodes lost a minute.")] = "0,3,6,12,24,48",
    messages: Annotated[int, typer.Option(min=1, help="Messages in a FIFO run.")] = 300,
    only: Annotated[str, typer.Option(help="Only clients, nodes, cpu, survival or fifo.")] = "",
    seconds: SecondsOption = 1.0,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
    out: OutOption = PLOTS,
) -> None:
    """Plot throughput, survival under churn and error from FIFO; project the master's limit."""
    crowds, sizes, rates = _counts(clients, 1), _counts(nodes, 1), _counts(churn, 0)
    run = Evaluations({"seconds": seconds, "repeats": repeats}, directory, out)
    parts: dict[str, Callable[[], None]] = {
        "clients": lambda: run.by_clients(crowds),
        "nodes": lambda: run.by_nodes(sizes),
        "cpu": run.cpu,
        "survival": lambda: run.survival(rates),
        "fifo": lambda: run.fifo(crowds, messages),
    }
    if only and only not in parts:
        raise BenchError(f"--only takes one of: {', '.join(parts)}")
    print(
        f"Python clients on one machine: {report.machine()}. Rates are of {timed.SIZE}-byte "
        f"messages, with every write synced.\nThe median of {repeats} repeats (least to most).\n"
    )
    for name in [only] if only else parts:
        parts[name]()
    redraw(out)


def redraw(out: OutOption = PLOTS) -> None:
    """Draw the plots again from the saved samples."""
    drawn = drawing.draw_all(out)
    print("Plots:", ", ".join(map(os.path.relpath, drawn)) or f"none; {out} has no samples to plot")


def _counts(text: str, least: int) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) >= least for word in words):
        raise BenchError(f"{text!r} is not a list of whole numbers from {least} up, such as 1,2,4")
    return sorted(set(map(int, words)))
