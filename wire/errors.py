"""The errors a caller can meet. Their names are public, and are also their codes on the wire."""

from collections.abc import Sequence
from copy import copy
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

HOLDER_DIED = "its holder died"
"""A message's error, after that has happened."""
FAILURE_WORDS = {"dead": "is dead", "expired": "expired", "cancelled": "was cancelled"}


class BlizzardError(Exception):
    """The base of every error that Blizzard raises."""

    ids: Sequence[str] = ()
    """After a failed `enqueue_many`, the ids of the prefix that was confirmed."""


class NotDone(BlizzardError):
    """The call had no effect and never will, so it is safe to make again."""


class OutcomeUnknown(BlizzardError):
    """The call may or may not have taken effect. If it did, it did so once and in its place."""


class InvalidArgument(NotDone, ValueError):
    """A name, option or address is malformed or out of range."""


class MessageTooLarge(NotDone):
    """A message, or the messages of one atomic step, are over the size limit."""


class QueueNotFound(NotDone):
    """No queue has that name."""


class TopicNotFound(NotDone):
    """No topic has that name."""


class NotSubscribed(NotDone):
    """The queue is not subscribed to the topic."""


class QueueConflict(NotDone):
    """The queue or topic exists with other settings."""


class QueueFull(NotDone):
    """The queue or the cluster's disks have no room for more."""


class NotEnoughNodes(NotDone):
    """Too few nodes are up to keep, or to read, the copies that the queue needs."""


class ClusterTooSmall(NotEnoughNodes):
    """No more nodes are going to join, so there is no use in waiting."""


class Unreachable(NotDone):
    """No master answered in time."""


OUTAGES = (Unreachable, NotEnoughNodes, OutcomeUnknown)
"""The errors that waiting may cure."""


class LeaseLost(NotDone):
    """The message is no longer held under this lease."""


class MessageNotFound(NotDone):
    """No such message was sent, or it ended longer ago than its queue's history reaches."""


class NotAllowed(NotDone):
    """The key is missing, unknown or revoked, does not cover the call, or is at a limit."""


class MessageFailed(BlizzardError):
    """The message has no result, since it is dead, expired or was cancelled."""

    def __init__(self, id: str, state: str, error: str | None = None) -> None:
        super().__init__(id, state, error)
        self.id = id
        self.state = state
        self.error = error

    def __str__(self) -> str:
        cause = f": {self.error}" if self.error else ""
        return f"message {self.id} {FAILURE_WORDS.get(self.state, self.state)}{cause}"


class CannotStart(BlizzardError):
    """An actor cannot use the directory or address it was given."""


class MalformedFrame(BlizzardError):
    """Bytes from a peer or a disk are not what the protocol allows."""


def error_from_code(code: str, text: str) -> BlizzardError:
    """Rebuild the error that a peer reported. A newer peer's unknown refusal is a `NotDone`."""
    known: dict[str, type[NotDone]] = {
        kind.__name__: kind for kind in (*NotDone.__subclasses__(), ClusterTooSmall)
    }
    return known.get(code, NotDone)(text)


def copy_of(error: E) -> E:
    """For raising an error that is kept.

    Raised itself, it would refer through its traceback to its keeper, and that cycle would hold
    every frame's data until the next garbage collection.
    """
    copied = copy(error)
    copied.__cause__ = error.__cause__
    return copied


def lease_lost() -> LeaseLost:
    return LeaseLost(
        "the message is no longer held under this lease: it was settled, taken back or removed; "
        "`track` says where it is now"
    )
