"""One run of a client's logic, and who takes its turns.

Whoever holds the wheel takes the turns, for every caller. A thread that waits for a call takes it
if it is free, which saves two wake-ups a round trip. An event loop takes it for a turn at a time.
The background thread takes it only for what nobody else attends to: pings, and calls left waiting.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from blizzard.actors.client.bridge.signals import held_signals
from blizzard.actors.client.bridge.waiting import block_until_done
from blizzard.actors.client.core.actor import ClientActor
from blizzard.actors.client.core.batching import acks_for
from blizzard.actors.client.core.calls import Acks, Call, Called, Insisted
from blizzard.actors.runtime.contract import Event
from blizzard.actors.runtime.net.network import Network
from blizzard.actors.runtime.runner import Runner
from blizzard.actors.runtime.security.keys import Key
from blizzard.wire.errors import OutcomeUnknown

STOP_CHECK_SECONDS = 0.1
# A caller that has just left is likely to be back within this time.
_LINGER_SECONDS = 0.01
_NAP_SECONDS = 0.25
_LOCK_SECONDS = 0.01
_ACKS_A_CALL_MAX = 1000
_NEVER = float("inf")


class Engine:
    def __init__(
        self,
        actor: ClientActor,
        key: Key | None,
        lock: threading.RLock,
        on_acks_ended: Callable[[Call], None],
    ) -> None:
        self.actor = actor
        self.network = Network()
        self.network.dial_with(key)
        self._runner = Runner(actor, self.network)
        self._on_acks_ended = on_acks_ended
        self._lock = lock
        """Its owner holds it to `submit`, `post` or `ack_later`, so that those keep their order."""
        self.unfinished: set[Call] = set()
        self.is_stopped = False
        self._acks: deque[tuple[int, int]] = deque()
        self._last_acks: Acks | None = None
        self._wheel = threading.Lock()
        self._driver = 0
        """The thread that holds the wheel."""
        self._blocked: set[int] = set()
        """Threads that wait for another to finish their calls."""
        self._attended_until = 0.0
        self._alarm = threading.Lock()
        self._alarm.acquire()
        self._wakes_at = _NEVER
        try:
            threading.Thread(None, self._run, "blizzard", daemon=True).start()
        except Exception:
            self.network.close()
            raise

    @property
    def tick_due(self) -> float:
        return self._runner.tick_due

    def submit(self, call: Call) -> None:
        """Nobody is woken: the caller must `wait`, `step` or `hurry`."""
        call.add_done_callback(self.unfinished.discard)
        try:
            self.unfinished.add(call)
            self.post(Called(call))
        except BaseException:
            # A signal's handler raised. A call that was not posted would stay for ever.
            self.unfinished.discard(call)
            raise

    def post(self, event: Event) -> None:
        if self._acks:
            self.flush_acks()
        self._runner.posted.append(event)

    def ack_later(self, lease: int, position: int) -> None:
        """It goes with the next call, or by itself in a moment."""
        self._acks.append((lease, position))
        if (count := len(self._acks)) >= _ACKS_A_CALL_MAX:
            self.flush_acks()
        elif count == 1:
            self.attend_soon()

    def flush_acks(self) -> Acks | None:
        """Returns the call with the latest acks."""
        with self._lock:
            if self._acks:
                call = Acks()
                call.add_done_callback(self._on_acks_ended)
                call.add_done_callback(self.unfinished.discard)
                events = Called(call), Insisted(call)
                acks, self._acks = self._acks, deque()
                try:
                    call.settlements = acks_for(acks)
                except BaseException:
                    # A signal's handler raised, and the acks must not go missing.
                    self._acks += acks
                    raise
                # Handlers run only at calls and loops, and so not between these.
                self._last_acks = call
                self.unfinished |= {call}
                self._runner.posted += events
            return self._last_acks

    def wait(self, call: Call, until: float, stop: Callable[[], bool] | None) -> None:
        """Until the call has ended, the time has come or `stop` is true."""
        me = threading.get_ident()
        # The garbage collector may run a program's clean-up in the middle of a turn.
        if me == self._driver:
            self.network.wake()
            raise OutcomeUnknown(
                "the call was made, but by a finaliser that interrupted the client's own work, "
                "and so cannot wait for the answer"
            )
        while not (call.done() or (stop is not None and stop()) or time.monotonic() >= until):
            if not self._drive(me, call, until, stop):
                self._block(me, call, until, stop)

    def step(self, attended_for: float) -> bool:
        """One turn, for an event loop that will be back. Returns whether more is waiting."""
        must_release = held_signals.hold(self.network.wake)
        has_more = False
        try:
            if self._wheel.acquire(False):
                self._driver = threading.get_ident()
                try:
                    has_more = self._turn(0)
                finally:
                    self._let_go(
                        min(self.tick_due, time.monotonic() + attended_for) + _LINGER_SECONDS
                    )
            else:
                self._attended_until = time.monotonic() + attended_for
                if self._runner.posted:
                    self.network.wake()
        finally:
            if must_release:
                held_signals.release()
        return has_more

    def attend_soon(self) -> None:
        """Have what was posted taken up, by the next caller or else by the background thread."""
        if self._wheel.locked():
            self.network.wake()
        self._wake_by(max(self._attended_until, time.monotonic()))

    def hurry(self) -> None:
        """The same, but without waiting for a caller."""
        self._attended_until = 0.0
        self.attend_soon()

    def stop(self) -> None:
        self.is_stopped = True
        self.hurry()

    def _drive(self, me: int, call: Call, until: float, stop: Callable[[], bool] | None) -> bool:
        """Take turns until there is a reason to look up. Returns False if the wheel is taken."""
        if self._wheel.locked() or self.is_stopped:
            return False
        must_release = held_signals.hold(self.network.wake)
        try:
            if not self._wheel.acquire(False):
                return False
            self._driver = me
            try:
                has_more = self._turn(None)
                while not (
                    call.done() or self.is_stopped or (must_release and held_signals.pending)
                ):
                    now = time.monotonic()
                    if now >= until or (stop is not None and stop()):
                        break
                    due = min(
                        until,
                        self._runner.tick_due,
                        _NEVER if stop is None else now + STOP_CHECK_SECONDS,
                    )
                    has_more = self._turn(0 if has_more else due - now)
            finally:
                self._let_go(time.monotonic() + _LINGER_SECONDS)
        finally:
            if must_release:
                held_signals.release()
        return True

    def _block(self, me: int, call: Call, until: float, stop: Callable[[], bool] | None) -> None:
        self._blocked.add(me)
        try:
            if self._wheel.locked():
                self.network.wake()
            elif not self.is_stopped:
                return
            block_until_done(call, until, stop, STOP_CHECK_SECONDS)
        finally:
            self._blocked.discard(me)

    def _let_go(self, attended_until: float) -> None:
        self._driver = 0
        self._attended_until = attended_until
        self._wheel.release()
        # Only now, so that whoever found the wheel taken has been counted.
        if self._blocked:
            self.hurry()
        elif self._has_work():
            self._wake_by(attended_until)
        else:
            self._wake_by(max(attended_until, self._runner.tick_due))

    def _has_work(self) -> bool:
        return bool(self.unfinished or self._runner.posted or self._acks) or self.actor.awaits_input

    def _turn(self, timeout: float | None) -> bool:
        """Wait for input unless `timeout` is None, and handle it. Returns whether there is more."""
        if self.is_stopped:
            return False
        try:
            if timeout is not None:
                self.network.wait(timeout)
            has_acks_left = bool(self._acks) and not self._try_flushing_acks()
            return self._runner.turn() or has_acks_left
        except BaseException as cause:
            self._give_up(cause)
            if not isinstance(cause, Exception):
                raise
            return False

    def _try_flushing_acks(self) -> bool:
        """A signal's handler may have interrupted the lock's holder, and wait for this turn."""
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            return False
        try:
            self.flush_acks()
        finally:
            self._lock.release()
        return True

    def _give_up(self, cause: BaseException) -> None:
        """Nobody may be left waiting for ever. The next call starts a new engine."""
        with self._lock:
            self.stop()
            for call in list(self.unfinished):
                if not call.done():
                    error = OutcomeUnknown(f"the client's own logic failed: {cause!r}")
                    error.__cause__ = cause
                    call.finish(None, error)

    def _wake_by(self, moment: float) -> None:
        if self._wakes_at > moment and self._alarm.locked():
            # Another thread may have just done the same.
            with suppress(RuntimeError):
                self._alarm.release()

    def _run(self) -> None:
        while not self.is_stopped:
            # While this is `_NEVER`, whoever needs the thread rings, and it looks again.
            self._wakes_at = _NEVER
            if time.monotonic() >= self._attended_until and self._wheel.acquire(False):
                self._drive_unattended()
            now = time.monotonic()
            if self._wheel.locked():
                due = now + _NAP_SECONDS
            else:
                due = max(self._attended_until, now if self._has_work() else self.tick_due)
            self._wakes_at = due
            self._alarm.acquire(timeout=max(0.0, due - now))
        with self._wheel:
            self.network.close()

    def _drive_unattended(self) -> None:
        self._driver = threading.get_ident()
        try:
            has_more = self._turn(0)
            while (has_more or self._has_work()) and not self.is_stopped:
                now = time.monotonic()
                if now < self._attended_until and not self._blocked:
                    break
                has_more = self._turn(0 if has_more else self.tick_due - now)
        finally:
            self._driver = 0
            self._wheel.release()
