"""How a topic's messages reach its queues: when they are published, and by replay.

Each queue gets runs of its own in the one batch, which counts them all. Only `apply` calls it.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import islice

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Replay, Subscription, Topic
from blizzard.wire.topics import stretches
from blizzard.wire.values import IdRange, Published, Traits

_Sized = list[tuple[Run, int]]
"""Each run with its share of its batch's bytes."""


class Fanout:
    def __init__(
        self,
        state: State,
        consequences: Consequences,
        append: Callable[[Backlog, Run, int], None],
        finish: Callable[[int, int, int], int],
    ) -> None:
        self._state = state
        self._consequences = consequences
        self._append = append
        self._finish = finish

    def publish(
        self,
        topic: Topic,
        batch: int,
        offset: int,
        traits: tuple[Traits, ...],
        matches: Mapping[int, bytes],
    ) -> list[IdRange]:
        """The catalog has counted each message once. Returns the ids that the topic gives them."""
        ids, everything = self._admit(topic, batch, offset, traits)
        runs = [run for run, _ in everything]
        starts, total = [run.offset for run in runs], sum(run.count for run in runs)
        references = total if topic.row.settings.retention else 0
        unparking = []
        for subscription in topic.subscriptions.values():
            if subscription.is_paused:
                continue
            sized, count = everything, total
            if subscription.where:
                if subscription.id not in matches:
                    continue
                sized = self._sized(_select(runs, starts, stretches(matches[subscription.id])))
                count = sum(run.count for run, _ in sized)
            if (replay := subscription.replay) is not None:
                for run, size in sized:
                    self._state.queues[replay.parked].append(run, size)
                references += count
                if replay.position >= replay.end:
                    unparking.append((subscription.queue, len(sized)))
            elif self._deliver(topic, subscription, sized):
                references += count
        self._state.catalog.retain(batch, references)
        for queue, count in unparking:
            # As many leave as came, so that no publisher can keep a replay from ending.
            self._unpark(topic, queue, count)
        self._finish(batch, offset, sum(each.count for each in traits))
        return ids

    def replay(self, record: records.Replayed) -> None:
        state, topic = self._state, self._state.topic(record.topic)
        found = list(topic.overlapping(record.start, record.end))
        wanted = [(0, record.end - record.start)]
        chosen = _select(
            [run for _, run in found],
            [position - record.start for position, _ in found],
            wanted if record.matches is None else stretches(record.matches),
        )
        sized = self._sized(
            [
                replace(self._as_of_now(run), published=replace(published, is_replay=True))
                for run in chosen
                if (published := run.published) and not run.has_expired(state.root.time_ms)
            ]
        )
        if self._deliver(topic, topic.subscriptions[record.queue], sized):
            for run, _ in sized:
                state.catalog.retain(run.batch, run.count)
        replay = replace(
            topic.replays[record.queue], position=record.end, advanced_ms=state.root.time_ms
        )
        self._set_replay(topic, record.queue, replay)
        if replay.position >= replay.end:
            self._unpark(topic, record.queue, record.unparked)

    def _admit(
        self, topic: Topic, batch: int, offset: int, all_traits: tuple[Traits, ...]
    ) -> tuple[list[IdRange], _Sized]:
        """Gives each message its position in the topic, and leaves out the repeats."""
        row, now_ms = topic.row, self._state.root.time_ms
        batch_row = self._state.catalog.batches[batch]
        ids: list[IdRange] = []
        sized: _Sized = []
        for traits in all_traits:
            position = topic.duplicate_of(traits.dedup_id, now_ms) if traits.dedup_id else None
            if position is None:
                position = row.next_position
                run = Run(
                    batch,
                    offset,
                    traits.count,
                    now_ms,
                    key=traits.key,
                    due_ms=time_after(now_ms, traits.delay),
                    expires_ms=time_after(now_ms, traits.ttl),
                    priority=traits.priority,
                    tenant=traits.tenant,
                    published=Published(row.id, position, now_ms),
                )
                sized.append((run, batch_row.share(offset, run.count)))
                if row.settings.retention:
                    topic.append(*sized[-1])
                else:
                    row.next_position += run.count
                if traits.dedup_id:
                    topic.history.dedup_ids.add(traits.dedup_id, position, now_ms)
                    # Pruning keeps pace with a backlog's offers.
                    self._consequences.offers.append((row.id, 0, 0, ""))
            if ids and ids[-1][1] + ids[-1][2] == position:
                ids[-1] = row.id, ids[-1][1], ids[-1][2] + traits.count
            else:
                ids.append((row.id, position, traits.count))
            offset += traits.count
        return ids, sized

    def _deliver(self, topic: Topic, subscription: Subscription, sized: _Sized) -> bool:
        """Returns False if there is no queue to take them."""
        if (queue := target_of(self._state, subscription)) is None:
            missed = sum(run.count for run, _ in sized)
            topic.topic_row.missed += missed
            topic.put(replace(subscription, missed=subscription.missed + missed))
            return False
        for run, size in sized:
            if subscription.mark and run.published:
                run = replace(run, published=replace(run.published, mark=subscription.mark))
            self._append(queue, run, size)
        return True

    def _unpark(self, topic: Topic, queue: str, count: int) -> None:
        """With the last parked run, the replay is over."""
        if (parked := self._state.queues.get(topic.replays[queue].parked)) is not None:
            found = list(islice(parked.runs.items(0), count))
            sized = self._sized([self._as_of_now(run) for _, run in found])
            for (position, _), (_, size) in zip(found, sized, strict=True):
                parked.remove(position, size)
            if not self._deliver(topic, topic.subscriptions[queue], sized):
                for run, _ in sized:
                    self._finish(run.batch, run.offset, run.count)
            if parked.row.unfinished:
                return
            parked.row.deleted = True
        self._set_replay(topic, queue, None)
        self._state.topics.on_changed(topic)

    def _set_replay(self, topic: Topic, queue: str, replay: Replay | None) -> None:
        topic.put(replace(topic.subscriptions[queue], replay=replay))

    def _as_of_now(self, run: Run) -> Run:
        """Its delay and ttl count from the publish, and its queue's retention from now."""
        now_ms = self._state.root.time_ms
        return replace(run, enqueued_ms=now_ms, due_ms=run.due_ms if run.due_ms > now_ms else 0)

    def _sized(self, runs: list[Run]) -> _Sized:
        batches = self._state.catalog.batches
        return [(run, batches[run.batch].share(run.offset, run.count)) for run in runs]


def target_of(state: State, subscription: Subscription) -> Backlog | None:
    return state.named.get(subscription.queue) or state.named.get(subscription.fallback)


def time_after(now_ms: int, seconds: float) -> int:
    """A time on the queue clock, or 0 for no time at all."""
    return now_ms + max(1, round(seconds * 1000)) if seconds else 0


def _select(runs: list[Run], starts: list[int], wanted: list[tuple[int, int]]) -> list[Run]:
    """The parts of the runs, which begin at `starts`, that lie in the wanted stretches."""
    chosen = []
    for start, end in wanted:
        index = max(0, bisect_right(starts, start) - 1)
        while index < len(runs) and (first := starts[index]) < end:
            run = runs[index]
            low, high = max(start, first), min(end, first + run.count)
            if high - low == run.count:
                chosen.append(run)
            elif low < high:
                chosen.append(replace(run.after(low - first), count=high - low))
            index += 1
    return chosen
