"""The app that the tests' workers run. Tasks leave marks as files, in a directory that they get."""

import asyncio
import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from blizzard.tasks import App, current

app = App()
AT_ONCE = (0, 0)


@dataclass
class Order:
    id: UUID
    placed: datetime
    total: Decimal
    scan: bytes


@dataclass(frozen=True)
class Refusal(Exception):
    """It refuses assignments, even to its traceback."""

    text: str


def mark(file):
    with file.open("a") as marks:
        print(os.getpid(), file=marks)


def marks_in(file):
    """The process of each run."""
    return list(map(int, file.read_text().split())) if file.exists() else []


def hog():
    """One call into C that holds the GIL, for longer than any test."""
    ctypes.PyDLL(None).sleep(600)


@app.task
def add(x: int, y: int = 0) -> int:
    return x + y


@app.task
def total(numbers: list[int], **named: int) -> int:
    return sum(numbers) + sum(named.values())


@app.task
def echo(value):
    return value


@app.task
def doubled(order: Order) -> Order:
    assert (type(order.id), type(order.placed)) == (UUID, datetime)
    return Order(order.id, order.placed, 2 * order.total, 2 * order.scan)


@app.task
def whoami() -> tuple[str, int, dict[str, str]]:
    logging.getLogger("shop").info("hello from %s", "inside")
    return current().id, current().attempts, current().headers


@app.task(max_attempts=1)
def refuse(text: str) -> int:
    raise Refusal(text)


@app.task(max_attempts=1)
def read_number(file: Path) -> int:
    time.sleep(0.05)  # A dependant that did not wait would get ahead of it.
    return int(file.read_text())


@app.task(backoff=(0.05, 0.1), retry_on=OSError)
def flaky(marks: Path, failures: int, is_curable: bool = True) -> list[float]:
    with marks.open("a") as times:
        print(time.time(), file=times)
    if current().attempts <= failures:
        raise ConnectionError("not yet") if is_curable else KeyError("never")
    return list(map(float, marks.read_text().split()))


@app.task
def misbehave(marks: Path, how: str) -> int:
    mark(marks)
    if how == "fork":
        if (child := os.fork()) == 0:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
    return "seven" if how == "wrong type" else 7


@app.task
def huge() -> str:
    return "x" * (17 << 20)


@app.task
def note(marks: Path, text: str = "") -> None:
    with marks.open("a") as notes:
        print(text or os.getpid(), file=notes)


@app.task(backoff=AT_ONCE)
def gated(marks: Path, gate: Path) -> int:
    mark(marks)
    current().report("at the gate")
    while not gate.exists():
        time.sleep(0.01)
    return current().attempts


@app.task
async def meet(directory: Path, count: int) -> int:
    """Ends only if `count` of them run at once."""
    (directory / current().id).touch()
    while len(list(directory.iterdir())) < count:
        await asyncio.sleep(0.01)
    return os.getpid()


@app.task
def meet_on_threads(directory: Path, count: int) -> int:
    return asyncio.run(meet(directory, count))


@app.task(max_attempts=2, backoff=AT_ONCE)
def crash(marks: Path, once_there: Path | None = None) -> None:
    while once_there and not once_there.exists():
        time.sleep(0.01)
    mark(marks)
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(max_attempts=2, backoff=AT_ONCE)
def stuck(marks: Path) -> None:
    mark(marks)
    hog()


@app.task(max_attempts=1, timeout=0.5)
def overrun(marks: Path) -> None:
    marks.write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    hog()


@app.task(max_attempts=1, timeout=0.1)
async def overrun_politely(marks: Path) -> None:
    try:
        await asyncio.sleep(600)
    finally:
        mark(marks)


@app.task(max_attempts=1, timeout=0.1)
async def block_the_loop() -> None:
    hog()
