"""Whether to fetch a whole batch for a few of its messages, in the hope of being given more.

That saves round trips while a queue drains in order, and is waste when its messages are scattered.
So a client spends on it only what the cache has earned.
"""

from blizzard.wire.limits import BATCH_BYTES_TARGET, KIB, MIB

_CREDIT_BYTES_MAX = 4 * MIB
# What a saved round trip is taken to be worth.
_HIT_BYTES = 16 * KIB
# So that a whole batch is tried now and then, which shows when order has returned.
_MISS_BYTES = KIB
# A batch costs no credit if one part in this many is needed at once.
_FREE_SHARE = 8
# What reading and decoding one more batch costs, beyond its bytes.
_BATCH_COST_BYTES = 4 * KIB
# A larger batch serves many turns of each worker, so there are few round trips to save.
_SMALL_BATCH_BYTES = 64 * KIB


class Thrift:
    def __init__(self) -> None:
        self._credit = _CREDIT_BYTES_MAX
        self._needed: dict[int, int] = {}
        """For each batch that is on its way, how many of its messages it was bought for."""
        self._message_cost = _HIT_BYTES
        """In bytes, judged by the last batch that was read."""

    def may_read_past(self, messages: int) -> bool:
        """Whether it pays to read that many of others' messages, and save a round trip."""
        return messages * self._message_cost < _HIT_BYTES

    def on_hit(self) -> None:
        self._credit += _HIT_BYTES

    def buys_whole(self, batch: int, count: int) -> bool:
        """If so, it is charged as a full batch until `on_ended` gives its size."""
        self._credit = min(self._credit + _MISS_BYTES, _CREDIT_BYTES_MAX)
        if self._credit < BATCH_BYTES_TARGET:
            return False
        self._credit -= BATCH_BYTES_TARGET
        self._needed[batch] = count
        return True

    def on_ended(self, batch: int, size: int, messages: int) -> None:
        if messages:
            is_small = size <= _SMALL_BATCH_BYTES
            self._message_cost = (size + _BATCH_COST_BYTES) // messages if is_small else _HIT_BYTES
        if count := self._needed.pop(batch, 0):
            unpaid = max(0, messages - _FREE_SHARE * count)
            self._credit += BATCH_BYTES_TARGET - size * unpaid // max(1, messages)
