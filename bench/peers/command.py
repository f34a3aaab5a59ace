"""`bin/bench peers`."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bench import timed
from bench.options import PLOTS, DirectoryOption, OutOption, RepeatsOption, SecondsOption
from bench.peers import measures, ratios
from bench.results import Results
from bench.system import BenchError, Connect, System
from bench.systems import nats_jetstream, rabbitmq_quorum, redis_streams
from bench.systems.blizzard_cluster import BLIZZARD

_WARM_UP_SHARE = 0.3


def peers(
    seconds: SecondsOption = 1.5,
    repeats: RepeatsOption = 3,
    without: Annotated[
        list[str] | None, typer.Option(metavar="PEER", help="Leave out rabbitmq, nats or redis.")
    ] = None,
    only: Annotated[
        str,
        typer.Option(
            help="Only the work whose name has one of these, separated by commas: "
            f"{', '.join(measures.WORK)}."
        ),
    ] = "",
    directory: DirectoryOption = Path("."),
    out: OutOption = PLOTS,
) -> None:
    """Compare Blizzard with RabbitMQ quorum queues, NATS JetStream and Redis Streams."""
    chosen = measures.select(only)
    results = Results("peers", {"seconds": seconds, "repeats": repeats})
    with ExitStack() as stack:
        systems = _start_all(stack, directory, without or [], results.notes)
        for _, connect in systems:
            timed.cycle(connect, seconds * _WARM_UP_SHARE)
        for work in chosen:
            for repeat in range(repeats):
                for system, connect in reversed(systems) if repeat % 2 else systems:
                    for measure, value in work(connect, seconds).items():
                        results.add(measure, {system.name: value})
    results.save(out)
    print(
        f"Rates from Python clients on one machine: {results.machine}. Messages are "
        f"{timed.SIZE} bytes unless stated.\n"
        f"The median of {repeats} repeats of about {seconds:g} s (least to most).\n"
    )
    print(*(f"- {note}" for note in results.notes), sep="\n", end="\n\n")
    print(results.table("work"))
    if len(systems) > 1:
        print("\nRatios of the medians. Above 1x Blizzard is faster, except in rows of ms.\n")
        print(ratios.table(results))


def _start_all(
    stack: ExitStack, parent: Path, without: list[str], notes: list[str]
) -> list[tuple[System, Connect]]:
    known: dict[str, tuple[System, str | None, Callable[[Path], str]]] = {
        "rabbitmq": (rabbitmq_quorum.RABBITMQ, rabbitmq_quorum.obstacle(), rabbitmq_quorum.version),
        "nats": (
            nats_jetstream.NATS,
            nats_jetstream.obstacle(),
            lambda _: nats_jetstream.version(),
        ),
        "redis": (redis_streams.REDIS, redis_streams.obstacle(), lambda _: redis_streams.version()),
    }
    if unknown := set(without) - set(known):
        raise BenchError(f"--without takes {', '.join(known)}, not {unknown.pop()}")
    root = Path(stack.enter_context(tempfile.TemporaryDirectory("", "blizzard-bench-", parent)))
    started = [(BLIZZARD, stack.enter_context(BLIZZARD.start(root / "blizzard")))]
    notes.append(f"{BLIZZARD.name}: {BLIZZARD.durability}.")
    for name, (system, obstacle, version) in known.items():
        if reason := "--without names it" if name in without else obstacle:
            notes.append(f"{system.name} is left out: {reason}.")
            continue
        (root / name).mkdir()
        started.append((system, stack.enter_context(system.start(root / name))))
        notes.append(f"{system.name}: {system.durability}; {version(root / name)}.")
    return started
