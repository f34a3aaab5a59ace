"""Finding how many messages stand, by ranges of ids and a step at a time."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.lookup import Ended, Lead
from blizzard.actors.master.state.queues.history import HistoryRow, state_of
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.storage.volume import ArchiveReader
from blizzard.wire.values import Fate, Place

Rows = list[tuple[int, HistoryRow]]


class Stretch(NamedTuple):
    """Messages with neighbouring ids, and where to look for them next."""

    first_id: Place
    length: int
    lead: Lead

    def part(self, skipped: int, length: int) -> "Stretch":
        (queue, first), (number, position) = self.first_id, self.lead.place
        lead = Lead((number, position + skipped), self.lead.has_moved)
        return Stretch((queue, first + skipped), length, lead)


class Finding(NamedTuple):
    stretch: Stretch
    queue: str
    """Where they are or ended. Empty if nothing is known of them."""
    fate: Fate | None
    """None while they are unfinished, and not dead."""


class Search:
    """The state may change between its steps. Each finding is true when it is made."""

    def __init__(self, state: State, ranges: Sequence[tuple[int, int, int]]) -> None:
        self._state = state
        self.pending: list[tuple[Stretch, Rows | None]] = [
            (Stretch((queue, start), count, Lead((queue, start))), None)
            for queue, start, count in reversed(ranges)
        ]
        """The next one last. Each with what the archive has, if that has been read for it."""
        self.archived: list[Stretch] = []
        """Those that only the archive can tell of."""

    def step(self) -> Finding | None:
        stretch, rows = self.pending.pop()
        state, (number, position) = self._state, stretch.lead.place
        if rows is not None:
            index = bisect_right(rows, position, key=itemgetter(0))
            if index and rows[index - 1][0] + rows[index - 1][1].count > position:
                return self._by_row(stretch, rows, *rows[index - 1])
            return self._forgotten(stretch, rows)
        end = position + stretch.length
        if (queue := lookup.usable_queue(state, number)) is not None:
            if position >= queue.row.next_position:
                return self._forgotten(stretch, rows)
            end = min(end, queue.row.next_position)
            for start, run in queue.overlapping(position, end):
                if start > position:
                    end = start
                    break
                if run.origin and not stretch.lead.has_moved:
                    return self._forgotten(stretch, rows)
                stretch, fate = self._cut(stretch, rows, start + run.count - position), None
                if run.dead_from or queue.row.source:
                    fate = Fate(stretch.first_id, stretch.length, "dead", run.error)
                return Finding(stretch, queue.row.name, fate)
        if (history := state.history_of(number)) is not None:
            found = history.rows.floor(position)
            if found is not None and found[0] + found[1].count > position:
                return self._by_row(stretch, rows, *found)
            if (found := history.rows.ceiling(position)) is not None:
                end = min(end, found[0])
        if number not in state.archive.sizes:
            return self._forgotten(stretch, rows)
        self.archived.append(self._cut(stretch, rows, end - position))
        return None

    def read_archive(self, read: ArchiveReader) -> Callable[[], dict[int, Rows]]:
        """Work for another thread. Nothing may be added to `archived` until `on_read`."""
        ranges: dict[int, list[tuple[int, int]]] = {}
        for _, length, ((number, position), _) in self.archived:
            ranges.setdefault(number, []).append((position, position + length))
        searches = {
            number: self._state.archive.search_for_rows(read, number, some)
            for number, some in ranges.items()
        }
        return lambda: {number: search() for number, search in searches.items()}

    def on_read(self, rows: dict[int, Rows] | None) -> None:
        for each in reversed(self.archived):
            self.pending.append((each, rows[each.lead.place[0]] if rows else []))
        self.archived = []

    def _cut(self, stretch: Stretch, rows: Rows | None, length: int) -> Stretch:
        """Its first messages. The rest are left for the next step."""
        if length >= stretch.length:
            return stretch
        self.pending.append((stretch.part(length, stretch.length - length), rows))
        return stretch.part(0, length)

    def _by_row(
        self, stretch: Stretch, rows: Rows | None, start: int, row: HistoryRow
    ) -> Finding | None:
        found = lookup.follow(self._state, stretch.lead, start, row)
        if found is None:
            return self._forgotten(stretch, rows)
        skipped = stretch.lead.place[1] - start
        stretch = self._cut(stretch, rows, row.count - skipped)
        if not isinstance(found, Ended):
            self.pending.append((stretch._replace(lead=found), None))
            return None
        queue_row = self._state.root.queue_rows[found.queue]
        state = state_of(row.ending, row.was_dead or bool(queue_row.source))
        text, results = row.error, row.results[skipped : skipped + stretch.length]
        text, results = ("", results) if state == "done" else (text, ())
        fate = Fate(stretch.first_id, stretch.length, state, text, results)
        return Finding(stretch, queue_row.name, fate)

    def _forgotten(self, stretch: Stretch, rows: Rows | None) -> Finding:
        """Only its first message, whose result a dependant may have kept."""
        state, id = self._state, stretch.first_id
        stretch, kept = self._cut(stretch, rows, 1), state.dependencies.inputs.get(id)
        if kept is not None and kept.state != "unfinished":
            return Finding(stretch, kept.queue, Fate(id, 1, kept.state, "", (kept.result,)))
        text = str(lookup.not_found(state, id))
        if lookup.may_have_existed(state, id):
            return Finding(stretch, "", Fate(id, 1, "forgotten", text))
        return Finding(stretch, "", Fate(id, 1, "unknown", text))
