"""What became of the messages that have left a queue, kept by range of positions."""

from enum import IntEnum
from typing import Literal

from msgspec.structs import replace

from blizzard.actors.master.state.queues.dedup import DedupIds
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import Place, Result, Value

# Neighbours whose times are this close share a row, and so report the same times.
_SAME_TIME_MS = 1000

EndState = Literal["done", "dead", "expired", "cancelled"]


class Ending(IntEnum):
    DONE = 0
    EXPIRED = 1
    CANCELLED = 2
    MOVED = 3


class HistoryRow(Value, frozen=True):
    count: int
    ending: Ending
    attempts: int
    enqueued_ms: int
    ended_ms: int
    is_visitor: bool
    """The messages came from another queue, so these positions are not their ids."""
    error: str = ""
    moved_to: Place | None = None
    results: tuple[Result, ...] = ()
    """One for each message, unless none has any."""
    was_dead: bool = False
    """They ended as dead letters, so even an ack was no success."""


def state_of(ending: Ending, is_dead: bool) -> EndState:
    """For results and dependants, an ack in a dead queue is a failure."""
    if ending == Ending.DONE:
        return "dead" if is_dead else "done"
    return "expired" if ending == Ending.EXPIRED else "cancelled"


def size_of_results(results: tuple[Result, ...]) -> int:
    """About what they add to a row."""
    return sum(map(len, results)) + 2 * len(results)


class History:
    def __init__(self, pool: PagePool, queue: int) -> None:
        self.rows = PagedMap(pool, f"fates/{queue}", int, HistoryRow)
        self.dedup_ids = DedupIds(pool, queue)

    def add(self, position: int, history_row: HistoryRow) -> None:
        after = self.rows.get(position + history_row.count)
        if after is not None and _can_join(history_row, after):
            self.rows.pop(position + history_row.count)
            history_row = replace(
                after, count=history_row.count + after.count, moved_to=history_row.moved_to
            )
        found = self.rows.floor(position)
        if found is not None:
            start, before = found
            if start + before.count == position and _can_join(before, history_row):
                position, history_row = (
                    start,
                    replace(before, count=before.count + history_row.count),
                )
        self.rows.put(position, history_row)

    def overlaps(self, position: int, count: int) -> bool:
        found = self.rows.floor(position + count - 1)
        return found is not None and found[0] + found[1].count > position

    def has_moves(self, start: int, end: int) -> bool:
        """Whether a row in this range leads to another queue."""
        first = self.rows.floor(start)
        for position, row in self.rows.items(start if first is None else first[0]):
            if position >= end:
                break
            if row.moved_to is not None and position + row.count > start:
                return True
        return False


def _can_join(first: HistoryRow, second: HistoryRow) -> bool:
    follows_on = first.moved_to and (first.moved_to[0], first.moved_to[1] + first.count)
    return (
        first.ending == second.ending
        and first.attempts == second.attempts
        and first.is_visitor == second.is_visitor
        and first.error == second.error
        and not (first.results or second.results)
        and first.was_dead == second.was_dead
        and follows_on == second.moved_to
        and abs(first.enqueued_ms - second.enqueued_ms) <= _SAME_TIME_MS
        and abs(first.ended_ms - second.ended_ms) <= _SAME_TIME_MS
    )
