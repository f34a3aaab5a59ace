"""A master of a group as a process."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.master.actor import Master
from blizzard.actors.master.failover.etcd import Etcd, EtcdSettings
from blizzard.actors.master.failover.group_master import GroupMaster
from blizzard.actors.runtime.net.endpoints import Endpoints
from blizzard.actors.runtime.process import actor_process
from blizzard.actors.runtime.storage.directory import announce_address
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire.messages import Contact

logger = structlog.get_logger()


def serve_in_group(
    directory: Path, endpoints: Endpoints, dead_after: float, tuning: Tuning, etcd: EtcdSettings
) -> None:
    """Run until SIGTERM or SIGINT, or until deposed."""
    registry, random = Etcd(etcd), SystemRandom()
    # The etcd lease is given up first, so that a standby takes over while this process closes.
    with actor_process(directory, "master", tuning) as (shell, volume), closing(registry):
        contact = Contact(*endpoints.open(shell.network, publisher=True, probing=True))
        make_master = partial(Master, address=contact.address, dead_after=dead_after, random=random)
        clocks = time.time(), time.monotonic()
        master = GroupMaster(volume, contact, etcd.group, registry, make_master, random, *clocks)
        announce_address(directory, contact.address)
        logger.info("listening", address=contact.address, group=etcd.group)
        shell.run(master, master.spacing)
