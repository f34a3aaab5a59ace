"""What the holder of a key may do."""

import hmac
import struct
from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct

from blizzard.wire import messages
from blizzard.wire.errors import NotAllowed
from blizzard.wire.messages import Message
from blizzard.wire.results import queue_with_results
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import topic_in

TAG_BITS = 24
_ID_RANGE = struct.Struct("<QQ")
_SIGNATURE_BYTES = 16

OPEN_TO_EVERY_KEY: frozenset[type[Message]] = frozenset(
    {
        messages.FindLeader,
        messages.Hello,
        messages.Ping,
        messages.Reserve,
        messages.Commit,
        messages.InlineCommit,
        messages.AckEach,
        messages.Lease,
        messages.Replay,
        messages.Peek,
        messages.Read,
        messages.Await,
        messages.Report,
        messages.ListClients,
        messages.Reopen,
        messages.Track,
        messages.GetStats,
        messages.Locate,
        messages.GetStatus,
        messages.ListSchedules,
        messages.GetRoutes,
        messages.GetTopic,
        messages.ListTopics,
        messages.GetSubscription,
        messages.ListSubscriptions,
        messages.ReadReplay,
        messages.BeginBackup,
        messages.HoldBackup,
        messages.ReadBackup,
        messages.ReadSheets,
        messages.LocateHeld,
        messages.Store,
        messages.Fetch,
        messages.FetchMany,
        messages.FetchParts,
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
    secret: bytes
    """Signs this key's vouchers. Every server can derive it, and no client can."""
    publish: frozenset[str] = frozenset()
    subscribe: frozenset[str] = frozenset()
    """Both are names of topics."""

    def __repr__(self) -> str:
        return f"<permit {self.name!r}>"

    def may_send(self, message: Message) -> bool:
        return self.role is Role.MEMBER or type(message) in OPEN_TO_EVERY_KEY

    def may_use(self, queue: str) -> bool:
        return self.role is not Role.CLIENT or queue.removesuffix(DEAD_SUFFIX) in self.queues

    def may_write(self, destination: str) -> bool:
        return self._may_store_for(destination) or topic_in(destination) in self.publish

    def may_read(self, destination: str) -> bool:
        """Any batch that was written for it. The master may allow a topic's to more keys."""
        return self._may_store_for(destination) or topic_in(destination) in self.subscribe

    def _may_store_for(self, destination: str) -> bool:
        return self.may_use(destination) or self.may_use(queue_with_results(destination) or "")

    def voucher(self, cluster: str, first: int, end: int) -> bytes:
        """For the batch ids from `first` up to `end`. It need not expire: no id is given twice."""
        ids = _ID_RANGE.pack(first, end)
        signed = blake2b(ids + cluster.encode(), key=self.secret, digest_size=_SIGNATURE_BYTES)
        return ids + signed.digest()

    def may_store(self, cluster: str, batch: int, voucher: bytes | None) -> bool:
        if self.role is not Role.CLIENT:
            return True
        if voucher is None or len(voucher) < _ID_RANGE.size:
            return False
        first, end = _ID_RANGE.unpack_from(voucher)
        is_genuine = hmac.compare_digest(voucher, self.voucher(cluster, first, end))
        return is_genuine and first <= batch < end

    def refusal(self, what: str, verb: str = "use") -> NotAllowed:
        rights = (
            ("is a client of", self.queues),
            ("publishes to", self.publish),
            ("subscribes to", self.subscribe),
        )
        has = " and ".join(
            f"{does} {', '.join(sorted(names)):.300}" for does, names in rights if names
        )
        return NotAllowed(
            f"the key {self.name!r} may not {verb} {what}: it {has} only; "
            "`blizzard keys add` makes other keys"
        )
