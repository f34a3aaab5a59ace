"""What the holder of a key may do."""

from enum import StrEnum

from msgspec import Struct

from blizzard.wire import messages
from blizzard.wire.errors import NotAllowed
from blizzard.wire.messages import Message
from blizzard.wire.settings import DEAD_SUFFIX

TAG_BITS = 24

OPEN_TO_EVERY_KEY: frozenset[type[Message]] = frozenset(
    {
        messages.FindLeader,
        messages.Hello,
        messages.Ping,
        messages.Reserve,
        messages.Commit,
        messages.Lease,
        messages.Replay,
        messages.Peek,
        messages.Reopen,
        messages.Track,
        messages.GetStats,
        messages.Locate,
        messages.GetStatus,
        messages.Store,
        messages.Fetch,
    }
)
"""Only members may send any other kind. The master or node still judges what these ask for."""


class Role(StrEnum):
    MEMBER = "member"
    ADMIN = "admin"
    CLIENT = "client"


class Permit(Struct, frozen=True):
    name: str
    role: Role
    queues: frozenset[str]
    tag: int
    """A number of `TAG_BITS` bits that no other key of the cluster has."""

    def may_send(self, message: Message) -> bool:
        return self.role is Role.MEMBER or type(message) in OPEN_TO_EVERY_KEY

    def may_use(self, queue: str) -> bool:
        return self.role is not Role.CLIENT or queue.removesuffix(DEAD_SUFFIX) in self.queues

    def refusal(self, what: str) -> NotAllowed:
        return NotAllowed(
            f"the key {self.name!r} may not use {what}: it is a client of "
            f"{', '.join(sorted(self.queues)):.300} only; `blizzard keys add` makes other keys"
        )
