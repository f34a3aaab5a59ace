"""`bin/bench fairness`: how long a queue with a huge, awkward backlog stalls another queue."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from bench import figures
from bench.churn.cluster import fresh_cluster
from bench.options import PLOTS, DirectoryOption, OutOption, RepeatsOption
from bench.probe import STATS, TRAFFIC, probing
from bench.results import Results
from bench.system import BenchError
from blizzard import Item, Queue
from blizzard.supervisor import MASTER

BATCH = 500
BODY_BYTES = 32
PLAIN = "plain (baseline)"
LAST = b"last"
_PATIENCE_SECONDS = 300
_HOUR = 3600


@dataclass(frozen=True)
class Load:
    """Each scenario yields a phase's name as that phase ends."""

    queue: Queue
    count: int
    seconds: float
    note: Callable[[str], None]

    def plain(self) -> Iterator[str]:
        yield self._enqueue(lambda body: body)
        yield from self._drain(self.count, _PATIENCE_SECONDS)

    def distinct_keys(self) -> Iterator[str]:
        yield self._enqueue(lambda body: Item(body, key=str(int(body))))
        yield from self._drain(self.count, _PATIENCE_SECONDS)

    def one_key(self) -> Iterator[str]:
        yield self._enqueue(lambda body: Item(body, key="one"))
        first = self.queue.dequeue(wait=_PATIENCE_SECONDS)
        if first is None:
            raise BenchError("the key's first message never came")
        yield self._scan()
        first.release()
        # One key gives one message a round trip, so all of them would take many minutes.
        yield from self._drain(self.count, self.seconds)

    def delayed_for_hours(self) -> Iterator[str]:
        delays = random.Random(0)
        yield self._enqueue(lambda body: Item(body, delay=delays.uniform(_HOUR, 2 * _HOUR)))
        yield self._scan()
        yield self._purge(self.count)

    def coming_due(self) -> Iterator[str]:
        delays = random.Random(0)
        yield self._enqueue(lambda body: Item(body, delay=delays.uniform(0, self.seconds)))
        deadline = time.monotonic() + self.seconds + _PATIENCE_SECONDS
        while self.queue.stats()["delayed"]:
            if time.monotonic() > deadline:
                raise BenchError("delayed messages never came due")
            time.sleep(0.05)
        yield "come due"
        yield from self._drain(self.count, _PATIENCE_SECONDS)

    def _enqueue(self, wrap: Callable[[bytes], bytes | Item]) -> str:
        self.queue.enqueue_many(wrap(b"%0*d" % (BODY_BYTES, each)) for each in range(self.count))
        return "enqueue"

    def _scan(self) -> str:
        """Only a message behind all the others is available, so the master must pass them."""
        self.queue.enqueue(LAST)
        messages = self.queue.dequeue_many(BATCH, wait=_PATIENCE_SECONDS)
        if [message.body for message in messages] != [LAST]:
            raise BenchError(f"a scan gave {len(messages)} messages, not just the last one")
        self.queue.ack_many(messages)
        return "scan"

    def _drain(self, count: int, seconds: float) -> Iterator[str]:
        seen, received = bytearray(count), 0
        deadline = time.monotonic() + seconds
        while received < count and time.monotonic() < deadline:
            messages = self.queue.dequeue_many(BATCH, wait=_PATIENCE_SECONDS)
            if not messages:
                raise BenchError(f"only {received} of {count} messages came")
            for message in messages:
                seen[int(message.body)] = 1
            received += len(messages)
            self.queue.ack_many(messages)
        if seen.count(1) != received:
            raise BenchError(f"{received - seen.count(1)} messages came twice")
        yield "drain"
        if received < count:
            self.note(f"{received:,} were drained in {seconds:g} s; the rest were purged")
            yield self._purge(count - received)

    def _purge(self, expected: int) -> str:
        if (purged := self.queue.purge()) != expected:
            raise BenchError(f"{purged} messages were waiting, not {expected}")
        return "purge"


SCENARIOS: dict[str, Callable[[Load], Iterator[str]]] = {
    PLAIN: Load.plain,
    "distinct keys": Load.distinct_keys,
    "one key": Load.one_key,
    "delayed for hours": Load.delayed_for_hours,
    "coming due": Load.coming_due,
}


def fairness(
    messages: Annotated[int, typer.Option(min=1, help="Messages in the backlog.")] = 1_000_000,
    seconds: Annotated[
        float, typer.Option(min=0.01, help="The longest short delay, and the drain of one key.")
    ] = 3,
    only: Annotated[str, typer.Option(help="Run the backlogs whose names contain this.")] = "",
    repeats: RepeatsOption = 1,
    directory: DirectoryOption = Path("."),
    out: OutOption = PLOTS,
) -> None:
    """Time a probe on one queue while another works through keyed or delayed messages."""
    names = [name for name in SCENARIOS if only in name]
    if not names:
        raise BenchError(f"--only must be part of one of: {', '.join(SCENARIOS)}")
    results = Results("fairness", {"messages": messages, "seconds": seconds, "repeats": repeats})
    for _ in range(repeats):
        for name in names:
            _measure(results, name, messages, seconds, directory)
    results.save(out)
    print(
        f"{messages:,} messages of {BODY_BYTES} bytes, three synced copies; {results.machine}.\n"
        f"The probe's longest call in each phase, in ms: the median of {repeats} repeats "
        "(least to most).\n"
    )
    print(results.table("backlog: phase"), *dict.fromkeys(results.notes), sep="\n\n", end="\n\n")
    print(figures.table(each for name in names for each in _longest_calls(results, name)))


def _measure(results: Results, name: str, count: int, seconds: float, directory: Path) -> None:
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("backlog", tolerate=2)
        load = Load(queue, count, seconds, lambda text: results.notes.append(f"{name}: {text}."))
        phases = []
        with probing(processes.address, processes.pid(MASTER)) as calls:
            started = time.monotonic()
            for phase in SCENARIOS[name](load):
                phases.append((phase, started, started := time.monotonic()))
    for phase, start, end in phases:
        results.add(f"{name}: {phase}", {"phase, s": end - start, **calls.longest_ms(start, end)})


def _longest_calls(results: Results, name: str) -> Iterator[figures.Figure]:
    rows = [row for title, row in results.samples.items() if title.startswith(f"{name}:")]
    for measure in (TRAFFIC, STATS):
        longest = max(value for row in rows for value in row.get(measure, ()))
        yield figures.Figure(f"{name}: longest {measure}", longest, " ms")
