"""A Blizzard queue or topic of flat JSON rows, keyed by primary key."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

from blizzard.actors.client.api.blocking import Queue
from blizzard.actors.client.api.topics import Topic
from blizzard.actors.client.api.values.item import Item
from blizzard.actors.decoder.retry import keep_trying
from blizzard.actors.decoder.sources.queue import Outgoing
from blizzard.wire import limits
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.errors import BlizzardError, QueueFull


class QueueSink:
    def __init__(
        self, target: Queue | Topic, encode: Callable[[Change], tuple[bytes, bytes]], stop: Event
    ) -> None:
        self._target = target
        self._name = f"the {'topic' if isinstance(target, Topic) else 'queue'} {target.name}"
        self._send_many = target.publish_many if isinstance(target, Topic) else target.enqueue_many
        self._encode = encode
        self._stop = stop
        self._pending: list[Item] = []

    def add(self, changes: Sequence[Change]) -> None:
        self._pending += [_item(*self._encode(change)) for change in changes]

    def take_rows(self) -> Outgoing:
        """Hand the rows over unsent, for a source queue's ack to enqueue exactly once."""
        rows, self._pending = self._pending, []
        target = self._target if isinstance(self._target, Topic) else self._target.name
        return [(target, row) for row in rows]

    def flush(self) -> None:
        count = len(self._pending)
        while self._pending:
            # A batch may be too large even for an empty queue, so a full queue halves it.
            # Only a batch of one row waits for room.
            send = partial(self._send, count)
            is_sent = keep_trying(send, self._stop, self._name)
            count = min(2 * count if is_sent else count // 2, len(self._pending))

    def close(self) -> None:
        """The client belongs to the caller."""

    def _send(self, count: int) -> bool:
        """Send the first `count` rows. False means that fewer should be tried."""
        try:
            self._send_many(self._pending[:count])
        except BlizzardError as error:
            del self._pending[: len(error.ids)]
            if isinstance(error, QueueFull) and count > 1:
                return False
            raise
        del self._pending[:count]
        return True


def _item(row: bytes, key: bytes) -> Item:
    if len(row) > limits.MESSAGE_BYTES_MAX:
        raise MalformedRecord(
            f"its row is {len(row)} bytes, but a queue takes {limits.MESSAGE_BYTES_MAX}"
        )
    label = key.decode()
    if len(label) > limits.LABEL_LENGTH_MAX:
        label = f"sha256:{hashlib.sha256(key).hexdigest()}"
    return Item(row, key=label or None)
