"""How dependants wait for their inputs, and go on or die by them. Only `apply` calls it.

A message's end only notes a chore. `Resolved` records do those in steps, so neither a long chain
nor a wide fan-out makes a long turn.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.state import lookup, records
from blizzard.actors.master.state.dependencies import Chore, Dependant, Input, first_under
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import WAITING_MS, Run
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.storage.pages import PagedMap
from blizzard.wire.errors import FAILURE_WORDS
from blizzard.wire.ids import message_id
from blizzard.wire.values import Place, Result


class Resolving:
    def __init__(
        self,
        state: State,
        unpin: Callable[[list[int]], None],
        let_go_on: Callable[[Backlog, int, Run, int], None],
        give_up: Callable[[Backlog, int, Run], None],
        send_to_tail: Callable[[Backlog, int, Run], None],
    ) -> None:
        self._state = state
        self._tables = state.dependencies
        self._unpin = unpin
        self._let_go_on = let_go_on
        self._give_up = give_up
        self._send_to_tail = send_to_tail

    def claim(self, record: records.Awaited) -> None:
        inputs, self._tables.is_used = self._tables.inputs, True
        for id, found in record.inputs:
            if (known := inputs.get(id)) is not None:
                found = replace(known, dependants=known.dependants + found.dependants)
            elif isinstance(found.result, tuple):
                self._state.catalog.retain(found.result[0], 1)
            inputs.put(id, found)

    def unclaim(self, id: Place) -> None:
        tables = self._tables
        if (found := tables.inputs[id]).dependants > 1:
            tables.inputs.put(id, replace(found, dependants=found.dependants - 1))
            return
        tables.inputs.pop(id)
        tables.is_used = bool(tables.inputs or tables.dependants)
        if isinstance(found.result, tuple):
            self._unpin([found.result[0]])

    def link(self, queue: Backlog, run: Run, after: tuple[Place, ...]) -> Run:
        """For the message that is about to join the queue. Its inputs have been claimed."""
        tables, id, waiting = self._tables, (queue.row.id, queue.row.next_position), 0
        for input_id in after:
            if (found := tables.inputs[input_id]).state == "done":
                tables.needs.put(id + input_id, 0)
                self._keep_well(found, queue)
            else:
                self._wait(id, input_id, found)
                waiting += 1
        tables.dependants.put(id, Dependant(waiting, run.due_ms))
        return replace(run, due_ms=WAITING_MS) if waiting else run

    def on_ended(
        self, queue: Backlog, first: Place, count: int, state: str, results: tuple[Result, ...]
    ) -> None:
        for id, found in _among(self._tables.inputs, first, count):
            result = results[id[1] - first[1]] if results else b""
            if isinstance(result, tuple):
                self._state.catalog.retain(result[0], 1)
                if first_under(self._tables.failures_by_input, id):
                    self._note(Chore.MENDED, id)
            self._tables.inputs.put(
                id, replace(found, queue=queue.row.name, state=state, result=result)
            )
            self._note(Chore.ENDED, id)
        for id, _ in _among(self._tables.dependants, first, count):
            self._note(Chore.FINISHED, id)

    def on_moved(self, run: Run, first: Place, is_dead: bool) -> Run:
        """Returns the run as it is to join its new queue."""
        tables = self._tables
        for id, found in _among(tables.inputs, first, run.count):
            tables.inputs.put(id, replace(found, state="dead" if is_dead else "unfinished"))
            if is_dead:
                self._note(Chore.ENDED, id, self._state.root.index)
        if not is_dead and (dependant := tables.dependants.get(first)) and dependant.waiting:
            self._note(Chore.REVIVED, first)
            return replace(run, due_ms=WAITING_MS)
        return run

    def on_rehomed(self, id: Place) -> None:
        """A dependant is a run of its own, so the run's first id will do."""
        if self._tables.dependants.get(id) is not None:
            self._note(Chore.MOVED, id)

    def resolve(self, steps: int) -> None:
        chores = self._tables.chores
        # Every other step is for cleaning up, which must keep pace.
        while steps and (
            found := chores.ceiling((Chore.FINISHED,) if steps % 2 else ()) or chores.ceiling(())
        ):
            (chore, number, position, *start), died_at = found
            if chore == Chore.ENDED:
                has_more = self._tell_one((number, position), died_at)
            elif chore == Chore.REVIVED:
                has_more = self._wait_again((number, position))
            elif chore == Chore.FINISHED:
                has_more = self._let_go_of_one((number, position))
            else:
                self._share_one(chore, (number, position), start)
                has_more = False
            if not has_more:
                chores.pop(found[0])
            steps -= 1
        self._tables.has_chores = bool(chores)

    def _tell_one(self, input_id: Place, died_at: int) -> bool:
        tables = self._tables
        if (wait := first_under(tables.waits, input_id)) is None:
            return False
        found, id = tables.inputs[input_id], (wait[3], wait[4])
        # The input may have been redriven since, which saves only those that came after its death.
        state = "dead" if wait[2] <= died_at else found.state
        if state == "unfinished":
            return False
        tables.waits.pop(wait)
        tables.needs.put(id + input_id, 0)
        dependant = tables.dependants[id]
        if state == "done":
            dependant = replace(dependant, waiting=dependant.waiting - 1)
            tables.dependants.put(id, dependant)
            if dependant.waiting and isinstance(found.result, bytes):
                return True
        else:
            tables.failures.put(id + input_id, True)
            tables.failures_by_input.put(input_id + id, True)
        live = lookup.find(self._state, lookup.Lead(id))
        if isinstance(live, lookup.Live):
            queue, run = self._state.queues[live.queue], live.run
            self._keep_well(found, queue)
            if run.due_ms == WAITING_MS and state != "done":
                error = f"it waited for {message_id(*input_id)}, which {FAILURE_WORDS[state]}"
                self._give_up(queue, live.position, replace(run, error=error))
            elif run.due_ms == WAITING_MS and not dependant.waiting:
                self._let_go_on(queue, live.position, run, dependant.due_ms)
        return True

    def _wait_again(self, id: Place) -> bool:
        tables = self._tables
        failure = first_under(tables.failures, id)
        live = lookup.find(self._state, lookup.Lead(id))
        # Once it has died again, going on would never end.
        if failure is None or not isinstance(live, lookup.Live) or live.run.due_ms != WAITING_MS:
            return False
        tables.failures.pop(failure)
        input_id = failure[2], failure[3]
        tables.failures_by_input.pop(input_id + id)
        self._wait(id, input_id, tables.inputs[input_id])
        # Letters come back in the order that they died. Ahead of its input, a dependant could
        # block that for ever by its key or its slot in the window.
        other = lookup.find(self._state, lookup.Lead(input_id))
        if (
            type(other) is lookup.Live
            and other.queue == live.queue
            and other.position > live.position
        ):
            self._send_to_tail(self._state.queues[live.queue], live.position, live.run)
        return True

    def _share_one(self, chore: int, id: Place, start: list[int]) -> None:
        """For one pair of input and dependant. Leaves those that follow to a new chore."""
        tables, is_moved = self._tables, chore == Chore.MOVED
        row = (tables.needs if is_moved else tables.failures_by_input).ceiling((*id, *start))
        if row is None or row[0][:2] != id:
            return
        other = row[0][2], row[0][3]
        tables.chores.put((chore, *id, other[0], other[1] + 1), 0)
        dependant, input_id = (id, other) if is_moved else (other, id)
        if isinstance((found := tables.inputs[input_id]).result, tuple):
            live = lookup.find(self._state, lookup.Lead(dependant))
            if isinstance(live, lookup.Live):
                self._keep_well(found, self._state.queues[live.queue])

    def _let_go_of_one(self, id: Place) -> bool:
        tables = self._tables
        if (need := first_under(tables.needs, id)) is None:
            tables.dependants.pop(id)
            tables.is_used = bool(tables.inputs or tables.dependants)
            return False
        input_id = need[2], need[3]
        if since := tables.needs.pop(need):
            tables.waits.pop((*input_id, since, *id))
        elif tables.failures.get(need):
            tables.failures.pop(need)
            tables.failures_by_input.pop(input_id + id)
        self.unclaim(input_id)
        return True

    def _wait(self, id: Place, input_id: Place, found: Input) -> None:
        index = self._state.root.index
        self._tables.needs.put(id + input_id, index)
        self._tables.waits.put((*input_id, index, *id), True)
        if found.state != "unfinished":
            self._note(Chore.ENDED, input_id, index if found.state == "dead" else 0)

    def _note(self, chore: Chore, id: Place, died_at: int = 0) -> None:
        tables, key = self._tables, (int(chore), *id)
        tables.chores.put(key, died_at or tables.chores.get(key) or 0)
        tables.has_chores = True

    def _keep_well(self, found: Input, queue: Backlog) -> None:
        """A stored result keeps its copies though its own queue is deleted."""
        if isinstance(found.result, tuple):
            self._state.catalog.share_with(found.result[0], queue.row.id, queue.row.settings.copies)


def _among(table: PagedMap[Place, Any], first: Place, count: int) -> list[tuple[Place, Any]]:
    found, end = [], (first[0], first[1] + count)
    for item in table.items(first):
        if item[0] >= end:
            break
        found.append(item)
    return found
