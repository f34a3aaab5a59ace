"""Clients in processes of their own, so that they do not queue for one interpreter lock."""

import gc
import multiprocessing
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from bench.system import BenchError

T = TypeVar("T")
Rendezvous = Callable[[], object]
"""Returns once every client of the crowd has called it."""

FORK = multiprocessing.get_context("fork")
_RENDEZVOUS_SECONDS_MAX = 300


@contextmanager
def in_background(count: int, work: Callable[[int], T]) -> Iterator[Callable[[], list[T]]]:
    """Runs `work(number)` in each process, and gives a function that waits for the results."""
    pipes, processes = [], []
    try:
        for number in range(count):
            reader, writer = FORK.Pipe(duplex=False)
            process = FORK.Process(target=_run, args=(work, number, writer))
            process.start()
            writer.close()
            pipes.append(reader)
            processes.append(process)
        yield lambda: _collect(pipes)
    finally:
        for process in processes:
            process.kill()
        for process, pipe in zip(processes, pipes, strict=True):
            process.join()
            pipe.close()


def together(count: int, work: Callable[[int, Rendezvous], T]) -> list[T]:
    barrier = FORK.Barrier(count, timeout=_RENDEZVOUS_SECONDS_MAX)
    with in_background(count, lambda number: work(number, barrier.wait)) as results:
        return results()


def _run(work: Callable[[int], object], number: int, pipe: Connection) -> None:
    # A collection would copy every page of the parent's heap, and pass for a slow call.
    gc.freeze()
    try:
        pipe.send((work(number), None))
    except Exception:
        pipe.send((None, traceback.format_exc()))


def _collect(pipes: list[Connection]) -> list[Any]:
    results: dict[object, Any] = {}
    # In order of arrival, since the others may be waiting for one that has failed.
    while waiting := [pipe for pipe in pipes if pipe not in results]:
        ready = wait(waiting)
        for pipe in (each for each in waiting if each in ready):
            try:
                results[pipe], failure = pipe.recv()
            except EOFError:
                failure = "its process died"
            if failure is not None:
                raise BenchError(f"a client failed: {failure}")
    return [results[pipe] for pipe in pipes]
