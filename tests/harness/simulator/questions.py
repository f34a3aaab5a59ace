"""A client's waits, reads, peeks and reports, each written into the history."""

from collections.abc import Callable
from typing import Any

from blizzard.actors.client.core import calls
from blizzard.wire import messages
from blizzard.wire.errors import BlizzardError, MessageNotFound
from blizzard.wire.ids import id_ranges, message_ids, parse_message_id
from blizzard.wire.values import Fate
from blizzard.wire.versions import BROWSING, RESULTS
from tests.harness.history.calls import Heard, History, Look, Receipt, Report, Wait
from tests.harness.simulator.client import Held, SimClient
from tests.harness.simulator.world import World


class Questions:
    def __init__(
        self,
        world: World,
        client: SimClient,
        history: History,
        on_error: Callable[[str, BlizzardError], None],
    ) -> None:
        self._world = world
        self._client = client
        self._history = history
        self._on_error = on_error

    def wait(self, ids: list[str], seconds: float) -> None:
        world, name, start = self._world, self._client.name, self._world.now

        def then(fates: list[Fate], error: BlizzardError | None) -> None:
            if error is not None:
                self._on_error("wait", error)
                return
            heard = {}
            for fate in fates:
                for index, id in enumerate(message_ids(*fate.first_id, fate.count)):
                    heard[id] = Heard(fate.state, fate.results[index] if fate.results else b"")
                world.counts[f"heard {fate.state}"] += fate.count
            world.counts["waits in vain"] += not heard
            self._history.waits.append(Wait(name, start, world.now, ids, seconds, heard))
            world.note(name, f"ENDS the wait at {start:.4f}: {heard}")

        world.note(name, f"WAITS {seconds} s for {ids}")
        self._client.call(_wait_for(ids, seconds), then)

    def wait_and_abandon(self, ids: list[str], after: float) -> None:
        call = _wait_for(ids, 2 * after)
        self._client.call(call, lambda _result, _error: None)
        self._world.after(after, self._client.process.post, calls.Abandoned(call))

    def read(self, id: str) -> None:
        self._look(id, "", lambda request: messages.Read(request, parse_message_id(id)))

    def peek(
        self, queue: str, count: int, after: str | None, then: Callable[[list[Receipt]], None]
    ) -> None:
        place = after and parse_message_id(after)
        self._look(after, queue, lambda request: messages.Peek(request, queue, count, place), then)

    def report(self, held: Held, then: Callable[[], None]) -> None:
        text = f"step {len(self._history.reports)}"
        record, place = Report(held.receipt, text, self._world.now), held.receipt.position
        self._history.reports.append(record)

        def on_answer(_answer: object, error: BlizzardError | None) -> None:
            if error is None:
                record.end = self._world.now
            else:
                self._on_error("report", error)
            then()

        call = calls.Ask(lambda id: messages.Report(id, held.lease, place, text), RESULTS)
        self._client.call(call, on_answer)

    def _look(
        self,
        id: str | None,
        queue: str,
        build: Callable[[int], messages.Request],
        then: Callable[[list[Receipt]], None] = lambda _shown: None,
    ) -> None:
        world, start, kind = self._world, self._world.now, "peek" if queue else "read"

        def on_answer(deliveries: Any, error: BlizzardError | None) -> None:
            if error is not None and (queue or not isinstance(error, MessageNotFound)):
                self._on_error(kind, error)
                return
            shown = [of.receipt for each in deliveries or () for of in self._client.unpack(each)]
            self._history.looks.append(look := Look(start, world.now, id, queue, shown))
            world.counts["later pages" if queue and id else f"{kind}s"] += bool(shown)
            world.note(self._client.name, f"ENDS {look}: {[each.id for each in shown]}")
            then(shown)

        world.note(self._client.name, f"{kind.upper()}S {queue} {id}")
        self._client.call(calls.Look(build, BROWSING), on_answer)


def _wait_for(ids: list[str], seconds: float) -> calls.Wait:
    return calls.Wait(id_ranges(map(parse_message_id, ids)), seconds, True)
