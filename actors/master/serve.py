"""The master as a process."""

import time
from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.master.actor import Master
from blizzard.actors.master.journal import Journal
from blizzard.actors.runtime.directory import announce_address
from blizzard.actors.runtime.endpoints import Endpoints
from blizzard.actors.runtime.process import actor_process
from blizzard.wire.errors import InvalidArgument

_DEAD_AFTER_MIN = 0.2

logger = structlog.get_logger()


def serve_master(directory: Path, endpoints: Endpoints, dead_after: float) -> None:
    """Run until SIGTERM or SIGINT."""
    if not dead_after >= _DEAD_AFTER_MIN:
        raise InvalidArgument(f"--dead-after must be at least {_DEAD_AFTER_MIN} seconds")
    with actor_process(directory, "master") as (shell, volume):
        address = endpoints.open(shell.network, probing=True).address
        now = time.monotonic()
        journal = Journal(volume, time.time(), now)
        master = Master(volume, journal, now, address, dead_after, SystemRandom())
        announce_address(directory, address)
        logger.info("listening", address=address, queues=len(master.state.queues))
        shell.run(master)
