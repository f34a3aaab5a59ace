"""A node as a process."""

from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.node.actor import Node
from blizzard.actors.runtime.directory import announce_address
from blizzard.actors.runtime.process import actor_process
from blizzard.wire.address import parse_address, parse_addresses, split_address
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.messages import Contact

_ZONE_LENGTH_MAX = 64

logger = structlog.get_logger()


def serve_node(directory: Path, master: str, listen: str | None, zone: str = "") -> None:
    """Run until SIGTERM or SIGINT."""
    masters = parse_addresses(master)
    listen = parse_address(listen or "127.0.0.1:0")
    if len(zone) > _ZONE_LENGTH_MAX or not zone.isprintable():
        raise InvalidArgument(f"a zone is up to {_ZONE_LENGTH_MAX} printable characters")
    with actor_process(directory, "node") as (shell, volume):
        address = shell.network.listen(listen)
        publisher = shell.network.open_publisher(f"tcp://{split_address(listen)[0]}:0")
        node = Node(volume, masters, Contact(address, publisher), zone, SystemRandom())
        announce_address(directory, address)
        logger.info("listening", address=address, node=volume.identity.id)
        shell.run(node)
