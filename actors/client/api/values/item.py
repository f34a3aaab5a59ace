"""A message with its options, checked on the caller's thread before anything is sent."""

from collections.abc import Iterable, Mapping

from blizzard.actors.client.api.values.arguments import (
    Body,
    as_bytes,
    as_ids,
    as_label,
    as_seconds,
    as_whole,
)
from blizzard.wire import limits
from blizzard.wire.batch import NO_OPTIONS, Options, size_of_headers
from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.ids import parse_message_id

Headers = Mapping[str, str | bytes]


class Item:
    """A body with options, accepted wherever a body is.

    Messages with the same `key` are worked on one at a time, in order. `delay` holds a message
    back for that many seconds, and after `ttl` seconds it is no longer handed out. A `dedup_id`
    that the queue has seen within its `dedup_window` adds nothing, and gives the first one's id.
    The highest `priority`, from -100 to 100, goes first, and within one each `tenant` takes turns.
    The message is held back until those whose ids are in `after` are done, and dies if one fails.
    """

    __slots__ = ("_options", "_size", "body")

    def __init__(
        self,
        body: Body,
        key: str | None = None,
        delay: float | None = None,
        ttl: float | None = None,
        dedup_id: str | None = None,
        headers: Headers | None = None,
        *,
        priority: int = 0,
        tenant: str | None = None,
        after: Iterable[str] | None = None,
    ) -> None:
        self.body = as_bytes(body)
        options = Options(
            key="" if key is None else as_label("key", key),
            delay=0.0 if delay is None else as_seconds("delay", delay),
            ttl=0.0 if ttl is None else as_seconds("ttl", ttl, positive=True),
            dedup_id="" if dedup_id is None else as_label("dedup_id", dedup_id),
            headers=None if headers is None else _checked_headers(headers) or None,
            priority=as_whole("priority", priority, -limits.PRIORITY_MAX, limits.PRIORITY_MAX),
            tenant="" if tenant is None else as_label("tenant", tenant),
            after=() if after is None else _checked_after(after),
        )
        if options.ttl and options.ttl <= options.delay:
            raise InvalidArgument(
                f"with a ttl of {ttl} s the message would expire before its delay of {delay} s "
                "ends; ttl counts from the enqueue, so make it longer"
            )
        self._options = None if options == NO_OPTIONS else options
        self._size = len(self.body) + size_of_headers(options.headers)
        self._size += limits.AFTER_ID_BYTES * len(options.after)

    def __repr__(self) -> str:
        return f"<Item {self.body[:40]!r}>"


Sendable = Body | Item


def with_options(
    body: Sendable,
    key: str | None,
    delay: float | None,
    ttl: float | None,
    dedup_id: str | None,
    headers: Headers | None,
    priority: int,
    tenant: str | None,
    after: Iterable[str] | None = None,
) -> Sendable:
    """`enqueue`'s body and its options."""
    is_plain = priority == 0 and tenant is None and after is None
    if is_plain and (key, delay, ttl, dedup_id, headers) == (None, None, None, None, None):
        return body
    if isinstance(body, Item):
        raise InvalidArgument("the Item has its own options; give them there, or pass a plain body")
    return Item(
        body, key, delay, ttl, dedup_id, headers, priority=priority, tenant=tenant, after=after
    )


def unpack(message: Sendable) -> tuple[bytes, Options | None, int]:
    """The message's body, options and size."""
    if isinstance(message, Item):
        return message.body, message._options, message._size
    body = as_bytes(message)
    return body, None, len(body)


def _checked_after(after: Iterable[str]) -> tuple[tuple[int, int], ...]:
    return tuple(sorted(set(map(parse_message_id, as_ids("after", after)))))


def _checked_headers(headers: Headers) -> dict[str, str | bytes]:
    if not isinstance(headers, Mapping) or len(headers) > limits.HEADERS_MAX:
        raise InvalidArgument(f"headers is a dict of up to {limits.HEADERS_MAX} names and values")
    checked: dict[str, str | bytes] = {}
    for name, value in headers.items():
        if not isinstance(value, str | bytes):
            raise InvalidArgument(
                f"the header {name!r:.80} is str or bytes, not {type(value).__name__}"
            )
        data = as_bytes(value)
        checked[as_label("a header's name", name)] = (
            data.decode() if isinstance(value, str) else data
        )
    if (size := size_of_headers(checked)) > limits.HEADER_BYTES_MAX:
        raise MessageTooLarge(
            f"the headers are {size} bytes but the limit is {limits.HEADER_BYTES_MAX}; "
            "put large values in the body"
        )
    return checked
