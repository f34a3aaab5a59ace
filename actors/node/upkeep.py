"""A node's background work on its own data: scrubbing for damage, and compacting the log."""

from itertools import islice

from blizzard.actors.node.batch_store import BatchStore, Copy
from blizzard.actors.runtime.storage.volume import Tuning

_SCRUB_STEP_SECONDS = 0.2
_SCRUB_STEP_BATCHES = 64
_SCRUB_STEPS_A_SEGMENT = 32
_COMPACT_STEP_ROWS = 2000
_GARBAGE_SEGMENTS = 3


class Scrub:
    """Reads every batch in turn, slowly. `BatchStore.get` drops a copy that reads back wrong."""

    def __init__(self, batch_store: BatchStore, tuning: Tuning) -> None:
        self._batch_store = batch_store
        self._step_bytes = tuning.segment_bytes // _SCRUB_STEPS_A_SEGMENT
        self._rest_seconds = tuning.checkpoint_seconds
        self._cursor = 0
        self._next_step = float("-inf")

    def on_tick(self, now: float) -> None:
        if now < self._next_step:
            return
        rows = list(islice(self._batch_store.index.items(self._cursor), _SCRUB_STEP_BATCHES))
        if not rows:
            self._cursor, self._next_step = 0, now + self._rest_seconds
            return
        size = 0
        for batch, copy in rows:
            self._batch_store.get(batch)
            self._cursor = batch + 1
            size += copy.length
            if size >= self._step_bytes:
                break
        self._next_step = now + _SCRUB_STEP_SECONDS * max(1, size / self._step_bytes)


class Compaction:
    """Moves the last batches out of mostly dead segments, a bounded step for each tick."""

    def __init__(self, batch_store: BatchStore, tuning: Tuning) -> None:
        self._batch_store = batch_store
        self._segment_bytes = tuning.segment_bytes
        self._victims: set[int] = set()
        self._cursor = 0
        self._not_before = float("-inf")

    @property
    def busy(self) -> bool:
        return bool(self._victims)

    def on_tick(self, now: float) -> None:
        if self._victims:
            self._step()
        elif now >= self._not_before:
            self._not_before = now + 1.0
            self._victims, self._cursor = self._choose(), 0

    def _choose(self) -> set[int]:
        log, live = self._batch_store.storage.log, self._batch_store.live_bytes
        sealed = {number: log.sizes.get(number, 0) for number in live if number < log.end.segment}
        garbage = sum(size - live[number] for number, size in sealed.items())
        # A queue's oldest batches will soon be deleted anyway, so some garbage is best left alone.
        allowed = live.total() // 2 + _GARBAGE_SEGMENTS * self._segment_bytes
        if self._batch_store.room() < 2 * self._segment_bytes:
            allowed = self._segment_bytes // 2
        if garbage <= allowed:
            return set()
        victims = set()
        for number in sorted(sealed, key=lambda number: live[number] / max(1, sealed[number])):
            if garbage <= allowed // 2 or live[number] > 0.8 * sealed[number]:
                break
            victims.add(number)
            garbage -= sealed[number] - live[number]
        return victims

    def _step(self) -> None:
        rows: list[tuple[int, Copy]] = list(
            islice(self._batch_store.index.items(self._cursor), _COMPACT_STEP_ROWS)
        )
        size = 0
        for batch, copy in rows:
            self._cursor = batch + 1
            if copy.segment in self._victims:
                if not self._batch_store.move(batch):
                    self._victims.clear()
                    return
                # Small batches cost time rather than bytes.
                size += max(copy.length, self._segment_bytes // 4096)
                if size >= self._segment_bytes // 8:
                    return
        if not rows or self._victims.isdisjoint(self._batch_store.live_bytes):
            self._victims.clear()
