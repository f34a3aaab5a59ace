"""What the masters of a group say to each other."""

from blizzard.wire.messages import Message
from blizzard.wire.values import Label, Number, Stamp, Value
from blizzard.wire.versions import FIRST_RELEASE, FIRST_VERSION


class MasterInstance(Value, frozen=True):
    """One run of one master. `id` is its directory's, and `boot` is new at each start."""

    id: Label
    boot: Number
    address: Label

    @property
    def topic(self) -> bytes:
        return b"%016x" % self.boot


class Follow(Message, frozen=True, tag="Follow"):
    """A standby has synced its log up to `position`.

    While it copies the snapshot that ends at index `snapshot`, it has `parts` of it.
    """

    instance: MasterInstance
    epoch: Number
    position: Stamp | None
    snapshot: Number = 0
    parts: Number = 0
    version: Number = FIRST_VERSION
    """The newest that the standby supports."""
    hears_nodes: bool = False
    """Nodes are calling on it, as they do when no leader answers them."""
    release: Label = FIRST_RELEASE


class Shipment(Message, frozen=True, tag="Shipment"):
    """Published under a standby's topic, with the next `Decisions` of the log, if there are any."""

    epoch: Number
    time_ms: Number
    version: Number = FIRST_VERSION
    """The cluster's."""


class SnapshotPart(Message, frozen=True, tag="SnapshotPart"):
    """Comes with some of the pages of the leader's state as it was at `position`."""

    epoch: Number
    position: Stamp
    number: Number
    count: Number
    version: Number = FIRST_VERSION


class Canvass(Message, frozen=True, tag="Canvass"):
    """Nobody leads, and the sender could. Its log ends at `epoch` and `index`."""

    instance: MasterInstance
    epoch: Number
    index: Number
