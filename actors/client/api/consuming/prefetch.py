"""The messages that a `consume` has taken ahead, and not yet handed out."""

from collections import deque
from typing import Generic

from blizzard.actors.client.api.message import M, settlements_for
from blizzard.actors.client.core.calls import Write
from blizzard.wire.values import Verdict


class Prefetched(Generic[M]):
    """Another thread may close the client, so each message goes to whoever pops it."""

    def __init__(self) -> None:
        self.messages: deque[M] = deque()

    def pop(self) -> M | None:
        try:
            # Not `popleft`: Ctrl-C can strike as any call returns, and the message would be lost.
            # Nor does another thread run between these two lines.
            message = self.messages[0]
            del self.messages[0]
        except IndexError:
            return None
        return message

    def give_up(self) -> Write | None:
        settlements = settlements_for(iter(self.pop, None), Verdict.RETURN, None, "")
        return Write(settlements=settlements) if settlements else None
