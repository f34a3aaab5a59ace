"""Which keys may read a topic's batches because it feeds their queues. Only the master knows."""

from enum import Enum, auto

from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.wire.messages import CheckReader, ReaderChecked
from blizzard.wire.permits import Permit

_ALLOWED_SECONDS = 10.0
_OTHER_SECONDS = 0.25
_ANY_BATCH = 0


class Ruling(Enum):
    ALLOWED = auto()
    REFUSED = auto()
    GONE = auto()
    ASKED = auto()


class TopicReaders:
    def __init__(self, link: ClusterLink) -> None:
        self._link = link
        self._rulings: dict[tuple[int, str, int], tuple[Ruling, float]] = {}
        """By key, topic and batch, each with the time until which it holds."""
        self._now = 0.0

    def is_allowed(self, permit: Permit, topic: str) -> bool:
        found = self._rulings.get((permit.tag, topic, _ANY_BATCH))
        return found is not None and found[0] is Ruling.ALLOWED

    def ruling(self, permit: Permit, topic: str, batch: int) -> Ruling:
        """Asks the master if need be."""
        if self.is_allowed(permit, topic):
            return Ruling.ALLOWED
        if (key := (permit.tag, topic, batch)) not in self._rulings:
            self._rulings[key] = Ruling.ASKED, self._now + _OTHER_SECONDS
            self._link.tell_master(CheckReader(self._link.id, *key, tuple(sorted(permit.queues))))
        return self._rulings[key][0]

    def on_checked(self, checked: ReaderChecked, now: float) -> None:
        if checked.is_allowed:
            ruling, batch, seconds = Ruling.ALLOWED, _ANY_BATCH, _ALLOWED_SECONDS
        else:
            ruling = Ruling.GONE if checked.is_allowed is None else Ruling.REFUSED
            batch, seconds = checked.batch, _OTHER_SECONDS
        self._rulings[checked.tag, checked.topic, batch] = ruling, now + seconds

    def on_tick(self, now: float) -> None:
        self._now = now
        self._rulings = {key: each for key, each in self._rulings.items() if each[1] > now}
