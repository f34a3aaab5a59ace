"""A node's side of access control: what it refuses, and what it does when it is refused."""

import structlog

from blizzard.actors.runtime.contract import Outbox, Received
from blizzard.wire.batch import queue_of
from blizzard.wire.errors import CannotStart
from blizzard.wire.messages import Denied, Store
from blizzard.wire.permits import Role

logger = structlog.get_logger()


class Access:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._was_welcomed = False
        self._logged: dict[str, str] = {}

    def allows(self, event: Received, batch: int, block: bytes) -> bool:
        """Whether the sender may store or read this batch. If not, it is told so."""
        permit = event.permit
        if permit is None or permit.role is not Role.CLIENT or permit.may_use(queue_of(block)):
            return True
        refusal = permit.refusal(f"the queue that batch {batch} was written for")
        self._outbox.send(event.peer, Denied(str(refusal), batch))
        return False

    def may_read(self, event: Received, queue: str) -> bool:
        return event.permit is None or event.permit.may_use(queue)

    def allows_store(self, event: Received, store: Store, cluster: str) -> bool:
        """A batch under another key's id would block its store, or be taken for a repair's copy."""
        permit = event.permit
        if permit is None or permit.may_store(cluster, store.batch, store.voucher):
            return self.allows(event, store.batch, event.payload)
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
