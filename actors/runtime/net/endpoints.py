"""Where a server listens, where others are told to find it, and whom it lets in."""

from pathlib import Path
from typing import NamedTuple

import structlog

from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.security.guard import Guard
from blizzard.actors.runtime.security.keys import ALLOW_LIST_FILE, read_key
from blizzard.wire.address import is_loopback, is_wildcard, parse_address, split_address
from blizzard.wire.errors import CannotStart, InvalidArgument

logger = structlog.get_logger()


class Advertised(NamedTuple):
    address: str
    publisher: str
    """Empty unless one was asked for."""


class Endpoints:
    """Checks the flags and reads the keys when it is made, before any directory is touched."""

    def __init__(
        self,
        listen: str,
        advertise: str | None = None,
        publish_port: int = 0,
        key_file: Path | None = None,
        insecure: bool = False,
    ) -> None:
        self._listen = parse_address(listen)
        self._advertise = None if advertise is None else _parse_advertised(advertise)
        self._publish_port = publish_port
        if key_file is not None and insecure:
            raise InvalidArgument("--insecure means without keys; give either it or --key-file")
        for address in filter(None, (self._listen, self._advertise)):
            if not (is_loopback(address) or key_file or insecure):
                raise CannotStart(
                    f"{address.removesuffix(':0')} is not a loopback address, and without keys "
                    "anyone who reaches it can read and change every queue; make keys with "
                    "`blizzard keys init` and give --key-file, or accept that with --insecure"
                )
        if is_wildcard(self._advertise or self._listen):
            raise CannotStart(
                f"other hosts cannot dial {self._advertise or self._listen}; give this host's "
                "name or address with --advertise"
            )
        self._guard = None if key_file is None else _guard_for(key_file)

    def open(self, network: Network, publisher: bool = False, probing: bool = False) -> Advertised:
        """Call it before anything is dialled. `probing` makes a cut network show in seconds."""
        if self._guard is not None:
            network.guard_with(self._guard)
        host, port = split_address(network.listen(self._listen, probing))
        told_host, told_port = split_address(self._advertise) if self._advertise else (host, 0)
        address = f"tcp://{told_host}:{told_port or port}"
        if not publisher:
            return Advertised(address, "")
        bound = network.open_publisher(f"tcp://{host}:{self._publish_port}")
        return Advertised(address, f"tcp://{told_host}:{split_address(bound)[1]}")

    def warn_if_hidden_from(self, peers: list[str]) -> None:
        """Only a warning, since those addresses may all be this host's own."""
        if is_loopback(self._advertise or self._listen) and not all(map(is_loopback, peers)):
            logger.warning("other hosts cannot reach loopback; give --listen this host's address")


def _parse_advertised(text: str) -> str:
    """Port 0 stands for the one that is bound."""
    for candidate in (text, f"{text}:0"):
        try:
            return parse_address(candidate)
        except InvalidArgument:
            continue
    raise InvalidArgument(f"--advertise is {text!r}; write it like 10.0.0.5 or node1.example:7701")


def _guard_for(key_file: Path) -> Guard:
    key = read_key(key_file)
    if key.cluster_secret is None:
        raise CannotStart(
            f"{key_file} is not a member's key, which a master or node needs; use member.key, "
            "or make one with `blizzard keys add NAME --role member`"
        )
    return Guard(key, key_file.with_name(ALLOW_LIST_FILE))
