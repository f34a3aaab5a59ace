"""The messages that a `consume` has taken ahead, and not yet handed out."""

from collections import deque
from typing import Generic, TypeVar

from blizzard.actors.client.calls import Write
from blizzard.actors.client.message import BaseMessage, settlements_for
from blizzard.wire.values import Verdict

M = TypeVar("M", bound=BaseMessage)


class Prefetched(Generic[M]):
    """Another thread may close the client, so each message goes to whoever pops it."""

    def __init__(self) -> None:
        self.messages: deque[M] = deque()

    def pop(self) -> M | None:
        try:
            return self.messages.popleft()
        except IndexError:
            return None

    def give_up(self) -> Write | None:
        """The write that returns them all at no cost, if there are any."""
        settlements = settlements_for(iter(self.pop, None), Verdict.RETURN, None, "")
        return Write(settlements=settlements) if settlements else None
