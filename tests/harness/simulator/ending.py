"""The end of a run: a healed cluster must come to rest, and then give up all that it holds."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

from blizzard.actors.client.core.calls import Ask
from blizzard.actors.master.reports.tracking import Tracking
from blizzard.actors.master.sessions import presence
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.contract import Finished, Offload, Outbox
from blizzard.wire.commands import Cancel, Configure
from blizzard.wire.errors import BlizzardError
from blizzard.wire.ids import parse_message_id
from blizzard.wire.messages import Answer, GetStats, GetStatus, Request, Track
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import Verdict
from blizzard.wire.versions import RESULTS
from tests.harness.history.calls import Sighting
from tests.harness.simulator.administrator import Administrator
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.churn import Churn
from tests.harness.simulator.client import Held, SimClient
from tests.harness.simulator.cluster import Cluster
from tests.harness.simulator.dependants import knots, waiting
from tests.harness.simulator.inspection import flaws, leftovers
from tests.harness.simulator.regulator import Regulator
from tests.harness.simulator.subscriber import Subscriber
from tests.harness.simulator.watcher import Watcher
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload

_REST_SECONDS_MAX = 30.0
_POLL_SECONDS = 0.5
_QUICK_POLL_SECONDS = 0.02
_SESSION_SECONDS = 1.5
# An expired message blocks its key and its window slot until the master's next tick.
_EXPIRY_SECONDS = 0.2


class Stuck(Breach):
    """A healed cluster made no progress."""

    def __init__(self, text: str) -> None:
        super().__init__("stuck", text)


class Ending:
    def __init__(
        self,
        workload: Workload,
        churn: Churn,
        administrator: Administrator | None,
        regulator: Regulator | None,
        subscriber: Subscriber | None,
    ) -> None:
        self._subscriber = subscriber
        self._administrator = administrator
        self._regulator = regulator
        self._actors = [workload, churn, *filter(None, [administrator, regulator, subscriber])]
        self._workload = workload
        self._cluster = workload.cluster
        self._world = workload.cluster.world
        self._client = SimClient(self._cluster, workload.history, "drain", PATIENT_SECONDS)

    def come_to_rest(self) -> None:
        """Clients that live stay connected, so a lease that one of them leaked never ends."""
        world, workload = self._world, self._workload
        workload.stop()
        deadline = world.now + _REST_SECONDS_MAX
        self._await_calls()
        # A straggler could otherwise still win a lease for a client that is gone.
        world.run_until(self._cluster.network.is_clear_of_stragglers, _REST_SECONDS_MAX)
        if self._administrator is not None:
            self._administrator.lift_limits()
            self._await_calls()
        while not _is_at_rest(status := self._status(), self._cluster):
            if world.now > deadline:
                raise Stuck(f"the cluster does not come to rest: {status}")
            world.run_for(_POLL_SECONDS)
        if self._regulator is not None:
            self._regulator.end_schedule()
            self._await_calls()
        workload.history.calm_from = min(workload.history.calm_from, world.now)

    def converge(self) -> None:
        """Repair must end, with every batch where the master says and nothing else on any node."""
        wait_out(self._cluster, flaws)

    def drain(self) -> None:
        """Each queue is drained with as many nodes down as it tolerates."""
        world, cluster = self._world, self._cluster
        tolerances = sorted((each["tolerate"], each["name"]) for each in self._status()["queues"])
        if cluster.plan.has_results and self._client.supports(RESULTS):
            # Small ones, since too few nodes may be up to store any.
            self._client.draw_result = partial(
                next, (b"<result %d>" % n for n in itertools.count())
            )
        if world.chance(0.5):
            for machine in cluster.machines:
                machine.cut_power()
            cluster.start()
        doomed = world.random.sample(cluster.nodes, len(cluster.nodes) * world.chance(0.5))
        for tolerate, queue in tolerances:
            for node in doomed[:tolerate]:
                node.kill()
            while held := self._take(queue):
                self._ack(held)
        status = self._status()
        cluster.start()
        if cluster.plan.has_results:
            status = self._drain_dependants(status)
        if _unfinished(status):
            raise Stuck(f"the queues give nothing more but are not empty: {status}")

    def empty(self) -> None:
        """With no topic and no history of results, nothing may take up space."""
        if self._subscriber is not None:
            self._subscriber.end_topics()
            self._await_calls()
        if self._cluster.plan.has_results:
            for queue in self._ask(GetStatus)["queues"]:
                self._client.order("configure", Configure(queue["name"], {"history": 0}))
            self._wait()
        wait_out(self._cluster, leftovers)

    def track_everything(self) -> None:
        """Asked of the master directly: a call for each message would double a run's cost."""
        journal, now = self._cluster.master.actor.journal, self._world.now
        for id in self._every_id():
            seen = Sighting(id, now, now, _state_of(journal, id), is_last=True)
            self._workload.history.sightings.append(seen)

    def hear_everything(self, watcher: Watcher) -> None:
        """Every wait must have ended, and every result must still be there."""
        waits, ids = self._workload.history.waits, self._every_id()
        earlier = len(waits)
        watcher.hear_of(ids)
        if not self._world.run_until(watcher.is_idle, _REST_SECONDS_MAX):
            raise Stuck("a wait has not ended, though every message has")
        for wait in waits[earlier:]:
            if wait.ids is ids and (missing := [id for id in ids if id not in wait.heard]):
                raise Stuck(f"the queues are empty, but {wait} did not hear of {missing}")

    def _drain_dependants(self, status: dict[str, Any]) -> dict[str, Any]:
        """They come free, or die, as other queues are drained. Returns the status after that."""
        world = self._world
        deadline = world.now + _REST_SECONDS_MAX
        while (names := _unfinished(status)) and world.now < deadline:
            has_taken = False
            for queue in names:
                while held := self._take(queue):
                    self._ack(held)
                    has_taken = True
            if not has_taken:
                world.run_for(_POLL_SECONDS)
            before, status = status, self._status()
            if not has_taken and _unfinished(before) == _unfinished(status):
                self._cut_a_knot()
        return status

    def _cut_a_knot(self) -> None:
        """As an operator would, when a moved message lies behind one that waits for it."""
        if id := next(knots(self._cluster.master.actor.state), None):
            self._world.counts["dependants cancelled to free their inputs"] += 1
            self._client.order("cancel", Cancel(id))
            self._wait()

    def _every_id(self) -> list[str]:
        history = self._workload.history
        ids = [
            id
            for write in history.writes
            for sent, id in zip(write.messages, write.ids, strict=False)
            if sent.queue not in history.topics
        ]
        ids += [receipt.id for take in history.takes for receipt in take.receipts]
        return list(dict.fromkeys(ids))

    def _await_calls(self) -> None:
        deadline = self._world.now + _REST_SECONDS_MAX
        while not all(each.is_idle() for each in self._actors):
            if self._world.now > deadline:
                raise Stuck(f"calls are unfinished {_REST_SECONDS_MAX} s after healing")
            self._world.run_for(_QUICK_POLL_SECONDS)

    def _take(self, queue: str) -> list[Held]:
        held: list[Held] = []
        count = self._world.random.choice([7, 40, 200])
        wait = _EXPIRY_SECONDS if self._cluster.plan.rich_settings else 0
        self._client.take(lambda taken, _error: held.extend(taken), (queue,), count, wait)
        self._wait()
        return held

    def _ack(self, held: list[Held]) -> None:
        def then(_write: object, error: BlizzardError | None) -> None:
            if error is not None:
                raise Stuck(f"an ack failed in a healed cluster: {error!r}")

        self._client.write(then, settled=[(each, Verdict.ACK) for each in held])
        self._wait()

    def _status(self) -> dict[str, Any]:
        """With the dead queues and the moves, if the run can have used them."""
        status = self._ask(GetStatus)
        for queue in list(status["queues"]):
            if queue["name"] in self._workload.history.settings:
                status["queues"].append(self._stats(queue["name"] + DEAD_SUFFIX))
            if self._cluster.plan.chores:
                queue.update(self._stats(queue["name"]))
        return status

    def _stats(self, queue: str) -> dict[str, Any]:
        return self._ask(partial(GetStats, queue=queue, in_full=True))

    def _ask(self, build: Callable[[int], Request]) -> dict[str, Any]:
        answer: dict[str, Any] = {}
        self._client.call(Ask(build), lambda result, _error: answer.update(result or {}))
        self._wait()
        return answer

    def _wait(self) -> None:
        if not self._world.run_until(lambda: not self._client.unfinished, _REST_SECONDS_MAX):
            raise Stuck(f"a call took over {_REST_SECONDS_MAX} s in a healed cluster")


