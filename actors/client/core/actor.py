"""The client's logic: routes each event to the part whose job it is."""

from blizzard.actors.client.core.awaiting import Awaiting
from blizzard.actors.client.core.calls import (
    Abandoned,
    Ask,
    Call,
    Called,
    Close,
    HandBack,
    Insisted,
    Look,
    Take,
    Wait,
    Write,
)
from blizzard.actors.client.core.consumer import Consumer
from blizzard.actors.client.core.gate import Gate
from blizzard.actors.client.core.producer import Producer
from blizzard.actors.client.core.reading.fetching import Fetching
from blizzard.actors.client.core.reading.part_fetching import PartFetching
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.reservations import Reservations
from blizzard.actors.client.core.storing import Storing
from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import (
    Drained,
    Effect,
    Event,
    Hangup,
    Outbox,
    Received,
    Rejected,
    Tick,
)
from blizzard.wire.errors import LeaseLost, NotAllowed, NotDone, error_from_code
from blizzard.wire.messages import (
    Answer,
    Denied,
    Fetched,
    FetchedMany,
    FetchedParts,
    LeaderAt,
    Ping,
    Pong,
    Refused,
    Reply,
    Stored,
)
from blizzard.wire.values import Settlement, Verdict
from blizzard.wire.versions import QUIET_WAITING, RELEASE, Feature

_PING_SECONDS = 1.0
_GOODBYE_SECONDS = 1.0
_BUSY_TICK_SECONDS = 0.05
_WAITING_TICK_SECONDS = 0.25

CLOSED = "the client is closed; make a new one"


