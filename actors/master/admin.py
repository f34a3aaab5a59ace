"""Whether an administrative command may be carried out."""

from blizzard.actors.master.state import State
from blizzard.wire.errors import QueueConflict
from blizzard.wire.messages import Command
from blizzard.wire.settings import Settings, check_queue_name


def check(state: State, command: Command) -> None:
    """Raises a `NotDone` that says why not."""
    existing = state.named.get(check_queue_name(command.queue))
    current = Settings() if existing is None else existing.ledger.settings
    wanted = current.changed(command.settings)
    if existing is not None and wanted != current:
        differences = ", ".join(
            f"{name}={getattr(current, name)} (not {getattr(wanted, name)})"
            for name in command.settings
            if getattr(current, name) != getattr(wanted, name)
        )
        raise QueueConflict(
            f"the queue {command.queue!r} exists with {differences}; "
            "leave those settings out, or use another name"
        )
