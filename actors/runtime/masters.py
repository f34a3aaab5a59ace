"""The masters that a client or a node may turn to."""

import os

from blizzard.actors.runtime.contract import Hangup, Outbox, Peer
from blizzard.wire.address import DEFAULT_MASTER, parse_address
from blizzard.wire.errors import InvalidArgument

_LEARNED_MAX = 16


def master_or_default(given: str | None) -> str:
    return given or os.environ.get("BLIZZARD_MASTER") or DEFAULT_MASTER


class Masters:
    def __init__(self, addresses: list[str], outbox: Outbox) -> None:
        self._outbox = outbox
        self.all = list(dict.fromkeys(addresses))
        self._count_max = len(self.all) + _LEARNED_MAX
        self.current = self.all[0]
        """The master that led when last heard from."""

    def learn(self, address: str) -> bool:
        """Note where a standby says the leader is. Returns whether to ask at that address."""
        if address not in self.all and len(self.all) < self._count_max:
            try:
                self.all.append(parse_address(address))
            except InvalidArgument:
                return False
        return address in self.all and address != self.current

    def turn_to(self, leader: Peer) -> bool:
        """Make `leader` the current master. Returns whether that is a change."""
        if not isinstance(leader, str) or leader == self.current or leader not in self.all:
            return False
        # Messages queued for the old leader are of no use to whoever listens there next.
        self._outbox.add(Hangup(self.current))
        self.current = leader
        return True

    def redial(self) -> None:
        for address in self.all:
            self._outbox.add(Hangup(address))