class ClientActor:
    def __init__(self, masters: list[str], name: str, timeout: float, wall_offset: float) -> None:
        self._outbox = outbox = Outbox()
        self._timeout = timeout
        self._requests = requests = Requests(masters, name, outbox)
        self._suspects = suspects = Suspects(outbox)
        self._reservations = reservations = Reservations(requests, suspects)
        self._storing = storing = Storing(reservations, suspects, outbox)
        self._producer = Producer(requests, reservations, storing, outbox, timeout, wall_offset)
        self._fetching = Fetching(requests, suspects, outbox)
        self._parts = PartFetching(self._fetching, suspects, outbox)
        self._consumer = Consumer(requests, self._fetching, self._parts, outbox, timeout)
        self._awaiting = Awaiting(requests, self._fetching, outbox, timeout)
        self._questions: dict[int, Ask] = {}
        self._gated_questions: dict[Call, Gate] = {}
        self._releases: list[Write] = []
        self._closing: Close | None = None
        self._goodbye = 0
        self._closed = False
        self._next_ping = self._last_turn = float("-inf")

    def handle(self, event: Event, now: float) -> list[Effect]:
        if now - self._last_turn > 2 * _PING_SECONDS:
            self._requests.excuse_silence(now)
        self._last_turn = now
        # In order of frequency, and not a `match`, whose class patterns cost more.
        if type(event) is Drained:
            self._advance(now)
        elif type(event) is Received:
            self._on_message(event, now)
        elif type(event) is Called:
            self._on_call(event.call, now)
        elif type(event) is Tick:
            self._on_tick(now)
        elif type(event) is Abandoned:
            self._on_abandoned(event.call, now)
        elif type(event) is Insisted:
            self._releases.append(event.call)
        elif type(event) is Rejected:
            self._on_denied(event.address, Denied(event.reason), now)
        return self._outbox.take()

    def supports(self, feature: Feature) -> bool:
        return self._requests.supports(feature)

    @property
    def awaits_input(self) -> bool:
        """If not, nothing that arrives needs reading before the next call or tick."""
        return self._requests.awaits_answer or self._producer.busy or self._is_waiting

    def sync(self) -> None:
        """A client keeps nothing on disk."""

    def tick_interval(self) -> float:
        is_reading = self._fetching.busy or self._parts.busy
        if self._producer.busy or is_reading or self._is_asking or self._closing:
            return _BUSY_TICK_SECONDS
        is_waiting = self._is_waiting or self._requests.may_search
        return _WAITING_TICK_SECONDS if is_waiting else _PING_SECONDS

    @property
    def _is_waiting(self) -> bool:
        return self._consumer.busy or bool(self._awaiting.jobs)

    @property
    def _is_asking(self) -> bool:
        return bool(self._questions or self._gated_questions)

    def _on_call(self, call: Call, now: float) -> None:
        call.deadline = now + self._timeout
        if self._closing or self._closed:
            call.fail(self._outbox, NotDone(CLOSED))
        elif type(call) is Write:
            self._producer.add(call)
        else:
            self._begin(call, now)

    def _begin(self, call: Call, now: float) -> None:
        match call:
            case Write():
                self._producer.add(call)
            case _ if call.needs is not None and not self.supports(call.needs):
                self._gated_questions[call] = Gate(call.needs, self._requests, now)
            case Take():
                self._consumer.add(call, now)
            case Wait():
                self._awaiting.add(call, now)
            case Ask():
                request = self._requests.ask(lambda id, _: call.build(id), self._on_answer, now)
                self._questions[request] = call
            case Close():
                self._closing = call
                self._consumer.fail_all(NotDone(CLOSED))
                self._awaiting.fail_all(NotDone(CLOSED))
                for gated in [each for each in self._gated_questions if type(each) is not Ask]:
                    del self._gated_questions[gated]
                    gated.fail(self._outbox, NotDone(CLOSED))

    def _advance_gated_questions(self, now: float) -> None:
        # Only a session tells the cluster's version.
        is_answered = self._requests.has_session(now) and not self._requests.is_silent(now)
        for call, gate in list(self._gated_questions.items()):
            try:
                if gate.is_open():
                    self._begin(call, now)
                elif now < call.deadline:
                    continue
                elif is_answered:
                    raise gate.feature.unavailable()
                else:
                    raise self._requests.unreachable(self._timeout)
            except NotDone as error:
                call.fail(self._outbox, error)
            del self._gated_questions[call]

    def _on_abandoned(self, call: Take | Wait, now: float) -> None:
        if self._gated_questions.pop(call, None):
            call.succeed(self._outbox, [])
        elif isinstance(call, Wait):
            self._awaiting.abandon(call)
        elif not self._consumer.abandon(call) and call.delivered and not isinstance(call, Look):
            settlements = tuple(
                Settlement(each.lease, each.span.position, each.span.count, Verdict.RETURN)
                for each in call.delivered
            )
            hand_back = HandBack(settlements=settlements)
            self._consumer.wait_for(hand_back, call.delivered[0].queue)
            self._release(hand_back, now)

    def _release(self, call: Write, now: float) -> None:
        self._releases.append(call)
        self._on_call(call, now)

    def _repeat_failed_releases(self, now: float) -> None:
        """No program will retry a failed release, and its lease would last as long as we do."""
        calls, self._releases = self._releases, []
        for call in calls:
            if not call.done():
                self._releases.append(call)
                continue
            error = call.exception()
            is_final = isinstance(error, LeaseLost | NotAllowed)
            if error and not (is_final or self._closing or self._closed):
                self._release(type(call)(settlements=call.settlements), now)

    def _on_message(self, event: Received, now: float) -> None:
        match message := event.message:
            case Reply():
                if not self._requests.on_reply(message, now):
                    self._on_session_lost()
                elif type(message) is Pong:
                    self._consumer.on_pong(message, now)
            case Stored():
                self._suspects.hear(str(event.peer), now)
                self._storing.on_stored(message, now)
            case Fetched():
                self._suspects.hear(str(event.peer), now)
                self._fetching.on_fetched(event.peer, message.batch, event.payload, now)
            case FetchedMany():
                self._suspects.hear(str(event.peer), now)
                for batch, block in message.batches:
                    self._fetching.on_fetched(event.peer, batch, block, now)
            case FetchedParts():
                self._suspects.hear(str(event.peer), now)
                self._parts.on_fetched(message, now)
            case LeaderAt():
                # A new leader soon ends the leases of a client that it has not heard from.
                if self._requests.on_leader_at(event.peer, message, now):
                    self._next_ping = now
            case Denied():
                if not message.batch:
                    self._outbox.add(Hangup(str(event.peer)))
                self._on_denied(str(event.peer), message, now)

    def _on_denied(self, address: str, denied: Denied, now: float) -> None:
        error = NotAllowed(denied.text)
        if not self._requests.is_master(address):
            self._storing.on_denied(address, denied, now)
            hopeless = self._fetching.on_denied(address, denied, now)
            self._consumer.fail_readers(hopeless, error)
            self._awaiting.fail_readers(hopeless, error)
            self._parts.on_denied(address, now)
        # A standby may merely have an old list of keys.
        elif self._requests.depends_on(address, now):
            self._fail_all(error)

    def _fail_all(self, error: NotAllowed) -> None:
        # With no session, later writes are never sent, and so are known to be not done.
        self._requests.session = 0
        self._requests.give_up_hello()
        self._producer.fail_all(error)
        self._consumer.fail_all(error)
        self._awaiting.fail_all(error)
        self._on_session_lost()
        for request in list(self._questions):
            self._end_question(request).fail(self._outbox, NotAllowed(*error.args))
        while self._gated_questions:
            self._gated_questions.popitem()[0].fail(self._outbox, NotAllowed(*error.args))

    def _on_answer(self, reply: Reply, _now: float) -> None:
        if isinstance(reply, Answer):
            self._end_question(reply.request).succeed(self._outbox, reply.value)
        elif isinstance(reply, Refused):
            error = error_from_code(reply.error, reply.text)
            self._end_question(reply.request).fail(self._outbox, error)

    def _end_question(self, request: int) -> Ask:
        self._requests.done(request)
        return self._questions.pop(request)

    def _on_session_lost(self) -> None:
        self._producer.on_session_lost()
        self._reservations.on_session_lost()
        self._consumer.on_session_lost()
        self._fetching.cache.clear()

    def _on_tick(self, now: float) -> None:
        self._repeat_failed_releases(now)
        self._producer.on_tick(now)
        self._consumer.on_tick(now)
        if self._awaiting.jobs:
            # With a session it pings, and so tells a master that holds a wait from a silent one.
            self._requests.has_session(now)
            self._awaiting.on_tick(now)
        for request in [id for id, call in self._questions.items() if now >= call.deadline]:
            self._end_question(request).fail(
                self._outbox, self._requests.unreachable(self._timeout)
            )
        if not (self._producer.busy or self._is_waiting or self._gated_questions):
            self._requests.give_up_hello()
        self._storing.on_tick(now)
        self._fetching.on_tick(now)
        self._parts.on_tick(now)
        self._reservations.on_tick(now)
        self._requests.on_tick(now)

    def _advance(self, now: float) -> None:
        self._producer.advance(now)
        if self._consumer.gave_up and self._requests.session and self._closing is None:
            # Ahead of any new dequeue, which would pass the messages that this takes back.
            self._send_ping(now)
        if self._gated_questions:
            self._advance_gated_questions(now)
        self._consumer.advance(now)
        if self._closing is not None and not self._producer.busy and not self._is_asking:
            self._say_goodbye(self._closing, now)
        elif self._requests.session and (now >= self._next_ping or self._consumer.gave_up):
            self._send_ping(now)

    def _send_ping(self, now: float) -> None:
        self._next_ping, self._consumer.gave_up = now + 0.9 * _PING_SECONDS, False
        self._requests.send(self._ping(self._requests.new_id()), now)

    def _ping(self, request: int, last: bool = False) -> Ping:
        head = request, self._requests.session, self._reservations.keep_from
        if self._requests.supports(QUIET_WAITING):
            return Ping(*head, (), last, self._consumer.changed_slots(), RELEASE)
        return Ping(*head, self._consumer.slots(), last, (), RELEASE)

    def _say_goodbye(self, call: Close, now: float) -> None:
        def on_reply(_reply: Reply, now: float) -> None:
            call.deadline = now

        if self._requests.session and not self._goodbye:
            call.deadline = now + _GOODBYE_SECONDS
            self._goodbye = self._requests.ask(lambda id, _: self._ping(id, True), on_reply, now)
        elif not self._requests.session or now >= call.deadline:
            self._requests.done(self._goodbye)
            self._requests.session, self._closing, self._closed = 0, None, True
            call.succeed(self._outbox, None)
