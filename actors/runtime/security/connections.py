"""Which key is behind each connection that has spoken to a server."""

from collections import OrderedDict
from typing import NamedTuple

from blizzard.actors.runtime.quota import Quota
from blizzard.actors.runtime.security.tcp import FarEnd, far_end
from blizzard.wire.limits import CLIENT_CONNECTIONS_MAX
from blizzard.wire.permits import Permit

_CHECKS_A_SWEEP = 256
_CHECKS_WHEN_FULL = 16


class Connection(NamedTuple):
    peer: bytes
    public: bytes
    permit: Permit
    descriptor: int
    far_end: FarEnd


class Connections:
    def __init__(self) -> None:
        self.by_user: OrderedDict[str, Connection] = OrderedDict()
        self.by_peer: dict[bytes, Connection] = {}
        self._quota = Quota(CLIENT_CONNECTIONS_MAX)

    def add(self, user: str, connection: Connection) -> bool:
        """Returns False if the connection's key already has too many connections."""
        self.sweep(2 if self._quota.has_room(connection.permit.tag) else _CHECKS_WHEN_FULL)
        if not self._quota.take(connection.permit.tag):
            return False
        self.by_user[user] = self.by_peer[connection.peer] = connection
        return True

    def remove(self, user: str) -> None:
        connection = self.by_user.pop(user)
        self._quota.give_back(connection.permit.tag)
        if self.by_peer.get(connection.peer) is connection:
            del self.by_peer[connection.peer]

    def sweep(self, count: int = _CHECKS_A_SWEEP) -> None:
        """Forget closed connections, among the `count` that were checked longest ago."""
        for _ in range(min(count, len(self.by_user))):
            user, connection = next(iter(self.by_user.items()))
            if far_end(connection.descriptor) == connection.far_end:
                self.by_user.move_to_end(user)
            else:
                self.remove(user)
