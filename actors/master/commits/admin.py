"""Turning an administrator's command into the action that the log records."""

from itertools import islice
from typing import Any

from blizzard.actors.master.commits import configuration, receipts, topic_admin
from blizzard.actors.master.commits.scheduler import Scheduler
from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.state import records
from blizzard.actors.master.state.dependencies import first_under
from blizzard.actors.master.state.lookup import Lead, Live, find, find_live
from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.timers import moves
from blizzard.wire import commands
from blizzard.wire.errors import InvalidArgument, NotEnoughNodes, QueueFull
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.versions import BROWSING

# Work that grows with a backlog is done in steps, and the client asks for the next.
RUNS_A_SWEEP_STEP = 200
# Beyond every position. From here `Abandon` goes through batches of results, by time and id.
_RESULTS_START = 2**61


class Admin:
    def __init__(self, state: State, membership: Membership, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._state = state
        self._membership = membership

    def resolve(self, command: commands.Command) -> tuple[records.Action | None, Any]:
        """The action, if one is needed, and the answer. Raises a `NotDone` that says why not."""
        match command:
            case commands.CreateQueue():
                return configuration.create(self._state, command), None
            case commands.Configure():
                queue_row = self._own_row(command.queue)
                return configuration.configure(self._state, queue_row, command), None
            case commands.Pause():
                return records.Paused(
                    self._state.queue_named(command.queue).row.id, command.paused
                ), None
            case commands.DeleteQueue():
                return records.Deleted(self._own_row(command.queue).id), None
            case commands.Cancel():
                live = find_live(self._state, command.message)
                if live is not None and not live.run.lease:
                    return records.Discarded(live.queue, ((live.position, 1),)), True
                return None, False
            case commands.Revoke():
                live = find_live(self._state, command.message)
                if live is not None and live.run.lease:
                    return records.Revoked(live.queue, live.position), True
                return None, False
            case commands.Settle():
                return receipts.settle(self._state, command)
            case commands.StartMove():
                return moves.start(self._state, command)
            case commands.StopMove():
                return moves.stop(self._state, command)
            case commands.SetSchedule():
                return self._scheduler.set(command.schedule), None
            case commands.Unschedule():
                action = self._scheduler.remove(command.name)
                return action, action is not None
            case commands.Retire():
                node = self._find_node(command.node)
                self._check_retirement(node)
                return records.Retiring(node), node
            case commands.RedriveSome():
                return self._redrive_some(command)
            case commands.Sweep():
                return self._sweep(command)
            case commands.TopicCommand():
                return topic_admin.resolve(self._state, command, RUNS_A_SWEEP_STEP)

    def _own_row(self, name: str) -> QueueRow:
        queue_row = self._state.queue_named(name).row
        if queue_row.source:
            raise InvalidArgument(
                f"{name!r} is a dead queue: it takes its settings from, and is deleted with, "
                f"{name.removesuffix(DEAD_SUFFIX)!r}"
            )
        return queue_row

    def _find_node(self, name: str) -> str:
        nodes = self._state.root.nodes
        found = [node for node in nodes if name in (node, nodes[node].address)]
        if not found:
            raise InvalidArgument(f"there is no node {name!r}; `blizzard status` lists their ids")
        if len(found) > 1:
            raise InvalidArgument(f"{' and '.join(found)} have both had {name}; give the id")
        return found[0]

    def _check_retirement(self, node: str) -> None:
        membership = self._membership
        held = self._state.catalog.bytes_by_node()[node]
        if membership.health(node) is Health.DEAD and not held:
            return
        others = [
            each for each in membership.states if each != node and membership.is_staying(each)
        ]
        for name, queue in sorted({**self._state.named, **self._state.topics.named}.items()):
            if queue.row.settings.copies > len(others):
                raise NotEnoughNodes(
                    f"{len(others)} nodes would remain but the queue {name!r} keeps "
                    f"{queue.row.settings.copies} copies; add a node, or lower its tolerate"
                )
        all_heard = all(membership.states[each].beat is not None for each in others)
        if all_heard and held > (room := sum(map(membership.room, others))):
            raise QueueFull(
                f"node {node} holds {held} bytes but the others have room for {room}; "
                "add a node first"
            )

    def _sweep(self, command: commands.Sweep) -> tuple[records.Action | None, Any]:
        # What a topic retains can be lost too, and would hold up a replay.
        takes_topics = isinstance(command, commands.Abandon)
        queue = (self._state.destination if takes_topics else self._state.queue_named)(
            command.queue
        )
        home = queue.row.source or queue.row.id
        following: tuple[int, ...] | None = None
        if takes_topics and first_under(self._state.result_batches, (queue.row.id,)):
            if command.start >= _RESULTS_START:
                return self._abandon_results(queue.row.id, command)
            following = _RESULTS_START, 0
        if isinstance(command, commands.Redrive) and queue.row.dead:
            twin = self._state.queues[queue.row.dead]
            queue = twin if command.twin else self._state.dead_queue_of(queue.row)
            # `<queue>.dead` is swept last, so a message that fails again is not redriven twice.
            if queue is not twin and twin.row.unfinished:
                following = (0, twin.row.next_position, True)
        # What arrives after the first step is left alone, or a busy queue's sweep would never end.
        end = min(command.end, queue.row.next_position)
        runs = list(islice(queue.overlapping(command.start, end), RUNS_A_SWEEP_STEP))
        chosen = [(position, run) for position, run in runs if self._is_swept(command, run)]
        if isinstance(command, commands.Redrive) and not queue.row.source:
            # A queue named by `dead_queue` may also hold other queues' dead letters.
            chosen = [(position, run) for position, run in chosen if run.dead_from == home]
        if len(runs) == RUNS_A_SWEEP_STEP:
            following = (runs[-1][0] + runs[-1][1].count, end)
            if isinstance(command, commands.Redrive):
                following += (command.twin,)
        answer = {
            "messages": [(*queue.id_of(position, run), run.count) for position, run in chosen],
            "next": following,
        }
        ranges = tuple((position, run.count) for position, run in chosen)
        if isinstance(command, commands.Redrive):
            return records.Redriven(queue.row.id, ranges, home), answer
        reason = "purged" if isinstance(command, commands.Purge) else "abandoned: no copy was left"
        return records.Discarded(queue.row.id, ranges, reason), answer

    def _redrive_some(self, command: commands.RedriveSome) -> tuple[records.Action | None, int]:
        state = self._state
        if state.root.version < BROWSING.since:
            raise BROWSING.unavailable()
        queue_row = state.queue_named(command.queue).row
        home, twin = queue_row.source or queue_row.id, queue_row.dead or queue_row.id
        shared = twin if queue_row.source else state.dead_queue_of(queue_row).row.id
        parts = []
        for id in dict.fromkeys(command.messages):
            live = find(state, Lead(id))
            if not isinstance(live, Live) or live.run.lease:
                continue
            if live.queue == twin or (live.queue == shared and live.run.dead_from == home):
                parts.append(records.Redriven(live.queue, ((live.position, 1),), home))
        return records.RedrivenSome(tuple(parts)) if parts else None, len(parts)

    def _abandon_results(self, queue: int, command: commands.Sweep) -> tuple[records.Action, Any]:
        rows = self._state.result_batches.items(
            (queue, command.start - _RESULTS_START, command.end)
        )
        keys = [key for key, _ in islice(rows, RUNS_A_SWEEP_STEP) if key[0] == queue]
        lost = tuple((time_ms, batch) for _, time_ms, batch in keys if self._is_lost(batch))
        is_last = len(keys) < RUNS_A_SWEEP_STEP
        following = None if is_last else (_RESULTS_START + keys[-1][1], keys[-1][2] + 1)
        return records.ResultsDropped(queue, lost), {"messages": [], "next": following}

    def _is_lost(self, batch: int) -> bool:
        catalog = self._state.catalog
        nodes = catalog.nodes(catalog.batches[batch])
        return batch not in catalog.landing and not self._membership.alive(nodes)

    def _is_swept(self, command: commands.Sweep, run: Run) -> bool:
        if isinstance(command, commands.Abandon):
            return self._is_lost(run.batch)
        return isinstance(command, commands.Purge) or not run.lease
