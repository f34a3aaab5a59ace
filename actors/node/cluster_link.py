"""A node's tie to its cluster: heartbeats, whom to trust, and where the other nodes are."""

from random import Random

import msgspec
import structlog

from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.contract import Hangup, Outbox, Peer, Send, Stop, Subscribe
from blizzard.actors.runtime.masters import Masters
from blizzard.actors.runtime.storage.directory import RETIRED_FILE, save_identity
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.frames import topic_for
from blizzard.wire.messages import Contact, Heartbeat, Message, Order, Welcome
from blizzard.wire.values import Stamp
from blizzard.wire.versions import RELEASE, VERSION

_BEATS_BEFORE_SEARCH = 2
_BEATS_BEFORE_REDIAL = 8
_BEAT_SECONDS_MIN = 0.005
_BEAT_SECONDS_MAX = 5.0

logger = structlog.get_logger()


class ClusterLink:
    def __init__(
        self,
        volume: Volume,
        batch_store: BatchStore,
        outbox: Outbox,
        masters: list[str],
        contact: Contact,
        zone: str,
        random: Random,
    ) -> None:
        self._volume = volume
        self._batch_store = batch_store
        self._outbox = outbox
        self.masters = Masters(masters, outbox)
        self._contact = contact
        self._zone = zone
        self._boot = random.getrandbits(62)
        self.id = volume.identity.id
        self.cluster = volume.identity.cluster
        self.roster: dict[str, Contact] = {}
        self.interval = 0.1
        self._next_beat = float("-inf")
        self._unanswered = 0
        self._ever_welcomed = False
        self._complaints: set[str] = set()

    def on_tick(self, now: float) -> None:
        if now < self._next_beat:
            return
        # A little short, so that a tick at exactly the interval is never too early.
        self._next_beat = now + 0.9 * self.interval
        if self._unanswered and self._unanswered % _BEATS_BEFORE_REDIAL == 0:
            self._complain("no answer from a leading master; still trying")
            self.masters.redial()
        self._unanswered += 1
        self.beat()

    def beat(self) -> None:
        batch_store = self._batch_store
        beat = Heartbeat(
            node=self.id,
            boot=self._boot,
            cluster=self.cluster,
            seen=batch_store.seen,
            contact=self._contact,
            zone=self._zone,
            used_bytes=batch_store.live_bytes.total(),
            free_bytes=batch_store.room(),
            losses=batch_store.losses,
            version=VERSION,
            release=RELEASE,
        )
        # When nobody leads, the standbys need heartbeats too, to see whether they are behind.
        is_lost = self._unanswered > _BEATS_BEFORE_SEARCH or not self._ever_welcomed
        for master in self.masters.all if is_lost else [self.masters.current]:
            self._outbox.add(Send(master, beat, early=True))

    def on_welcome(self, master: Peer, welcome: Welcome) -> None:
        if self.cluster and welcome.cluster != self.cluster:
            self._refuse_foreign_master(master)
            return
        seen = self._batch_store.seen
        if seen not in (None, welcome.vouched) and not self._follows(welcome.stamp.incarnation):
            return
        if not self.cluster:
            self.cluster = welcome.cluster
            joined = msgspec.structs.replace(self._volume.identity, cluster=self.cluster)
            save_identity(self._volume.disk, joined)
        if self.masters.turn_to(master) or self._complaints or not self._ever_welcomed:
            logger.info("joined", node=self.id, master=master)
        self._ever_welcomed, self._unanswered = True, 0
        self._complaints.clear()
        self.interval = min(max(welcome.interval, _BEAT_SECONDS_MIN), _BEAT_SECONDS_MAX)
        self._batch_store.note(welcome.stamp)
        self._follow_roster(welcome.roster)

    def obeys(self, order: Order) -> bool:
        if order.node != self.id or not self._follows(order.stamp.incarnation):
            return False
        self._batch_store.note(order.stamp)
        return True

    def has_seen(self, stamp: Stamp) -> bool:
        """Whether a master has itself shown that its history reaches this far."""
        return self._batch_store.seen is not None and stamp.index <= self._batch_store.seen.index

    def tell_master(self, message: Message) -> None:
        self._outbox.send(self.masters.current, message)

    def leave(self) -> None:
        self._volume.disk.write(RETIRED_FILE, 0, [b""])
        logger.info("retired; the directory can be deleted", directory=self._volume.where)
        self._outbox.add(Stop())

    def _follows(self, incarnation: int) -> bool:
        return (
            self._batch_store.seen is not None and self._batch_store.seen.incarnation == incarnation
        )

    def _follow_roster(self, roster: dict[str, Contact]) -> None:
        for node, contact in self.roster.items():
            if roster.get(node) != contact and node != self.id:
                self._outbox.add(Hangup(contact.address))
                self._outbox.add(Hangup(contact.publisher))
        for node, contact in roster.items():
            if self.roster.get(node) != contact and node != self.id:
                self._outbox.add(Subscribe(contact.publisher, topic_for(self.id)))
        self.roster = roster

    def _refuse_foreign_master(self, master: Peer) -> None:
        text = (
            f"{self._volume.where} belongs to another cluster than the master at "
            f"{master!s}; its data is untouched. Start that master on its own directory, "
            "or give this node an empty one"
        )
        # A running node outlasts an operator's slip, and rejoins when the real master is back.
        if not self._ever_welcomed:
            raise CannotStart(text)
        self._complain(text)

    def _complain(self, text: str) -> None:
        if text not in self._complaints:
            self._complaints.add(text)
            logger.warning(text, master=self.masters.current)
