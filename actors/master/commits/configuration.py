"""Whether a queue may be created or changed as asked. Each check raises a `NotDone`."""

from blizzard.actors.master.state import records
from blizzard.actors.master.state.backlog import QueueRow
from blizzard.actors.master.state.tables import State
from blizzard.wire import commands, limits
from blizzard.wire.errors import InvalidArgument, QueueConflict
from blizzard.wire.settings import DEAD_SUFFIX, LIMIT_NAMES, Settings, check_queue_name
from blizzard.wire.versions import LIMITS


def create(state: State, command: commands.CreateQueue) -> records.Created | None:
    existing = state.named.get(check_queue_name(command.queue))
    if existing is not None:
        _check_agreement(existing.row.settings, command)
        return None
    if command.queue.endswith(DEAD_SUFFIX):
        raise InvalidArgument(
            f"names that end in {DEAD_SUFFIX} are kept for dead queues, which are made with "
            "the queue that they serve; choose another"
        )
    settings = Settings().changed(command.settings)
    _check_version(state, settings)
    _check_dead_queue(state, command.queue, settings.dead_queue)
    return records.Created(command.queue, settings, _checked_size(command.metadata))


def configure(state: State, queue_row: QueueRow, command: commands.Configure) -> records.Configured:
    settings = queue_row.settings.changed(command.settings)
    _check_version(state, settings)
    if "dead_queue" in command.settings:
        _check_dead_queue(state, queue_row.name, settings.dead_queue)
    current = state.metadata.get(queue_row.id) or {}
    for key, expected in command.expected.items():
        if current.get(key) != expected:
            raise QueueConflict(f"{key!r} of {queue_row.name!r} has changed; read it again")
    if not command.metadata:
        return records.Configured(queue_row.id, settings)
    merged = {key: text for key, text in (current | command.metadata).items() if text is not None}
    return records.Configured(queue_row.id, settings, _checked_size(merged))


def _check_version(state: State, settings: Settings) -> None:
    if state.root.version < LIMITS.since and any(getattr(settings, name) for name in LIMIT_NAMES):
        raise LIMITS.unavailable()


def _check_agreement(current: Settings, command: commands.CreateQueue) -> None:
    wanted = current.changed(command.settings)
    if wanted != current:
        differences = ", ".join(
            f"{name}={getattr(current, name)} (not {getattr(wanted, name)})"
            for name in command.settings
            if getattr(current, name) != getattr(wanted, name)
        )
        raise QueueConflict(
            f"the queue {command.queue!r} exists with {differences}; "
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


def _checked_size(metadata: dict[str, str]) -> dict[str, str]:
    size = sum(len(key.encode()) + len(text.encode()) for key, text in metadata.items())
    if size > limits.METADATA_BYTES_MAX:
        raise InvalidArgument(
            f"the queue's metadata would be {size} bytes but the limit is "
            f"{limits.METADATA_BYTES_MAX}; remove some"
        )
    return metadata
