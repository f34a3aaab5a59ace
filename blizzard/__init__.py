"""A work queue that keeps its order and loses nothing."""

from blizzard.wire.errors import (
    BlizzardError,
    CannotStart,
    InvalidArgument,
    LeaseLost,
    MessageTooLarge,
    NotDone,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueConflict,
    QueueFull,
    QueueNotFound,
    Unreachable,
)

__all__ = [
    "BlizzardError",
    "CannotStart",
    "InvalidArgument",
    "LeaseLost",
    "MessageTooLarge",
    "NotDone",
    "NotEnoughNodes",
    "OutcomeUnknown",
    "QueueConflict",
    "QueueFull",
    "QueueNotFound",
    "Unreachable",
]
