"""`enqueue_many`: a stream of bodies cut into chained writes, a bounded number in flight."""

from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Sequence

from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.values.arguments import as_bytes
from blizzard.actors.client.api.values.item import Sendable, unpack
from blizzard.actors.client.bridge.connection import Connection
from blizzard.actors.client.bridge.waiting import when_done
from blizzard.actors.client.core.calls import Chain, Draft, Publish, Write, fits_batch
from blizzard.wire import limits
from blizzard.wire.batch import Options
from blizzard.wire.errors import BlizzardError, InvalidArgument
from blizzard.wire.topics import topic_in

_WRITES_IN_FLIGHT_MAX = 16


class _OpenDraft(Draft):
    """A draft that the program's thread keeps filling after it is submitted, until it is sealed.

    It has no lock: a signal's handler may wait for the client in the middle of `add`. Instead each
    place goes to whichever of a message and the seal claims it first, which `setdefault` decides.
    """

    def __init__(
        self, queue: str, bodies: list[bytes], size: int, options: list[Options | None] | None
    ) -> None:
        super().__init__(queue, bodies, size, options)
        self._filling = Draft(queue, bodies.copy(), size, options and options.copy())
        self._sizes: dict[int, int | None] = {len(bodies): size}
        """The size at each count of messages, and None just past the count that was sealed."""
        self._is_sealed = False

    def add(self, body: bytes, options: Options | None, size: int) -> bool:
        filling = self._filling
        return (
            filling.add(body, options, size)
            and self._sizes.setdefault(len(filling.bodies), filling.size) is not None
        )

    def size_so_far(self) -> int:
        return self._filling.size

    def seal(self) -> None:
        if self._is_sealed:
            return
        self._is_sealed, count = True, len(self.bodies)
        while (size := self._sizes.setdefault(count + 1, None)) is not None:
            self.size, count = size, count + 1
        options = (self._filling.options or [])[:count]
        self.bodies, self.options = self._filling.bodies[:count], options if any(options) else None


class Stream:
    """Methods yield the writes to wait for, so blocking and asyncio callers can both use them."""

    def __init__(self, connection: Connection, queue: str) -> None:
        self._connection = connection
        self._queue = queue
        self._kind = Publish if topic_in(queue) else Write
        self._chain = Chain()
        self._writes: deque[Write] = deque()
        self._draft: Draft | None = None
        self._unpack: Callable[[Sendable], tuple[bytes, Options | None, int]] = unpack
        self.ids: list[str] = []

    def send(self, bodies: Iterable[Sendable]) -> list[str]:
        """All of them, on this thread. Returns their ids."""
        if (tracer := active_tracer()) is None:
            return self._send(bodies)
        with tracer.sending(topic_in(self._queue) or self._queue) as span:
            self._unpack = span.unpack
            return span.sent_many(self._send(bodies))

    async def send_async(self, bodies: Iterable[Sendable] | AsyncIterable[Sendable]) -> list[str]:
        if (tracer := active_tracer()) is None:
            return await self._send_async(bodies)
        with tracer.sending(topic_in(self._queue) or self._queue) as span:
            self._unpack = span.unpack
            return span.sent_many(await self._send_async(bodies))

    def _send(self, bodies: Iterable[Sendable]) -> list[str]:
        try:
            self._wait_for(self.extend(bodies))
        except Exception as error:
            if isinstance(error, BlizzardError):
                error.ids = self.ids
            self._wait_for(self.make_room(0))
            raise
        self._wait_for(self.make_room(0))
        return self.ids

    async def _send_async(self, bodies: Iterable[Sendable] | AsyncIterable[Sendable]) -> list[str]:
        try:
            if isinstance(bodies, AsyncIterable):
                async for body in bodies:
                    if not self.add(body):
                        await _await_each(self.make_room())
            else:
                await _await_each(self.extend(bodies))
        except Exception as error:
            if isinstance(error, BlizzardError):
                error.ids = self.ids
            await _await_each(self.make_room(0))
            raise
        await _await_each(self.make_room(0))
        return self.ids

    def extend(self, bodies: Iterable[Sendable]) -> Iterator[Write]:
        if isinstance(bodies, Sendable):
            call = "publish" if self._kind is Publish else "enqueue"
            raise InvalidArgument(f"{call}_many takes an iterable of bodies; for one, use {call}")
        is_untraced = self._unpack is unpack
        if is_untraced and isinstance(bodies, list | tuple) and set(map(type, bodies)) == {bytes}:
            yield from self._extend_whole(bodies)
            return
        # A short list cannot pause, so the caller is about to wait, and can send it itself.
        is_short = isinstance(bodies, list | tuple) and len(bodies) <= limits.INLINE_MESSAGES_MAX
        for body in bodies:
            if not self.add(body, at_once=not is_short):
                yield from self.make_room()

    def add(self, body: Sendable, at_once: bool = True) -> bool:
        """Returns False if it began a new write, after which the caller must `make_room`."""
        message = self._unpack(body)
        if self._draft is not None and self._draft.add(*message):
            return True
        # Handed over at once and filled meanwhile, so a source that pauses holds nothing back.
        self._draft = _OpenDraft.of(self._queue, *message)
        self._submit(self._draft, at_once)
        return False

    def make_room(self, writes_left: int = _WRITES_IN_FLIGHT_MAX) -> Iterator[Write]:
        writes = self._writes
        while writes and (len(writes) > writes_left or writes[0].done()):
            yield writes[0]
            try:
                self.ids += writes.popleft().result()
            except BlizzardError as error:
                writes.clear()
                # A publish that was cut up may have got part of the way.
                self.ids += error.ids
                error.ids = self.ids
                raise

    def _wait_for(self, writes: Iterable[Write]) -> None:
        for write in writes:
            self._connection.wait(write)

    def _extend_whole(self, bodies: Sequence[bytes]) -> Iterator[Write]:
        """Fast path for a list of bytes: slice it into batches, with no Python step per body."""
        start, count = 0, limits.BATCH_MESSAGES_MAX
        while start < len(bodies):
            part = list(bodies[start : start + count])
            size = sum(map(len, part))
            if len(part) == 1:
                as_bytes(part[0])
            elif not fits_batch(len(part), size):
                count = max(1, len(part) * limits.BATCH_BYTES_TARGET // size)
                continue
            self._submit(Draft(self._queue, part, size), at_once=False)
            yield from self.make_room()
            start += len(part)
            count = min(2 * count, limits.BATCH_MESSAGES_MAX)

    def _submit(self, draft: Draft, at_once: bool) -> None:
        write = self._kind((draft,), chain=self._chain)
        # A write can fail before the actor seals its draft, which must then take no more bodies.
        write.add_done_callback(lambda _: draft.seal())
        self._writes.append(self._connection.submit(write, at_once))


async def _await_each(writes: Iterable[Write]) -> None:
    for write in writes:
        await when_done(write)
