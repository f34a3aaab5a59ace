"""Keeps the master's schedules in step with an app's periodic tasks."""

from collections.abc import Collection, Iterable

import structlog
from msgspec import Raw

from blizzard import AsyncClient, InvalidArgument, ScheduleInfo
from blizzard.tasks import formats
from blizzard.tasks.conversion import signature_of
from blizzard.tasks.definition import Definition

_PREFIX = "task:"

log = structlog.get_logger()


def check(definition: Definition) -> None:
    try:
        signature_of(definition.function).bind()
    except TypeError as error:
        raise InvalidArgument(
            f"{definition.name} is periodic, so it is called with no arguments ({error}); "
            "give each a default"
        ) from None


async def synchronise(
    client: AsyncClient, app: str, definitions: Iterable[Definition], queues: Collection[str]
) -> None:
    """Set the schedules that the code has, and delete those that it no longer has."""
    wanted = set()
    for definition in definitions:
        if (period := definition.period) is None:
            continue
        wanted.add(name := _PREFIX + definition.name)
        request = formats.Request(formats.VERSION, definition.name, Raw(b"{}"), app=app)
        try:
            await client.schedule(
                name,
                definition.queue,
                formats.encode(request),
                cron=period.cron,
                every=period.every,
                timezone=period.timezone,
            )
        except InvalidArgument as error:
            raise InvalidArgument(f"{definition.name} cannot be scheduled: {error}") from None
    for schedule in await client.schedules():
        if schedule["name"] not in wanted and _is_ours(schedule, app, queues):
            await client.unschedule(schedule["name"])
            log.info("no longer periodic", task=schedule["name"].removeprefix(_PREFIX))


def _is_ours(schedule: ScheduleInfo, app: str, queues: Collection[str]) -> bool:
    """The queue tells after the app's module was renamed, and the app after its queue was."""
    try:
        request = formats.read_request(schedule["body"])
    except formats.FormatError:
        return False
    is_from_code = bool(request.app) and schedule["name"] == _PREFIX + request.task
    return is_from_code and (request.app == app or schedule["queue"] in queues)
