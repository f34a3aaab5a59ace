"""The real master on a simulated disk, spoken to directly, with a clock that moves when told."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import count
from random import Random
from typing import Any
from unittest import mock

from blizzard.actors.master.actor import Master
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime import contract
from blizzard.actors.runtime.storage.directory import open_identity
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.actors.runtime.turn import run_turn
from blizzard.wire import messages
from blizzard.wire.batch import Batch, decode_batch
from blizzard.wire.errors import error_from_code
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.values import Entry, Outcome, Traits
from blizzard.wire.versions import VERSION
from tests.harness.simulator.disk import SimDisk, SimStore
from tests.harness.simulator.work import WorkMeter

STEP_SECONDS = 0.5
_NODES = ("one", "two")
_WALL = 1_700_000_000.0
_TUNING = Tuning(segment_bytes=4096, page_rows=3, checkpoint_changes=25)


class Driver:
    """Nodes only send heartbeats and say yes. A client names its batches, and stores no body."""

    def __init__(self, random: Random, version: int = VERSION, tuning: Tuning = _TUNING) -> None:
        self.version, self._tuning = version, tuning
        self.meter: WorkMeter | None = None
        self._random = random
        self._disk = SimDisk()
        self._store = SimStore(self._disk)
        self._requests = count(1)
        self._sequences: dict[int, int] = {}
        self._taken: dict[int, int] = {}
        self.replies: dict[int, messages.Reply] = {}
        self.gathered: dict[int, Batch] = {}
        self._peers: dict[int, bytes] = {}
        self.now = 0.0
        self.wall_skew = 0.0
        self.turns = 0
        self.nodes: tuple[str, ...] = _NODES
        """Those that send heartbeats."""
        self.restart()

    @property
    def wall(self) -> float:
        return _WALL + self.now + self.wall_skew

    def restart(self) -> None:
        self._disk.cut_power(self._random, self._random.random())
        identity = open_identity(self._disk, "master", "master", self._random)
        volume = Volume("master", identity, self._disk, self._store, self._tuning)
        journal = Journal(volume, self.wall, self.now)
        # Queues are numbered from 1, so that tests can spell out ids.
        with mock.patch("blizzard.actors.master.state.journal.draw_skip", lambda _: 0):
            self.master = Master(volume, journal, self.now, "tcp://master:1", 5.0, self._random)
        self._keep_alive()

    def step(self) -> None:
        self.now += STEP_SECONDS
        self._keep_alive()

    def run_until(self, condition: Callable[[], object], within: float = 60.0) -> None:
        """With as many ticks as the master asks for, unlike `step`."""
        deadline = self.now + within
        while not condition():
            assert self.now < deadline, f"not so after {within} s"
            self.now += self.master.tick_interval()
            self._keep_alive()

    def archived_keys(self) -> list[str]:
        return self._store.archived_keys()

    def open(self) -> int:
        peer = self._random.randbytes(4)
        session = self._exchange(peer, messages.Hello(next(self._requests), "worker")).session
        self._peers[session], self._sequences[session], self._taken[session] = peer, 0, 0
        return int(session)

    def kill(self, session: int) -> None:
        del self._peers[session]

    def close(self, session: int) -> None:
        self.ask(session, messages.Ping, session, 0, (), True)
        self.kill(session)

    def ask(self, session: int, kind: type[messages.Request], *fields: Any) -> Any:
        return self._exchange(self._peers[session], kind(next(self._requests), *fields))

    def commit(self, session: int, **parts: Any) -> Outcome:
        sequence = self._sequences[session] = self._sequences[session] + 1
        commit = messages.Commit(next(self._requests), session, sequence, sequence, **parts)
        outcome: Outcome = self._exchange(self._peers[session], commit).outcome
        if outcome.error:
            raise error_from_code(outcome.error, outcome.text)
        return outcome

    def entry(self, session: int, queue: str, traits: tuple[Traits, ...]) -> Entry:
        batch = self.ask(session, messages.Reserve, session, queue, 1, 0).first
        total = sum(each.count for each in traits)
        return Entry(queue, batch, total, 20 * total, _NODES, 10 * total, traits)

    def lease(
        self, session: int, queue: str, count: int, term: float, *options: Any
    ) -> messages.Granted:
        fields = session, 0, self._taken[session], (queue,), count, 0.0, term, *options
        granted: messages.Granted = self.ask(session, messages.Lease, *fields)
        self._taken[session] = granted.lease or self._taken[session]
        return granted

    def park(self, session: int, slot: int, queue: str, wait: float) -> int:
        """Returns the request, under which its answer comes to be in `replies`."""
        lease = messages.Lease(next(self._requests), session, slot, 0, (queue,), 1, wait)
        self._turns([contract.Received(self._peers[session], lease)])
        return lease.request

    def send(self, session: int, kind: type[messages.Request], *fields: Any) -> int:
        """Like `park`, for any request."""
        request = kind(next(self._requests), *fields)
        self._turns([contract.Received(self._peers[session], request)])
        return request.request

    def _exchange(self, peer: bytes, request: messages.Request) -> Any:
        self._turns([contract.Received(peer, decode_message(encode_message(request)))])
        reply = self.replies.pop(request.request)
        if isinstance(reply, messages.Refused):
            raise error_from_code(reply.error, reply.text)
        return reply

    def _keep_alive(self) -> None:
        events: list[contract.Event] = []
        for port, node in enumerate(self.nodes, start=1):
            contact = messages.Contact(f"tcp://node:{port}", f"tcp://publisher:{port}")
            beat = messages.Heartbeat(node, 1, "", None, contact, "", 0, 2**40, 0, self.version)
            events.append(contract.Received(node.encode(), beat))
        for session, peer in self._peers.items():
            events.append(contract.Received(peer, messages.Ping(0, session, 0, ())))
        self._turns([*events, contract.Tick(self.wall)])

    def _turns(self, events: list[contract.Event]) -> None:
        """Until the master has nothing more that it wants to do at once."""
        while events:
            effects: list[contract.Effect] = []
            self.turns += 1
            with nullcontext() if self.meter is None else self.meter.turn(events):
                run_turn(self.master, events, self.now, effects.append)
            events = [event for effect in effects if (event := self._perform(effect))]
            if self.master.tick_interval() == 0:
                events.append(contract.Tick(self.wall))

    def _perform(self, effect: contract.Effect) -> contract.Event | None:
        if isinstance(effect, contract.Offload):
            return contract.Finished(effect.name, result=effect.work())
        assert isinstance(effect, contract.Send)
        message = decode_message(encode_message(effect.message))
        if isinstance(message, messages.Probe) and effect.peer not in self._peers.values():
            return contract.Undeliverable(effect.peer, message)
        if isinstance(message, messages.Keep) and message.node in self.nodes:
            self.gathered |= {id: decode_batch(id, block) for id, block in message.batches}
            kept = messages.Kept(message.node, tuple(id for id, _ in message.batches))
            return contract.Received(effect.peer, kept)
        if isinstance(message, messages.Reply):
            self.replies[message.request] = message
        return None
