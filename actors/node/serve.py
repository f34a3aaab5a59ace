"""A node as a process."""

from pathlib import Path
from random import SystemRandom

import structlog

from blizzard.actors.node.actor import Node
from blizzard.actors.runtime.net.endpoints import Endpoints
from blizzard.actors.runtime.process import actor_process
from blizzard.actors.runtime.storage.directory import RETIRED_FILE, announce_address
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire.address import parse_addresses
from blizzard.wire.errors import CannotStart, InvalidArgument
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Contact

_ZONE_LENGTH_MAX = 64
_MAX_BYTES_MIN = 2 * MIB
_SEGMENTS_MIN = 32

logger = structlog.get_logger()


def serve_node(
    directory: Path, master: str, endpoints: Endpoints, zone: str = "", max_bytes: int | None = None
) -> None:
    """Run until SIGTERM or SIGINT, or until the node is retired."""
    masters = parse_addresses(master)
    if len(zone) > _ZONE_LENGTH_MAX or not zone.isprintable():
        raise InvalidArgument(f"a zone is up to {_ZONE_LENGTH_MAX} printable characters")
    if (directory / RETIRED_FILE).exists():
        raise CannotStart(f"{directory} is a retired node's; delete it, or use a new directory")
    with actor_process(directory, "node", _tuning_for(max_bytes)) as (shell, volume):
        address, publisher = endpoints.open(shell.network, publisher=True)
        node = Node(volume, masters, Contact(address, publisher), zone, SystemRandom())
        announce_address(directory, address)
        logger.info("listening", address=address, node=volume.identity.id)
        endpoints.warn_if_hidden_from(masters)
        shell.run(node)


def _tuning_for(max_bytes: int | None) -> Tuning:
    if max_bytes is None:
        return Tuning()
    if max_bytes < _MAX_BYTES_MIN:
        raise InvalidArgument(f"--max-bytes is {max_bytes} but a node needs at least 2MiB")
    # Space is freed a segment at a time, so a small node needs small segments.
    segment_bytes = min(Tuning().segment_bytes, max_bytes // _SEGMENTS_MIN)
    return Tuning(segment_bytes=segment_bytes, max_bytes=max_bytes)
