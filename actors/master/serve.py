"""The master as a process."""

import time
from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.master.actor import Master
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.net.endpoints import Endpoints
from blizzard.actors.runtime.process import actor_process
from blizzard.actors.runtime.storage.directory import announce_address
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire.errors import CannotStart

logger = structlog.get_logger()


def serve_master(
    directory: Path, endpoints: Endpoints, dead_after: float, tuning: Tuning, is_one_node: bool
) -> None:
    """Run a single master until SIGTERM or SIGINT."""
    with actor_process(directory, "master", tuning) as (shell, volume):
        if volume.identity.group:
            raise CannotStart(
                f"{directory} is one of the group {volume.identity.group!r}, which may have gone "
                "on without it; start it with --etcd, or see `blizzard promote --help`"
            )
        address = endpoints.open(shell.network, probing=True).address
        now = time.monotonic()
        journal = Journal(volume, time.time(), now)
        master = Master(volume, journal, now, address, dead_after, SystemRandom(), is_one_node)
        # Its clock waits for unwritten records, so the first turn would be dated before the replay.
        master.sync()
        announce_address(directory, address)
        logger.info("listening", address=address, queues=len(master.state.queues))
        shell.run(master, lambda: master.crowd.spacing)
