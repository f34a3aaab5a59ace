"""Storing a new batch: the first node publishes it, and answers once every copy is synced."""

from dataclasses import dataclass

import structlog

from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.actors.runtime.contract import Outbox, Peer, Publish, Received
from blizzard.actors.runtime.quota import ClientId, Quota
from blizzard.wire.batch import is_intact
from blizzard.wire.frames import topic_for
from blizzard.wire.limits import BATCH_BYTES_MAX, CLIENT_PENDING_STORE_BYTES_MAX, KIB, MIB
from blizzard.wire.messages import Replicate, Replicated, Store, Stored

_FIRST_RESEND_SECONDS = 0.1
_SLOWEST_BYTES_A_SECOND = 20 * MIB
_SILENCE_SECONDS = 0.7
_GIVE_UP_SECONDS = 10.0
_PENDING_BYTES_MAX = 2 * CLIENT_PENDING_STORE_BYTES_MAX
# Added to each store's size, so that tiny ones are bounded in number.
_OVERHEAD_BYTES = 16 * KIB

logger = structlog.get_logger()


@dataclass(slots=True)
class _Pending:
    client: Peer
    owner: ClientId
    store: Store
    block: bytes
    awaited: list[str]
    started: float
    pause: float
    sent: float
    reported: bool = False


class Replication:
    def __init__(self, batch_store: BatchStore, link: ClusterLink, outbox: Outbox) -> None:
        self._batch_store = batch_store
        self._link = link
        self._outbox = outbox
        self._pending: dict[int, _Pending] = {}
        self._pending_bytes = 0
        self._quota = Quota(CLIENT_PENDING_STORE_BYTES_MAX)
        self._last_heard: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def on_store(self, event: Received, store: Store, now: float) -> None:
        client, owner, block = event.peer, event.client, event.payload
        me, *followers = store.nodes
        if (earlier := self._pending.get(store.batch)) is not None:
            # A repeat redirects the answer, but only if it comes from the same key.
            if event.permit is None or earlier.owner == owner:
                earlier.client = client
        elif (
            me != self._link.id
            or self._pending_bytes > _PENDING_BYTES_MAX
            or not self._quota.has_room(owner)
            or not self._keep(store.batch, block)
        ):
            self._outbox.send(client, Stored(store.batch, failed=(me,)))
        elif followers:
            pause = _FIRST_RESEND_SECONDS + len(block) / _SLOWEST_BYTES_A_SECOND
            pending = _Pending(client, owner, store, block, followers, now, pause, now)
            self._pending[store.batch] = pending
            self._pending_bytes += len(block)
            self._quota.add(owner, len(block) + _OVERHEAD_BYTES)
            self._publish(pending)
        else:
            self._outbox.send(client, Stored(store.batch))

    def on_replicate(self, message: Replicate, block: bytes) -> None:
        sender = self._link.roster.get(message.sender)
        if sender is not None:
            stored = self._keep(message.batch, block)
            receipt = Replicated(message.batch, self._link.id, stored)
            self._outbox.send(sender.address, receipt)

    def on_replicated(self, receipt: Replicated, now: float) -> None:
        pending = self._pending.get(receipt.batch)
        if pending is None or receipt.node not in pending.awaited:
            return
        self._last_heard[receipt.node] = now
        pending.awaited.remove(receipt.node)
        if not receipt.stored:
            self._finish(pending, Stored(receipt.batch, (receipt.node,)))
        elif not pending.awaited:
            self._finish(pending, Stored(receipt.batch))

    def on_tick(self, now: float) -> None:
        for pending in list(self._pending.values()):
            if now - pending.started > _GIVE_UP_SECONDS:
                self._finish(pending, Stored(pending.store.batch, tuple(pending.awaited)))
                continue
            self._report_silence(pending, now)
            # While receipts flow, this batch is most likely just queued behind others.
            quiet_since = max(pending.sent, self._quiet_since(pending))
            if now - quiet_since >= pending.pause or now - pending.sent >= 4 * pending.pause:
                pending.sent, pending.pause = now, 2 * pending.pause
                self._publish(pending)

    def _report_silence(self, pending: _Pending, now: float) -> None:
        """Name a silent follower early, so the client can go elsewhere. It may yet answer."""
        timeout = _SILENCE_SECONDS + len(pending.block) / _SLOWEST_BYTES_A_SECOND
        if not pending.reported and now - self._quiet_since(pending) > timeout:
            pending.reported = True
            self._outbox.send(pending.client, Stored(pending.store.batch, tuple(pending.awaited)))

    def _quiet_since(self, pending: _Pending) -> float:
        heard = min(self._last_heard.get(node, pending.started) for node in pending.awaited)
        return max(pending.started, heard)

    def _keep(self, batch: int, block: bytes) -> bool:
        if len(block) > BATCH_BYTES_MAX or not is_intact(batch, block):
            logger.warning("batch refused: it is too large or fails its checksum", batch=batch)
            return False
        return self._batch_store.put(batch, block)

    def _publish(self, pending: _Pending) -> None:
        message = Replicate(pending.store.batch, self._link.id, pending.store.stamp)
        for node in pending.awaited:
            self._outbox.add(Publish(topic_for(node), message, pending.block))

    def _finish(self, pending: _Pending, reply: Stored) -> None:
        del self._pending[reply.batch]
        self._pending_bytes -= len(pending.block)
        self._quota.give_back(pending.owner, len(pending.block) + _OVERHEAD_BYTES)
        self._outbox.send(pending.client, reply)
