"""Whole operations that a program hands to the client actor. Each is finished exactly once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from blizzard.actors.runtime.contract import Event, Notify, Outbox
from blizzard.wire import limits
from blizzard.wire.batch import Batch, Options
from blizzard.wire.commands import Command
from blizzard.wire.errors import BlizzardError, copy_of
from blizzard.wire.messages import Request
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Settlement, Span
from blizzard.wire.versions import RESULTS, Feature


class Call:
    """An operation and, once it is done, its result or error. `bridge/` does the waiting."""

    needs: Feature | None = None
    """What the cluster must support before it is sent. Writes have a gate of their own."""

    def __init__(self) -> None:
        self.deadline = 0.0
        self._done = False
        self._result: Any = None
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Call], object]] = []

    def succeed(self, outbox: Outbox, result: object) -> None:
        outbox.add(Notify(partial(self.finish, result)))

    def fail(self, outbox: Outbox, error: BlizzardError) -> None:
        outbox.add(Notify(partial(self.finish, None, error)))

    def finish(self, result: object, error: BaseException | None = None) -> None:
        self._result, self._error, self._done = result, error, True
        self._run_callbacks()

    def done(self) -> bool:
        return self._done

    def exception(self) -> BaseException | None:
        assert self._done, "wait for the call first"
        return self._error

    def result(self) -> Any:
        if (error := self.exception()) is not None:
            raise copy_of(error)
        return self._result

    def add_done_callback(self, callback: Callable[["Call"], object]) -> None:
        self._callbacks.append(callback)
        if self._done:
            self._run_callbacks()

    def _run_callbacks(self) -> None:
        # Two threads may be here at once. Each callback is run by the thread that pops it.
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:
                return
            callback(self)


class Draft:
    """Messages for one batch."""

    def __init__(
        self,
        queue: str,
        bodies: list[bytes],
        size: int,
        options: list[Options | None] | None = None,
    ) -> None:
        self.queue = queue
        self.bodies = bodies
        self.size = size
        self.options = options

    @classmethod
    def of(cls, queue: str, body: bytes, options: Options | None, size: int) -> Self:
        return cls(queue, [body], size, None if options is None else [options])

    def add(self, body: bytes, options: Options | None, size: int) -> bool:
        """Returns False if the message must go in another draft."""
        has_options = options is not None or self.options is not None
        if not fits_batch(len(self.bodies) + 1, self.size + size, has_options):
            return False
        if has_options:
            self.options = self.options or [None] * len(self.bodies)
            self.options.append(options)
        self.bodies.append(body)
        self.size += size
        return True

    def size_so_far(self) -> int:
        """Unlike `size`, it can be read before `seal`."""
        return self.size

    def seal(self) -> None:
        """Stop accepting messages. The actor calls this before it reads the draft."""


class DraftWithOptionalTenants(Draft):
    """For a cluster that cannot use tenants yet, it loses them rather than being refused."""


class ResultDraft(Draft):
    """Results that are too large to travel in their ack. They come last among a write's drafts."""


def fits_batch(count: int, size: int, has_options: bool = False) -> bool:
    count_max = limits.BATCH_OPTIONS_MAX if has_options else limits.BATCH_MESSAGES_MAX
    return count <= count_max and size <= limits.BATCH_BYTES_TARGET


class Chain:
    """Ties writes together so that none commits unless all before it did."""

    def __init__(self) -> None:
        self.error: BlizzardError | None = None


class Write(Call):
    """One atomic change. Its result is the new messages' ids, or a command's answer."""

    def __init__(
        self,
        drafts: tuple[Draft, ...] = (),
        settlements: tuple[Settlement, ...] = (),
        command: Command | None = None,
        chain: Chain | None = None,
    ) -> None:
        super().__init__()
        self.drafts = drafts
        self.settlements = settlements
        self.command = command
        self.chain = chain


class Publish(Write):
    """A write with drafts for topics, whose filters are applied before it is sent."""


def write_for(drafts: tuple[Draft, ...], settlements: tuple[Settlement, ...]) -> Write:
    has_topic = any(topic_in(draft.queue) for draft in drafts)
    return (Publish if has_topic else Write)(drafts, settlements)


class Acks(Write):
    """Acks that each succeed or fail alone. Its result is the ranges that were no longer held."""


class HandBack(Write):
    """Returns messages that the program never saw. Its later dequeues must not get ahead."""

    is_decided = False
    """Set in the turn that decides it, where `done` is set only after that turn."""

    def succeed(self, outbox: Outbox, result: object) -> None:
        self.is_decided = True
        super().succeed(outbox, result)

    def fail(self, outbox: Outbox, error: BlizzardError) -> None:
        self.is_decided = True
        super().fail(outbox, error)


class Delivery(NamedTuple):
    lease: int
    queue: str
    span: Span
    batch: Batch


class Take(Call):
    """Lease messages and fetch their bodies. Its result is a list of `Delivery`."""

    def __init__(
        self,
        queues: tuple[str, ...],
        count: int,
        wait: float,
        term: float = 0.0,
        key_runs: bool = False,
        token: str = "",
    ) -> None:
        super().__init__()
        self.queues = queues
        self.count = count
        self.wait = wait
        self.term = term
        self.key_runs = key_runs
        self.token = token
        self.delivered: list[Delivery] = []


class Look(Take):
    """Fetch messages without leasing them. `build` makes the request from its id."""

    def __init__(self, build: Callable[[int], Request], needs: Feature | None = None) -> None:
        super().__init__((), 0, 0.0)
        self.build = build
        self.needs = needs


class Wait(Call):
    """Wait until any of the messages has ended. Its result is a list of `Fate`, with no batches."""

    needs = RESULTS

    def __init__(
        self, ids: tuple[tuple[int, int, int], ...], wait: float, with_fates: bool
    ) -> None:
        super().__init__()
        self.ids = ids
        self.wait = wait
        self.with_fates = with_fates


class Ask(Call):
    """A question that changes nothing. `build` makes it from a request id."""

    def __init__(self, build: Callable[[int], Request], needs: Feature | None = None) -> None:
        super().__init__()
        self.build = build
        self.needs = needs


class Close(Call):
    """Finish the writes under way, then end the session."""


class Called(Event):
    call: Call


class Abandoned(Event):
    """Nobody will read this call's result, so whatever it leased goes back at no cost."""

    call: Take | Wait


class Insisted(Event):
    """No program will hear if this settlement fails, so the actor repeats it."""

    call: Write
