"""Whether a queue may be created or changed as asked. Each check raises a `NotDone`."""

from collections.abc import Mapping

from blizzard.actors.master.state import records
from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.tables import State
from blizzard.wire import commands, limits
from blizzard.wire.errors import InvalidArgument, QueueConflict
from blizzard.wire.settings import DEAD_SUFFIX, LIMIT_NAMES, Settings, check_queue_name
from blizzard.wire.versions import LIMITS


def create(state: State, command: commands.CreateQueue) -> records.Created | None:
    existing = state.named.get(check_queue_name(command.queue))
    if existing is not None:
        check_agreement(f"the queue {command.queue!r}", existing.row.settings, command.settings)
        return None
    if command.queue.endswith(DEAD_SUFFIX):
        raise InvalidArgument(
            f"names that end in {DEAD_SUFFIX} are kept for dead queues, which are made with "
            "the queue that they serve; choose another"
        )
    settings = Settings().changed(command.settings)
    _check_version(state, settings)
    _check_dead_queue(state, command.queue, settings.dead_queue)
    return records.Created(command.queue, settings, checked_size(command.metadata))


def configure(state: State, queue_row: QueueRow, command: commands.Configure) -> records.Configured:
    settings = queue_row.settings.changed(command.settings)
    _check_version(state, settings)
    if "dead_queue" in command.settings:
        _check_dead_queue(state, queue_row.name, settings.dead_queue)
    metadata = changed_metadata(
        state, queue_row.id, queue_row.name, command.metadata, command.expected
    )
    return records.Configured(queue_row.id, settings, metadata)


def changed_metadata(
    state: State,
    number: int,
    name: str,
    changes: Mapping[str, str | None],
    expected: Mapping[str, str | None],
) -> dict[str, str] | None:
    """All of it, or None if it stays as it is."""
    current = state.metadata.get(number) or {}
    for key, text in expected.items():
        if current.get(key) != text:
            raise QueueConflict(f"{key!r} of {name!r} has changed; read it again")
    if not changes:
        return None
    merged = {**current, **changes}
    return checked_size({key: text for key, text in merged.items() if text is not None})


def _check_version(state: State, settings: Settings) -> None:
    if state.root.version < LIMITS.since and any(getattr(settings, name) for name in LIMIT_NAMES):
        raise LIMITS.unavailable()


def check_agreement(what: str, current: Settings, given: Mapping[str, object]) -> None:
    wanted = current.changed(given)
    if wanted != current:
        differences = ", ".join(
            f"{name}={getattr(current, name)} (not {getattr(wanted, name)})"
            for name in given
            if getattr(current, name) != getattr(wanted, name)
        )
        raise QueueConflict(
            f"{what} exists with {differences}; "
            "leave those settings out, or change them with configure"
        )


def _check_dead_queue(state: State, name: str, chosen: str | None) -> None:
    following = chosen
    while following is not None:
        if following == name:
            raise InvalidArgument(
                f"with {chosen!r} as its dead queue, the dead letters of {name!r} would come back "
                "to it; choose another"
            )
        queue = state.named.get(following)
        following = None if queue is None else queue.row.settings.dead_queue
    if chosen is not None and (chosen not in state.named or state.named[chosen].row.source):
        raise InvalidArgument(
            f"the dead queue {chosen!r} must exist, and not end in {DEAD_SUFFIX}; create it first"
        )


def checked_size(metadata: dict[str, str]) -> dict[str, str]:
    size = sum(len(key.encode()) + len(text.encode()) for key, text in metadata.items())
    if size > limits.METADATA_BYTES_MAX:
        raise InvalidArgument(
            f"the metadata would be {size} bytes but the limit is "
            f"{limits.METADATA_BYTES_MAX}; remove some"
        )
    return metadata
