"""Settling by receipt. Calls that arrive together share one commit."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.core.calls import Write
from blizzard.wire import commands
from blizzard.wire.limits import RECEIPTS_MAX
from blizzard.wire.sqs import limits, names
from blizzard.wire.values import Settlement


@dataclass(slots=True)
class _Shared:
    singles: list[Settlement] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)
    call: Write | None = None

    def has_room_for(self, singles: Sequence[Settlement]) -> bool:
        # The master judges a whole command before it acts, so a second call on a message waits.
        return len(self.singles) + len(singles) <= RECEIPTS_MAX and not any(
            each.position in self.positions for each in singles
        )


class Receipts:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._unsent: dict[str, _Shared] = {}

    async def settle(self, queue: str, singles: Sequence[Settlement]) -> list[int]:
        """A `SettleResult` for each settlement, which must be of one message."""
        shared = self._unsent.get(queue)
        if shared is None or not shared.has_room_for(singles):
            shared = self._unsent[queue] = _Shared()
        start = len(shared.singles)
        shared.singles += singles
        shared.positions.update(each.position for each in singles)
        try:
            # The other requests that have already arrived go first, and may join.
            await asyncio.sleep(0)
        finally:
            call = shared.call = shared.call or self._send(queue, shared)
        results: list[int] = await self._operations.awaited(call)
        return results[start : start + len(singles)]

    def _send(self, queue: str, shared: _Shared) -> Write:
        if self._unsent.get(queue) is shared:
            del self._unsent[queue]
        late, hold_max = not names.is_fifo(queue), float(limits.VISIBILITY_MAX)
        command = commands.Settle(queue, _joined(shared.singles), late, hold_max)
        return self._operations.command(command)


def _joined(singles: list[Settlement]) -> tuple[Settlement, ...]:
    """Merge like settlements of adjacent positions: a range costs the master no more than one."""
    joined: list[Settlement] = []
    for each in singles:
        last = joined[-1] if joined else None
        if last and replace(last, position=last.position + last.count, count=1) == each:
            joined[-1] = replace(last, count=last.count + 1)
        else:
            joined.append(each)
    return tuple(joined)
