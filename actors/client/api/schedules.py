"""A schedule's arguments, checked before they are sent, and the list of schedules."""

from collections.abc import Iterator

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.values.arguments import (
    Body,
    as_bytes,
    as_label,
    as_seconds,
    as_whole,
)
from blizzard.actors.client.api.values.item import Item
from blizzard.actors.client.api.values.shapes import ScheduleInfo
from blizzard.actors.client.core.calls import Ask
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.values import Schedule


def as_schedule(
    name: str,
    queue: str,
    body: Body,
    cron: str | None,
    every: float | None,
    timezone: str,
    overlap: bool,
    catch_up: int,
) -> Schedule:
    """The master judges the cron expression and the zone, since its own tables decide."""
    if (cron is None) == (every is None):
        raise InvalidArgument("a schedule takes either cron or every; give exactly one")
    if not isinstance(overlap, bool):
        raise InvalidArgument(f"overlap is True or False, not {overlap!r:.80}")
    return Schedule(
        as_schedule_name(name),
        queue,
        _checked_body(body),
        "" if cron is None else as_label("cron", cron),
        0.0 if every is None else as_seconds("every", every, positive=True),
        as_label("timezone", timezone),
        overlap,
        as_whole("catch_up", catch_up, 0, limits.SCHEDULE_CATCH_UP_MAX),
    )


def as_schedule_name(name: str) -> str:
    return as_label("a schedule's name", name)


def pages_of_schedules(operations: Operations, found: list[ScheduleInfo]) -> Iterator[Ask]:
    """The caller waits for each in turn, and `found` gets what is on it."""
    after: str | None = ""
    while after is not None:
        yield (page := operations.schedules(after))
        found += page.result()["schedules"]
        after = page.result()["next"]


def _checked_body(body: Body | Item) -> bytes:
    if isinstance(body, Item):
        raise InvalidArgument("a schedule's messages take no options; pass a plain body")
    data = as_bytes(body)
    if len(data) > limits.SCHEDULE_BODY_BYTES_MAX:
        raise MessageTooLarge(
            f"the body is {len(data)} bytes but a schedule's limit is "
            f"{limits.SCHEDULE_BODY_BYTES_MAX}; store the data elsewhere and refer to it"
        )
    return data