def wait_out(cluster: Cluster, find: Callable[[Cluster], Iterator[str]]) -> None:
    """Run until `find` finds nothing."""
    deadline = cluster.world.now + _REST_SECONDS_MAX
    # A dead client's session holds its batch ids, and so keeps what it left half stored.
    with patch.object(presence, "SILENCE_SECONDS_MAX", _SESSION_SECONDS):
        while problem := next(find(cluster), None):
            if cluster.world.now > deadline:
                raise Stuck(f"the cluster does not converge: {problem}")
            cluster.world.run_for(_POLL_SECONDS)


def _unfinished(status: dict[str, Any]) -> dict[str, list[int]]:
    counts = ("ready", "leased", "delayed", "dead", "bytes")
    queues = {queue["name"]: [queue[count] for count in counts] for queue in status["queues"]}
    return {name: numbers for name, numbers in queues.items() if any(numbers)}


def _is_at_rest(status: dict[str, Any], cluster: Cluster) -> bool:
    busy = any(queue["leased"] or queue["waiting_consumers"] for queue in status["queues"])
    state = cluster.master.deciding_state if cluster.master.process else None
    dependants = 0 if state is None else len(waiting(state))
    busy |= sum(queue["delayed"] for queue in status["queues"]) != dependants
    living = {node["id"]: node["state"] for node in status["nodes"] if node["state"] != "dead"}
    moves = (move for queue in status["queues"] for move in queue.get("moves", ()))
    busy |= any(move["state"] == "running" for move in moves)
    return not busy and living == {node.id: "up" for node in cluster.nodes}


def _state_of(journal: Journal, id: str) -> str | None:
    outbox = Outbox()
    tracking = Tracking(journal, outbox)
    tracking.on_track(b"", None, Track(0, parse_message_id(id)))
    while isinstance(effect := outbox.take()[0], Offload):
        tracking.on_finished(Finished(effect.name, result=effect.work()))
    return effect.message.value["state"] if isinstance(effect.message, Answer) else None
