"""A node's side of access control: what it refuses, and what it does when it is refused."""

import structlog

from blizzard.actors.node.topic_readers import Ruling, TopicReaders
from blizzard.actors.runtime.contract import Outbox, Peer, Received
from blizzard.wire.batch import queue_of
from blizzard.wire.errors import CannotStart
from blizzard.wire.messages import Denied, Store
from blizzard.wire.permits import Permit, Role
from blizzard.wire.topics import topic_in

logger = structlog.get_logger()


class Access:
    def __init__(self, outbox: Outbox, readers: TopicReaders) -> None:
        self._readers = readers
        self._outbox = outbox
        self._was_welcomed = False
        self._logged: dict[str, str] = {}

    def ruling(self, event: Received, batch: int, block: bytes) -> Ruling:
        """Whether the sender may read this batch. If it is refused, it is told so."""
        permit = event.permit
        if permit is None or permit.role is not Role.CLIENT:
            return Ruling.ALLOWED
        if permit.may_read(destination := queue_of(block)):
            return Ruling.ALLOWED
        topic = topic_in(destination)
        ruling = self._readers.ruling(permit, topic, batch) if topic else Ruling.REFUSED
        if ruling is Ruling.REFUSED:
            self._refuse(event.peer, permit, batch)
        return ruling

    def may_read(self, event: Received, destination: str) -> bool:
        """As far as is known without asking the master."""
        permit = event.permit
        if permit is None or permit.may_read(destination):
            return True
        return self._readers.is_allowed(permit, topic_in(destination) or "")

    def allows_store(self, event: Received, store: Store, cluster: str) -> bool:
        """A batch under another key's id would block its store, or be taken for a repair's copy."""
        permit = event.permit
        if permit is None or permit.role is not Role.CLIENT:
            return True
        if permit.may_store(cluster, store.batch, store.voucher):
            if not (is_allowed := permit.may_write(queue_of(event.payload))):
                self._refuse(event.peer, permit, store.batch)
            return is_allowed
        text = (
            f"batch {store.batch} was not reserved for the key {permit.name!r}; "
            "send the voucher that came with its id"
        )
        self._outbox.send(event.peer, Denied(text, store.batch))
        return False

    def on_welcome(self) -> None:
        self._was_welcomed = True

    def on_rejected(self, address: str, reason: str) -> None:
        # Before its first welcome a node dials only masters, so a refusal means a wrong key.
        # After it, the node keeps running through what may be an operator's slip.
        if not self._was_welcomed:
            raise CannotStart(reason)
        if self._logged.get(address) != reason:
            self._logged[address] = reason
            logger.error("refused; still trying", reason=reason)

    def _refuse(self, peer: Peer, permit: Permit, batch: int) -> None:
        refusal = permit.refusal(f"the queue that batch {batch} was written for")
        self._outbox.send(peer, Denied(str(refusal), batch))
