"""Taking a backup: its logic joined to real sockets and a real directory."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from random import SystemRandom

from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.runner import Runner
from blizzard.actors.runtime.security.keys import Key
from blizzard.actors.runtime.storage.directory import locked
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.backup import files
from blizzard.backup.actor import BackupActor
from blizzard.backup.pace import Pace
from blizzard.wire.errors import BlizzardError, InvalidArgument
from blizzard.wire.limits import MIB

_WRITE_OUT_BYTES = 4 * MIB


class _StreamingDisk(FileDisk):
    """Has the disk write while more is fetched, and leaves the page cache to the cluster."""

    def write(self, name: str, offset: int, chunks: Sequence[bytes]) -> None:
        super().write(name, offset, chunks)
        end = offset + sum(map(len, chunks))
        if end // _WRITE_OUT_BYTES > offset // _WRITE_OUT_BYTES and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._open(name), 0, 0, os.POSIX_FADV_DONTNEED)


def take_backup(
    directory: Path,
    masters: list[str],
    key: Key | None,
    busy_rate: int,
    timeout: float,
    on_progress: files.OnProgress,
) -> files.Manifest:
    """If it fails, it leaves the directory empty."""
    with locked(directory), closing(Network()) as network:
        disk = _StreamingDisk(directory)
        if set(disk.names()) - {"lost+found"}:
            raise InvalidArgument(f"{directory} is not empty; back up into a new directory")
        _keep_freed_memory()
        network.dial_with(key)
        actor = BackupActor(masters, disk, Pace(busy_rate), timeout, SystemRandom())
        runner = Runner(actor, network)

        def report() -> None:
            if actor.attempt is not None:
                doing, done, total = actor.attempt.progress
                again = f" again (try {actor.attempts})" if actor.attempts > 1 else ""
                on_progress(doing + again, done, total)

        try:
            _run(actor, runner, network, report)
        except KeyboardInterrupt as interrupt:
            actor.give_up(interrupt, time.monotonic())
            _run(actor, runner, network, lambda: None)
        finally:
            files.remove_unfinished(disk)
    if isinstance(actor.error, OSError):
        cause = actor.error.strerror or actor.error
        raise BlizzardError(f"cannot write the backup in {directory} ({cause}); use another disk")
    if actor.error is not None:
        raise actor.error
    assert actor.manifest is not None
    return actor.manifest


def _keep_freed_memory() -> None:
    """Or glibc returns each batch's buffers to the kernel, and faults them in again for the next.

    Once it has seen a large block freed, it keeps up to twice that much.
    """
    bytes(16 * MIB)


def _run(actor: BackupActor, runner: Runner, network: Network, report: Callable[[], None]) -> None:
    while not actor.is_over:
        has_more = runner.turn()
        report()
        network.wait(0 if has_more or actor.is_over else runner.tick_due - time.monotonic())
