"""Replies through a ROUTER, bounded in bytes for a client that does not read them.

ZeroMQ bounds its queues only in messages. It can report when a message has left, but at a price, so
only one reply in a stretch is tracked: a connection's replies leave in order.
"""

from collections import deque
from typing import NamedTuple

import zmq

from blizzard.actors.runtime.net.channel import write, write_tracked
from blizzard.actors.runtime.net.sockets import Socket
from blizzard.actors.runtime.quota import ClientId, Quota
from blizzard.wire.limits import CLIENT_UNREAD_BYTES_MAX, CONNECTION_UNREAD_BYTES_MAX, KIB, MIB

_STRETCH_BYTES = 4 * MIB
# Each of a key's many connections can hold this much unnoticed.
_KEYED_STRETCH_BYTES = 128 * KIB
_QUIET_BYTES = 4 * KIB
_PEERS_COUNTED_MIN, _PEERS_COUNTED_MAX = 512, 65_536


class _Stretch(NamedTuple):
    tracker: zmq.MessageTracker
    peer: bytes
    client: ClientId
    size: int


class Replies:
    def __init__(self, router: Socket) -> None:
        self._router = router
        self._untracked: dict[bytes, int] = {}
        self._peers_counted = _PEERS_COUNTED_MIN
        self._stretches: deque[_Stretch] = deque()
        self._by_peer = Quota(CONNECTION_UNREAD_BYTES_MAX)
        self._by_client = Quota(CLIENT_UNREAD_BYTES_MAX)

    def send(self, peer: bytes, tag: int | None, frame: bytes, payload: bytes) -> None:
        """Beyond its client's limit the reply is lost; whoever needs it asks again."""
        size = self._untracked.get(peer, 0) + len(frame) + len(payload)
        if size < (_STRETCH_BYTES if tag is None else _KEYED_STRETCH_BYTES):
            write(self._router, peer, frame, payload)
            self._untracked[peer] = size
            if len(self._untracked) > self._peers_counted:
                self._forget_quiet_peers()
            return
        client = peer if tag is None else tag
        self._forget_sent(2 if self._has_room(peer, client) else 64)
        if self._has_room(peer, client):
            tracker = write_tracked(self._router, peer, frame, payload)
            self._untracked[peer] = 0
            self._stretches.append(_Stretch(tracker, peer, client, size))
            self._by_peer.add(peer, size)
            self._by_client.add(client, size)

    def _forget_quiet_peers(self) -> None:
        """Nothing tells when a peer has gone. Most that have were sent little."""
        busy = {peer: size for peer, size in self._untracked.items() if size > _QUIET_BYTES}
        self._untracked = busy if len(busy) < _PEERS_COUNTED_MAX else {}
        self._peers_counted = 2 * len(self._untracked) + _PEERS_COUNTED_MIN

    def _has_room(self, peer: bytes, client: ClientId) -> bool:
        return self._by_peer.has_room(peer) and self._by_client.has_room(client)

    def _forget_sent(self, unsent_max: int) -> None:
        """Forget stretches that have left, until `unsent_max` were found that have not."""
        for _ in range(len(self._stretches)):
            stretch = self._stretches.popleft()
            if stretch.tracker.done:
                self._by_peer.give_back(stretch.peer, stretch.size)
                self._by_client.give_back(stretch.client, stretch.size)
            else:
                self._stretches.append(stretch)
                if not (unsent_max := unsent_max - 1):
                    return
