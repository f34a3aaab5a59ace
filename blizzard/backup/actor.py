"""The logic of `blizzard backup`: gets a cut, keeps its hold alive, and begins again if it is lost.

Like a client's, it has no clock or socket, so the simulator runs it too.
"""

from random import Random

from blizzard.actors.client.core.requests import Requests
from blizzard.actors.runtime.contract import (
    Drained,
    Effect,
    Event,
    Outbox,
    Received,
    Rejected,
    Tick,
)
from blizzard.actors.runtime.storage.disk import Disk
from blizzard.backup.attempt import Attempt, Question
from blizzard.backup.files import Manifest
from blizzard.backup.pace import Pace
from blizzard.wire import messages
from blizzard.wire.errors import BlizzardError, NotAllowed, NotDone, error_from_code
from blizzard.wire.limits import BACKUP_SILENCE_SECONDS_MAX
from blizzard.wire.versions import BACKUPS

ATTEMPTS_MAX = 3
_HOLD_SECONDS = 0.25
_TICK_SECONDS = 0.05
_GOODBYE_SECONDS = 1.0


class BackupActor:
    """Once it `is_over`, it has a `manifest` or an `error`."""

    def __init__(
        self, masters: list[str], disk: Disk, pace: Pace, timeout: float, random: Random
    ) -> None:
        self._outbox = Outbox()
        self._requests = Requests(masters, "backup", self._outbox)
        self._disk = disk
        self._pace = pace
        self._timeout = timeout
        self._random = random
        self._knows_version = False
        self._question = self._hold = 0
        self._next_hold = self._last_tick = self._next_step = float("-inf")
        self._heard: float | None = None
        self._goodbye_until: float | None = None
        self.attempt: Attempt | None = None
        self.attempts = 0
        self.manifest: Manifest | None = None
        self.error: BaseException | None = None
        self.is_over = False

    def handle(self, event: Event, now: float) -> list[Effect]:
        try:
            if type(event) is Received:
                self._on_message(event, now)
            elif type(event) is Drained and self._goodbye_until is None:
                self._advance(now)
            elif type(event) is Tick:
                self._on_tick(now)
            elif type(event) is Rejected:
                self._on_refused(event.address, event.reason, now)
        except (BlizzardError, OSError) as error:
            self.give_up(error, now)
        return self._outbox.take()

    def sync(self) -> None:
        """No answer waits for what a backup writes."""

    def tick_interval(self) -> float:
        return min(_TICK_SECONDS, self._next_step - self._last_tick)

    def give_up(self, error: BaseException, now: float) -> None:
        if self._goodbye_until is None:
            self.error = error
            self._say_goodbye(now)

    def _on_message(self, event: Received, now: float) -> None:
        address = str(event.peer)
        is_copying = self.attempt is not None and self._goodbye_until is None
        match message := event.message:
            case messages.Reply():
                self._heard = now
                self._requests.on_reply(message, now)
            case messages.LeaderAt():
                self._requests.on_leader_at(event.peer, message, now)
            case messages.Denied():
                self._on_refused(address, message.text, now)
            case messages.Fetched() if self.attempt and is_copying:
                self.attempt.downloads.on_fetched(address, message.batch, event.payload, now)
            case messages.FetchedMany() if self.attempt and is_copying:
                for batch, block in message.batches:
                    self.attempt.downloads.on_fetched(address, batch, block, now)

    def _on_refused(self, address: str, reason: str, now: float) -> None:
        if not self._requests.is_master(address):
            if self.attempt is not None:
                self.attempt.downloads.on_refused(address, reason, now)
        # A standby may merely have an old list of keys.
        elif self._requests.depends_on(address, now):
            raise NotAllowed(reason)

    def _on_tick(self, now: float) -> None:
        if self._heard is None or now - self._last_tick > self._timeout / 2:
            # This process was paused, so the master may not have been the silent one.
            self._heard = now
            self._requests.excuse_silence(now)
        self._last_tick, self._next_step = now, float("inf")
        self._requests.on_tick(now)
        if self._goodbye_until is not None:
            self.is_over |= now >= self._goodbye_until
        elif now - self._heard > self._timeout:
            raise self._requests.unreachable(self._timeout)
        elif self.attempt is not None:
            self.attempt.downloads.on_tick(now)
            if now >= self._next_hold and not self._hold:
                self._next_hold, id = now + _HOLD_SECONDS, self.attempt.id
                self._hold = self._ask(lambda request: messages.HoldBackup(request, id), now)

    def _advance(self, now: float) -> None:
        if (attempt := self.attempt) is None:
            if not self._question and self._has_version(now):
                token = self._random.getrandbits(62)
                self._question = self._ask(lambda id: messages.BeginBackup(id, token), now)
            return
        if not self._question and (question := attempt.next_question(now)):
            self._question = self._ask(question, now)
        attempt.downloads.fetch_more(now)
        if wait := self._pace.wait(now):
            self._next_step = now + wait
        if attempt.is_done:
            self.manifest = attempt.finish()
            self._say_goodbye(now)

    def _has_version(self, now: float) -> bool:
        """An older master would drop the requests unanswered, and only a session tells its age."""
        requests = self._requests
        if not self._knows_version and requests.has_session(now):
            requests.send(messages.Ping(requests.new_id(), requests.session, 0, (), True), now)
            if not requests.supports(BACKUPS):
                raise BACKUPS.unavailable()
            self._knows_version = True
        return self._knows_version

    def _ask(self, question: Question, now: float) -> int:
        return self._requests.ask(lambda id, _: question(id), self._on_answer, now)

    def _on_answer(self, reply: messages.Reply, now: float) -> None:
        self._requests.done(reply.request)
        if reply.request == self._hold:
            self._hold = 0
        else:
            self._question = 0
        match reply:
            case _ if self._goodbye_until is not None:
                self.is_over = True
            case messages.Refused():
                raise error_from_code(reply.error, reply.text)
            case messages.BackupGone():
                self._begin_again()
            case messages.BackupBegun():
                self._pace.is_busy = reply.is_busy
                self.attempts += 1
                self.attempt = Attempt(reply, self._disk, self._pace, self._outbox, self._timeout)
            case messages.BackupHeld():
                self._pace.is_busy = reply.is_busy
            case messages.BackupRows() if self.attempt:
                self.attempt.on_rows(reply.rows, now)
            case messages.LocatedHeld() if self.attempt:
                self.attempt.downloads.on_located(reply, now)

    def _begin_again(self) -> None:
        self._stop_asking()
        self.attempt = None
        if self.attempts >= ATTEMPTS_MAX:
            raise NotDone(
                f"the backup was cut off {ATTEMPTS_MAX} times, by a restart or failover of the "
                f"master or by {BACKUP_SILENCE_SECONDS_MAX:g} s without contact; "
                "try again when the cluster is steady"
            )

    def _stop_asking(self) -> None:
        self._requests.done(self._question)
        self._requests.done(self._hold)
        self._question = self._hold = 0

    def _say_goodbye(self, now: float) -> None:
        """The hold would lapse by itself, but until then nodes could free no space."""
        self._stop_asking()
        self._goodbye_until = now + _GOODBYE_SECONDS
        if self.attempt is None:
            self.is_over = True
        else:
            id = self.attempt.id
            self._question = self._ask(lambda request: messages.HoldBackup(request, id, True), now)
