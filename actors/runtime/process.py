"""What a master's process and a node's have in common, from the lock to the clean exit."""

import gc
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.runtime.collection import collect_fully_only_after_growth
from blizzard.actors.runtime.diagnostics import configure_logging
from blizzard.actors.runtime.shell import Shell
from blizzard.actors.runtime.storage.checkpoints import SqliteStore
from blizzard.actors.runtime.storage.directory import locked, open_identity
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.wire.errors import BlizzardError

CHECKPOINT_FILE = "checkpoint.sqlite"
_DEFAULT_TUNING = Tuning()
_DESCRIPTORS_WANTED = 65536

logger = structlog.get_logger()


@contextmanager
def open_volume(directory: Path, role: str, tuning: Tuning = _DEFAULT_TUNING) -> Iterator[Volume]:
    with locked(directory), closing(SqliteStore(directory / CHECKPOINT_FILE)) as store:
        try:
            disk = FileDisk(directory)
            identity = open_identity(disk, str(directory), role, SystemRandom())
            yield Volume(str(directory), identity, disk, store, tuning)
        except OSError as error:
            # A sync cannot be tried again: the kernel reports its failure only once.
            raise BlizzardError(
                f"the disk under {directory} failed ({error}); nothing unsynced was confirmed, "
                f"so mend the disk and start the {role} again"
            ) from None


@contextmanager
def actor_process(
    directory: Path, role: str, tuning: Tuning = _DEFAULT_TUNING
) -> Iterator[tuple[Shell, Volume]]:
    configure_logging(role)
    raise_descriptor_limit()
    # A turn gives up the GIL at every system call, and a checkpoint must not keep it long.
    sys.setswitchinterval(0.0005)
    # The shell closes first: its workers may still be writing to the volume.
    with open_volume(directory, role, tuning) as volume, closing(Shell()) as shell:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            shell.loop.add_signal_handler(signal_number, shell.stop)
        # What start-up made lives for ever, so the collector need not keep walking it.
        gc.freeze()
        if role == "master":
            collect_fully_only_after_growth()
        yield shell, volume
    logger.info("stopped")


def raise_descriptor_limit() -> None:
    """Each client's connection takes a descriptor, and the usual soft limit is about a thousand."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS_WANTED if hard < 0 else min(hard, _DESCRIPTORS_WANTED)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
