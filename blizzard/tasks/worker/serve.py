"""A worker as the whole of a process: its logs, signals and progress bar."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from blizzard.actors.runtime.diagnostics import configure_logging
from blizzard.hangup import drop_unwritable_logs
from blizzard.tasks.worker.loading import load
from blizzard.tasks.worker.pipes import Launch
from blizzard.tasks.worker.pool import Pool
from blizzard.tasks.worker.progress import Bar


def serve(
    launch: Launch,
    queues: Sequence[str] = (),
    processes: int | None = None,
    until_idle: bool = False,
    quiet: bool = False,
) -> None:
    drop_unwritable_logs()
    if ":" not in launch.app:
        launch = launch._replace(app=f"{launch.app}:app")
    app = load(launch.app, launch.address, launch.key_file)
    pool = Pool(app, launch, queues, processes or _cores())
    bar = Bar() if until_idle and sys.stderr.isatty() else None
    with bar or nullcontext():
        configure_logging("worker")
        asyncio.run(_run(pool, until_idle, quiet or bar is not None, bar))


async def _run(pool: Pool, until_idle: bool, quiet: bool, bar: Bar | None) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, pool.interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        # Not `interrupt`, since one closed terminal often sends two.
        loop.add_signal_handler(signal.SIGHUP, pool.stop)
    if bar is not None:
        pool.on_stats = bar.show
    await pool.run(until_idle, quiet)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
