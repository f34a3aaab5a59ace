"""Spans for sending and processing, by OpenTelemetry's conventions for messaging.

Only `active_tracer` imports it, and only in a program that traces.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.structs import replace
from opentelemetry import context, propagate, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode

from blizzard.actors.client.api.values.item import Item, Sendable, unpack
from blizzard.wire import limits
from blizzard.wire.batch import Options, size_of_headers


class Tracer:
    def __init__(self, tracer: trace.Tracer) -> None:
        self.carrier = Carrier
        self.sending = partial(Sending, tracer)
        self.processing = partial(Processing, tracer)


class Carrier:
    """Puts a span's context, by default the current one's, in the headers of messages."""

    def __init__(self, span: Span | None = None) -> None:
        self._headers: dict[str, str] = {}
        propagate.inject(self._headers, trace.set_span_in_context(span) if span else None)
        self._size = size_of_headers(self._headers)
        self._options = Options(headers=self._headers)

    def unpack(self, message: Sendable) -> tuple[bytes, Options | None, int]:
        """A message that has a context already, or has no room for one, stays as it is."""
        body, options, size = unpack(message)
        if not self._headers:
            return body, options, size
        if options is None:
            return body, self._options, size + self._size
        own = options.headers or {}
        if (
            any(name.lower() in self._headers and name.lower() != "baggage" for name in own)
            or len(own) + len(self._headers) > limits.HEADERS_MAX
            or size_of_headers(own) + self._size > limits.HEADER_BYTES_MAX
        ):
            return body, options, size
        headers = self._headers | own
        size += size_of_headers(headers) - size_of_headers(own)
        return body, replace(options, headers=headers), size

    def carry(self, message: Sendable) -> Item:
        item = Item(b"")
        item.body, item._options, item._size = self.unpack(message)
        return item


class Sending(Carrier):
    """It never becomes the current span: what a caller's iterator does is no part of sending."""

    def __init__(self, tracer: trace.Tracer, destination: str) -> None:
        attributes = _attributes("send", destination)
        self._span = tracer.start_span(
            f"send {destination}", kind=SpanKind.PRODUCER, attributes=attributes
        )
        super().__init__(self._span)

    def sent_one(self, ids: Sequence[str]) -> str:
        self._span.set_attribute("messaging.message.id", ids[0])
        return ids[0]

    def sent_many(self, ids: list[str]) -> list[str]:
        self._span.set_attribute("messaging.batch.message_count", len(ids))
        return ids

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        _end(self._span, error)


class Processing:
    """The current span from when it is made until `end`. Its parent is the span that sent."""

    def __init__(
        self,
        tracer: trace.Tracer,
        queue: str,
        id: str,
        attempts: int,
        headers: Mapping[str, str | bytes],
        task: str | None = None,
    ) -> None:
        attributes = _attributes("process", queue)
        attributes |= {"messaging.message.id": id, "blizzard.attempts": attempts}
        if task is not None:
            attributes["blizzard.task"] = task
        texts = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
        sent = propagate.extract(texts, context.get_current())
        sender, around = trace.get_current_span(sent), trace.get_current_span()
        related = [] if sender is around else [sender.get_span_context(), around.get_span_context()]
        links = [Link(each) for each in related if each.is_valid]
        self._span = tracer.start_span(
            f"process {queue}", sent, SpanKind.CONSUMER, attributes, links
        )
        self._token = context.attach(trace.set_span_in_context(self._span, sent))

    def end(self, error: BaseException | None) -> None:
        context.detach(self._token)
        _end(self._span, error)


def _attributes(operation: str, destination: str) -> dict[str, str | int]:
    return {
        "messaging.system": "blizzard",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": destination,
    }


def _end(span: Span, error: BaseException | None) -> None:
    if error is not None:
        kind = type(error)
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        span.set_attribute("error.type", name)
        span.set_status(StatusCode.ERROR, name)
        with suppress(Exception):  # Its own __str__ may raise.
            span.record_exception(error)
    span.end()
