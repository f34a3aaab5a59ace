"""Administrative changes. Each travels in a commit, and so happens once and in order."""

from typing import Any

from blizzard.wire.values import NUMBER_MAX, Label, Number, Place, Value


class _Command(Value, frozen=True, tag=True):
    pass


class CreateQueue(_Command, frozen=True):
    queue: Label
    settings: dict[str, Any]


class Configure(_Command, frozen=True):
    queue: Label
    settings: dict[str, Any]


class Pause(_Command, frozen=True):
    queue: Label
    paused: bool


class DeleteQueue(_Command, frozen=True):
    queue: Label


class Retire(_Command, frozen=True):
    """`node` is an id or an address. The answer is the id."""

    node: Label


class Cancel(_Command, frozen=True):
    """The answer says whether the message was waiting."""

    message: Place


class Revoke(_Command, frozen=True):
    """The answer says whether the message was held."""

    message: Place


class Sweep(_Command, frozen=True):
    """One bounded step over a queue's positions from `start` up to `end`.

    The answer has the ids of the `messages` affected, as ranges, and the `next` start and end.
    """

    queue: Label
    start: Number = 0
    end: Number = NUMBER_MAX


class Abandon(Sweep, frozen=True):
    pass


class Purge(Sweep, frozen=True):
    pass


class Redrive(Sweep, frozen=True):
    pass


Command = (
    CreateQueue
    | Configure
    | Pause
    | DeleteQueue
    | Retire
    | Cancel
    | Revoke
    | Abandon
    | Purge
    | Redrive
)
