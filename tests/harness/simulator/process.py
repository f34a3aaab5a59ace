"""One run of an actor, from start to death: the simulator's counterpart of the shell."""

from collections.abc import Callable

from blizzard.actors.runtime.contract import (
    Actor,
    Effect,
    Event,
    Finished,
    Hangup,
    Notify,
    Offload,
    Publish,
    Received,
    Send,
    Stop,
    Subscribe,
    Tick,
    Undeliverable,
)
from blizzard.actors.runtime.turn import run_turn
from blizzard.wire.errors import CannotStart
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.disk import Crash
from tests.harness.simulator.network import Network, Port
from tests.harness.simulator.work import WorkMeter
from tests.harness.simulator.world import World

_NEVER = float("inf")
_TURN_SECONDS_MAX = 0.004

End = Crash | OSError | CannotStart | None


class Process:
    """`on_end` must `kill` the process. It gets the reason, or None if the actor chose to stop."""

    actor: Actor

    def __init__(
        self, world: World, network: Network, name: str, on_end: Callable[[End], None]
    ) -> None:
        self._world = world
        self._network = network
        self._on_end = on_end
        self.name = name
        self.port = Port(name, self.post)
        self.after_turn: Callable[[list[Event]], None] | None = None
        self.meter: WorkMeter | None = None
        self.alive = True
        self.paused_until = 0.0
        self._stopping = False
        # No two runs share a monotonic clock, so a reading that is saved or sent means nothing.
        self._clock_offset = world.random.uniform(0, 100_000)
        self._inbox: list[Event] = []
        self.wall: Callable[[], float] = lambda: world.now
        self._last_tick = float("-inf")
        self._timer_due = _NEVER
        self._interval = 0.0
        """The actor's `tick_interval`, which only a turn changes."""
        self._busy_turns = 0

    @property
    def now(self) -> float:
        return self._world.now + self._clock_offset

    def start(self, build: Callable[[], Actor]) -> None:
        try:
            self.actor = build()
        except (Crash, OSError, CannotStart) as error:
            self._world.counts["crashes in recovery"] += 1
            self._on_end(error)
        else:
            self._world.after(0, self._turn)

    def kill(self) -> None:
        self.alive = False
        self._network.close(self.port)

    def pause(self, seconds: float) -> None:
        """As under SIGSTOP: its connections stay open, and its input piles up."""
        self._world.note(self.name, f"PAUSES for {seconds:.3f} s")
        self.paused_until = max(self.paused_until, self._world.now + seconds)
        self._world.after(seconds + 1e-6, self._turn)

    def slow_down(self, stopped: float, seconds: float) -> None:
        """For that many seconds, it runs for only 5 ms between pauses."""
        if self.alive and seconds > 0:
            self.pause(stopped)
            self._world.after(stopped + 0.005, self.slow_down, stopped, seconds - stopped - 0.005)

    def post(self, event: Event) -> None:
        if not self._inbox:
            # Whatever else arrives meanwhile shares the turn, as it would behind a real sync.
            self._world.after(self._world.random.random() * _TURN_SECONDS_MAX, self._turn)
        self._inbox.append(event)

    def _turn(self) -> None:
        world = self._world
        now = world.now
        if not self.alive or now < self.paused_until:
            return
        actor = self.actor
        events, self._inbox = self._inbox, []
        if now >= self._last_tick + self._interval:
            self._last_tick = now
            events.append(Tick(self.wall()))
        if world.tracer is not None:
            self._trace(events)
        try:
            if events:
                if self.meter is None:
                    run_turn(actor, events, now + self._clock_offset, self._perform)
                else:
                    with self.meter.turn(events):
                        run_turn(actor, events, now + self._clock_offset, self._perform)
                if self.after_turn is not None:
                    self.after_turn(events)
        except (Crash, OSError, CannotStart) as error:
            world.counts["crashes in a turn"] += 1
            self._on_end(error)
            return
        if self._stopping:
            self._on_end(None)
            return
        self._interval = interval = actor.tick_interval()
        self._busy_turns = 0 if interval else self._busy_turns + 1
        if self._busy_turns > world.busy_turns_max:
            raise Breach("spinning", f"{self.name} took {self._busy_turns} turns with no rest")
        due = self._last_tick + interval
        if due < self._timer_due:
            self._timer_due = due
            # Timers are late, never early, whatever the rounding.
            world.after((due - now if due > now else 0) + 1e-6, self._on_timer, due)

    def _on_timer(self, due: float) -> None:
        if due == self._timer_due:
            self._timer_due = _NEVER
            if not self._inbox:
                self._turn()

    def _perform(self, effect: Effect) -> None:
        if type(effect) is Send:
            self._network.send(self.port, effect)
            return
        match effect:
            case Notify():
                effect.callback()
            case Publish():
                self._network.publish(self.port, effect)
            case Subscribe():
                self._network.subscribe(self.port, effect.address, effect.topic)
            case Hangup():
                self._network.hang_up(self.port, effect.address)
            case Offload():
                self._offload(effect)
            case Stop():
                self._stopping = True

    def _offload(self, effect: Offload) -> None:
        self._world.after(self._world.spread(0.001, 0.5), self._run_offloaded, effect)

    def _run_offloaded(self, effect: Offload) -> None:
        if not self.alive:
            return
        try:
            result = effect.work()
        except Crash as crash:
            self._on_end(crash)
        except OSError as error:
            self.post(Finished(effect.name, error))
        else:
            self._world.counts[f"{effect.name}s"] += 1
            finished = Finished(effect.name, result=result)
            self._world.after(self._world.spread(0.0001, 0.05), self.post, finished)

    def _trace(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case Received(peer, message, payload):
                    sender = peer if isinstance(peer, str) else peer.decode()
                    attached = f" + {len(payload)} bytes" if payload else ""
                    self._world.note(self.name, f"<- {sender} {message}{attached}")
                case Undeliverable() | Finished():
                    self._world.note(self.name, str(event))
