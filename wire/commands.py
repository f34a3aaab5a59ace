"""Administrative changes. Each travels in a commit, and so happens once and in order."""

from typing import Any

from blizzard.wire.values import Label, Number, Value


class _Command(Value, frozen=True, tag=True):
    pass


class CreateQueue(_Command, frozen=True):
    queue: Label
    settings: dict[str, Any]


class Configure(_Command, frozen=True):
    queue: Label
    settings: dict[str, Any]


class Retire(_Command, frozen=True):
    """`node` is an id or an address. The answer is the id."""

    node: Label


class Abandon(_Command, frozen=True):
    """One step, from position `start`. The answer has the `messages` and the `next` start."""

    queue: Label
    start: Number = 0


Command = CreateQueue | Configure | Retire | Abandon
