"""Fetching a cut's batches, each from whichever node has a good copy."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import Outbox
from blizzard.backup.files import RowWriter
from blizzard.backup.pace import Pace
from blizzard.wire.batch import is_intact
from blizzard.wire.errors import NotEnoughNodes
from blizzard.wire.limits import BACKUP_KEYS_MAX, KIB
from blizzard.wire.messages import FetchMany, LocatedHeld

# What a batch costs apart from its bytes, so that small ones are bounded in number.
_OVERHEAD_BYTES = 4 * KIB
_LOCATED_MAX = 4 * BACKUP_KEYS_MAX
_FAILED_MAX = 4 * BACKUP_KEYS_MAX
_SILENCE_SECONDS = 1.0
_RETRY_SECONDS = 0.2


@dataclass(slots=True, eq=False)
class _Wanted:
    batch: int
    size: int
    untried: list[tuple[str, str]] = field(default_factory=list)
    """Nodes, each with its address."""
    source: tuple[str, str] = ("", "")
    sent: float = 0.0
    silence: float = _SILENCE_SECONDS
    failing_since: float | None = None

    @property
    def cost(self) -> int:
        return self.size + _OVERHEAD_BYTES


class Downloads:
    """`batches` gives each one's id and size. Only some hundreds are in memory at a time."""

    def __init__(
        self,
        batches: Iterator[tuple[int, int]],
        writer: RowWriter,
        pace: Pace,
        outbox: Outbox,
        timeout: float,
    ) -> None:
        self._batches: Iterator[tuple[int, int]] | None = batches
        self._writer = writer
        self._pace = pace
        self._outbox = outbox
        self._timeout = timeout
        self._suspects = Suspects(outbox)
        self._locating: list[_Wanted] = []
        self._located: deque[_Wanted] = deque()
        self._flying: dict[int, _Wanted] = {}
        self._cost_flying = 0
        self._failed: deque[_Wanted] = deque()
        self._retry_at = float("-inf")
        self._refusal = ""
        self.bytes_copied = 0

    @property
    def is_done(self) -> bool:
        return not (
            self._batches or self._locating or self._located or self._flying or self._failed
        )

    def next_to_locate(self, now: float) -> tuple[int, ...]:
        if self._locating or len(self._located) >= _LOCATED_MAX:
            return ()
        if self._failed and now >= self._retry_at:
            self._retry_at = now + _RETRY_SECONDS
            count = min(len(self._failed), BACKUP_KEYS_MAX)
            self._locating = [self._failed.popleft() for _ in range(count)]
        elif self._batches and len(self._failed) < _FAILED_MAX:
            self._locating = [_Wanted(*each) for each in islice(self._batches, BACKUP_KEYS_MAX)]
            if not self._locating:
                self._batches = None
        return tuple(wanted.batch for wanted in self._locating)

    def on_located(self, located: LocatedHeld, now: float) -> None:
        some, self._locating = self._locating, []
        for wanted, nodes in zip(some, located.nodes, strict=True):
            sources = [(node, located.addresses[node]) for node in nodes]
            first = wanted.batch % max(1, len(sources))
            wanted.untried = sources[first:] + sources[:first]
            self._line_up(wanted, now)

    def fetch_more(self, now: float) -> None:
        room = self._pace.bytes_in_flight
        # Not until half is free, so that small batches go many to a request.
        if not self._located or 2 * self._cost_flying > room or self._pace.wait(now):
            return
        suspects = self._suspects.current(now)
        by_source: dict[tuple[str, str], list[int]] = {}
        while self._located and self._cost_flying < room:
            wanted = self._located.popleft()
            wanted.untried.sort(key=lambda source: source[0] in suspects)
            wanted.source, wanted.sent = wanted.untried.pop(0), now
            self._flying[wanted.batch] = wanted
            self._cost_flying += wanted.cost
            self._pace.spend(wanted.cost, now)
            by_source.setdefault(wanted.source, []).append(wanted.batch)
        for (node, address), batches in by_source.items():
            for start in range(0, len(batches), BACKUP_KEYS_MAX):
                some = tuple(batches[start : start + BACKUP_KEYS_MAX])
                self._outbox.send(address, FetchMany(some, node))

    def on_fetched(self, address: str, batch: int, block: bytes, now: float) -> None:
        self._suspects.hear(address, now)
        if (wanted := self._flying.get(batch)) is None:
            return
        if is_intact(batch, block):
            self._end_flight(wanted)
            self._writer.add(str(batch), block)
            self.bytes_copied += len(block)
            if self._writer.unsynced >= self._pace.bytes_a_sync:
                self._writer.sync()
        elif wanted.source[1] == address:
            self._try_elsewhere(wanted, now)

    def on_refused(self, address: str, reason: str, now: float) -> None:
        self._refusal = reason
        for wanted in list(self._flying.values()):
            if wanted.source[1] == address:
                self._try_elsewhere(wanted, now)

    def on_tick(self, now: float) -> None:
        for wanted in list(self._flying.values()):
            node, address = wanted.source
            if self._suspects.is_overdue(address, wanted.sent, wanted.silence, now):
                self._suspects.accuse((node,), now)
                wanted.silence *= 2
                self._try_elsewhere(wanted, now)

    def _end_flight(self, wanted: _Wanted) -> None:
        del self._flying[wanted.batch]
        self._cost_flying -= wanted.cost

    def _try_elsewhere(self, wanted: _Wanted, now: float) -> None:
        self._end_flight(wanted)
        self._line_up(wanted, now)

    def _line_up(self, wanted: _Wanted, now: float) -> None:
        if wanted.untried:
            self._located.append(wanted)
            return
        self._failed.append(wanted)
        if wanted.failing_since is None:
            wanted.failing_since = now
        elif now - wanted.failing_since > self._timeout:
            remedy = "check that this host reaches the nodes, and see `blizzard status`"
            raise NotEnoughNodes(
                f"no node gave a good copy of batch {wanted.batch} within {self._timeout:g} s, "
                f"so no backup was made; {self._refusal or remedy}"
            )
