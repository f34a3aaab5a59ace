"""The batch ids and nodes that a client may write to, fetched ahead of need."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.suspects import Suspects
from blizzard.wire.errors import BlizzardError, NotEnoughNodes, copy_of, error_from_code
from blizzard.wire.messages import Refused, Reply, Reserve, Reserved
from blizzard.wire.values import Stamp

_IDS_A_BLOCK = 1024
_IDS_LOW = 256
# Unused ids expire, since the master cannot delete a failed store's copies while its id is open.
_BLOCK_SECONDS = 30.0
_OFFER_FRESH_SECONDS = 1.0
_OFFER_SECONDS = 10.0
_RETRY_SECONDS = 0.1


class Ticket(NamedTuple):
    batch: int
    nodes: tuple[str, ...]
    address: str
    stamp: Stamp
    voucher: bytes | None


@dataclass(slots=True)
class _Block:
    next: int
    end: int
    stamp: Stamp
    voucher: bytes | None
    received: float


@dataclass(slots=True)
class _Placements:
    """What the master last said about where one queue's batches should go."""

    placements: deque[tuple[str, ...]]
    addresses: dict[str, str]
    received: float = float("-inf")
    wanted: float = 0.0
    size: int = 0
    request: int = 0
    refusal: BlizzardError | None = None


class Reservations:
    def __init__(self, requests: Requests, suspects: Suspects) -> None:
        self._requests = requests
        self._suspects = suspects
        self._blocks: deque[_Block] = deque()
        self._offers: dict[str, _Placements] = {}
        self._highest_end = self._ids_request = 0
        self.in_use: set[int] = set()

    @property
    def keep_from(self) -> int:
        """The lowest id that may still be committed."""
        unused = self._blocks[0].next if self._blocks else self._highest_end
        return min(unused, min(self.in_use, default=unused))

    def take(self, queue: str, size: int, now: float) -> Ticket | None:
        """An id and nodes for a batch, or None until the master answers. Raises a final refusal."""
        offer = self._offers.get(queue) or self._offers.setdefault(queue, _Placements(deque(), {}))
        offer.wanted, offer.size = now, size
        if offer.refusal is not None and not offer.request:
            del self._offers[queue]
            raise copy_of(offer.refusal)
        usable = bool(self._blocks and offer.placements) and now - offer.received < _OFFER_SECONDS
        stale = not offer.placements or now - offer.received > _OFFER_FRESH_SECONDS
        if not offer.request and (stale or self._needs_ids()):
            self._ask(queue, offer, now)
        if not usable:
            return None
        block, nodes = self._blocks[0], offer.placements[0]
        offer.placements.rotate(-1)
        ticket = Ticket(block.next, nodes, offer.addresses[nodes[0]], block.stamp, block.voucher)
        self.in_use.add(block.next)
        block.next += 1
        if block.next == block.end:
            self._blocks.popleft()
        return ticket

    def shortage(self, queue: str, now: float) -> NotEnoughNodes | None:
        """The refusal, if the queue waits for nodes. The master is asked for as long as this is."""
        offer = self._offers.get(queue)
        if offer is None or not offer.request or not isinstance(offer.refusal, NotEnoughNodes):
            return None
        offer.wanted = now
        return offer.refusal

    def obstacle(self, queue: str) -> BlizzardError | None:
        """Why the master cannot place this queue's batches just now."""
        offer = self._offers.get(queue)
        return None if offer is None else offer.refusal

    def distrust(self) -> None:
        """A store failed, and one stale address is seldom alone: ask where the nodes are now."""
        for offer in self._offers.values():
            offer.placements.clear()

    def reset(self) -> None:
        """Forget all unused ids and placements."""
        self._blocks.clear()
        for offer in self._offers.values():
            self._requests.done(offer.request)
        self._offers.clear()

    def on_session_lost(self) -> None:
        self.reset()
        self._highest_end = 0

    def on_tick(self, now: float) -> None:
        while self._blocks and now - self._blocks[0].received > _BLOCK_SECONDS:
            self._blocks.popleft()
        for queue, offer in list(self._offers.items()):
            # A refusal that no write has picked up must not fail some later call.
            if now - offer.wanted > (_OFFER_SECONDS if offer.refusal is None else 0.5):
                self._requests.done(self._offers.pop(queue).request)

    def _needs_ids(self) -> bool:
        left = sum(block.end - block.next for block in self._blocks)
        return left < _IDS_LOW and not self._requests.is_pending(self._ids_request)

    def _ask(self, queue: str, offer: _Placements, now: float) -> None:
        def build(request: int, now: float) -> Reserve:
            # One block serves every queue, so only one request at a time asks for it.
            if self._needs_ids():
                self._ids_request = request
            ids = _IDS_A_BLOCK if self._ids_request == request else 0
            avoid = self._suspects.current(now)
            session = self._requests.session
            return Reserve(request, session, queue, ids, self.keep_from, avoid, offer.size)

        def on_reply(reply: Reply, now: float) -> None:
            if isinstance(reply, Refused):
                offer.refusal = error_from_code(reply.error, reply.text)
                offer.placements.clear()
                self._ids_request = 0
                if type(offer.refusal) is NotEnoughNodes:
                    self._requests.repeat(reply.request, now, after=_RETRY_SECONDS)
                    return
            elif isinstance(reply, Reserved):
                self._accept(offer, reply, now)
            self._requests.done(reply.request)
            offer.request = 0

        offer.request = self._requests.ask(build, on_reply, now)

    def _accept(self, offer: _Placements, reply: Reserved, now: float) -> None:
        placements = [nodes for nodes in reply.placements if nodes[0] in reply.addresses]
        # The request may be older than the client's latest suspicion.
        suspects = set(self._suspects.current(now))
        placements = [nodes for nodes in placements if suspects.isdisjoint(nodes)] or placements
        offer.placements, offer.addresses = deque(placements), reply.addresses
        offer.received, offer.refusal = now, None
        if reply.count and reply.first >= self._highest_end:
            self._highest_end = reply.first + reply.count
            block = _Block(reply.first, self._highest_end, reply.stamp, reply.voucher, now)
            self._blocks.append(block)
