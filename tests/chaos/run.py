"""One run: faults under load, then healing, a drain, and the check of the history."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from typing import Any

from blizzard import BlizzardError, Client, Unreachable
from blizzard.actors.master.sessions.presence import SILENCE_SECONDS_MAX
from blizzard.supervisor import MASTER, Supervisor
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import destination_of
from blizzard.wire.values import Verdict
from tests.chaos import jobs, regulation
from tests.chaos.faults import Crashed, Faults, Stuck
from tests.chaos.load import Load, tolerances
from tests.chaos.recorder import Recorder
from tests.harness.history.calls import PLAIN_SETTINGS, History, Outcome
from tests.harness.history.checker import Violation, check

MASTER_FLAGS = ("--dead-after", "1s")
_POLL_SECONDS = 0.05
_REST_SECONDS_MAX = 120


class Run:
    _SECONDS_BETWEEN_FAULTS_MAX = 2.0

    def __init__(
        self, directory: Path, seed: int, tolerate: int, report: Callable[[str], None]
    ) -> None:
        self._processes = Supervisor(directory, "tcp://127.0.0.1:0", MASTER_FLAGS)
        self._directory = directory
        self._key: Path | None = None
        self._seed = seed
        self._random = Random(seed)
        self._tolerate = tolerate
        self._report = report
        self.history = History()
        self.faults: Counter[str] = Counter()
        self.backups: Counter[str] = Counter()

    def go(self, seconds: float) -> list[Violation]:
        try:
            with closing(self._processes):
                self._processes.start_cluster(self._tolerate + 3)
                with Client(self._processes.address, key_file=self._key) as client:
                    for queue, tolerate in tolerances(self._tolerate).items():
                        client.create_queue(queue, tolerate=tolerate, **PLAIN_SETTINGS)
                    jobs.create_queue(client, self.history, self._tolerate)
                    regulation.begin(client, self.history, self._tolerate)
                    self._drain(client, self._disturb(seconds))
        except (Crashed, Stuck, BlizzardError) as error:
            # The checker needs drained queues; without them it would call everything lost.
            return [Violation(type(error).__name__, str(error))]
        self._report("checking the history")
        return check(self.history)

    def summary(self) -> str:
        writes, takes = self.history.writes, self.history.takes
        outcomes = Counter(write.outcome for write in writes)
        confirmed = sum(len(write.ids) for write in writes)
        made = [each for topic in self.history.topics.values() for each in topic.subscriptions]
        copies = sum(bool(receipt.via) for take in takes for receipt in take.receipts)
        options = [each for write in writes for each in write.options.values()]
        endings = {id: of.state for wait in self.history.waits for id, of in wait.heard.items()}
        states, schedule = Counter(endings.values()), self.history.schedule
        limited = sum(of.queue == regulation.LIMITED for take in takes for of in take.receipts)
        return (
            f"faults: {', '.join(f'{n} {kind}' for kind, n in sorted(self.faults.items()))}\n"
            f"writes: {', '.join(f'{outcomes[each]:,} {each.value}' for each in Outcome)}\n"
            f"messages: {confirmed:,} confirmed, "
            f"{sum(len(take.receipts) for take in takes):,} deliveries\n"
            f"topics: {len(self.history.topics)} made, {len(made)} subscriptions, "
            f"{sum(each.since is not None for each in made)} replays, {copies:,} deliveries\n"
            f"jobs: {sum(bool(of.key) for of in options):,} with keys, "
            f"{sum(bool(of.delay) for of in options):,} delayed, "
            f"{sum(bool(of.after) for of in options):,} dependants, "
            f"{len(self.history.waits):,} waits, {len(self.history.orders):,} redrives, "
            f"{states['done']:,} done, {states['dead']:,} dead\n"
            f"also: {limited:,} deliveries under limits, "
            f"{len(schedule.runs) if schedule else 0:,} scheduled runs, "
            f"{self.backups['whole']} whole backups, {self.backups['failed']} that failed cleanly"
        )

    def _disturb(self, seconds: float) -> list[str]:
        """Returns the nodes that are left, once the cluster is healed and at rest."""
        address = self._processes.address
        with (
            Client(address, timeout=0.5, key_file=self._key) as admin,
            closing(Load(address, self.history, self._seed, self._tolerate, self._key)) as load,
            ExitStack() as stack,
        ):
            faults = self._make_faults(admin)
            self.faults = faults.counts
            stack.callback(faults.close)
            load.start()
            load.start_backups(self._directory, self.backups)
            next_fault, end = time.monotonic() + 0.5, time.monotonic() + seconds
            while (now := time.monotonic()) < end and not load.is_idle():
                faults.end_outages(now)
                if now >= next_fault:
                    faults.strike()
                    next_fault = now + self._random.uniform(0, self._SECONDS_BETWEEN_FAULTS_MAX)
                time.sleep(_POLL_SECONDS)
            self._report("healing")
            load.stop()
            self._come_to_rest(admin, load, faults)
            return faults.nodes

    def _make_faults(self, admin: Client) -> Faults:
        return Faults(self._processes, admin, self._random, self._tolerate, self._report)

    def _come_to_rest(self, admin: Client, load: Load, faults: Faults) -> None:
        deadline = time.monotonic() + _REST_SECONDS_MAX
        status = None
        while time.monotonic() < deadline:
            faults.end_outages(math.inf)
            time.sleep(_POLL_SECONDS)
            idle = load.is_idle()
            try:
                status = admin.status()
            except Unreachable:
                continue
            if idle and self._is_at_rest(status, faults):
                return
        raise Stuck(f"not at rest {_REST_SECONDS_MAX} s after healing: {status}")

    def _drain(self, client: Client, nodes: list[str]) -> None:
        regulation.end(client, self.history)
        # In the calm, the checker takes every message that waits for no other to be ready.
        time.sleep(jobs.DELAY_SECONDS_MAX)
        # If the copies that status counted are real, these nodes can be spared.
        doomed = self._random.sample(nodes, self._tolerate)
        self._report(f"draining without {' '.join(doomed)}")
        self._replace_master(client)
        self._processes.kill(*doomed)
        self.history.calm_from = time.monotonic()
        recorder = Recorder(self._processes.address, self.history, "drain", 30, self._key)
        with closing(recorder):
            for queue in (*client.queues(), jobs.JOBS + DEAD_SUFFIX):
                # A dependant comes free a few turns after its input's ack.
                wait = jobs.DELAY_SECONDS_MAX if queue == jobs.JOBS else 0
                while held := recorder.take(queue, 1000, wait):
                    if not recorder.settle(held, Verdict.ACK):
                        raise Stuck("an ack failed in a healed cluster")
            queues = client.status()["queues"]
            counts = "ready", "leased", "delayed", "dead", "bytes"
            if any(queue[count] for queue in queues for count in counts):
                raise Stuck(f"the queues give nothing more but are not empty: {queues}")
            jobs.hear_every_ending(recorder, self.history)
        client.queue(jobs.JOBS).configure(history=0)
        self._end_topics(client)

    def _end_topics(self, client: Client) -> None:
        for name in client.topics():
            topic, life = client.topic(name), self.history.topics[destination_of(name)]
            missed = {each["queue"]: each["missed"] for each in topic.subscriptions()}
            for subscription in life.subscriptions:
                subscription.missed = missed.get(subscription.queue)
            topic.delete()
        # A client whose goodbye was lost keeps what it had half stored, until its session ends.
        deadline = time.monotonic() + SILENCE_SECONDS_MAX + _REST_SECONDS_MAX
        while any(of["bytes"] for of in client.status()["nodes"] if of["state"] == "up"):
            if time.monotonic() > deadline:
                raise Stuck(f"nodes keep data that no queue or topic needs: {client.status()}")
            time.sleep(_POLL_SECONDS)

    def _replace_master(self, client: Client) -> None:
        """Otherwise the bodies that it has at hand would stand in for the nodes' copies."""
        self._processes.kill(MASTER)
        self._processes.start(MASTER)
        client.status()

    def _is_at_rest(self, status: dict[str, Any], faults: Faults) -> bool:
        running = dict.fromkeys(map(faults.id_of, faults.nodes), "up")
        living = {node["id"]: node["state"] for node in status["nodes"] if node["state"] != "dead"}
        busy = any(queue["leased"] or queue["waiting_consumers"] for queue in status["queues"])
        return living == running and status["safe"] and not busy
